hone_test(cpu_test
  SOURCES device_test.cc families_test.cc large_test.cc numerics_test.cc quantized_test.cc
  LIBS hone_harness)
