add_library(hone_base INTERFACE)
target_include_directories(hone_base INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
target_link_libraries(hone_base INTERFACE absl::status absl::statusor absl::strings absl::str_format)

if(NOT HONE_KERNELS_ONLY)
  find_package(nlohmann_json REQUIRED)
  add_library(hone_utf8 STATIC utf8.cc)
  target_link_libraries(hone_utf8 PUBLIC hone_base PRIVATE nlohmann_json::nlohmann_json)
endif()
