cmake_minimum_required(VERSION 3.22)
project(count_values LANGUAGES C CXX)

find_package(exparse REQUIRED)

add_executable(count_values count_values.cc)
target_link_libraries(count_values PRIVATE exparse::core exparse::client)
