# A HIP runtime whose card is an interpreter of AMD's machine code. See docs/amd-emulator.md.
set(instruction_sources address.cpp allocations.cpp assembly.cpp atomics.cpp control.cpp cross_lane.cpp decode.cpp
                        lane_functions.cpp matrix.cpp memory.cpp operands.cpp packed.cpp scalar.cpp vector.cpp)
set(function_sources float_functions.cpp integer_functions.cpp)
set(runtime_sources card.cpp code_object.cpp disassembler.cpp hip_runtime.cpp launch.cpp module.cpp)
set_source_files_properties(${instruction_sources} PROPERTIES UNITY_GROUP instructions)
set_source_files_properties(${function_sources} PROPERTIES UNITY_GROUP functions)

# It runs where it is built, and its loops over lanes need the host's vector and fused multiply-add instructions.
add_library(amd_instructions STATIC ${instruction_sources} ${function_sources})
target_include_directories(amd_instructions PUBLIC .)
target_compile_options(amd_instructions PUBLIC -fopenmp-simd PRIVATE -march=native -ffp-contract=off -fno-math-errno
                                               -fno-trapping-math)
set_target_properties(amd_instructions PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)

# It lies alone in its folder, so that anywarp finds the compiler in the real toolkit.
add_library(amd_emulator SHARED ${runtime_sources})
target_link_libraries(amd_emulator PRIVATE amd_instructions nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
set_target_properties(
  amd_emulator PROPERTIES OUTPUT_NAME libamdhip64.so.6 PREFIX "" SUFFIX "" UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0
                          LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/amd_emulator)
