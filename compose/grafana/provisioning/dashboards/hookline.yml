apiVersion: 1
providers:
  - name: hookline
    type: file
    options:
      path: /var/lib/grafana/dashboards
