# The module behind hone.local(). It uses only Python's stable ABI, so one build serves 3.10 and
# every later version. The package looks for it beside hone-worker.
find_package(PkgConfig REQUIRED)
pkg_check_modules(python REQUIRED IMPORTED_TARGET python3)
find_package(spdlog REQUIRED)

add_library(hone_native MODULE module.cc openmp.cc requests.cc tensors.cc ../warnings.cc)
target_include_directories(hone_native PRIVATE ../include)
target_compile_definitions(hone_native PRIVATE Py_LIMITED_API=0x030A0000 PY_SSIZE_T_CLEAN)
target_link_libraries(hone_native PRIVATE hone_handlers PkgConfig::python spdlog::spdlog)
target_link_options(hone_native PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:--as-needed)
set_target_properties(hone_native PROPERTIES
  PREFIX "" SUFFIX .abi3.so LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
hone_unity(hone_native WHOLE)
add_dependencies(hone_native hone-worker)
