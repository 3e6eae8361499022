# docs/deployment.md says what goes into .env.
name: optimizer

x-optimizer: &optimizer
  image: optimizer
  pull_policy: never
  env_file: .env
  environment:
    OPTIMIZER_PRODUCTION: "on"
    DATABASE_URL: postgresql://optimizer:${POSTGRES_PASSWORD:?Set it in .env}@postgres/optimizer
    CELERY_BROKER_URL: redis://redis/0
  init: true
  restart: unless-stopped
  stop_grace_period: 15s
  cap_drop: [ALL]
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
    ports: ["127.0.0.1:8000:8000"]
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
    environment:
      POSTGRES_USER: optimizer
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set it in .env}
    shm_size: 256mb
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
    restart: unless-stopped
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 2s

volumes:
  postgres:
