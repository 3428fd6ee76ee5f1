add_library(hone_client STATIC
  channel.cc
  client.cc
  files.cc
  memory_calls.cc
  npy.cc
  private_daemon.cc
  shared_region.cc
  tensor.cc)
target_link_libraries(hone_client PUBLIC hone_proto absl::time)
hone_unity(hone_client)

find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
add_executable(hone
  cli/arguments.cc
  cli/cache_commands.cc
  cli/file_call.cc
  cli/interrupts.cc
  cli/json.cc
  cli/main.cc
  cli/operator_help.cc
  cli/progress_bar.cc
  cli/serving_commands.cc
  cli/session.cc
  cli/stated_problem.cc
  cli/table.cc
  cli/tuning_commands.cc)
target_link_libraries(hone PRIVATE hone_client hone_utf8 CLI11::CLI11 nlohmann_json::nlohmann_json)
target_compile_definitions(hone PRIVATE HONE_VERSION="${PROJECT_VERSION}")
# The library does the work that takes time. Optimising these files would double their build time.
target_compile_options(hone PRIVATE -Og)
hone_unity(hone)
