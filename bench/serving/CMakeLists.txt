add_executable(hone-serving-latency latency.cc)
target_link_libraries(hone-serving-latency PRIVATE hone_client)
