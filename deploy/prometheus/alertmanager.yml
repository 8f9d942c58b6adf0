# An example: put your own receivers in place of the two webhooks.
route:
  receiver: engineers
  group_by: [instance, stream]
  # The monitor has already applied its delays, so there is little to wait for.
  group_wait: 5s
  group_interval: 30s
  repeat_interval: 4h
  routes:
    - matchers: ['severity="critical"']
      receiver: control-room

# A dead monitor's alarms end for want of data. This keeps them from being announced as resolved.
inhibit_rules:
  - source_matchers: ['alertname="PatMonitorDown"']
    target_matchers: ['alertname=~"PatAlarm.*"']
    equal: [instance]

receivers:
  - name: control-room
    webhook_configs:
      - url: http://127.0.0.1:5001/control-room
  - name: engineers
    webhook_configs:
      - url: http://127.0.0.1:5001/engineers
