find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

add_library(hone_bench STATIC cpu/peers.cc race.cc results.cc)
target_link_libraries(hone_bench PUBLIC hone_stopwatch hone_tuner)
hone_unity(hone_bench)

add_executable(hone-bench main.cc python/python_peer.cc report.cc)
hone_embed(hone-bench python/cublaslt.py python/ort_attention.py python/serve.py python/ways.py)
target_link_libraries(hone-bench PRIVATE hone_bench hone_sweep CLI11::CLI11 nlohmann_json::nlohmann_json)
# Nothing here is timed, and these two compile several times faster without optimisation.
set_source_files_properties(main.cc report.cc PROPERTIES COMPILE_OPTIONS -O0)

add_subdirectory(cache)
add_subdirectory(cpu)
add_subdirectory(serving)
add_subdirectory(soak)
add_subdirectory(tuning)
include(gpu/sources.cmake)
