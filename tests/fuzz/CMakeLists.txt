# The fuzz targets, for clang. A project of its own, so that only the readers are compiled. scripts/fuzz.sh builds it.
cmake_minimum_required(VERSION 3.20)
project(anywarp_fuzz LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
add_compile_options(-gline-tables-only -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all)
add_compile_definitions(_GLIBCXX_ASSERTIONS)
add_link_options(-fsanitize=fuzzer,address,undefined)
find_package(nlohmann_json REQUIRED)

get_filename_component(src ../../src ABSOLUTE)
file(GLOB sources CONFIGURE_DEPENDS
     ${src}/core/*.cpp ${src}/formats/*.cpp ${src}/formats/gguf/*.cpp ${src}/formats/packed/*.cpp
     ${src}/models/model.cpp ${src}/models/config/*.cpp ${src}/models/families/*.cpp ${src}/models/vision/settings.cpp)
add_library(readers STATIC ${sources} ${src}/device/cpu/isa.cpp exercise.cpp plain_conversions.cpp)
target_include_directories(readers PUBLIC ${src})
target_link_libraries(readers PRIVATE nlohmann_json::nlohmann_json)
set_target_properties(readers PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

foreach(format IN ITEMS gguf safetensors)
  add_executable(${format}_fuzzer ${format}_fuzzer.cpp)
  target_link_libraries(${format}_fuzzer PRIVATE readers)
endforeach()
