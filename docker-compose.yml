# The cluster. scripts/cluster-env writes the .env that it needs; docs/deployment.md has the steps.
name: duologue

x-environment: &environment
  DUOLOGUE_URL: ${DUOLOGUE_URL:?run scripts/cluster-env}
  DUOLOGUE_SECRET_KEY: ${DUOLOGUE_SECRET_KEY:?run scripts/cluster-env}
  DUOLOGUE_METRICS_TOKEN: ${DUOLOGUE_METRICS_TOKEN:?run scripts/cluster-env}
  DUOLOGUE_TIME_ZONE: ${DUOLOGUE_TIME_ZONE:?run scripts/cluster-env}
  DUOLOGUE_LOG: json
  DATABASE_URL: postgres://duologue:${POSTGRES_PASSWORD:?run scripts/cluster-env}@postgres:5432/duologue
  REDIS_URL: redis://:${REDIS_PASSWORD:?run scripts/cluster-env}@redis:6379
  DUOLOGUE_STORAGE_URL: http://duologue:${STORAGE_SECRET:?run scripts/cluster-env}@storage:8333/duologue
  DUOLOGUE_TRUSTED_PROXIES: 172.16.0.0/12,${DUOLOGUE_TRUSTED_PROXIES:-} # Docker's networks: nginx, and the host's proxy
  # Passed on where they are set.
  DUOLOGUE_HOSTS:
  DUOLOGUE_BERT_ZH:
  DUOLOGUE_BERT_EN:
  DUOLOGUE_NLI:
  DUOLOGUE_HUB_URL:
  HF_ENDPOINT:
  HF_HUB_OFFLINE:

x-service: &service
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: { driver: local }

x-check: &check
  interval: 10s
  timeout: 10s
  retries: 6
  start_period: 60s

x-app: &app
  <<: *service
  build: .
  init: true
  environment: *environment
  depends_on:
    migrate: { condition: service_completed_successfully }
    redis: { condition: service_healthy }
    storage: { condition: service_healthy }

x-web: &web
  <<: *app
  command: [serve, --lan, --no-workers, --port, "8000"]
  healthcheck:
    <<: *check
    test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:8000/healthz')"]

x-worker: &worker
  <<: *app
  build: { context: ., args: { EXTRAS: "s3,modeling" } }
  environment:
    <<: *environment
    HF_TOKEN:
    DUOLOGUE_MODEL_KEY:
  volumes: ["models:/home/duologue/.cache", "${DUOLOGUE_MODELS:-./models}:/models:ro"]
  healthcheck:
    <<: *check
    test: [CMD-SHELL, "find $$DUOLOGUE_HOME/worker-alive -mmin -1 | grep -q ."]

services:
  proxy:
    <<: *service
    image: nginx:1.30-alpine
    user: nginx
    entrypoint: [nginx]
    command: [-e, stderr, -c, /etc/duologue/nginx.conf]
    volumes: ["./deploy/nginx.conf:/etc/duologue/nginx.conf:ro"]
    ports: ["${DUOLOGUE_LISTEN:-127.0.0.1:8000}:8080"]
    depends_on:
      web-1: { condition: service_healthy }
      web-2: { condition: service_healthy }
    healthcheck:
      <<: *check
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8080/healthz"]

  web-1: *web
  web-2: *web

  migrate:
    <<: *app
    restart: "no"
    command: [migrate]
    depends_on:
      postgres: { condition: service_healthy }

  worker-default:
    <<: *worker
    build: .
    command: [worker, --queue, default]

  worker-runs:
    <<: *worker
    command: [worker, --queue, gpu]
    deploy:
      replicas: ${DUOLOGUE_CPU_RUN_WORKERS:-1} # 0 once there is a GPU, or this one would take runs too

  worker-chat:
    <<: *worker
    command: [worker, --queue, chat]

  worker-gpu:
    <<: *worker
    profiles: [gpu]
    command: [worker, --queue, gpu]
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: all, capabilities: [gpu] }]

  postgres:
    <<: *service
    image: postgres:19
    user: postgres
    command: [postgres, -c, max_connections=300, -c, shared_buffers=512MB, -c, jit=off]
    shm_size: 256mb
    environment:
      POSTGRES_USER: duologue
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run scripts/cluster-env}
    # The image refuses to start while the volume holds only an older version's data: see deploy/upgrade-postgres.yml.
    volumes: ["database:/var/lib/postgresql"]
    healthcheck:
      <<: *check
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, duologue]

  redis: # holds only notices, which the database makes up for, so it has no volume
    <<: *service
    image: redis:8
    user: redis
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?run scripts/cluster-env}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?run scripts/cluster-env}
    healthcheck:
      <<: *check
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]

  storage:
    <<: *service
    image: chrislusf/seaweedfs:4.55
    user: seaweed
    entrypoint: [weed]
    # Its inner parts ask for no password, so only the S3 gateway listens beyond loopback.
    command:
      - server
      - -dir=/data
      - -ip=127.0.0.1
      - -volume.max=0
      - -master.volumeSizeLimitMB=1024
      - -master.telemetry=false
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port.iceberg=0
      - -s3.port.lance=0
    environment:
      AWS_ACCESS_KEY_ID: duologue
      AWS_SECRET_ACCESS_KEY: ${STORAGE_SECRET:?run scripts/cluster-env}
    volumes: ["files:/data"]
    healthcheck:
      <<: *check
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]

volumes:
  database:
  files:
  models:
