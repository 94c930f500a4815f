find_package(GTest REQUIRED)

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *_test.cpp support/*.cpp)
add_executable(anywarp_tests ${test_sources})
anywarp_compile_by_folder(anywarp_tests)
target_include_directories(anywarp_tests PRIVATE .)
target_compile_options(anywarp_tests PRIVATE -O1)
target_link_libraries(anywarp_tests PRIVATE anywarp anywarp_core anywarp_cpu_emulated GTest::gmock GTest::gtest_main)

add_executable(anywarp_unpack formats/unpack_tool.cpp)
target_link_libraries(anywarp_unpack PRIVATE anywarp_core)

add_test(NAME anywarp_tests COMMAND anywarp_tests --gtest_brief=1 WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})

# Only the Python tests load them, and Python cannot load a sanitized library.
if(NOT ANYWARP_SANITIZE)
  add_subdirectory(../stand_ins ${PROJECT_BINARY_DIR}/tests/stand_ins)
endif()
