hone_test(db_test
  SOURCES exchange_test.cc file_test.cc job_queue_test.cc prune_test.cc released_test.cc
    replacement_test.cc store_test.cc
  LIBS hone_db)
target_compile_definitions(db_test PRIVATE HONE_RELEASED="${CMAKE_CURRENT_SOURCE_DIR}/released")
hone_unity(db_test)
