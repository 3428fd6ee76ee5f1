hone_test(bench_test SOURCES bench_test.cc LIBS hone_bench hone_harness)
