find_package(nlohmann_json REQUIRED)
find_package(SQLite3 REQUIRED)

hone_test(e2e_test
  SOURCES cache_test.cc commands_test.cc daemon_test.cc fixture.cc jobs_test.cc memory_test.cc process.cc
    raw_call.cc operations/access_test.cc operations/device_faults_test.cc
    operations/faults_test.cc operations/fixture.cc operations/limits_test.cc
    operations/monitoring_test.cc operations/strange_devices_test.cc operations/surroundings_test.cc
  LIBS hone_client nlohmann_json::nlohmann_json SQLite::SQLite3)
hone_unity(e2e_test)

add_library(e2e_faults MODULE operations/faults.cc operations/poses.cc)
target_include_directories(e2e_faults PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_definitions(e2e_test PRIVATE HONE_FAULTS_LIBRARY="$<TARGET_FILE:e2e_faults>")
add_dependencies(e2e_test e2e_faults hone honed)
