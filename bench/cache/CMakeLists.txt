add_executable(hone-bench-cache main.cc)
target_link_libraries(hone-bench-cache PRIVATE hone_server_engine)
add_dependencies(hone-bench-cache honed)
