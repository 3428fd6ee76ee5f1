find_package(spdlog REQUIRED)

hone_test(library_test SOURCES library_test.cc LIBS hone-engine hone_base spdlog::spdlog)

foreach(library client engine)
  add_test(NAME outside_${library}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/outside ${PROJECT_BINARY_DIR} ${library})
endforeach()
