# docs/deployment.md says what goes into .env.
name: optimizer

# The default driver never rotates, and each request logs a line.
x-logging: &logging { driver: local }

x-optimizer: &optimizer
  image: optimizer
  pull_policy: never
  env_file: .env
  environment:
    OPTIMIZER_PRODUCTION: "on"
    DATABASE_URL: postgresql://optimizer:${POSTGRES_PASSWORD:?Set it in .env}@postgres/optimizer
    CELERY_BROKER_URL: redis://redis/0
    PORT: "8000" # a PORT in .env is the host's
  init: true
  restart: unless-stopped
  stop_grace_period: 15s
  cap_drop: [ALL]
  logging: *logging
  volumes: [cache:/home/optimizer/.cache] # downloaded models outlast an upgrade
  depends_on:
    migrate: { condition: service_completed_successfully }
    redis: { condition: service_healthy }

services:
  migrate:
    <<: *optimizer
    command: [optimizer, migrate]
    restart: "no"
    depends_on:
      postgres: { condition: service_healthy }

  web:
    <<: *optimizer
    command: [optimizer, web]
    ports: ["127.0.0.1:${PORT:-8000}:8000"]
    healthcheck:
      test:
        - CMD-SHELL
        - python -c "import urllib.request as r; r.urlopen('http://127.0.0.1:$$PORT/readyz')"
      interval: 10s
      start_period: 30s

  worker:
    <<: *optimizer
    command: [optimizer, worker]

  beat:
    <<: *optimizer
    command: [optimizer, beat]

  postgres:
    image: postgres:15
    command:
      - postgres
      - --max_connections=200
      # Or an error would log its statement and its row, with a trace's text in them.
      - --log_min_error_statement=panic
      - --log_error_verbosity=terse
    environment:
      POSTGRES_USER: optimizer
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set it in .env}
    shm_size: 256mb
    logging: *logging
    restart: unless-stopped
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      # Over TCP, which the image opens only once it has set the database up.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, optimizer]
      interval: 2s
      retries: 30

  redis:
    image: redis:7
    command: [redis-server, --save, ""] # the sweeps queue again whatever it forgets
    logging: *logging
    restart: unless-stopped
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 2s

volumes:
  cache:
  postgres:
