global:
  scrape_interval: 30s
  evaluation_interval: 30s

rule_files:
  - alerts.yml

scrape_configs:
  # Scrape one console only: each reports the whole deployment.
  - job_name: hookline
    static_configs:
      - targets: ["console:8470"]
    basic_auth:
      username: hookline
      password_file: /run/secrets/console_password
