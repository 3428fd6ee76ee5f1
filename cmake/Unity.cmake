# hone_unity(TARGET [WHOLE]) compiles TARGET's sources as one translation unit for each folder, or as
# one in all, since most of a small file's compile time goes on library headers. Private names must
# therefore be unique in that unit. A Highway file stays alone: it includes itself again for each
# instruction set.
function(hone_unity target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.cc$")
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source OUTPUT_VARIABLE path)
    file(STRINGS ${path} highway REGEX "HWY_TARGET_INCLUDE")
    get_source_file_property(options ${source} COMPILE_OPTIONS)
    if(NOT highway AND NOT options)
      cmake_path(GET path PARENT_PATH folder)
      cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
      string(MAKE_C_IDENTIFIER ${folder} group)
      if(ARGN STREQUAL WHOLE)
        set(group whole)
      endif()
      set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
    endif()
  endforeach()
endfunction()
