find_library(CSV_LIBRARY csv REQUIRED)

add_library(hone_sweep STATIC cell.cc csv.cc shard.cc sweep_file.cc)
target_link_libraries(hone_sweep PUBLIC hone_kernels PRIVATE hone_db ${CSV_LIBRARY})
hone_unity(hone_sweep)
