add_library(hone_worker_protocol STATIC protocol.cc)
target_link_libraries(hone_worker_protocol PUBLIC hone_base)

add_library(hone_worker STATIC serve.cc workload.cc)
target_link_libraries(hone_worker PUBLIC hone_stopwatch PRIVATE hone_worker_protocol)

add_executable(hone-worker main.cc)
target_link_libraries(hone-worker PRIVATE hone_worker)
