# Temporal, serve and two workers on one machine. See docs/server-deploy.md.
name: empanel

x-empanel: &empanel
  build: {context: ../.., dockerfile: examples/deploy/Containerfile}
  depends_on:
    temporal: {condition: service_healthy}
  restart: unless-stopped
  # An init passes SIGTERM to the server alone, and reaps what git and agents leave behind.
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-worker: &worker
  <<: *empanel
  command:
    - worker
    - --settings=/etc/empanel/empanel-server.yaml
    - --temporal=temporal:7233
    - --state-dir=/var/lib/empanel/state
    - --grace=60s
  stop_grace_period: 90s
  env_file: worker.env
  configs:
    - {source: settings, target: /etc/empanel/empanel-server.yaml}
    - {source: review, target: /etc/empanel/review.yaml}
    # - {source: app-key, target: /etc/empanel/app.pem}
  healthcheck:
    test: [CMD, curl, --fail, --silent, "http://127.0.0.1:8471/readyz"]
    interval: 30s
    start_period: 30s

services:
  # Temporal's dev server, on SQLite. It has no login, so its port is not published.
  temporal:
    image: docker.io/temporalio/temporal:1.7.0
    command:
      - server
      - start-dev
      - --headless
      - --ip=0.0.0.0
      - --db-filename=/home/temporal/temporal.db
      - --dynamic-config-value=matching.enableFairness=true
      - --dynamic-config-value=matching.numTaskqueueWritePartitions=1
    volumes: ["temporal:/home/temporal"]
    restart: unless-stopped
    healthcheck:
      test: [CMD, temporal, operator, cluster, health]
      interval: 10s
      start_period: 30s

  serve:
    <<: *empanel
    command:
      - serve
      - --settings=/etc/empanel/empanel-server.yaml
      - --temporal=temporal:7233
      - --listen=:8470
    stop_grace_period: 20s
    env_file: serve.env
    configs:
      - {source: settings, target: /etc/empanel/empanel-server.yaml}
    # For a proxy on this machine, which ends TLS and passes on only /hooks/.
    ports: ["127.0.0.1:8470:8470"]
    healthcheck:
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:8470/readyz"]
      interval: 30s
      start_period: 30s

  worker-1:
    <<: *worker
    volumes: ["worker-1:/var/lib/empanel"]

  worker-2:
    <<: *worker
    volumes: ["worker-2:/var/lib/empanel"]

configs:
  settings: {file: empanel-server.yaml}
  review: {file: review.yaml}
  # app-key: {file: app.pem}

volumes:
  temporal:
  worker-1:
  worker-2:
