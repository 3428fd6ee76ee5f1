# toy/ holds hone's programs, from the same objects, with stock.cc linked in. tests/python/toy_test.py
# drives them.
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(prometheus-cpp CONFIG REQUIRED)
find_package(spdlog REQUIRED)

add_library(stock OBJECT stock.cc)
target_link_libraries(stock PRIVATE hone_kernels)
target_compile_options(stock PRIVATE -O0)

foreach(program hone honed hone-worker)
  add_executable(toy-${program} $<TARGET_OBJECTS:${program}>)
  get_target_property(libraries ${program} LINK_LIBRARIES)
  target_link_libraries(toy-${program} PRIVATE ${libraries})
  set_target_properties(toy-${program} PROPERTIES
    LINKER_LANGUAGE CXX OUTPUT_NAME ${program} RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/toy)
endforeach()
target_link_libraries(toy-honed PRIVATE stock)
target_link_libraries(toy-hone-worker PRIVATE stock)
