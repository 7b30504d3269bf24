# A lab's server. docs/deployment.md explains the settings, which go in a file named .env beside this one.

x-tellwhy: &tellwhy
  build:
    context: .
    args:
      EXTRAS: ${TELLWHY_EXTRAS:-}
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  volumes:
    - home:/data
    - secrets:/secrets

x-running: &running
  restart: unless-stopped
  environment:
    DATABASE_URL: ${DATABASE_URL:-postgres://tellwhy@postgres:5432/tellwhy}
    PGPASSFILE: /secrets/pgpass
    REDIS_URL: ${REDIS_URL:-redis://redis:6379/0}
    TELLWHY_URL: ${TELLWHY_URL:-http://127.0.0.1:8000}
    # These are passed on only if they are set.
    TELLWHY_JOB_LEASE_SECONDS:
    TELLWHY_TRUSTED_PROXIES:
    TELLWHY_LLM_KEYS:
    OPENAI_API_KEY:
    OPENAI_BASE_URL:
    OPENAI_ORG_ID:
    OPENAI_PROJECT_ID:
    PROLIFIC_API_TOKEN:
    PROLIFIC_API_URL:
    HF_TOKEN:
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_healthy}

services:
  web:
    <<: [*tellwhy, *running]
    command: tellwhy serve --host 0.0.0.0 --port 8000
    ports: ["${TELLWHY_PUBLISH:-127.0.0.1:8000}:8000"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/healthz')"]
      interval: 10s
      start_period: 60s

  worker:
    <<: [*tellwhy, *running]
    command: tellwhy worker --processes 2
    healthcheck:
      test: [CMD, tellwhy, worker, --ping]
      interval: 60s
      start_period: 60s

  # Runs once at each start, and makes the database's password if there is none yet.
  secrets:
    <<: *tellwhy
    command:
      - sh
      - -ec
      - |
        umask 077
        cd /secrets
        test -s password || python -c 'import secrets; print(secrets.token_hex(24))' > password
        sed 's/^/*:*:*:*:/' password > pgpass

  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: tellwhy
      POSTGRES_PASSWORD_FILE: /secrets/password
    volumes:
      - database:/var/lib/postgresql/data
      - secrets:/secrets:ro
    depends_on:
      secrets: {condition: service_completed_successfully}
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --port, "5432", --username, tellwhy]
      interval: 5s
      start_period: 60s

  # Its messages only wake workers, so it saves nothing.
  redis:
    image: redis:7
    restart: unless-stopped
    command: [redis-server, --port, "6379", --save, ""]
    healthcheck:
      test: [CMD, redis-cli, -p, "6379", ping]
      interval: 5s

  # Gets and renews a certificate for TELLWHY_URL. Logs that would hold visitors' addresses or links are left out.
  https:
    image: caddy:2
    profiles: [https]
    restart: unless-stopped
    environment:
      CADDYFILE: |
        {
          admin off
          log {
            exclude http
          }
        }
        ${TELLWHY_URL:-} {
          reverse_proxy web:8000
        }
    command:
      - sh
      - -ec
      - |
        printenv CADDYFILE > Caddyfile
        grep -q '^https://' Caddyfile || { echo 'Set TELLWHY_URL=https://YOUR.DOMAIN in .env.'; exit 1; }
        exec caddy run --config Caddyfile
    ports: ["80:80", "443:443"]
    volumes:
      - certificates:/data
    depends_on:
      web: {condition: service_healthy}

volumes:
  home:
  secrets:
  database:
  certificates:
