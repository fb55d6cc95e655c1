# Start with `make up`, which first writes random secrets to .env. See docs/deployment.md.
name: kinfill

x-kinfill: &kinfill
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 30s
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # Any other KINFILL_ setting goes here.
  env_file:
    - path: kinfill.env
      required: false
  depends_on: &servers
    postgres:
      condition: service_healthy
    redis:
      condition: service_healthy

x-urls: &urls
  KINFILL_DATABASE_URL: postgresql+psycopg://kinfill:${POSTGRES_PASSWORD:?run make up}@postgres:5432/kinfill
  KINFILL_BROKER_URL: redis://:${REDIS_PASSWORD:?run make up}@redis:6379/0

services:
  api:
    <<: *kinfill
    command: [kinfill, serve, --host, 0.0.0.0, --port, "8000", --workers, "${API_PROCESSES:-1}"]
    environment:
      <<: *urls
      KINFILL_ADMIN_KEY: ${KINFILL_ADMIN_KEY:?run make up}
    volumes:
      - kernels:/var/cache/kinfill
      - /tmp # uploads and downloads in progress, which are too large for memory
    ports:
      - ${API_ADDRESS:-127.0.0.1}:${API_PORT:-8000}:8000
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request as web; web.build_opener(web.ProxyHandler({})).open("http://127.0.0.1:8000/health/ready")
      interval: 10s
      timeout: 5s
      start_period: 5m

  worker:
    <<: *kinfill
    command: [kinfill, worker]
    environment:
      <<: *urls
      KINFILL_WORKER_HEALTH_FILE: /tmp/worker-health
    # Docker fills an empty volume from the image without a lock (moby/moby#43068). So only the
    # API's container fills this one, and the workers start after it.
    volumes:
      - kernels:/var/cache/kinfill:nocopy
      - /tmp
    depends_on:
      <<: *servers
      api:
        condition: service_started
    cpu_shares: 128 # of 1024. Jobs lower their own priority, but that counts only within a container.
    deploy:
      replicas: ${WORKERS:-1}
    healthcheck:
      test: [CMD-SHELL, find /tmp/worker-health -mmin -1 | grep -q .]
      interval: 10s
      timeout: 5s
      start_period: 5m

  postgres:
    image: postgres:18-trixie
    # PostgreSQL's details and statements quote the values of rows.
    command: [postgres, -c, log_error_verbosity=terse, -c, log_min_error_statement=panic]
    restart: unless-stopped
    shm_size: 256mb
    environment:
      POSTGRES_USER: kinfill
      POSTGRES_DB: kinfill
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run make up}
    volumes:
      # The data is in MAJOR/docker below this. With PGDATA left at that default, the image refuses
      # to start beside another version's data, rather than create an empty database.
      - database:/var/lib/postgresql
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --port, "5432", --username, kinfill]
      interval: 5s
      timeout: 5s
      start_period: 1m

  redis:
    image: redis:8-trixie
    # It holds job ids only, and those are sent again when lost, so it keeps nothing on disk.
    command: [redis-server, --port, "6379", --save, "", --requirepass, "${REDIS_PASSWORD:?run make up}"]
    restart: unless-stopped
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?run make up}
    healthcheck:
      test: [CMD-SHELL, redis-cli -p 6379 ping | grep -q PONG]
      interval: 5s
      timeout: 5s

volumes:
  database:
  kernels:
