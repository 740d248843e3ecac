set(EXPARSE_GENERATED_DIR ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${EXPARSE_GENERATED_DIR})

# exparse_add_protos(target [MESSAGES proto...] [SERVICES proto...])
# Adds generated code to a library. Each proto is a path under protos/, without
# its extension.
function(exparse_add_protos target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "MESSAGES;SERVICES")
  set(root ${PROJECT_SOURCE_DIR}/protos)
  set(MESSAGES_suffix pb)
  set(MESSAGES_flags --cpp_out=${EXPARSE_GENERATED_DIR})
  set(SERVICES_suffix grpc.pb)
  set(SERVICES_flags --grpc_out=${EXPARSE_GENERATED_DIR}
      --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>)
  foreach(kind MESSAGES SERVICES)
    foreach(proto IN LISTS arg_${kind})
      set(stem ${EXPARSE_GENERATED_DIR}/${proto}.${${kind}_suffix})
      add_custom_command(
        OUTPUT ${stem}.cc ${stem}.h
        COMMAND protobuf::protoc -I ${root} ${${kind}_flags} ${root}/${proto}.proto
        DEPENDS ${root}/${proto}.proto)
      target_sources(${target} PRIVATE ${stem}.cc)
    endforeach()
  endforeach()
  target_include_directories(${target} SYSTEM PUBLIC $<BUILD_INTERFACE:${EXPARSE_GENERATED_DIR}>)
endfunction()
