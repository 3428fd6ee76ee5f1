hone_test(engine_test
  SOURCES cache_test.cc fixture.cc jobs_test.cc serving_test.cc
  LIBS hone_engine)
