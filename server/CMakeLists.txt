find_package(CLI11 REQUIRED)
find_package(spdlog REQUIRED)

add_executable(honed claim.cc conversions.cc daemon.cc grpc_server.cc handlers.cc main.cc)
# No code refers to the service's descriptor, which reflection needs, so the linker would drop it.
target_link_libraries(honed PRIVATE
  hone_engine $<LINK_LIBRARY:WHOLE_ARCHIVE,hone_proto> CLI11::CLI11 gRPC::grpc++_reflection spdlog::spdlog)
target_compile_definitions(honed PRIVATE HONE_VERSION="${PROJECT_VERSION}")
# The engine does the work that takes time. More optimisation here only slows the build.
target_compile_options(honed PRIVATE -O1)
set_source_files_properties(main.cc PROPERTIES COMPILE_OPTIONS -O0)
hone_unity(honed)
add_dependencies(honed hone-worker)
