version: v2
plugins:
  - local: [go, tool, protoc-gen-go]
    out: sdk/proto
    opt: paths=source_relative
  - local: [go, tool, protoc-gen-go-grpc]
    out: sdk/proto
    opt: paths=source_relative
