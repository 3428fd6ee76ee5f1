# libFuzzer targets, which tests/full.d/fuzz builds and runs. clang compiles the code under test
# again, with coverage and sanitizers. The rest comes from the libraries that are built already.

function(_hone_with_clang target fuzzer)
  set(launcher ${CMAKE_CURRENT_SOURCE_DIR}/with-clang)
  set_target_properties(${target} PROPERTIES
    EXCLUDE_FROM_ALL ON CXX_COMPILER_LAUNCHER ${launcher} CXX_LINKER_LAUNCHER ${launcher})
  # gcc's objects and Debian's libraries do not carry the type information that these two need.
  set(flags -fsanitize=${fuzzer},address,undefined -fno-sanitize=vptr,function)
  target_compile_options(${target} PRIVATE ${flags} -fno-sanitize-recover=all -O1 -g1 -gdwarf-4 -w)
  target_link_options(${target} PRIVATE ${flags})
endfunction()

# hone_instrument(NAME LIBRARY REGEX) compiles the sources of LIBRARY that match. A fuzzer that links
# LIBRARY too needs whole folders, each of which is one object there.
function(hone_instrument name library regex)
  get_target_property(folder ${library} SOURCE_DIR)
  get_target_property(sources ${library} SOURCES)
  set(chosen)
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY ${folder})
    cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE relative)
    if(relative MATCHES "^(${regex})\\.cc$")
      list(APPEND chosen ${source})
    endif()
  endforeach()
  add_library(${name} OBJECT ${chosen})
  target_include_directories(${name} PRIVATE $<TARGET_PROPERTY:${library},INCLUDE_DIRECTORIES>)
  target_compile_definitions(${name} PRIVATE $<TARGET_PROPERTY:${library},COMPILE_DEFINITIONS>)
  _hone_with_clang(${name} fuzzer-no-link)
  hone_unity(${name})
endfunction()

function(hone_fuzzer name)
  add_executable(${name}_fuzzer ${name}_fuzzer.cc)
  target_link_libraries(${name}_fuzzer PRIVATE ${ARGN})
  _hone_with_clang(${name}_fuzzer fuzzer)
endfunction()

hone_instrument(fuzzed_npy hone_client "client/(files|npy|tensor)")
hone_instrument(fuzzed_problems hone_kernels "kernels/(core/|softmax/|matmul/)?[a-z_]+")
hone_instrument(fuzzed_recipes hone_kernels "kernels/[a-z]+/gpu/.+")
hone_instrument(fuzzed_sweep hone_sweep ".+")
hone_instrument(fuzzed_db hone_db ".+")
hone_instrument(fuzzed_import_checks hone_server_engine "server/engine/cache/import_checks")
hone_instrument(fuzzed_engine hone_server_engine ".+")
hone_instrument(fuzzed_handlers hone_handlers ".+")
add_dependencies(fuzzed_handlers hone_handlers)
add_dependencies(fuzzed_npy hone_proto)
add_dependencies(fuzzed_recipes hone_kernels)

hone_fuzzer(npy fuzzed_npy hone_proto)
hone_fuzzer(config fuzzed_problems fuzzed_recipes hone_kernels)
hone_fuzzer(sweep fuzzed_problems fuzzed_sweep hone_sweep)
hone_fuzzer(import fuzzed_problems fuzzed_db fuzzed_import_checks hone_db hone_kernels)
hone_fuzzer(request fuzzed_problems fuzzed_engine fuzzed_handlers hone_handlers)
target_sources(request_fuzzer PRIVATE mutator.cc)
