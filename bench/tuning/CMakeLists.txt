add_executable(hone-bench-tuning main.cc)
target_link_libraries(hone-bench-tuning PRIVATE hone_server_engine hone_stopwatch)
