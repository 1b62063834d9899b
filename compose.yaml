# presenced with a Redis and a Mosquitto. Run deploy/compose/make-secrets first. See docs/operations.md.
name: presenced

x-common: &common
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # Longer than the daemon's stop_timeout, and time for the servers to save.
  stop_grace_period: 30s
  # This driver rotates its files.
  logging: { driver: local }

services:
  presenced:
    <<: *common
    build: .
    # The daemon waits for both by itself. This makes it stop first, while it can still store and deliver.
    depends_on: [redis, mosquitto]
    environment:
      # The default is the host name, which changes with each new container.
      PRESENCED_INSTANCE: presenced-1
      PRESENCED_REDIS__URL: redis://redis:6379/0
      PRESENCED_REDIS__PASSWORD_FILE: /run/secrets/redis-password
      PRESENCED_MQTT__URL: mqtt://presenced@mosquitto:1883
      PRESENCED_MQTT__PASSWORD_FILE: /run/secrets/mqtt-password
      PRESENCED_HTTP__TOKEN_FILE: /run/secrets/http-token
      PRESENCED_HTTP__PUBLIC_URL: http://127.0.0.1:8470
    secrets: [http-token, redis-password, mqtt-password]
    networks: [default, store]
    ports: ["127.0.0.1:8470:8470"]

  redis:
    <<: *common
    image: redis:7.4-bookworm
    user: redis
    entrypoint: [sh, /etc/presenced/start-redis]
    secrets: [redis-password]
    networks: [store]
    volumes:
      - ./deploy/compose/start-redis:/etc/presenced/start-redis:ro
      - ./redis.conf:/etc/presenced/redis.conf:ro
      - redis:/data

  mosquitto:
    <<: *common
    image: eclipse-mosquitto:2.0.22
    user: mosquitto
    entrypoint: [sh, /etc/presenced/start-mosquitto]
    secrets: [mqtt-password, mqtt-logins]
    ports: ["127.0.0.1:1883:1883"]
    tmpfs: [/tmp]
    volumes:
      - ./deploy/compose/start-mosquitto:/etc/presenced/start-mosquitto:ro
      - ./deploy/mosquitto.conf:/etc/presenced/mosquitto.conf:ro
      - mosquitto:/mosquitto/data

networks:
  store: { internal: true }

volumes:
  redis:
  mosquitto:

secrets:
  http-token: { file: deploy/compose/secrets/http-token }
  redis-password: { file: deploy/compose/secrets/redis-password }
  mqtt-password: { file: deploy/compose/secrets/mqtt-password }
  mqtt-logins: { file: deploy/compose/secrets/mqtt-logins }
