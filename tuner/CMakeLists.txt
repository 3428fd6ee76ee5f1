add_subdirectory(search)
add_subdirectory(sweep)
add_subdirectory(worker)

add_library(hone_stopwatch STATIC stopwatch.cc)
target_link_libraries(hone_stopwatch PUBLIC hone_kernels)

file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cc)
list(REMOVE_ITEM sources stopwatch.cc)
add_library(hone_tuner STATIC ${sources} worker/process.cc)
target_link_libraries(hone_tuner PUBLIC hone_db hone_kernels PRIVATE hone_search hone_worker_protocol)
add_dependencies(hone_tuner hone-worker)
hone_unity(hone_tuner)
