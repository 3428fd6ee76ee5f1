find_package(OpenCL REQUIRED)
find_package(nlohmann_json REQUIRED)

hone_test(opencl_test
  SOURCES device_test.cc emit_test.cc families_test.cc recipes_test.cc
  LIBS hone_harness OpenCL::OpenCL nlohmann_json::nlohmann_json)
hone_unity(opencl_test)
