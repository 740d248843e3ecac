find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir COMMAND_ERROR_IS_FATAL ANY
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_native NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN exparse
  allocator.cc analyses.cc arrays.cc arrow_source.cc calls.cc conversions.cc encoding.cc epoch.cc held_records.cc
  interpreter.cc models.cc module.cc object_column.cc parsing.cc sources.cc tables.cc writing.cc)
target_link_libraries(_native PRIVATE exparse_saved_model exparse_shm_client absl::cleanup Python::NumPy ${CMAKE_DL_LIBS})
set_source_files_properties(allocator.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# TensorFlow and others carry their own protobuf and Abseil. So the module shows them nothing but
# its entry point and allocator.cc. extension.py sees to it that it takes nothing from them.
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/exports.map
     "{ global: PyInit__native; malloc; calloc; realloc; aligned_alloc; *memalign; free; local: *; };\n")
target_link_options(_native PRIVATE LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/exports.map)

if(SKBUILD)
  install(TARGETS _native LIBRARY DESTINATION exparse COMPONENT python)
  install(TARGETS exparse RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT python)
elseif(NOT CMAKE_LIBRARY_OUTPUT_DIRECTORY)
  # Beside the Python modules, where an editable install of those finds it.
  set_target_properties(_native PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_SOURCE_DIR}/clients/python/exparse)
endif()
