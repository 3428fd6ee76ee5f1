# A program for each peer library that is found: first in HONE_PEERS_DIR, then on the system.
set(HONE_PEERS_DIR ${PROJECT_SOURCE_DIR}/build-peers CACHE PATH "Where bench/install-peers put the peers")

add_library(hone_peer_main OBJECT peer_main.cc)
target_include_directories(hone_peer_main PUBLIC ${PROJECT_SOURCE_DIR})

find_package(OpenMP COMPONENTS CXX)
if(OpenMP_FOUND)
  add_executable(hone-peer-read read.cc)
  target_link_libraries(hone-peer-read PRIVATE hone_peer_main OpenMP::OpenMP_CXX)
  add_dependencies(hone_bench hone-peer-read)
endif()

function(hone_peer name library_name header)
  # Not cached, so that configuring again finds peers that were installed since.
  find_library(library ${library_name} HINTS ${HONE_PEERS_DIR}/lib NO_CACHE)
  find_path(headers ${header} HINTS ${HONE_PEERS_DIR}/include
            PATH_SUFFIXES mkl onnxruntime/core/session NO_CACHE)
  if(NOT library OR NOT headers)
    return()
  endif()
  message(STATUS "Benchmark peer ${name}: ${library}")
  add_executable(hone-peer-${name} ${ARGN})
  target_include_directories(hone-peer-${name} SYSTEM PRIVATE ${headers})
  target_link_libraries(hone-peer-${name} PRIVATE hone_peer_main ${library})
  # conda's libraries need its newer C++ run time, which is found beside them when they run.
  target_link_options(hone-peer-${name} PRIVATE LINKER:--allow-shlib-undefined)
  add_dependencies(hone_bench hone-peer-${name})
endfunction()

hone_peer(onednn dnnl dnnl.hpp onednn.cc)
hone_peer(openblas openblas cblas.h blas.cc)
hone_peer(mkl mkl_rt mkl_cblas.h blas.cc)
hone_peer(onnxruntime onnxruntime onnxruntime_cxx_api.h hide_avx512.cc onnxruntime.cc)
hone_peer(ggml ggml-cpu ggml-cpu.h ggml.cc)

if(TARGET hone-peer-ggml)
  find_library(ggml_base ggml-base HINTS ${HONE_PEERS_DIR}/lib NO_CACHE REQUIRED)
  target_link_libraries(hone-peer-ggml PRIVATE ${ggml_base})
endif()
if(TARGET hone-peer-onednn AND OpenMP_FOUND)
  # It rounds A on oneDNN's own threads, so it must load the OpenMP run time that lies beside oneDNN.
  target_compile_options(hone-peer-onednn PRIVATE ${OpenMP_CXX_FLAGS})
  target_link_options(hone-peer-onednn PRIVATE ${OpenMP_CXX_FLAGS})
endif()
if(TARGET hone-peer-mkl)
  target_compile_definitions(hone-peer-mkl PRIVATE HONE_MKL)
endif()
