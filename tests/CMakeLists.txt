find_package(GTest REQUIRED)

# Tests run side by side, and a tuning that noticed would be marked noisy and done again.
file(WRITE ${PROJECT_BINARY_DIR}/CTestCustom.cmake "set(ENV{HONE_IGNORE_NOISE} 1)\n")

# hone_test(NAME SOURCES file... LIBS target...) builds one GoogleTest program and
# registers it with CTest. Suites whose names start with Full are labelled `full`.
function(hone_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBS")
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${arg_LIBS} GTest::gtest_main)
  # Tests spend their time in the product's code, and compile much faster without optimisation.
  target_compile_options(${name} PRIVATE -O0)
  add_test(NAME ${name} COMMAND ${name} --gtest_filter=-Full*:*/Full*)
  add_test(NAME ${name}_full COMMAND ${name} --gtest_filter=Full*:*/Full*)
  set_tests_properties(${name} PROPERTIES TIMEOUT 900)
  set_tests_properties(${name}_full PROPERTIES LABELS full TIMEOUT 3600)
endfunction()

add_subdirectory(kernels)
add_subdirectory(kernels/verify)
if(TARGET hone_bench)
  add_subdirectory(bench)
endif()
if(NOT HONE_KERNELS_ONLY)
  add_subdirectory(client)
  add_subdirectory(db)
  add_subdirectory(deploy)
  add_subdirectory(e2e)
  add_subdirectory(fuzz)
  add_subdirectory(install)
  add_subdirectory(python)
  add_subdirectory(released)
  add_subdirectory(toy)
  add_subdirectory(tuner)
  add_subdirectory(server/engine)
endif()
