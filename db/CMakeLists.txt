find_package(SQLite3 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(spdlog REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cc)
add_library(hone_db STATIC ${sources})
target_link_libraries(hone_db
  PUBLIC hone_utf8 absl::time
  PRIVATE SQLite::SQLite3 nlohmann_json::nlohmann_json spdlog::spdlog)
hone_unity(hone_db)
