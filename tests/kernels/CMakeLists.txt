add_library(hone_harness STATIC guarded_buffer.cc harness.cc random_problems.cc)
target_link_libraries(hone_harness PUBLIC hone_kernels)
add_subdirectory(cpu)
