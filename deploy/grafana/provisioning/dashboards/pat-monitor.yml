apiVersion: 1
providers:
  - name: pat-monitor
    folder: pat_monitor
    type: file
    options:
      path: /etc/grafana/dashboards/pat-monitor
