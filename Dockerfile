# See docs/operations.md. Both stages have the same Debian release, because the binary links its C library.
FROM rust:1.95-slim-trixie AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo build --locked --release && cp target/release/presenced /presenced

FROM debian:trixie-slim
# The certificate authorities should be the newest, so their version is not pinned.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /presenced /usr/local/bin/presenced

# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
# On this address the daemon refuses to start without a token.
ENV PRESENCED_HTTP__LISTEN=0.0.0.0:8470
EXPOSE 8470
# `status` takes the address and the token from the daemon's variables. It fails without Redis or the broker.
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s CMD ["presenced", "status"]
ENTRYPOINT ["presenced"]
CMD ["serve"]
