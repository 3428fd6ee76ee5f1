find_package(nlohmann_json REQUIRED)

hone_test(engine_test
  SOURCES cache_test.cc fixture.cc jobs_test.cc memory_test.cc neighbours_test.cc serving_test.cc
    workers_test.cc
  LIBS hone_injected_families hone_server_engine nlohmann_json::nlohmann_json)
target_compile_definitions(engine_test PRIVATE
  HONE_RELEASED="${PROJECT_SOURCE_DIR}/tests/db/released")
hone_unity(engine_test)

add_executable(engine_test_worker worker_main.cc)
target_link_libraries(engine_test_worker PRIVATE hone_injected_families hone_worker)
add_dependencies(engine_test engine_test_worker)
