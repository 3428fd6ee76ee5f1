#include "server/kserve/inference.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/words.h"
#include "kernels/core/problem_data.h"
#include "kernels/core/problem_text.h"
#include "kernels/custom/library.h"
#include "server/handlers/conversions.h"
#include "server/handlers/problem_messages.h"
#include "server/kserve/inference_parameters.h"
#include "server/kserve/released_models.h"

namespace hone::server {
namespace {

using InferInput = inference::ModelInferRequest::InferInputTensor;

constexpr char kModelVersion[] = "1";

// The protocol's datatypes, and NumPy's names for them.
struct Datatype {
  absl::string_view name, storage;
};
constexpr Datatype kDatatypes[] = {{"FP32", "float32"},  {"FP16", "float16"},  {"BF16", "bfloat16"},
                                   {"BOOL", "bool"},     {"UINT8", "uint8"},   {"INT8", "int8"},
                                   {"INT16", "int16"},   {"INT32", "int32"},   {"INT64", "int64"},
                                   {"UINT16", "uint16"}, {"UINT32", "uint32"}, {"UINT64", "uint64"},
                                   {"FP64", "float64"}};

std::string DatatypeOf(DType dtype) {
  return std::string(
      std::ranges::find(kDatatypes, FactsOf(dtype).storage, &Datatype::storage)->name);
}

struct Model {
  absl::string_view NameOf(const Operand& operand) const {
    return InputName(op->name, operand.name);
  }

