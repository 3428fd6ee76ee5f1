#include "server/handlers/problem_messages.h"

#include "base/status.h"
#include "base/utf8.h"
#include "kernels/core/problem_data.h"
#include "kernels/core/problem_text.h"
#include "kernels/custom/library.h"
#include "server/handlers/conversions.h"
#include "server/handlers/released_messages.h"

namespace hone::server {

absl::StatusOr<ProblemSpec> FromProto(const v1::Operator& op) {
  const bool is_typed = op.kind_case() != v1::Operator::KIND_NOT_SET;
  if (is_typed != op.name().empty()) {
    return InvalidArgument(is_typed ? "op has both a name and a typed form"
                                    : "no operator is given; set op.name");
  }
  HONE_ASSIGN_OR_RETURN(const Operator* named, FindOperator(is_typed ? TypedName(op) : op.name()));
  ProblemSpec spec(*named);
  if (is_typed) ReadTypedForm(op, spec);
  for (const auto& [name, text] : op.attributes()) {
    const absl::Status parsed = ParseAttribute(name, text, spec);
    if (!parsed.ok())
      return InvalidArgument(FindAttribute(*named, name) ? "--" : "", parsed.message());
  }
  return spec;
}

absl::StatusOr<Problem> FromProto(const v1::Problem& problem) {
  HONE_ASSIGN_OR_RETURN(ProblemSpec spec, FromProto(problem.op()));
  if (problem.dtype() != v1::DTYPE_UNSPECIFIED || problem.op().name().empty()) {
    HONE_ASSIGN_OR_RETURN(const DType dtype, FromProto(problem.dtype()));
    HONE_RETURN_IF_ERROR(ParseAttribute("dtype", NameOf(dtype), spec));
  }
  std::vector<GivenTensor> tensors;
  for (const v1::Shape& shape : problem.input_shapes()) {
    tensors.push_back({.shape = {shape.sizes().begin(), shape.sizes().end()}});
  }
  for (const v1::Array& array : problem.arrays()) {
    GivenTensor& given =
        tensors.emplace_back(GivenTensor{array.name(),
                                         {array.shape().begin(), array.shape().end()},
                                         {},
                                         array.label(),
                                         array.resident()});
    if (array.has_numpy_type()) given.type = absl::string_view(array.numpy_type());
    if (array.has_dtype()) {
      HONE_ASSIGN_OR_RETURN(given.type, FromProto(array.dtype()));
    }
  }
  return ProblemOnData(std::move(spec), tensors);
}

void Describe(const TensorSpec& spec, v1::Tensor& tensor) {
  tensor.set_name(spec.name);
  tensor.set_dtype(ToProto(spec.dtype));
  tensor.mutable_shape()->Assign(spec.shape.begin(), spec.shape.end());
  if (!spec.quantization) return;
  tensor.mutable_quantization()->set_scale(spec.quantization->scale);
  tensor.mutable_quantization()->set_zero_point(spec.quantization->zero_point);
}

void Describe(const Problem& problem, v1::ExplainResponse& reply) {
  reply.set_problem(FormatProblem(problem));
  for (const TensorSpec& input : problem.inputs()) Describe(input, *reply.add_inputs());
  for (const TensorSpec& output : problem.outputs()) Describe(output, *reply.add_outputs());
  const v1::Tensor& first = reply.outputs(0);
  *reply.mutable_output_shape() = first.shape();
  if (first.has_quantization()) *reply.mutable_output_quantization() = first.quantization();

  // The tensors will give the shapes. Constants are always said, since residence is their default.
  ProblemSpec spec = problem.spec();
  for (const Operand& operand : problem.op().operands) {
    spec.Set(operand.shape_attribute, {});
    if (operand.may_be_constant)
      spec.Set(operand.constant_attribute, spec.ValueOf(operand.constant_attribute));
  }
  reply.mutable_op()->set_name(problem.op().name);
  for (const Attribute& attribute : problem.op().attributes) {
    if (!spec.IsSet(attribute.name)) continue;
    (*reply.mutable_op()->mutable_attributes())[attribute.name] =
        FormatAttribute(spec.ValueOf(attribute.name));
  }
}

v1::ListOperatorsResponse DescribeOperators() {
  constexpr const char* kTypes[] = {"", "flag", "integer", "real", "text", "shape", "dtype"};
  v1::ListOperatorsResponse reply;
  for (const std::string& name : custom::ServedNames()) reply.add_kernels(ValidUtf8(name));
  for (const Operator& op : AllOperators()) {
    v1::OperatorDeclaration& declared = *reply.add_operators();
    declared.set_name(op.name);
    declared.set_example_shape(op.example_shape);
    declared.set_summary(op.summary);
    declared.set_subject(op.subject);
    declared.mutable_results()->Assign(op.results.begin(), op.results.end());
    for (const Operand& operand : op.operands) {
      auto& out = *declared.add_operands();
      out.set_name(operand.name);
      out.set_help(operand.help);
      out.set_optional(operand.optional);
    }
    for (const Attribute& attribute : op.attributes) {
      auto& out = *declared.add_attributes();
      out.set_name(attribute.name);
      out.set_type(kTypes[attribute.type]);
      out.set_default_value(FormatAttribute(attribute.default_value));
      out.set_help(attribute.help);
    }
  }
  return reply;
}

}  // namespace hone::server
