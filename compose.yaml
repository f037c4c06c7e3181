# Two replicas behind a proxy, on one Valkey. Without LEASTWISE_API_KEY they share a generated
# key, which `docker compose exec one leastwise key` prints.
x-replica: &replica
  build: .
  environment:
    LEASTWISE_STORE: redis://valkey:6379/0
    LEASTWISE_API_KEY: ${LEASTWISE_API_KEY:-}
  depends_on:
    valkey:
      condition: service_healthy
  restart: unless-stopped
  stop_grace_period: 10m # the longest that a request may run

services:
  one: *replica
  two: *replica

  proxy:
    image: nginx:1.28-alpine
    volumes:
      - ./deploy/nginx.conf:/etc/nginx/conf.d/default.conf:ro
    ports:
      - 127.0.0.1:8000:8000
    depends_on:
      one:
        condition: service_healthy
      two:
        condition: service_healthy
    restart: unless-stopped

  valkey:
    image: valkey/valkey:8.1-alpine
    # Each write reaches the disk before it is acknowledged, and nothing is ever evicted.
    command: valkey-server --appendonly yes --appendfsync always --maxmemory-policy noeviction
    volumes:
      - models:/data
    healthcheck:
      test: valkey-cli ping | grep -q PONG
      interval: 2s
      start_period: 1m
    restart: unless-stopped

volumes:
  models:
