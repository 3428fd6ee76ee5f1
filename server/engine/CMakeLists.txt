find_package(spdlog REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cc)
add_library(hone_server_engine STATIC ${sources})
hone_embed(hone_server_engine report/report.css)
target_link_libraries(hone_server_engine
  PUBLIC hone_db hone_kernels hone_tuner
  PRIVATE hone_sweep spdlog::spdlog)
hone_unity(hone_server_engine WHOLE)
