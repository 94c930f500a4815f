# A mock installation of each vendor's toolkit, in <build>/stand_ins/<vendor>. See docs/simulator.md.
set(roots ${PROJECT_BINARY_DIR}/stand_ins)
include_directories(.)
add_compile_options(-O0)  # the work is done in anywarp_core

file(GLOB backing_sources CONFIGURE_DEPENDS backing/*.cpp)
add_library(stand_in_backing SHARED ${backing_sources})
anywarp_compile_by_folder(stand_in_backing)
target_link_libraries(stand_in_backing PRIVATE anywarp_core)
set_target_properties(stand_in_backing PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${roots})

foreach(vendor amd hygon iluvatar metax mthreads nvidia)
  add_library(stand_in_${vendor} OBJECT vendors/${vendor}.cpp)
endforeach()

# Makes `target` the file <roots>/<path>. It can find the backing library, but nothing of its own toolkit.
function(place target vendor path)
  cmake_path(GET path PARENT_PATH folder)
  cmake_path(GET path FILENAME name)
  target_link_libraries(${target} PRIVATE stand_in_${vendor} stand_in_backing)
  target_link_options(${target} PRIVATE LINKER:-rpath,${roots})
  set_target_properties(
    ${target} PROPERTIES OUTPUT_NAME ${name} PREFIX "" SUFFIX "" SKIP_BUILD_RPATH ON
                         LIBRARY_OUTPUT_DIRECTORY ${roots}/${folder} RUNTIME_OUTPUT_DIRECTORY ${roots}/${folder})
endfunction()

# A vendor's one object file becomes each of its libraries, which exports only the names that match EXPORTS.
function(vendor_library vendor path)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "EXPORTS;WITHOUT")
  string(MAKE_C_IDENTIFIER ${path} target)
  set(script ${CMAKE_CURRENT_BINARY_DIR}/${target}.map)
  list(APPEND arg_WITHOUT *)
  file(CONFIGURE OUTPUT ${script} CONTENT "{ global: ${arg_EXPORTS}; local: ${arg_WITHOUT}; };\n")
  add_library(${target} SHARED)
  place(${target} ${vendor} ${path})
  target_link_options(${target} PRIVATE LINKER:--version-script=${script})
  set_target_properties(${target} PROPERTIES LINK_DEPENDS ${script})
endfunction()

function(vendor_program vendor path)
  string(MAKE_C_IDENTIFIER ${path} target)
  add_executable(${target})
  place(${target} ${vendor} ${path})
endfunction()

function(link_file path destination)
  cmake_path(GET path PARENT_PATH folder)
  file(MAKE_DIRECTORY ${roots}/${folder})
  file(CREATE_LINK ${destination} ${roots}/${path} SYMBOLIC)
endfunction()

vendor_library(amd amd/lib/libamdhip64.so.6 EXPORTS hip[A-Z]*)
vendor_library(amd amd/lib/libhiprtc.so.6 EXPORTS hiprtc*)
vendor_library(amd amd/lib/librocblas.so.4 EXPORTS rocblas_*)
vendor_library(amd amd/lib/librccl.so.1 EXPORTS nccl*)
vendor_program(amd amd/bin/hipcc)
file(CONFIGURE OUTPUT ${roots}/amd/lib/libamd_comgr.so.2 CONTENT "The compiler behind hipRTC.\n")
foreach(chip gfx90a gfx942 gfx1100 gfx1201)
  file(CONFIGURE OUTPUT ${roots}/amd/lib/rocblas/library/TensileLibrary_lazy_${chip}.dat CONTENT "")
endforeach()

# Debian's ROCm 5.7, whose runtime holds hipRTC too.
vendor_library(amd amd-5/lib/libamdhip64.so.5 EXPORTS hip*)

vendor_library(hygon hygon/lib/libgalaxyhip.so.5 EXPORTS hip[A-Z]*)
link_file(hygon/lib/libamdhip64.so libgalaxyhip.so.5)
vendor_library(hygon hygon/lib/libhiprtc.so EXPORTS hiprtc*)
vendor_library(hygon hygon/lib/librocblas.so.4 EXPORTS rocblas_*)
vendor_program(hygon hygon/bin/hipcc)
foreach(chip gfx926 gfx928 gfx936)
  file(CONFIGURE OUTPUT ${roots}/hygon/lib/rocblas/library_gpu5/TensileLibrary_${chip}.dat CONTENT "")
endforeach()

vendor_library(metax metax/lib/libmcruntime.so EXPORTS mc[A-Z]* mcrtc*)
vendor_library(metax metax/lib/libmcblas.so EXPORTS mcblas*)
vendor_library(metax metax/lib/libmccl.so EXPORTS mccl*)
vendor_program(metax metax/mxgpu_llvm/bin/mxcc)

vendor_library(iluvatar iluvatar/lib64/libixthunk.so EXPORTS ixthunk*)
vendor_library(iluvatar iluvatar/lib64/libcuda.so.1 EXPORTS cu[A-Z]*)
target_link_libraries(iluvatar_lib64_libcuda_so_1 PRIVATE -Wl,--no-as-needed iluvatar_lib64_libixthunk_so)
vendor_library(iluvatar iluvatar/lib64/libcublas.so.10 EXPORTS cublas*)
foreach(program clang++ llc lld)
  vendor_program(iluvatar iluvatar/bin/${program})
endforeach()

vendor_library(mthreads mthreads/lib/libmusa.so.1 EXPORTS mu[A-Z]*)
vendor_library(mthreads mthreads/lib/libmtrtc.so EXPORTS mtrtc*)
vendor_library(mthreads mthreads/lib/libmublas.so EXPORTS mublas*)
vendor_program(mthreads mthreads/bin/mcc)

# An older MUSA: no MTRTC, and of the driver only the names that the vendor's own loader resolves, and the free memory.
vendor_library(
  mthreads mthreads-3/lib/libmusa.so.1 EXPORTS mu[A-Z]*
  WITHOUT muDeviceGetPCIBusId muDeviceTotalMem_v2 muMemHostAlloc muMemFreeHost muStreamBeginCapture_v2
          muStreamEndCapture muGraphInstantiate muGraphLaunch muGraphDestroy muGraphExecDestroy)
vendor_program(mthreads mthreads-3/bin/mcc)

vendor_library(nvidia nvidia/lib64/libcuda.so.1 EXPORTS cu[A-Z]*)
vendor_library(nvidia nvidia/lib64/libnvrtc.so.12 EXPORTS nvrtc*)
vendor_library(nvidia nvidia/lib64/libcublas.so.12 EXPORTS cublas*)

foreach(root amd hygon iluvatar metax mthreads mthreads-3 nvidia)
  file(MAKE_DIRECTORY ${roots}/${root}/include)
endforeach()
