add_library(exparse_protos STATIC)
exparse_add_protos(exparse_protos MESSAGES
  exparse/v1/config exparse/v1/error exparse/v1/record exparse/v1/service exparse/v1/tensor
  exparse/tfx/v1/schema)
target_link_libraries(exparse_protos PUBLIC protobuf::libprotobuf)

# Not installed: a user's program may have health messages of its own.
add_library(exparse_service_protos STATIC)
exparse_add_protos(exparse_service_protos
  MESSAGES grpc/health/v1/health
  SERVICES exparse/v1/service grpc/health/v1/health)
target_link_libraries(exparse_service_protos PUBLIC exparse_protos gRPC::grpc++)
