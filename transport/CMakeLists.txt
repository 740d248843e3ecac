# All that is not gRPC, which the Python extension does without.
add_library(exparse_ring STATIC control_socket.cc integer_widths.cc piece_reader.cc region.cc ring.cc)
target_link_libraries(exparse_ring PUBLIC exparse_core)

if(EXPARSE_GRPC)
  add_library(exparse_transport STATIC grpc_status.cc slices.cc tls.cc tls_copy.cc)
  target_link_libraries(exparse_transport PUBLIC exparse_core gRPC::grpc++ PRIVATE OpenSSL::SSL)
endif()
