cmake_minimum_required(VERSION 3.20)
project(anywarp VERSION 0.1.0 LANGUAGES C CXX)

option(ANYWARP_BUILD_TESTS "Build the tests (needs GoogleTest and SIMDe)" OFF)
option(ANYWARP_BUILD_BENCHMARKS "Build the kernel benchmarks (needs Google Benchmark)" OFF)
option(ANYWARP_SANITIZE "Build with the address and undefined-behaviour sanitizers" OFF)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
string(REPLACE -O3 -O2 CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")  # the hot loops are vectorised by hand
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)
if(ANYWARP_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
else()
  # Vendor containers often have an old libstdc++.
  set(static_runtime -static-libstdc++ -static-libgcc)
endif()

# The files of one folder compile as one unit; in src/, with its subfolders. Most of the time goes into standard
# headers, so this is several times as fast, for the compiler and for clang-tidy alike.
function(anywarp_compile_by_folder target)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    if(source MATCHES "^src/([^/]+)/")
      set_source_files_properties(${source} PROPERTIES UNITY_GROUP src_${CMAKE_MATCH_1})
    elseif(source MATCHES "([^/]+)/([^/]+)/[^/]+\\.cpp$")
      set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${CMAKE_MATCH_1}_${CMAKE_MATCH_2})
    endif()
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
endfunction()

find_package(Threads REQUIRED)
include(cmake/json.cmake)

# GPU kernels are compiled at run time, for the card found, so the library carries them as text.
file(GLOB_RECURSE kernel_texts CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/src
     src/kernels/gpu/*.h src/kernels/shared/*.h src/device/sim/builtins/*.h src/device/sim/abi.h)
list(APPEND kernel_texts device/gpu/hand_over_layout.h device/gpu/probe_layout.h device/gpu/tensor_map.h)
string(REPLACE ";" "," kernel_list "${kernel_texts}")
list(TRANSFORM kernel_texts PREPEND src/)
add_custom_command(
  OUTPUT embedded_sources.cpp
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR}/src -DFILES=${kernel_list} -DOUTPUT=embedded_sources.cpp
          -P ${PROJECT_SOURCE_DIR}/cmake/embed_sources.cmake
  DEPENDS ${kernel_texts} cmake/embed_sources.cmake
  VERBATIM)

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} src/*.cpp)
list(FILTER core_sources EXCLUDE REGEX "^src/(kernels/cpu|compile_helper|capi)/")
add_library(anywarp_core STATIC ${core_sources} ${PROJECT_BINARY_DIR}/embedded_sources.cpp)
target_include_directories(anywarp_core PUBLIC src)
target_link_libraries(anywarp_core PUBLIC nlohmann_json::nlohmann_json Threads::Threads ${CMAKE_DL_LIBS})
anywarp_compile_by_folder(anywarp_core)
include(cmake/cpu_kernels.cmake)

add_executable(anywarp-compile src/compile_helper/main.cpp)
target_link_libraries(anywarp-compile PRIVATE ${CMAKE_DL_LIBS})
target_link_options(anywarp-compile PRIVATE ${static_runtime} LINKER:--exclude-libs,ALL)

file(GLOB capi_sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} src/capi/*.cpp)
add_library(anywarp SHARED ${capi_sources})
anywarp_compile_by_folder(anywarp)
add_library(anywarp::anywarp ALIAS anywarp)
add_dependencies(anywarp anywarp-compile)
target_include_directories(anywarp PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_definitions(anywarp PRIVATE AW_VERSION="${PROJECT_VERSION}")
target_link_libraries(anywarp PRIVATE anywarp_core)
target_link_options(anywarp PRIVATE ${static_runtime} "LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map")
include(cmake/install.cmake)

if(NOT SKBUILD)
  add_subdirectory(examples/c)
endif()
if(ANYWARP_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
  add_subdirectory(tests/compat)
endif()
if(ANYWARP_BUILD_BENCHMARKS)
  find_package(benchmark REQUIRED)
  add_executable(bench_cpu_kernels bench/cpu_kernels.cpp)
  target_link_libraries(bench_cpu_kernels PRIVATE anywarp_core benchmark::benchmark)
endif()
