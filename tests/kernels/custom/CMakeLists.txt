find_package(nlohmann_json REQUIRED)

hone_test(custom_test SOURCES kernel_test.cc LIBS hone_kernels nlohmann_json::nlohmann_json)
target_compile_definitions(custom_test PRIVATE HONE_EXAMPLES="${PROJECT_SOURCE_DIR}/docs/examples")
set_tests_properties(custom_test PROPERTIES FIXTURES_REQUIRED nvrtc
  ENVIRONMENT HONE_NVRTC=${PROJECT_BINARY_DIR}/nvrtc/packages/nvidia/cuda_nvrtc/lib/libnvrtc.so.12)

add_executable(calculate calculate.cc)
target_link_libraries(calculate PRIVATE hone_kernels)
add_test(NAME expressions_test
  COMMAND python3 ${CMAKE_CURRENT_SOURCE_DIR}/expressions_test.py $<TARGET_FILE:calculate>)
