# The image that `sheaf launch --kubernetes` runs: docker build -t sheaf .
FROM debian:12-slim AS build
WORKDIR /source
COPY . .
RUN apt-get update && apt-get install -y --no-install-recommends make && make && make duckdb \
    && install -D -m 644 -t /staged build/libduckdb.so build/duckdb.LICENSE

FROM debian:12-slim
RUN apt-get update && apt-get install -y --no-install-recommends \
        libglib2.0-0 libgrpc29 libjansson4 libmicrohttpd12 libopenblas0-pthread libprotobuf-c1 \
        libssl3 libxxhash0 libyaml-0-2 libzmq5 libzstd1 zlib1g \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /source/build/sheaf /usr/local/bin/sheaf
COPY --from=build /staged /usr/local/lib/sheaf
ENTRYPOINT ["sheaf"]
