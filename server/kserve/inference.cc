#include "server/kserve/inference.h"

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status_macros.h"
#include "server/kserve/inference_parameters.h"

namespace hone::server {
namespace {

using InferInput = inference::ModelInferRequest::InferInputTensor;

constexpr char kModelVersion[] = "1";
constexpr char kModelOutput[] = "Y";

struct Model {
  v1::Operator op;
  std::vector<std::string> inputs;  // in the operator's order
  size_t required_inputs = 0;
};

template <typename... Parts>
absl::Status BadInference(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

absl::StatusOr<Model> FindModel(absl::string_view name, absl::string_view version) {
  Model model;
  if (name == "softmax" || name == "log_softmax") {
    model = {.inputs = {"X"}, .required_inputs = 1};
    model.op.mutable_softmax()->set_log(name == "log_softmax");
  } else if (name == "matmul") {
    model = {.inputs = {"A", "B", "C"}, .required_inputs = 2};
    model.op.mutable_matmul();
  } else {
    return absl::NotFoundError(
        absl::StrCat("unknown model '", name, "'; choose softmax, log_softmax or matmul"));
  }
  if (version.empty() || version == kModelVersion) return model;
  return absl::NotFoundError(
      absl::StrCat(name, " has no version '", version, "', only ", kModelVersion));
}

absl::StatusOr<v1::DType> DTypeOfInput(const InferInput& input, const v1::Operator& op) {
  const std::string& type = input.datatype();
  if (type == "FP32") return v1::DTYPE_F32;
  if (type == "FP16") return v1::DTYPE_F16;
  if (type == "BF16") return v1::DTYPE_BF16;
  if (type == "UINT8") return v1::DTYPE_QASYMM8;
  if (type == "INT16") return v1::DTYPE_QS16;
  if (type == "INT8") {
    return op.softmax().has_frac_bits() ? v1::DTYPE_QS8 : v1::DTYPE_QASYMM8_SIGNED;
  }
  return BadInference(input.name(), " has the datatype '", type,
                      "'; choose FP32, FP16, BF16, UINT8, INT8 or INT16");
}

template <typename Element, typename Number>
absl::StatusOr<std::string> PackContents(const InferInput& input, absl::string_view field,
                                         const google::protobuf::RepeatedField<Number>& numbers) {
  if (numbers.empty() && input.contents().ByteSizeLong() > 0) {
    return BadInference(input.name(), " is ", input.datatype(), ", whose elements go in ", field);
  }
  std::string bytes(numbers.size() * sizeof(Element), '\0');
  for (int i = 0; i < numbers.size(); ++i) {
    if constexpr (std::is_integral_v<Element>) {
      if (!std::in_range<Element>(numbers[i])) {
        return BadInference(input.name(), " holds ", numbers[i], ", which is not ",
                            input.datatype());
      }
    }
    const auto element = static_cast<Element>(numbers[i]);
    std::memcpy(&bytes[i * sizeof(Element)], &element, sizeof(Element));
  }
  return bytes;
}

absl::StatusOr<std::string> BytesOfContents(const InferInput& input) {
  const inference::InferTensorContents& contents = input.contents();
  const std::string& type = input.datatype();
  if (type == "FP32") return PackContents<float>(input, "fp32_contents", contents.fp32_contents());
  if (type == "INT8") return PackContents<int8_t>(input, "int_contents", contents.int_contents());
  if (type == "INT16") return PackContents<int16_t>(input, "int_contents", contents.int_contents());
  if (type == "UINT8") {
    return PackContents<uint8_t>(input, "uint_contents", contents.uint_contents());
  }
  return PackContents<float>(input, "raw_input_contents", google::protobuf::RepeatedField<float>());
}

// For each of the operator's inputs that is given, its place among the request's.
absl::StatusOr<std::vector<int>> OrderInputs(const Model& model,
                                             const inference::ModelInferRequest& request) {
  std::vector<int> places(model.inputs.size(), -1);
  for (int i = 0; i < request.inputs_size(); ++i) {
    const std::string& name = request.inputs(i).name();
    const auto found = std::ranges::find(model.inputs, name);
    if (found == model.inputs.end()) {
      return BadInference(request.model_name(), " has no input '", name, "'; it takes ",
                          absl::StrJoin(model.inputs, ", "));
    }
    if (std::exchange(places[found - model.inputs.begin()], i) >= 0) {
      return BadInference("the input ", name, " is given twice");
    }
  }
  for (size_t i = 0; i < model.required_inputs; ++i) {
    if (places[i] >= 0) continue;
    return BadInference(request.model_name(), " needs the input ", model.inputs[i]);
  }
  std::erase(places, -1);
  return places;
}

absl::Status MoveInputs(const Model& model, inference::ModelInferRequest& request,
                        v1::ExecuteRequest& call) {
  HONE_ASSIGN_OR_RETURN(const std::vector<int> places, OrderInputs(model, request));
  const int raw = request.raw_input_contents_size();
  for (const int place : places) {
    const InferInput &input = request.inputs(place), &first = request.inputs(places[0]);
    HONE_RETURN_IF_ERROR(CheckTensorParameters(input.name(), input.parameters()));
    HONE_ASSIGN_OR_RETURN(const v1::DType dtype, DTypeOfInput(input, call.op()));
    if (input.datatype() != first.datatype()) {
      return BadInference(input.name(), " is ", input.datatype(), " and ", first.name(), " is ",
                          first.datatype(), ", but all must be alike");
    }
    v1::Tensor& tensor = *call.add_inputs();
    tensor.set_dtype(dtype);
    *tensor.mutable_shape() = input.shape();
    if (raw == 0) {
      HONE_ASSIGN_OR_RETURN(*tensor.mutable_data(), BytesOfContents(input));
    } else if (raw != request.inputs_size()) {
      return BadInference("there are ", request.inputs_size(), " inputs and ", raw,
                          " raw_input_contents; give one for each, or none");
    } else if (input.contents().ByteSizeLong() > 0) {
      return BadInference(input.name(), " has both contents and raw_input_contents");
    } else {
      tensor.set_data(std::move(*request.mutable_raw_input_contents(place)));
    }
  }
  return absl::OkStatus();
}

absl::Status CheckOutputs(const inference::ModelInferRequest& request) {
  for (const auto& output : request.outputs()) {
    if (output.name() != kModelOutput) {
      return BadInference(request.model_name(), " has no output '", output.name(), "', only ",
                          kModelOutput);
    }
    HONE_RETURN_IF_ERROR(CheckTensorParameters(output.name(), output.parameters()));
  }
  return absl::OkStatus();
}

void DescribeTensor(const std::string& name,
                    inference::ModelMetadataResponse::TensorMetadata& tensor) {
  tensor.set_name(name);
  tensor.set_datatype("FP32");
  tensor.mutable_shape()->Resize(name == "C" ? 1 : 2, -1);
}

}  // namespace

bool HasModel(absl::string_view name, absl::string_view version) {
  return FindModel(name, version).ok();
}

absl::Status DescribeModel(const inference::ModelMetadataRequest& request,
                           inference::ModelMetadataResponse& reply) {
  HONE_ASSIGN_OR_RETURN(const Model model, FindModel(request.name(), request.version()));
  reply.set_name(request.name());
  reply.add_versions(kModelVersion);
  reply.set_platform("hone");
  for (const std::string& input : model.inputs) DescribeTensor(input, *reply.add_inputs());
  DescribeTensor(kModelOutput, *reply.add_outputs());
  return absl::OkStatus();
}

absl::Status Infer(Handlers& handlers, inference::ModelInferRequest& request,
                   inference::ModelInferResponse& reply) {
  HONE_ASSIGN_OR_RETURN(const Model model,
                        FindModel(request.model_name(), request.model_version()));
  v1::ExecuteRequest call;
  *call.mutable_op() = model.op;
  HONE_RETURN_IF_ERROR(ReadParameters(request.parameters(), call));
  if (model.op.softmax().log() && !call.op().softmax().log()) {
    return BadInference("the parameter log is false, but the model is log_softmax");
  }
  HONE_RETURN_IF_ERROR(CheckOutputs(request));
  HONE_RETURN_IF_ERROR(MoveInputs(model, request, call));

  v1::ExecuteResponse result;
  HONE_RETURN_IF_ERROR(handlers.Handle(call, result));

  reply.set_model_name(request.model_name());
  reply.set_model_version(kModelVersion);
  reply.set_id(request.id());
  WriteParameters(result, *reply.mutable_parameters());
  auto& output = *reply.add_outputs();
  output.set_name(kModelOutput);
  output.set_datatype(request.inputs(0).datatype());
  *output.mutable_shape() = result.output().shape();
  reply.add_raw_output_contents(std::move(*result.mutable_output()->mutable_data()));
  return absl::OkStatus();
}

}  // namespace hone::server
