hone_test(sweep_test SOURCES sweep_test.cc LIBS hone_sweep)
target_compile_definitions(sweep_test PRIVATE HONE_SHAPES="${PROJECT_SOURCE_DIR}/bench/shapes")
