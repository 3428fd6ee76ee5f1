# hone::engine. It is a shared library that exports hone/engine.h alone, so that a user's program
# needs none of the engine's dependencies to build, and no symbol of theirs can clash with its own.
find_package(spdlog REQUIRED)

add_library(hone-engine SHARED engine.cc problem.cc released_calls.cc tensor.cc warnings.cc)
target_include_directories(hone-engine PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(hone-engine PUBLIC absl::statusor PRIVATE hone_server_engine spdlog::spdlog)
target_compile_features(hone-engine PUBLIC cxx_std_17)
target_link_options(hone-engine PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:--as-needed)

file(RELATIVE_PATH lib_to_bin ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_BINDIR})
target_compile_definitions(hone-engine PRIVATE HONE_LIB_TO_BIN="${lib_to_bin}")
# Structs cross the interface by value, so a version that adds a field needs programs rebuilt.
set_target_properties(hone-engine PROPERTIES
  EXPORT_NAME engine
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${CMAKE_INSTALL_LIBDIR}
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
hone_unity(hone-engine)
