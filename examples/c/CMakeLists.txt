# Builds with anywarp, or alone against an installed one: cmake -S examples/c -B out -DCMAKE_PREFIX_PATH=<prefix>
cmake_minimum_required(VERSION 3.20)
project(anywarp_example LANGUAGES C)

if(NOT TARGET anywarp::anywarp)
  find_package(anywarp REQUIRED)
endif()
add_executable(generate generate.c)
target_link_libraries(generate PRIVATE anywarp::anywarp)
