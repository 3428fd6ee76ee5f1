add_library(hone_status INTERFACE)
target_include_directories(hone_status INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
target_link_libraries(hone_status INTERFACE absl::status absl::statusor absl::strings absl::str_format)
