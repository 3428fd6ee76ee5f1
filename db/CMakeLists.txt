find_package(SQLite3 REQUIRED)
find_package(nlohmann_json REQUIRED)

add_library(hone_db STATIC
  connection.cc
  database.cc
  entry_tables.cc
  export.cc
  export_reader.cc
  import.cc
  integrity_note.cc
  job_queue.cc
  misses.cc
  prune.cc
  records.cc
  schema.cc
  shape_index.cc
  store.cc)
target_link_libraries(hone_db
  PUBLIC hone_utf8 absl::time
  PRIVATE SQLite::SQLite3 nlohmann_json::nlohmann_json)
hone_unity(hone_db)
