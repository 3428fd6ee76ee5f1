add_library(hone_kernels STATIC
  activation.cc
  catalog.cc
  config.cc
  device.cc
  discovery.cc
  dtype.cc
  matmul.cc
  problem.cc
  problem_text.cc
  reference.cc
  shape.cc
  softmax.cc
  space.cc)
target_link_libraries(hone_kernels PUBLIC hone_status Threads::Threads)

# Each back end adds its own sources.
include(cpu/sources.cmake)
if(HONE_OPENCL)
  include(opencl/sources.cmake)
endif()

add_subdirectory(verify)
hone_unity(hone_kernels)
