# Scrapes `quorate dev` as it stands. For a cluster of your own, list every node and use HTTPS.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - rules.yml

scrape_configs:
  # One job for each cluster. The rules expect its name to start with "quorate".
  - job_name: quorate
    authorization:
      # quorate token create prometheus --role read > token.secret
      credentials_file: token.secret
    # scheme: https
    # tls_config:
    #   ca_file: ca.pem    # quorate ca --config n1.toml > ca.pem
    static_configs:
      - targets: ["127.0.0.1:7701", "127.0.0.1:7702", "127.0.0.1:7703"]
