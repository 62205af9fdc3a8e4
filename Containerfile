# Build it with: docker build --file Containerfile --tag quorate:0.1.0 .
# To pack a program that is built already, as scripts/release does, add: --build-context binary=FOLDER
ARG BASE=debian:bookworm-slim

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --release --package quorate

FROM scratch AS binary
COPY --from=build /source/target/release/quorate /quorate

FROM $BASE
# Debian keeps only the newest version of a package, so a pinned one would stop the build.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates tini \
    && apt-get clean \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 quorate \
    && useradd --uid 10001 --gid 10001 --create-home quorate \
    && install -d -o quorate -g quorate -m 0700 /var/lib/quorate
COPY --from=binary /quorate /usr/bin/quorate
# A program that was built against a newer C library than the base's stops the build here.
RUN quorate --version

USER 10001:10001
VOLUME /var/lib/quorate
EXPOSE 7701 7801
# tini reaps the processes that commands leave behind. It passes SIGTERM to the node alone, which drains.
ENTRYPOINT ["tini", "--", "quorate"]
CMD ["node", "--config", "/etc/quorate/node.toml"]
