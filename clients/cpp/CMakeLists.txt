add_library(exparse_client STATIC client.cc connection.cc request.cc response.cc stream.cc)
target_link_libraries(exparse_client PUBLIC exparse_transport)
