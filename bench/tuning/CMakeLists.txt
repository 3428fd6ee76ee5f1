add_executable(hone-bench-tuning main.cc study.cc)
target_link_libraries(hone-bench-tuning PRIVATE hone_server_engine hone_stopwatch)
hone_unity(hone-bench-tuning)
