find_package(Protobuf REQUIRED GLOBAL)
find_package(OpenSSL REQUIRED GLOBAL)
find_package(gRPC CONFIG REQUIRED GLOBAL)

set(generated ${CMAKE_CURRENT_BINARY_DIR})
set(outputs ${generated}/hone/v1/service.grpc.pb.cc ${generated}/hone/v1/service.grpc.pb.h)
set(protos)
foreach(name cache memory problem service serving tuning)
  list(APPEND protos hone/v1/${name}.proto)
  list(APPEND outputs ${generated}/hone/v1/${name}.pb.cc ${generated}/hone/v1/${name}.pb.h)
endforeach()

add_custom_command(
  OUTPUT ${outputs}
  COMMAND protobuf::protoc --cpp_out=${generated} ${protos}
  COMMAND protobuf::protoc --grpc_out=${generated}
          --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin> hone/v1/service.proto
  DEPENDS ${protos}
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
  VERBATIM)

add_library(hone_proto STATIC ${outputs} address.cc credential_files.cc)
target_include_directories(hone_proto SYSTEM PUBLIC $<BUILD_INTERFACE:${generated}>)
target_link_libraries(hone_proto PUBLIC hone_base protobuf::libprotobuf gRPC::grpc++ OpenSSL::Crypto)
# Generated code is large, and more optimisation only makes it slower to build.
target_compile_options(hone_proto PRIVATE -O1)

add_subdirectory(health)
add_subdirectory(inference)
