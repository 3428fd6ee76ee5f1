hone_test(verify_test SOURCES verifier_test.cc LIBS hone_harness)