  const Operator* op;
  std::string flag;                     // that the model's name sets, if any
  std::shared_ptr<const Operator> own;  // if it is a user's kernel, with its arrays declared
};

absl::StatusOr<Model> KernelModel(absl::string_view name) {
  HONE_ASSIGN_OR_RETURN(const Problem problem, ParseProblem(absl::StrCat("kernel ", name)));
  const auto op = std::make_shared<Operator>(problem.op());
  op->dtypes = {problem.dtype()};
  for (const TensorSpec& array : problem.user()->arrays)
    op->operands.push_back({.name = array.name, .optional = true, .dtypes = {array.dtype}});
  for (const TensorSpec& output : problem.outputs()) {
    op->results.push_back(output.name);
    op->result_dtypes.emplace_back(output.dtype);
  }
  return Model{op.get(), "", op};
}

absl::StatusOr<Model> FindModel(absl::string_view name, absl::string_view version) {
  const ModelAlias* alias = std::ranges::find(kModelAliases, name, &ModelAlias::name);
  const bool is_alias = alias != std::end(kModelAliases);
  const absl::StatusOr<const Operator*> op = FindOperator(is_alias ? alias->op : name);
  const bool is_built_in = op.ok() && !(*op)->operands.empty();
  if (!is_built_in) {
    std::vector<std::string> names = custom::ServedNames();
    if (std::ranges::count(names, name) == 0) {
      for (const Operator& each : AllOperators()) {
        if (!each.operands.empty()) names.push_back(each.name);
      }
      return NotFound("unknown model '", name, "'; choose ", absl::StrJoin(names, ", "), " or ",
                      JoinNames(kModelAliases));
    }
  }
  if (version.empty() || version == kModelVersion)
    return is_built_in ? Model{*op, std::string(is_alias ? alias->flag : "")} : KernelModel(name);
  return NotFound(name, " has no version '", version, "', only ", kModelVersion);
}

template <typename Element, typename Number>
absl::StatusOr<std::string> PackContents(const InferInput& input, absl::string_view field,
                                         const google::protobuf::RepeatedField<Number>& numbers) {
  if (numbers.empty() && input.contents().ByteSizeLong() > 0) {
    return InvalidArgument(input.name(), " is ", input.datatype(), ", whose elements go in ",
                           field);
  }
  std::string bytes(numbers.size() * sizeof(Element), '\0');
  for (int i = 0; i < numbers.size(); ++i) {
    if constexpr (std::is_integral_v<Element> && !std::is_same_v<Element, Number>) {
      if (!std::in_range<Element>(numbers[i])) {
        return InvalidArgument(input.name(), " holds ", numbers[i], ", which is not ",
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
  if (type == "FP64") return PackContents<double>(input, "fp64_contents", contents.fp64_contents());
  if (type == "INT64")
    return PackContents<int64_t>(input, "int64_contents", contents.int64_contents());
  if (type == "UINT64")
    return PackContents<uint64_t>(input, "uint64_contents", contents.uint64_contents());
  if (type == "UINT32")
    return PackContents<uint32_t>(input, "uint_contents", contents.uint_contents());
  if (type == "UINT16")
    return PackContents<uint16_t>(input, "uint_contents", contents.uint_contents());
  if (type == "INT8") return PackContents<int8_t>(input, "int_contents", contents.int_contents());
  if (type == "INT16") return PackContents<int16_t>(input, "int_contents", contents.int_contents());
  if (type == "INT32") return PackContents<int32_t>(input, "int_contents", contents.int_contents());
  if (type == "BOOL") return PackContents<bool>(input, "bool_contents", contents.bool_contents());
  if (type == "UINT8") {
    return PackContents<uint8_t>(input, "uint_contents", contents.uint_contents());
  }
  return PackContents<float>(input, "raw_input_contents", google::protobuf::RepeatedField<float>());
}

// For each of the operator's operands, its place among the request's inputs, or -1.
absl::StatusOr<std::vector<int>> OrderInputs(const Model& model,
                                             const inference::ModelInferRequest& request) {
  const std::vector<Operand>& operands = model.op->operands;
  const auto name_of = [&](const Operand& operand) { return model.NameOf(operand); };
  std::vector<int> places(operands.size(), -1);
  for (int i = 0; i < request.inputs_size(); ++i) {
    const std::string& name = request.inputs(i).name();
    const auto found = std::ranges::find(operands, name, name_of);
    if (found == operands.end()) {
      return InvalidArgument(request.model_name(), " has no input '", name, "'; it takes ",
                             JoinWords(operands, name_of));
    }
    if (std::exchange(places[found - operands.begin()], i) >= 0)
      return InvalidArgument("the input ", name, " is given twice");
  }
  for (size_t i = 0; i < operands.size(); ++i) {
    if (places[i] >= 0 || operands[i].optional) continue;
    return InvalidArgument(request.model_name(), " needs the input ", name_of(operands[i]));
  }
  return places;
}

// An integer datatype has several meanings, so the problem is worked out first.
absl::Status MoveInputs(const Model& model, inference::ModelInferRequest& request,
                        v1::ExecuteRequest& call) {
  HONE_ASSIGN_OR_RETURN(std::vector<int> places, OrderInputs(model, request));
  const int raw = request.raw_input_contents_size();
  std::vector<GivenTensor> given;
  for (size_t i = 0; i < places.size(); ++i) {
    if (places[i] < 0) continue;
    const InferInput& input = request.inputs(places[i]);
    HONE_RETURN_IF_ERROR(CheckTensorParameters(input.name(), input.parameters()));
    const Datatype* type = std::ranges::find(kDatatypes, input.datatype(), &Datatype::name);
    if (type == std::end(kDatatypes)) {
      return InvalidArgument(input.name(), " has the datatype '", input.datatype(), "'; choose ",
                             JoinNames(kDatatypes, " or "));
    }
    const Operand& operand = model.op->operands[i];
    const InferInput& first = request.inputs(std::max(places[0], 0));
    const bool has_codes = input.datatype().ends_with("INT8") || first.datatype().ends_with("INT8");
    const bool follows = operand.dtypes == std::vector{kProblemDType} || !operand.coded_by.empty();
    if (follows && !has_codes && !model.op->operands[0].dtypes[0] &&
        input.datatype() != first.datatype()) {
      return InvalidArgument(input.name(), " is ", input.datatype(), " and ", first.name(), " is ",
                             first.datatype(), ", but they must be alike");
    }
    given.push_back(
        {operand.name, {input.shape().begin(), input.shape().end()}, type->storage, input.name()});
    v1::Tensor& tensor = *call.add_inputs();
    if (raw == 0) {
      HONE_ASSIGN_OR_RETURN(*tensor.mutable_data(), BytesOfContents(input));
    } else if (raw != request.inputs_size()) {
      return InvalidArgument("there are ", request.inputs_size(), " inputs and ", raw,
                             " raw_input_contents; give one for each, or none");
    } else if (input.contents().ByteSizeLong() > 0) {
      return InvalidArgument(input.name(), " has both contents and raw_input_contents");
    } else {
      tensor.set_data(std::move(*request.mutable_raw_input_contents(places[i])));
    }
  }
  std::erase(places, -1);
  HONE_ASSIGN_OR_RETURN(ProblemSpec spec, FromProto(call.op()));
  if (!model.flag.empty() && !spec.Get<bool>(model.flag)) {
    return InvalidArgument("the parameter ", model.flag, " is false, but the model is ",
                           request.model_name());
  }
  HONE_ASSIGN_OR_RETURN(const Problem problem, ProblemOnData(std::move(spec), given));

  for (size_t i = 0; i < places.size(); ++i) {
    const InferInput& input = request.inputs(places[i]);
    const TensorSpec& wanted = problem.inputs()[i];
    if (input.datatype() != DatatypeOf(wanted.dtype)) {
      return InvalidArgument(input.name(), " is ", input.datatype(), ", but it must be ",
                             DatatypeOf(wanted.dtype));
    }
    Describe(wanted, *call.mutable_inputs(i));
  }
  return absl::OkStatus();
}

// The results that the request asks for, in its order. If it names none, that is all.
absl::StatusOr<std::vector<int>> WantedOutputs(const Operator& op,
                                               const inference::ModelInferRequest& request) {
  std::vector<int> wanted(request.outputs().empty() ? op.results.size() : 0);
  std::iota(wanted.begin(), wanted.end(), 0);
  for (const auto& output : request.outputs()) {
    const int index = std::ranges::find(op.results, output.name()) - op.results.begin();
    if (index == std::ssize(op.results)) {
      return InvalidArgument(request.model_name(), " has no output '", output.name(), "', only ",
                             absl::StrJoin(op.results, ", "));
    }
    HONE_RETURN_IF_ERROR(CheckTensorParameters(output.name(), output.parameters()));
    if (std::ranges::count(wanted, index) == 0) wanted.push_back(index);
  }
  return wanted;
}

// The protocol has no way to say that a type or a rank is free, so this gives the usual ones.
void DescribeTensor(absl::string_view name, DType dtype, int rank,
                    inference::ModelMetadataResponse::TensorMetadata& tensor) {
  tensor.set_name(std::string(name));
  tensor.set_datatype(DatatypeOf(dtype));
  tensor.mutable_shape()->Resize(rank, -1);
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
  const DType usual = model.op->dtypes[0];
  for (const Operand& operand : model.op->operands) {
    if (!IsInMetadata(model.op->name, operand.name)) continue;
    DescribeTensor(model.NameOf(operand), operand.dtypes[0].value_or(usual),
                   operand.optional ? 1 : 2, *reply.add_inputs());
  }
  std::vector<std::optional<DType>> dtypes = model.op->result_dtypes;
  dtypes.resize(model.op->results.size());
  for (size_t i = 0; i < dtypes.size(); ++i)
    DescribeTensor(model.op->results[i], dtypes[i].value_or(usual), model.own ? 1 : 2,
                   *reply.add_outputs());
  return absl::OkStatus();
}

absl::Status Infer(Handlers& handlers, inference::ModelInferRequest& request,
                   inference::ModelInferResponse& reply) {
  HONE_ASSIGN_OR_RETURN(const Model model,
                        FindModel(request.model_name(), request.model_version()));
  v1::ExecuteRequest call;
  call.mutable_op()->set_name(model.op->name);
  if (!model.flag.empty()) (*call.mutable_op()->mutable_attributes())[model.flag] = "true";
  HONE_RETURN_IF_ERROR(ReadParameters(request.parameters(), *model.op, call));
  if (model.own)
    (*call.mutable_op()->mutable_attributes())[model.op->subject] = request.model_name();
  if (call.op().attributes().contains("source"))
    return InvalidArgument("a model has no parameter 'source'");
  HONE_ASSIGN_OR_RETURN(const std::vector<int> wanted, WantedOutputs(*model.op, request));
  HONE_RETURN_IF_ERROR(MoveInputs(model, request, call));

  v1::ExecuteResponse result;
  HONE_RETURN_IF_ERROR(handlers.Handle(call, result));

  reply.set_model_name(request.model_name());
  reply.set_model_version(kModelVersion);
  reply.set_id(request.id());
  WriteParameters(result, *reply.mutable_parameters());
  for (const int index : wanted) {
    v1::Tensor& tensor =
        index == 0 ? *result.mutable_output() : *result.mutable_other_outputs(index - 1);
    auto& output = *reply.add_outputs();
    output.set_name(tensor.name());
    output.set_datatype(DatatypeOf(*FromProto(tensor.dtype())));
    *output.mutable_shape() = tensor.shape();
    reply.add_raw_output_contents(std::move(*tensor.mutable_data()));
  }
  return absl::OkStatus();
}

}  // namespace hone::server
