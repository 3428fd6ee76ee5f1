add_subdirectory(sweep)

add_library(hone_injected_families STATIC injected_families.cc)
target_link_libraries(hone_injected_families PUBLIC hone_kernels)

add_executable(test_worker test_worker.cc)
target_link_libraries(test_worker PRIVATE hone_injected_families hone_worker)

hone_test(tuner_test
  SOURCES search_test.cc stopwatch_test.cc tuning_test.cc yielding_test.cc
  LIBS hone_injected_families hone_replay hone_stopwatch hone_tuner)
add_dependencies(tuner_test test_worker)
hone_unity(tuner_test)
