version: v2
inputs:
  - directory: proto
# These are go.mod's tools. "go tool" takes no build flags, so in CI it would compile gRPC a second time.
plugins:
  - local: [go, run, google.golang.org/protobuf/cmd/protoc-gen-go]
    out: proto
    opt: paths=source_relative
  - local: [go, run, google.golang.org/grpc/cmd/protoc-gen-go-grpc]
    out: proto
    opt: paths=source_relative
  - local: [go, run, github.com/grpc-ecosystem/grpc-gateway/v2/protoc-gen-grpc-gateway]
    out: gateway/internal/stubs
    opt: [paths=source_relative, standalone=true]
  - local: [go, run, github.com/grpc-ecosystem/grpc-gateway/v2/protoc-gen-openapiv2]
    out: gateway/internal/stubs
    strategy: all
    opt: [allow_merge=true, merge_file_name=openapi]
