add_library(hone_verify STATIC
  bounds.cc
  elements.cc
  integer_product.cc
  matmul_cases.cc
  softmax_cases.cc
  verifier.cc)
target_link_libraries(hone_verify PUBLIC hone_kernels)
hone_unity(hone_verify)
