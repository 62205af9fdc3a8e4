# Build it with: docker build --file Containerfile --tag quorate:0.1.0 .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --release --package quorate

FROM debian:bookworm-slim
# Debian keeps only the newest version of a package, so a pinned one would stop the build.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates tini \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 quorate \
    && useradd --uid 10001 --gid 10001 --create-home quorate \
    && install -d -o quorate -g quorate -m 0700 /var/lib/quorate
COPY --from=build /source/target/release/quorate /usr/bin/quorate

USER 10001:10001
VOLUME /var/lib/quorate
EXPOSE 7701 7801
# tini reaps the processes that commands leave behind. It passes SIGTERM to the node alone, which drains.
ENTRYPOINT ["tini", "--", "quorate"]
CMD ["node", "--config", "/etc/quorate/node.toml"]
