version: v2
modules:
  - path: protos
lint:
  use:
    - STANDARD
    - COMMENTS
  ignore:
    # gRPC, TFX and TensorFlow define these.
    - protos/grpc
    - protos/exparse/tfx
    - protos/exparse/saved_model
  ignore_only:
    # Parse and ParseStream are twins by design.
    RPC_REQUEST_RESPONSE_UNIQUE:
      - protos/exparse/v1/service.proto
    RPC_REQUEST_STANDARD_NAME:
      - protos/exparse/v1/service.proto
    RPC_RESPONSE_STANDARD_NAME:
      - protos/exparse/v1/service.proto
