set(generated ${CMAKE_CURRENT_BINARY_DIR})
set(stem ${generated}/inference/inference)
set(outputs ${stem}.pb.cc ${stem}.pb.h ${stem}.grpc.pb.cc ${stem}.grpc.pb.h)

add_custom_command(
  OUTPUT ${outputs}
  COMMAND protobuf::protoc --cpp_out=${generated} --grpc_out=${generated}
          --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin> inference/inference.proto
  DEPENDS inference.proto
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/..
  VERBATIM)

# Apart from hone_proto, so that a client may link Triton's own messages of these names.
add_library(hone_inference_proto STATIC ${outputs})
target_include_directories(hone_inference_proto SYSTEM PUBLIC ${generated})
target_link_libraries(hone_inference_proto PUBLIC hone_base protobuf::libprotobuf gRPC::grpc++)
target_compile_options(hone_inference_proto PRIVATE -O1)
set_target_properties(hone_inference_proto PROPERTIES UNITY_BUILD ON)
