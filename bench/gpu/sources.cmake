# PyTorch, and cuBLAS through it, are looked for when the benchmark runs; CLBlast when it is built.
target_sources(hone-bench PRIVATE gpu/torch_peer.cc)
hone_embed(hone-bench gpu/cublaslt.py gpu/torch_peer.py)

find_package(PkgConfig REQUIRED)
pkg_check_modules(CLBlast QUIET IMPORTED_TARGET clblast)
if(CLBlast_FOUND AND HONE_OPENCL)
  find_package(OpenCL REQUIRED)
  target_sources(hone-bench PRIVATE gpu/clblast_peer.cc)
  target_compile_definitions(hone-bench PRIVATE HONE_CLBLAST="${CLBlast_VERSION}")
  target_link_libraries(hone-bench PRIVATE PkgConfig::CLBlast OpenCL::OpenCL)
endif()
