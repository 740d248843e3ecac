# `cmake --install`, find_package(exparse) and the Debian package.

include(CMakePackageConfigHelpers)

set(include_dir ${CMAKE_INSTALL_INCLUDEDIR}/exparse)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/exparse)

# exparse_install(component LIBRARIES name... HEADERS path...)
function(exparse_install component)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "LIBRARIES;HEADERS")
  foreach(library IN LISTS arg_LIBRARIES)
    set_target_properties(exparse_${library} PROPERTIES EXPORT_NAME ${library})
    install(TARGETS exparse_${library} EXPORT exparse-${component} INCLUDES DESTINATION ${include_dir})
  endforeach()
  install(EXPORT exparse-${component} NAMESPACE exparse:: DESTINATION ${package_dir})
  foreach(header IN LISTS arg_HEADERS)
    get_filename_component(folder ${header} DIRECTORY)
    install(FILES ${header} DESTINATION ${include_dir}/${folder})
  endforeach()
endfunction()

# The first line is what programs include, and the rest is the types in those.
exparse_install(core LIBRARIES protos core HEADERS
  core/parser.h core/config/config_file.h core/error.h core/message_converter.h core/encoder.h core/encode/arrow_reader.h
  core/buffer.h core/parse_options.h core/plan.h core/record_batch.h core/result.h core/tensor.h
  core/dtype.h core/thread_pool.h core/base/allowance.h core/columns/arrow_interface.h core/columns/column.h
  core/columns/column_storage.h core/columns/elements.h core/columns/level_builder.h)
if(EXPARSE_GRPC)
  install(TARGETS exparse COMPONENT server)
  exparse_install(client LIBRARIES ring transport shm_client client HEADERS
    clients/cpp/client.h
    clients/cpp/request.h clients/cpp/response.h clients/cpp/stream.h transport/tls.h)
endif()
install(DIRECTORY ${EXPARSE_GENERATED_DIR}/exparse protos/exparse DESTINATION ${include_dir}
        FILES_MATCHING PATTERN *.pb.h PATTERN *.proto PATTERN tfx EXCLUDE PATTERN saved_model EXCLUDE)
# The folder has the licences of what is compiled in. The image installs the server alone.
foreach(component server Unspecified)
  install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR} COMPONENT ${component})
  install(DIRECTORY licenses DESTINATION ${CMAKE_INSTALL_DOCDIR} COMPONENT ${component})
endforeach()

write_basic_package_version_file(exparse-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/exparse-config.cmake cmake/core_dependencies.cmake
              ${PROJECT_BINARY_DIR}/exparse-config-version.cmake DESTINATION ${package_dir})

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_MAINTAINER "The exparse maintainers")
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# Only for building against the libraries.
set(CPACK_DEBIAN_PACKAGE_SUGGESTS
    "libabsl-dev, libgrpc++-dev, libhwy-dev, libisal-dev, libprotobuf-dev, libssl-dev, pkg-config, protobuf-compiler-grpc")
include(CPack)
