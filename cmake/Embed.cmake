# hone_embed(TARGET FILE...) lets TARGET's sources read each text FILE as a constant. Including
# "kernels/softmax/gpu/two_words.cl.inc" gives the text of two_words.cl as hone::kTwoWordsSource.

if(CMAKE_SCRIPT_MODE_FILE)
  file(READ ${INPUT} text)
  cmake_path(GET INPUT STEM stem)
  string(REPLACE "_" ";" words ${stem})
  foreach(word IN LISTS words)
    string(SUBSTRING ${word} 0 1 initial)
    string(TOUPPER ${initial} initial)
    string(SUBSTRING ${word} 1 -1 rest)
    string(APPEND name ${initial}${rest})
  endforeach()
  file(WRITE ${OUTPUT} "#pragma once\nnamespace hone {\n"
    "constexpr char k${name}Source[] = R\"embedded(${text})embedded\";\n}\n")
  return()
endif()

function(hone_embed target)
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  foreach(file IN LISTS ARGN)
    set(output ${PROJECT_BINARY_DIR}/embedded/${folder}/${file}.inc)
    add_custom_command(
      OUTPUT ${output}
      COMMAND ${CMAKE_COMMAND} -DINPUT=${CMAKE_CURRENT_SOURCE_DIR}/${file} -DOUTPUT=${output}
              -P ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
      DEPENDS ${file} ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
      VERBATIM)
    target_sources(${target} PRIVATE ${output})
  endforeach()
  target_include_directories(${target} PRIVATE ${PROJECT_BINARY_DIR}/embedded)
endfunction()
