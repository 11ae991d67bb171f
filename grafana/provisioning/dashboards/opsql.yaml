apiVersion: 1
providers:
  - name: opsql
    type: file
    options:
      path: /etc/grafana/provisioning/dashboards/demo.json
