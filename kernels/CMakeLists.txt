find_package(hwy REQUIRED)

file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cc *.h *.cl)
if(NOT HONE_OPENCL)
  list(FILTER files EXCLUDE REGEX "^(backends/(opencl|cuda)|custom)/|/gpu/")
endif()
add_library(hone_kernels STATIC ${files})
target_link_libraries(hone_kernels PUBLIC hone_base absl::inlined_vector Threads::Threads PRIVATE hwy::hwy)

# These targets would add compile time and no speed.
set(unused_targets "HWY_SSSE3|HWY_SVE_256|HWY_SVE2_128")
if(hwy_VERSION VERSION_GREATER_EQUAL 1.0.7)
  string(APPEND unused_targets "|HWY_AVX3_DL|HWY_AVX3_ZEN4|HWY_AVX3_SPR")
endif()
target_compile_definitions(hone_kernels PRIVATE "HWY_DISABLED_TARGETS=(${unused_targets})")
# g++ leaves the long chains of unrolled exponentials one after another, where they fill the
# processor's scheduler. This interleaves them, and takes tests of options out of the loops.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_BUILD_TYPE STREQUAL Release)
  set_property(SOURCE softmax/cpu/softmax_kernels.cc
    PROPERTY COMPILE_OPTIONS -fschedule-insns -fsched-pressure -funswitch-loops)
endif()
# Otherwise g++ keeps a large tile's sums on the stack, and it runs at half the speed.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  set_property(SOURCE matmul/quantized/cpu/panel_tiles.cc PROPERTY COMPILE_OPTIONS -fno-tree-coalesce-vars)
endif()
hone_digests(hone_kernels ${files})

if(HONE_OPENCL)
  find_package(OpenCL REQUIRED)
  find_package(nlohmann_json REQUIRED)
  target_compile_definitions(hone_kernels PRIVATE HONE_OPENCL)
  target_link_libraries(hone_kernels PUBLIC hone_kernel_files hone_utf8)
  target_link_libraries(hone_kernels PRIVATE OpenCL::OpenCL nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
  list(FILTER files INCLUDE REGEX "\\.cl$")
  hone_embed(hone_kernels ${files})
endif()
hone_unity(hone_kernels)
