# Adds PostgreSQL and a second web server to compose.yaml. COMPOSE_FILE in .env turns it on.

x-database: &database
  NEVERMUTE_DATABASE_URL: postgresql://nevermute:${POSTGRES_PASSWORD:?set it in .env}@127.0.0.1/nevermute
  NEVERMUTE_RECORDINGS: ${NEVERMUTE_RECORDINGS:-/data/recordings} # both web servers have this volume

services:
  postgres:
    image: postgres:17
    network_mode: host
    restart: unless-stopped
    logging: {driver: local}
    shm_size: 256m
    command: [postgres, -c, listen_addresses=127.0.0.1, -c, max_connections=300]
    environment:
      POSTGRES_USER: nevermute
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
      POSTGRES_INITDB_ARGS: --auth-host=scram-sha-256 # or loopback would need no password
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1]
      interval: 2s
      start_period: 1m

  caddy:
    environment:
      WEB_SERVERS: 127.0.0.1:8080 127.0.0.1:8081

  web:
    build:
      args:
        EXTRAS: ${EXTRAS:+${EXTRAS},}postgres
    environment: *database
    depends_on:
      postgres: {condition: service_healthy}

  web-2:
    extends: {file: compose.yaml, service: web}
    build: !reset null # it uses the image that `web` builds
    command: [nevermute, web, --port, "8081"]
    environment: *database
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8081/healthz')"]
    depends_on:
      postgres: {condition: service_healthy}

  worker:
    environment: *database

volumes:
  database:
