# Stands in for valkey/valkey:8.1-trixie: the same uid and data path.
FROM localhost/agoranomos/debian:13
ARG DEBIAN_FRONTEND=noninteractive
RUN groupadd --system --gid 999 valkey \
 && useradd --system --uid 999 --gid valkey valkey \
 && apt-get update \
 && apt-get install --yes valkey-server \
 && rm -r /var/lib/apt/lists/* \
 && install -d -o valkey -g valkey /data
WORKDIR /data
CMD ["valkey-server"]
