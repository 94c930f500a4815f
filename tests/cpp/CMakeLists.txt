find_package(GTest REQUIRED)

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *_test.cpp support/*.cpp)
list(FILTER test_sources EXCLUDE REGEX "/tests/cpp/amd_emulator/")
add_executable(anywarp_tests ${test_sources})
anywarp_compile_by_folder(anywarp_tests)
target_include_directories(anywarp_tests PRIVATE .)
target_compile_options(anywarp_tests PRIVATE -O1)
target_link_libraries(anywarp_tests PRIVATE anywarp anywarp_core anywarp_cpu_emulated GTest::gmock GTest::gtest_main)

add_executable(anywarp_unpack formats/unpack_tool.cpp)
target_link_libraries(anywarp_unpack PRIVATE anywarp_core)

add_executable(anywarp_draft_logits engine/draft_logits_tool.cpp)
target_include_directories(anywarp_draft_logits PRIVATE .)
target_compile_options(anywarp_draft_logits PRIVATE -O0)
target_link_libraries(anywarp_draft_logits PRIVATE anywarp_core)

add_test(NAME anywarp_tests COMMAND anywarp_tests --gtest_brief=1 WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})

# Only the Python tests load them, and Python cannot load a sanitized library.
if(NOT ANYWARP_SANITIZE)
  add_subdirectory(../stand_ins ${PROJECT_BINARY_DIR}/tests/stand_ins)
endif()

# AMD's compiler is for x86-64 alone. The emulator's own tests are a program apart, as it shares no code with anywarp.
if(NOT ANYWARP_SANITIZE AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  add_subdirectory(../amd_emulator ${PROJECT_BINARY_DIR}/tests/amd_emulator)
  file(GLOB emulator_test_sources CONFIGURE_DEPENDS amd_emulator/*_test.cpp)
  add_executable(amd_emulator_tests ${emulator_test_sources})
  anywarp_compile_by_folder(amd_emulator_tests)
  target_compile_options(amd_emulator_tests PRIVATE -O0)
  target_link_libraries(amd_emulator_tests PRIVATE amd_instructions GTest::gmock GTest::gtest_main)
  add_test(NAME amd_emulator_tests COMMAND amd_emulator_tests --gtest_brief=1)
endif()
