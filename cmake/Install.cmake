# What `cmake --install` installs, in three components. Every path is relative to the prefix, so an
# installed tree can be moved.
#
#   programs      hone, honed and hone-worker, with man pages and shell completion
#   engine        the shared library behind hone::engine, and the provider for ONNX Runtime
#   development   headers, hone::client's static libraries, and the files of find_package(hone)
include(CMakePackageConfigHelpers)

# Users may link either library into a shared library of their own.
function(_hone_position_independent target)
  get_target_property(imported ${target} IMPORTED)
  get_target_property(type ${target} TYPE)
  if(imported OR type STREQUAL INTERFACE_LIBRARY)
    return()
  endif()
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_compile_options(${target} PRIVATE -fno-semantic-interposition)
  get_target_property(libraries ${target} LINK_LIBRARIES)
  foreach(library IN LISTS libraries)
    if(TARGET ${library})
      _hone_position_independent(${library})
    endif()
  endforeach()
endfunction()
_hone_position_independent(hone_client)
_hone_position_independent(hone-engine)
_hone_position_independent(hone_native)

add_custom_command(
  OUTPUT man/hone.1
  COMMAND ${PROJECT_SOURCE_DIR}/deploy/man-pages man $<TARGET_FILE:hone> $<TARGET_FILE:honed>
  DEPENDS hone honed deploy/man-pages deploy/man-page.awk
  VERBATIM)
add_custom_target(hone-man ALL DEPENDS man/hone.1)

install(TARGETS hone honed hone-worker COMPONENT programs)
install(DIRECTORY ${PROJECT_BINARY_DIR}/man/ DESTINATION ${CMAKE_INSTALL_MANDIR}/man1
  COMPONENT programs)
foreach(program hone honed)
  install(FILES deploy/completion.bash RENAME ${program}
    DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions COMPONENT programs)
endforeach()
install(FILES README.md TYPE DOC COMPONENT programs)
install(DIRECTORY docs TYPE DOC COMPONENT programs PATTERN __pycache__ EXCLUDE)
install(DIRECTORY deploy/kubernetes deploy/slurm deploy/systemd USE_SOURCE_PERMISSIONS
  DESTINATION ${CMAKE_INSTALL_DOCDIR}/deploy COMPONENT programs)

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/hone)
install(TARGETS hone-engine EXPORT hone-engine
  LIBRARY COMPONENT engine NAMELINK_COMPONENT development)

set_target_properties(hone_client PROPERTIES EXPORT_NAME client)
target_compile_features(hone_client INTERFACE cxx_std_20)
install(TARGETS hone_client hone_proto hone_base EXPORT hone-client
  ARCHIVE COMPONENT development INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})

install(CODE "
  include([[${PROJECT_SOURCE_DIR}/cmake/InstallHeaders.cmake]])
  hone_install_headers([[${PROJECT_SOURCE_DIR}]] [[${PROJECT_BINARY_DIR}]] [[${CMAKE_INSTALL_INCLUDEDIR}]])"
  COMPONENT development)
install(DIRECTORY ${PROJECT_BINARY_DIR}/proto/hone proto/hone TYPE INCLUDE COMPONENT development
  FILES_MATCHING PATTERN *.h PATTERN *.proto)

foreach(library client engine)
  install(EXPORT hone-${library} NAMESPACE hone:: DESTINATION ${package} COMPONENT development)
endforeach()
# Nothing in the interface is ever taken away, so any later version will do.
write_basic_package_version_file(hone-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/hone-config.cmake ${PROJECT_BINARY_DIR}/hone-config-version.cmake
  DESTINATION ${package} COMPONENT development)
