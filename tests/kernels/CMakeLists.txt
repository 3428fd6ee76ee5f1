add_library(hone_harness STATIC guarded_buffer.cc harness.cc random_problems.cc repeated.cc)
target_link_libraries(hone_harness PUBLIC hone_kernels)
hone_unity(hone_harness)

hone_test(kernels_test SOURCES problem_test.cc reference_test.cc space_test.cc LIBS hone_harness)
hone_unity(kernels_test)

add_subdirectory(cpu)
if(HONE_OPENCL)
  add_subdirectory(gpu)
  add_subdirectory(custom)
endif()
