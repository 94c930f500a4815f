# Adds the CPU's kernels to anywarp_core. Only simd/*.cpp are compiled for more than the baseline, once for each
# instruction set; device/cpu/isa.cpp checks the same features before any of it runs.
get_filename_component(anywarp_root "${CMAKE_CURRENT_LIST_DIR}" DIRECTORY)

file(GLOB_RECURSE cpu_kernel_sources CONFIGURE_DEPENDS "${anywarp_root}/src/kernels/cpu/*.cpp")
list(FILTER cpu_kernel_sources EXCLUDE REGEX "/simd/[^/]+$")
target_sources(anywarp_core PRIVATE ${cpu_kernel_sources})

# Optimised in every configuration, since unoptimised vector code is too slow even for tests. Builds that only check
# the code trade its speed for the compiler's.
set(simd_checking_flags -O1 -DANYWARP_SIMD_ROLLED)
set(simd_flags -O2)
if(ANYWARP_SANITIZE)
  set(simd_flags ${simd_checking_flags})
endif()

# Builds simd/build.cpp over the vector layer `header` into `library`, where it defines k<name>Primitives. A name
# that ends in Quant builds simd/quant_build.cpp instead, and one that ends in Amx simd/amx_build.cpp.
function(anywarp_add_simd_build library name header intrinsics)
  string(TOLOWER "simd_${name}" build)
  set(source build.cpp)
  if(name MATCHES "Quant$")
    set(source quant_build.cpp)
  elseif(name MATCHES "Amx$")
    set(source amx_build.cpp)
  endif()
  add_library(anywarp_${build} OBJECT "${anywarp_root}/src/kernels/cpu/simd/${source}")
  target_include_directories(anywarp_${build} PRIVATE "${anywarp_root}/src")
  target_compile_features(anywarp_${build} PRIVATE cxx_std_20)
  target_compile_definitions(anywarp_${build} PRIVATE
    ANYWARP_SIMD_BUILD=${build}
    ANYWARP_SIMD_TABLE=k${name}Primitives
    ANYWARP_SIMD_HEADER="kernels/cpu/simd/${header}"
    ANYWARP_SIMD_INTRINSICS="${intrinsics}")
  target_compile_options(anywarp_${build} PRIVATE ${simd_flags} -fno-strict-aliasing ${ARGN})
  set_target_properties(anywarp_${build} PROPERTIES
    POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
  target_sources(${library} PRIVATE $<TARGET_OBJECTS:anywarp_${build}>)
endfunction()

anywarp_add_simd_build(anywarp_core Portable portable.h "" -ffp-contract=fast)
anywarp_add_simd_build(anywarp_core PortableQuant portable.h "" -ffp-contract=fast)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  set(avx2_flags -mavx2 -mfma -mf16c)
  set(avx512_flags ${avx2_flags} -mavx512f -mavx512dq -mavx512bw -mavx512vl)
  anywarp_add_simd_build(anywarp_core Avx2 avx2.h immintrin.h ${avx2_flags})
  anywarp_add_simd_build(anywarp_core Avx512 avx512.h immintrin.h ${avx512_flags})
  anywarp_add_simd_build(anywarp_core Avx512Bf16 avx512.h immintrin.h ${avx512_flags} -mavx512bf16
    -DANYWARP_SIMD_BFLOAT16_DOT)
  anywarp_add_simd_build(anywarp_core Avx2Quant avx2.h immintrin.h ${avx2_flags})
  anywarp_add_simd_build(anywarp_core Avx512Quant avx512.h immintrin.h ${avx512_flags} -mavx512vnni
    -DANYWARP_SIMD_BYTE_DOT)
  anywarp_add_simd_build(anywarp_core Amx avx512.h kernels/cpu/simd/amx_intrinsics.h ${avx512_flags})
endif()

# The same source over SIMDe, so that any machine tests every instruction set.
if(ANYWARP_BUILD_TESTS)
  find_path(SIMDE_INCLUDE_DIR simde/x86/avx2.h)
  if(NOT SIMDE_INCLUDE_DIR)
    message(FATAL_ERROR "The tests need SIMDe. Install libsimde-dev, or set SIMDE_INCLUDE_DIR.")
  endif()
  add_library(anywarp_cpu_emulated STATIC)
  set_target_properties(anywarp_cpu_emulated PROPERTIES LINKER_LANGUAGE CXX)
  target_link_libraries(anywarp_cpu_emulated PRIVATE anywarp_core)
  set(emulation_flags ${simd_checking_flags} -g0 -Wno-psabi "-idirafter${SIMDE_INCLUDE_DIR}")
  set(emulation "${anywarp_root}/tests/cpp/kernels/emulated_intrinsics.h" ${emulation_flags})
  anywarp_add_simd_build(anywarp_cpu_emulated EmulatedAvx2 avx2.h ${emulation})
  anywarp_add_simd_build(anywarp_cpu_emulated EmulatedAvx512 avx512.h ${emulation})
  anywarp_add_simd_build(anywarp_cpu_emulated EmulatedAvx512Bf16 avx512.h ${emulation} -DANYWARP_SIMD_BFLOAT16_DOT)
  anywarp_add_simd_build(anywarp_cpu_emulated EmulatedAmx avx512.h
    "${anywarp_root}/tests/cpp/kernels/emulated_amx_intrinsics.h" ${emulation_flags})
  # These have many more instances, which -O1 takes longer to compile than their tests take to run.
  anywarp_add_simd_build(anywarp_cpu_emulated EmulatedAvx2Quant avx2.h ${emulation} -Og)
  anywarp_add_simd_build(anywarp_cpu_emulated EmulatedAvx512Quant avx512.h ${emulation} -Og -DANYWARP_SIMD_BYTE_DOT)
endif()
