add_subdirectory(search)
add_subdirectory(sweep)
add_subdirectory(worker)

add_library(hone_stopwatch STATIC stopwatch.cc)
target_link_libraries(hone_stopwatch PUBLIC hone_kernels)

add_library(hone_tuner STATIC
  budget.cc
  build_pool.cc
  cache_keys.cc
  lease.cc
  measure.cc
  starts.cc
  statistics.cc
  trial_history.cc
  trial_quota.cc
  trial_runner.cc
  tuner.cc
  tuning.cc
  worker/process.cc)
target_link_libraries(hone_tuner PUBLIC hone_db hone_kernels PRIVATE hone_search hone_worker_protocol)
add_dependencies(hone_tuner hone-worker)
hone_unity(hone_tuner)
