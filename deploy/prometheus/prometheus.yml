global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - rules.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["127.0.0.1:9093"]

scrape_configs:
  # The rules and the dashboards know the monitors by this job name.
  - job_name: pat-monitor
    static_configs:
      - targets: ["127.0.0.1:9779"] # one for each instance
    # A monitor on another host wants a token (`pat-monitor token prometheus`), and TLS unless it has http.security = "none":
    # scheme: https
    # authorization:
    #   credentials_file: pat-monitor.token
