add_library(exparse_protos STATIC)
exparse_add_protos(exparse_protos
  exparse/v1/config exparse/v1/error exparse/v1/record exparse/v1/service exparse/v1/tensor
  exparse/tfx/v1/schema exparse/tfx/v1/statistics)
target_link_libraries(exparse_protos PUBLIC protobuf::libprotobuf)

# Not installed: a user's program may have these messages too.
add_library(exparse_standard_protos STATIC)
exparse_add_protos(exparse_standard_protos grpc/health/v1/health grpc/reflection/v1/reflection)
target_link_libraries(exparse_standard_protos PUBLIC protobuf::libprotobuf)

add_library(exparse_saved_model_protos STATIC)
exparse_add_protos(exparse_saved_model_protos exparse/saved_model/v1/saved_model)
target_link_libraries(exparse_saved_model_protos PUBLIC protobuf::libprotobuf)
