# The golden files name x86 instruction sets and OpenCL families.
if(NOT HONE_OPENCL OR NOT CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  return()
endif()

hone_test(released_problems_test SOURCES problems_test.cc LIBS hone_kernels hone_db)
target_compile_definitions(released_problems_test PRIVATE
  HONE_GOLDEN="${CMAKE_CURRENT_SOURCE_DIR}/golden")

hone_test(released_libraries_test SOURCES client_test.cc engine_test.cc LIBS hone_client hone-engine)
target_include_directories(released_libraries_test PRIVATE ${PROJECT_SOURCE_DIR}/client/include)
target_compile_definitions(released_libraries_test PRIVATE HONE_DAEMON="$<TARGET_FILE:honed>")
add_dependencies(released_libraries_test honed hone-worker)

# With the virtual environment, the settings and the fixtures of tests/python.
add_test(NAME released_python_test
  COMMAND ${PROJECT_SOURCE_DIR}/tests/python/run ${PROJECT_BINARY_DIR}
    -c pytest.ini -p conftest ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(released_python_test PROPERTIES RESOURCE_LOCK python TIMEOUT 900)
