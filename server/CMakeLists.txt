find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(prometheus-cpp CONFIG REQUIRED)
find_package(spdlog REQUIRED)

# The calls themselves, which know nothing of gRPC.
file(GLOB handlers CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} handlers/*.cc)
add_library(hone_handlers STATIC ${handlers} kserve/inference.cc kserve/inference_parameters.cc)
target_link_libraries(hone_handlers PUBLIC hone_server_engine hone_inference_proto hone_proto)
target_compile_options(hone_handlers PRIVATE -O1)
hone_unity(hone_handlers WHOLE)

# CLI11 compiles far faster without optimisation. The first copy of an inline function is the one
# that every caller gets, so this is a library, linked after the code that serves.
add_library(honed_main STATIC main.cc)
target_link_libraries(honed_main PRIVATE hone_base CLI11::CLI11)
target_compile_definitions(honed_main PRIVATE HONE_VERSION="${PROJECT_VERSION}")
target_compile_options(honed_main PRIVATE -O0)

file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cc access/*.cc monitoring/*.cc)
list(REMOVE_ITEM sources main.cc)
add_executable(honed ${sources} kserve/inference_service.cc)
# No code refers to the service's descriptor, which reflection needs, so the linker would drop it.
set_property(TARGET honed PROPERTY LINK_LIBRARY_OVERRIDE_hone_proto WHOLE_ARCHIVE)
target_link_libraries(honed PRIVATE
  hone_handlers hone_server_engine hone_proto hone_health_proto absl::synchronization
  gRPC::grpc++_reflection nlohmann_json::nlohmann_json prometheus-cpp::pull spdlog::spdlog
  honed_main)
target_compile_definitions(honed PRIVATE HONE_VERSION="${PROJECT_VERSION}")
# The engine does the work that takes time. More optimisation here only slows the build.
target_compile_options(honed PRIVATE -O1)
hone_unity(honed WHOLE)
add_dependencies(honed hone-worker)
