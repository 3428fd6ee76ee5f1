file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(hone_client STATIC ${sources})
target_link_libraries(hone_client PUBLIC hone_proto absl::time)
hone_unity(hone_client)

find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
file(GLOB sources CONFIGURE_DEPENDS cli/*.cc)
add_executable(hone ${sources})
target_link_libraries(hone PRIVATE hone_client hone_kernel_files hone_utf8 CLI11::CLI11 nlohmann_json::nlohmann_json)
target_compile_definitions(hone PRIVATE HONE_VERSION="${PROJECT_VERSION}")
# The library does the work that takes time. Optimising these files would double their build time.
target_compile_options(hone PRIVATE -Og)
hone_unity(hone)
