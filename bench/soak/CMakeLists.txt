add_executable(hone-soak main.cc matrix.cc visitor.cc)
target_link_libraries(hone-soak PRIVATE hone_client)
target_compile_options(hone-soak PRIVATE -O1)
hone_unity(hone-soak)

# honed under ThreadSanitizer. Only the code that calls share is compiled again; kernels, generated
# messages and workers are the ordinary build's.
find_package(prometheus-cpp CONFIG REQUIRED)
find_package(spdlog REQUIRED)
set(shared_code hone_db hone_tuner hone_server_engine hone_handlers honed)
add_executable(honed-tsan EXCLUDE_FROM_ALL unseen_accept.cc)
foreach(target IN LISTS shared_code)
  get_target_property(folder ${target} SOURCE_DIR)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.cc$")
  list(TRANSFORM sources PREPEND ${folder}/)
  add_library(${target}_tsan OBJECT EXCLUDE_FROM_ALL ${sources})
  set_target_properties(${target}_tsan PROPERTIES
    UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0 EXPORT_COMPILE_COMMANDS OFF
    INCLUDE_DIRECTORIES $<TARGET_PROPERTY:${target},INCLUDE_DIRECTORIES>
    COMPILE_DEFINITIONS $<TARGET_PROPERTY:${target},COMPILE_DEFINITIONS>)
  # If Protobuf's headers saw the sanitizer, a map would be larger here than in its own library.
  target_compile_options(${target}_tsan PRIVATE
    -Og -g1 -fsanitize=thread -w -U__SANITIZE_THREAD__ -D_GLIBCXX_TSAN=1)
  add_dependencies(${target}_tsan honed)
  target_sources(honed-tsan PRIVATE $<TARGET_OBJECTS:${target}_tsan>)
endforeach()
get_target_property(libraries honed LINK_LIBRARIES)
target_link_libraries(honed-tsan PRIVATE ${libraries} -fsanitize=thread)
# Otherwise gRPC would call the instrumented copies of inline functions, under locks that the
# sanitizer cannot see.
target_link_options(honed-tsan PRIVATE
  -Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/tsan-exports.map)
