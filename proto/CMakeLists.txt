find_package(Protobuf REQUIRED GLOBAL)
find_package(OpenSSL REQUIRED GLOBAL)
find_package(gRPC CONFIG REQUIRED GLOBAL)

# _hone_proto_library(TARGET FOLDER [SERVICE]) builds the messages of every .proto file in FOLDER,
# and the gRPC stubs of FOLDER/SERVICE.proto.
function(_hone_proto_library target folder)
  set(generated ${CMAKE_CURRENT_BINARY_DIR})
  file(GLOB protos CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${folder}/*.proto)
  list(TRANSFORM protos REPLACE "(.+)\\.proto" "${generated}/\\1.pb" OUTPUT_VARIABLE stems)
  if(ARGN)
    list(PREPEND stems ${generated}/${folder}/${ARGN}.grpc.pb)
    set(stubs COMMAND protobuf::protoc --grpc_out=${generated}
      --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin> ${folder}/${ARGN}.proto)
  endif()
  list(TRANSFORM stems REPLACE ".+" "\\0.cc;\\0.h" OUTPUT_VARIABLE outputs)
  add_custom_command(
    OUTPUT ${outputs}
    COMMAND protobuf::protoc --cpp_out=${generated} ${protos}
    ${stubs}
    DEPENDS ${protos}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
    VERBATIM)
  add_library(${target} STATIC ${outputs})
  target_include_directories(${target} SYSTEM PUBLIC $<BUILD_INTERFACE:${generated}>)
  target_link_libraries(${target} PUBLIC hone_base protobuf::libprotobuf gRPC::grpc++)
  # Generated code is large, and more optimisation only makes it slower to build.
  target_compile_options(${target} PRIVATE -O1)
endfunction()

_hone_proto_library(hone_proto hone/v1 service)
target_sources(hone_proto PRIVATE address.cc credential_files.cc)
target_link_libraries(hone_proto PUBLIC OpenSSL::SSL absl::time)

# Apart from hone_proto, so that a client may link its own or Triton's messages of these names.
_hone_proto_library(hone_health_proto health)
_hone_proto_library(hone_inference_proto inference inference)
set_target_properties(hone_inference_proto PROPERTIES UNITY_BUILD ON)
