# Three nodes on one machine. They need the image, and private/cluster.secret. See docs/guides/operate/containers.md.
name: quorate

x-node: &node
  image: ${QUORATE_IMAGE:-quorate:0.1.0}
  restart: unless-stopped
  # Keep this longer than `drain` in node.toml, so that a node ends its attempts and reports them before it is killed.
  stop_grace_period: 61m
  secrets: [cluster.secret]
  healthcheck:
    # It fails while the node sees no quorum.
    test: [CMD, quorate, cluster, --config, /etc/quorate/node.toml]
    interval: 10s
    timeout: 5s
    start_period: 1m
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  n1:
    <<: *node
    environment: { NODE: n1 }
    ports: ["127.0.0.1:7701:7701"]
    volumes: ["n1:/var/lib/quorate", "./node.toml:/etc/quorate/node.toml:ro"]
  n2:
    <<: *node
    environment: { NODE: n2 }
    ports: ["127.0.0.1:7702:7701"]
    volumes: ["n2:/var/lib/quorate", "./node.toml:/etc/quorate/node.toml:ro"]
  n3:
    <<: *node
    environment: { NODE: n3 }
    ports: ["127.0.0.1:7703:7701"]
    volumes: ["n3:/var/lib/quorate", "./node.toml:/etc/quorate/node.toml:ro"]

volumes:
  n1: {}
  n2: {}
  n3: {}

secrets:
  # Compose mounts the file with the host's owner and mode. So the file is readable by all, which lets the image's
  # user read it, and its folder keeps the host's other users out.
  cluster.secret:
    file: ./private/cluster.secret
