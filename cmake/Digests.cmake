# hone_digests(TARGET FILE...) writes "digests.inc": for each of the FILEs of kernels/ that defines
# a family, its path and a hash of what it builds from.
#
# That is the file itself, whatever it includes of kernel code, directly or not, and the .cc file
# beside each such header. Kernel code is an operator's cpu/ and gpu/, its own headers, and the top
# of a back end's folder. The compiler, its flags and Highway's version count for the CPU's families
# alone. Paths and comment lines are left out, so a file can move or be explained and keep its hash.

if(CMAKE_SCRIPT_MODE_FILE)
  cmake_policy(VERSION 3.25)
  file(GLOB_RECURSE sources RELATIVE ${ROOT} ${ROOT}/kernels/*.cc)
  foreach(source IN LISTS sources)
    file(STRINGS ${ROOT}/${source} families REGEX ": public [A-Za-z:]*Family ")
    if(NOT families)
      continue()
    endif()
    set(pending ${source})
    set(seen)
    set(hashes)
    while(pending)
      list(POP_FRONT pending file)
      if(file IN_LIST seen OR NOT EXISTS ${ROOT}/${file})
        continue()
      endif()
      list(APPEND seen ${file})
      file(READ ${ROOT}/${file} text)
      string(REGEX MATCHALL "kernels/[a-z_]+/[a-z0-9_/-]+\\.(h|cl)" used "${text}")
      list(FILTER used EXCLUDE REGEX "^kernels/core/|/runtime/")
      list(APPEND pending ${used})
      list(FILTER used INCLUDE REGEX "/(cpu|gpu|backends)/")
      list(TRANSFORM used REPLACE "\\.h$" ".cc")
      list(APPEND pending ${used})

      string(REGEX REPLACE "\n( *// |#[^\n]*(\"(base|kernels)/|HONE_[A-Z0-9_]+_H_))[^\n]*" "" text "\n${text}")
      string(REGEX REPLACE "(\n *//)*\n+" "\n" text "${text}")
      string(MAKE_C_IDENTIFIER ${file} id)
      string(SHA256 hash "${text}${OPTIONS_${id}}")
      list(APPEND hashes ${hash})
    endwhile()
    if(seen MATCHES "/cpu/")
      list(APPEND hashes "${COMPILER}")
    endif()
    list(SORT hashes)
    string(SHA256 hash "${hashes}")
    string(SUBSTRING ${hash} 0 16 hash)
    string(APPEND table "{\"${source}\", \"${hash}\"},\n")
  endforeach()
  file(CONFIGURE OUTPUT ${OUTPUT} CONTENT "${table}")
  return()
endif()

function(hone_digests target)
  string(TOUPPER "${CMAKE_BUILD_TYPE}" type)
  set(compiler ${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION} ${CMAKE_CXX_FLAGS}
    ${CMAKE_CXX_FLAGS_${type}} ${hwy_VERSION})
  foreach(file IN LISTS ARGN)
    get_source_file_property(options ${file} COMPILE_OPTIONS)
    if(options)
      string(MAKE_C_IDENTIFIER "OPTIONS_kernels/${file}" name)
      list(JOIN options " " options)
      list(APPEND definitions "-D${name}=${options}")
    endif()
  endforeach()
  set(output ${PROJECT_BINARY_DIR}/embedded/digests.inc)
  add_custom_command(
    OUTPUT ${output}
    COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DOUTPUT=${output} "-DCOMPILER=${compiler}"
            ${definitions} -P ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
    DEPENDS ${ARGN} ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
    VERBATIM)
  target_sources(${target} PRIVATE ${output})
  target_include_directories(${target} PRIVATE ${PROJECT_BINARY_DIR}/embedded)
endfunction()
