add_library(exparse_transport STATIC grpc_status.cc slices.cc tls.cc tls_copy.cc)
target_link_libraries(exparse_transport PUBLIC exparse_core gRPC::grpc++ PRIVATE OpenSSL::SSL)
