find_package(OpenCL REQUIRED)
find_package(nlohmann_json REQUIRED)

hone_test(opencl_test
  SOURCES cuda_test.cc device_test.cc emit_test.cc families_test.cc qmma_test.cc recipes_test.cc
  LIBS hone_harness OpenCL::OpenCL nlohmann_json::nlohmann_json)
target_include_directories(opencl_test PRIVATE ${PROJECT_BINARY_DIR}/embedded)
hone_unity(opencl_test)

# NVRTC is not in Debian's main archive, so it comes from NVIDIA's package for Python.
set(nvrtc ${PROJECT_BINARY_DIR}/nvrtc)
add_test(NAME install_nvrtc
  COMMAND ${PROJECT_SOURCE_DIR}/tests/make-venv ${nvrtc} ${CMAKE_CURRENT_SOURCE_DIR}/requirements.txt)
set_tests_properties(install_nvrtc PROPERTIES FIXTURES_SETUP nvrtc)
set_tests_properties(opencl_test opencl_test_full PROPERTIES FIXTURES_REQUIRED nvrtc
  ENVIRONMENT HONE_NVRTC=${nvrtc}/packages/nvidia/cuda_nvrtc/lib/libnvrtc.so.12)
