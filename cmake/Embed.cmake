# hone_embed(TARGET FILE...) lets TARGET's sources read each text FILE as a string literal:
#
#   constexpr char kSource[] =
#   #include "kernels/opencl/serial.cl.inc"
#       ;
#
# hone_digest(TARGET NAME FILE...) does the same for "NAME.digest.inc", a hash of the FILEs and of
# the compiler and its flags, from which a family makes its stamp.

if(CMAKE_SCRIPT_MODE_FILE)
  if(DEFINED SALT)
    foreach(input IN LISTS INPUTS)
      file(SHA256 ${input} hash)
      string(APPEND SALT ${hash})
    endforeach()
    string(SHA256 hash "${SALT}")
    string(SUBSTRING ${hash} 0 16 text)
  else()
    file(READ ${INPUTS} text)
  endif()
  file(WRITE ${OUTPUT} "R\"embedded(${text})embedded\"\n")
  return()
endif()

function(_hone_generate target name inputs)
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  set(output ${PROJECT_BINARY_DIR}/embedded/${folder}/${name}.inc)
  list(TRANSFORM inputs PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
  add_custom_command(
    OUTPUT ${output}
    COMMAND ${CMAKE_COMMAND} "-DINPUTS=${inputs}" -DOUTPUT=${output} ${ARGN}
            -P ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
    DEPENDS ${inputs}
    VERBATIM)
  target_sources(${target} PRIVATE ${output})
  target_include_directories(${target} PRIVATE ${PROJECT_BINARY_DIR}/embedded)
endfunction()

function(hone_embed target)
  foreach(file IN LISTS ARGN)
    _hone_generate(${target} ${file} ${file})
  endforeach()
endfunction()

function(hone_digest target name)
  string(TOUPPER "${CMAKE_BUILD_TYPE}" type)
  _hone_generate(${target} ${name}.digest "${ARGN}"
    "-DSALT=${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION} ${CMAKE_CXX_FLAGS} ${CMAKE_CXX_FLAGS_${type}}")
endfunction()
