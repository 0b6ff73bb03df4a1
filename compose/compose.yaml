# Run ./init once, then `docker compose up --build --wait`. See docs/how-to/deployment.md.
name: hookline

x-service: &service
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: {driver: local}  # it rotates; the default driver fills the disk

x-hookline: &hookline
  <<: *service
  build: {context: .., dockerfile: compose/Dockerfile}
  init: true
  read_only: true
  tmpfs: [/tmp]
  env_file: [secrets/hookline.env]
  environment:
    HOOKLINE_CONFIG: /etc/hookline/hookline.toml
    HOOKLINE_REDIS_URL: file:/run/hookline/redis_url
    HOOKLINE_ARCHIVE__URL: file:/run/hookline/archive_url
  # Folders, not files: a mounted file goes stale once an editor renames a new one over it.
  volumes:
    - ./config:/etc/hookline:ro
    - ./secrets/hookline:/run/hookline:ro
  depends_on:
    redis: {condition: service_healthy}
    # Not healthy: deliveries go on while the archive is down.
    postgres: {condition: service_started}
  stop_grace_period: 20s

x-check: &check
  interval: 15s
  timeout: 10s
  retries: 4
  start_period: 60s

x-get: &get >-
  import http.client, sys;
  server = http.client.HTTPConnection(sys.argv[1], timeout=5);
  server.request("GET", sys.argv[2]);
  sys.exit(server.getresponse().status not in (200, 204))

services:
  redis:
    <<: *service
    image: redis:7.2
    user: redis
    read_only: true
    working_dir: /data
    environment:
      PASSWORD_FILE: /run/secrets/redis_password
    command:
      - sh
      - -c
      - >-
        exec redis-server --bind 0.0.0.0 --port 6379
        --requirepass "$$(cat "$$PASSWORD_FILE")" --protected-mode yes
        --appendonly yes --appendfsync ${REDIS_APPENDFSYNC:-always} --save ""
        --maxmemory ${REDIS_MAXMEMORY:-1gb} --maxmemory-policy noeviction
        --repl-diskless-sync-delay 0
    healthcheck:
      <<: *check
      # redis-cli exits 0 on an error reply, such as LOADING.
      test:
        - CMD-SHELL
        - REDISCLI_AUTH=$$(cat "$$PASSWORD_FILE") redis-cli -p 6379 ping | grep -qx PONG
      interval: 5s
      start_period: 10m  # a large append-only file is slow to load
    secrets: [redis_password]
    volumes:
      - redis:/data
    ports: ["127.0.0.1:${REDIS_PORT:-6380}:6379"]
    stop_grace_period: 60s

  postgres:
    <<: *service
    image: postgres:17
    user: postgres
    environment:
      POSTGRES_USER: hookline
      POSTGRES_DB: hookline
      POSTGRES_PASSWORD_FILE: /run/secrets/postgres_password
    healthcheck:
      <<: *check
      # Over TCP, since the server that sets up a new volume listens only on a socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, hookline]
      interval: 5s
    secrets: [postgres_password]
    volumes: ["postgres:/var/lib/postgresql/data"]
    shm_size: 256mb
    stop_grace_period: 60s

  worker:
    <<: *hookline
    command: [hookline, worker, --processes, "${WORKER_PROCESSES:-2}"]
    healthcheck:
      <<: *check
      # A worker of this container, and not just of any, has been seen in the last ten seconds.
      test: [CMD-SHELL, 'hookline status --json | grep -qF "\"$$(uname -n):"']
    networks: [default, search]
    # The longest `timeout` in the settings, plus 15 s for which a worker may wait for Redis.
    stop_grace_period: ${WORKER_STOP_PERIOD:-60s}

  receiver:
    <<: *hookline
    command: [hookline, receive, --host, 0.0.0.0, --port, "8000"]
    healthcheck:
      <<: *check
      test: [CMD, python, -c, *get, "127.0.0.1:8000", /health]
    ports: ["${INBOUND_ADDRESS:-0.0.0.0}:${INBOUND_PORT:-8000}:8000"]

  # The HTTP API and your customers' portal. Both carry tokens, so put TLS in front of them.
  api:
    <<: *hookline
    command: [hookline, api, --host, 0.0.0.0, --port, "8480"]
    healthcheck:
      <<: *check
      test: [CMD, python, -c, *get, "127.0.0.1:8480", /api/v1/health]
    ports: ["127.0.0.1:${API_PORT:-8480}:8480"]

  console:
    <<: *hookline
    command:
      [hookline, console, --host, 0.0.0.0, --port, "8470",
       --login, "file:/run/secrets/console_password"]
    healthcheck:
      <<: *check
      test: [CMD, python, -c, *get, "127.0.0.1:8470", /healthz]
    secrets: [console_password]
    networks: [default, search]
    ports: ["127.0.0.1:${CONSOLE_PORT:-8470}:8470"]

  flower:
    <<: *hookline
    command:
      - sh
      - -c
      - >-
        FLOWER_BASIC_AUTH="hookline:$$(cat /run/secrets/console_password)"
        exec hookline flower --host 0.0.0.0 --port 5555
    healthcheck:
      <<: *check
      test: [CMD, python, -c, *get, "127.0.0.1:5555", /healthcheck]
    secrets: [console_password]
    ports: ["127.0.0.1:${FLOWER_PORT:-5555}:5555"]

  opensearch:
    <<: *service
    profiles: [opensearch]
    image: opensearchproject/opensearch:2.19.1
    # It has no login, as its demo security comes with keys that everyone has. So it has no port,
    # and only the worker and the console share its network.
    environment:
      discovery.type: single-node
      DISABLE_INSTALL_DEMO_CONFIG: "true"
      DISABLE_SECURITY_PLUGIN: "true"
      OPENSEARCH_JAVA_OPTS: -Xms${OPENSEARCH_HEAP:-1g} -Xmx${OPENSEARCH_HEAP:-1g}
    healthcheck:
      <<: *check
      test: [CMD, curl, -fsS, --noproxy, "*", "http://127.0.0.1:9200/_cluster/health?wait_for_status=yellow&timeout=5s"]
      start_period: 3m
    volumes: ["opensearch:/usr/share/opensearch/data"]
    networks: [search]
    stop_grace_period: 60s

  prometheus:
    <<: *service
    profiles: [prometheus]
    image: prom/prometheus:v3.5.0
    entrypoint: [prometheus]
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --web.listen-address=0.0.0.0:9090
    healthcheck:
      <<: *check
      test: [CMD, promtool, query, instant, "http://127.0.0.1:9090", up]
    secrets: [console_password]
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:${PROMETHEUS_PORT:-9090}:9090"]
    stop_grace_period: 60s

secrets:
  redis_password: {file: ./secrets/redis_password}
  postgres_password: {file: ./secrets/postgres_password}
  console_password: {file: ./secrets/console_password}

networks:
  search: {internal: true}

volumes:
  redis:
  postgres:
  opensearch:
  prometheus:
