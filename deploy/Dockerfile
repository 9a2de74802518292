# From the root of the checkout: docker build -f deploy/Dockerfile -t rattan .
FROM golang:1.26-bookworm AS build
WORKDIR /src
ENV CGO_ENABLED=0 GOWORK=off
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=""
RUN go build -trimpath -ldflags "-s -X github.com/rattan-dev/rattan/internal/version.stamped=$VERSION" -o /rattan ./cmd/rattan

# The validator and the agent both run HAProxy, and should have the same one.
FROM debian:12-slim
RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates curl haproxy \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 10001 --user-group --no-create-home rattan \
 && install -d -o rattan -g rattan -m 0700 /var/lib/rattan
COPY --from=build /rattan /usr/bin/rattan
USER 10001:10001
WORKDIR /var/lib/rattan
ENTRYPOINT ["rattan"]
