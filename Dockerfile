FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 GOFLAGS="$(cat scripts/goflags)" go build -o /weir ./cmd/weir

FROM debian:bookworm-slim
# The certificates are for webhooks, SMTP and Postgres over TLS; curl is for health checks.
RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates curl \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 10001 --user-group --no-create-home weir \
 && install -d -o weir -g weir /var/lib/weir
COPY --from=build /weir /usr/local/bin/weir
COPY examples/mybank.yaml /etc/weir/mybank.yaml
USER 10001
WORKDIR /var/lib/weir
ENV WEIR_DATA=/var/lib/weir/data
VOLUME /var/lib/weir
EXPOSE 8080
ENTRYPOINT ["weir"]
CMD ["serve"]
