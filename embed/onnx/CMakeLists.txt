# The execution provider that ONNX Runtime loads. It needs ONNX Runtime's headers, and not its
# library. deploy/onnxruntime-headers puts them in the build folder.
find_path(HONE_ONNXRUNTIME_HEADERS onnxruntime_ep_c_api.h
  HINTS ${PROJECT_SOURCE_DIR}/build/onnxruntime/include
  PATH_SUFFIXES onnxruntime onnxruntime/core/session
  DOC "The folder of ONNX Runtime's C and C++ headers, version 1.24 or later")
if(NOT EXISTS ${HONE_ONNXRUNTIME_HEADERS}/onnxruntime_ep_c_api.h)
  message(NOTICE "The provider for ONNX Runtime is left out, since its headers were not found. "
    "Run deploy/onnxruntime-headers, or give -DHONE_ONNXRUNTIME_HEADERS=FOLDER.")
  add_custom_target(hone-onnxruntime)
  return()
endif()
find_package(spdlog REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cc)
add_library(hone-onnxruntime MODULE ${sources} ../warnings.cc)
target_include_directories(hone-onnxruntime PRIVATE ../include)
target_include_directories(hone-onnxruntime SYSTEM PRIVATE ${HONE_ONNXRUNTIME_HEADERS})
target_compile_definitions(hone-onnxruntime PRIVATE
  ORT_API_MANUAL_INIT HONE_VERSION="${PROJECT_VERSION}")
# The loops over elements in tensor.h and key_cache.cc are plain C++.
target_compile_options(hone-onnxruntime PRIVATE -ftree-vectorize)
target_link_libraries(hone-onnxruntime PRIVATE hone_server_engine spdlog::spdlog)
target_link_options(hone-onnxruntime PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:--as-needed
  LINKER:-z,nodelete)
# The Python package looks for it beside hone-worker.
set_target_properties(hone-onnxruntime PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
hone_unity(hone-onnxruntime WHOLE)
install(TARGETS hone-onnxruntime LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT engine)
