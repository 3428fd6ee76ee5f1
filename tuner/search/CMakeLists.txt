find_package(CLI11 REQUIRED)
find_package(Eigen3 REQUIRED)

add_library(hone_search STATIC features.cc gaussian_process.cc model_search.cc scores.cc search.cc)
target_link_libraries(hone_search PUBLIC hone_kernels absl::flat_hash_map absl::flat_hash_set PRIVATE Eigen3::Eigen)
hone_unity(hone_search)

add_library(hone_replay STATIC replay.cc)
target_link_libraries(hone_replay PUBLIC hone_search PRIVATE hone_sweep)

add_executable(hone-replay replay_main.cc)
target_link_libraries(hone-replay PRIVATE hone_replay CLI11::CLI11)
# Nothing in this file is hot, and CLI11 is slow to optimise.
target_compile_options(hone-replay PRIVATE -O0)
