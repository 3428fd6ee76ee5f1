foreach(script digests manual shards)
  add_test(NAME deploy_${script} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${script} ${PROJECT_BINARY_DIR})
endforeach()
