#include "server/kserve/inference_parameters.h"

#include <algorithm>
#include <array>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "kernels/core/number.h"

namespace hone::server {
namespace {

using google::protobuf::FieldDescriptor;

constexpr std::array<absl::string_view, 3> kCallParameters = {"device", "config", "tune"};

// These say how to schedule a call or frame its bytes, and never change its result.
bool IsTritonsOwn(absl::string_view name) {
  return name == "priority" || name == "timeout" || absl::StartsWith(name, "sequence_") ||
         absl::StartsWith(name, "binary_data") || absl::StartsWith(name, "triton_");
}

// Every value is read from its text, since many clients can send a number only as a string.
std::string ParameterText(const inference::InferParameter& value) {
  if (value.has_bool_param()) return value.bool_param() ? "true" : "false";
  if (value.has_int64_param()) return absl::StrCat(value.int64_param());
  if (value.has_uint64_param()) return absl::StrCat(value.uint64_param());
  if (value.has_double_param()) return FormatNumber(value.double_param());
  return value.string_param();
}

// Returns what the text should have been, or null.
const char* SetFromText(google::protobuf::Message& message, const FieldDescriptor* field,
                        const std::string& text) {
  const google::protobuf::Reflection& fields = *message.GetReflection();
  if (field->cpp_type() == FieldDescriptor::CPPTYPE_BOOL) {
    bool flag = false;
    if (!absl::SimpleAtob(text, &flag)) return "true or false";
    fields.SetBool(&message, field, flag);
  } else if (field->cpp_type() == FieldDescriptor::CPPTYPE_INT64) {
    int64_t whole = 0;
    if (!absl::SimpleAtoi(text, &whole)) return "a whole number";
    fields.SetInt64(&message, field, whole);
  } else if (field->cpp_type() == FieldDescriptor::CPPTYPE_DOUBLE) {
    double real = 0;
    if (!absl::SimpleAtod(text, &real)) return "a number";
    fields.SetDouble(&message, field, real);
  } else if (field->cpp_type() == FieldDescriptor::CPPTYPE_ENUM) {
    v1::TuneMode mode = v1::TUNE_MODE_UNSPECIFIED;
    v1::TuneMode_Parse("TUNE_MODE_" + absl::AsciiStrToUpper(text), &mode);
    if (mode == v1::TUNE_MODE_UNSPECIFIED) return "never, background or now";
    fields.SetEnumValue(&message, field, mode);
  } else {
    fields.SetString(&message, field, text);
  }
  return nullptr;
}

absl::Status UnknownParameter(absl::string_view name, const google::protobuf::Descriptor& op) {
  std::string known;
  for (int i = 0; i < op.field_count(); ++i) absl::StrAppend(&known, op.field(i)->name(), ", ");
  return absl::InvalidArgumentError(absl::StrCat(absl::AsciiStrToLower(op.name()),
                                                 " has no parameter '", name, "'; it takes ", known,
                                                 "device, config and tune"));
}

}  // namespace

absl::Status ReadParameters(const InferParameters& parameters, v1::ExecuteRequest& request) {
  google::protobuf::Message* op = nullptr;
  if (request.op().has_softmax()) {
    op = request.mutable_op()->mutable_softmax();
  } else {
    op = request.mutable_op()->mutable_matmul();
  }
  std::set<std::string> seen;
  for (const auto& [written, value] : parameters) {
    if (IsTritonsOwn(written)) continue;
    const std::string name = absl::StrReplaceAll(written, {{"-", "_"}});
    google::protobuf::Message& target = std::ranges::count(kCallParameters, name) ? request : *op;
    const FieldDescriptor* field = target.GetDescriptor()->FindFieldByName(name);
    if (field == nullptr) return UnknownParameter(written, *op->GetDescriptor());
    if (!seen.insert(name).second) {
      return absl::InvalidArgumentError(absl::StrCat("the parameter ", name, " is given twice"));
    }
    const std::string text = ParameterText(value);
    if (const char* wanted = SetFromText(target, field, text)) {
      return absl::InvalidArgumentError(
          absl::StrCat("the parameter ", written, " is '", text, "', which is not ", wanted));
    }
  }
  return absl::OkStatus();
}

absl::Status CheckTensorParameters(absl::string_view tensor, const InferParameters& parameters) {
  for (const auto& [name, value] : parameters) {
    if (IsTritonsOwn(name)) continue;
    return absl::InvalidArgumentError(absl::StrCat(tensor, " has the parameter '", name,
                                                   "', but only a request takes parameters"));
  }
  return absl::OkStatus();
}

void WriteParameters(const v1::ExecuteResponse& reply, InferParameters& parameters) {
  parameters["device"].set_string_param(reply.device());
  parameters["config"].set_string_param(reply.config());
  parameters["origin"].set_string_param(
      absl::AsciiStrToLower(absl::StripPrefix(v1::Origin_Name(reply.origin()), "ORIGIN_")));
  parameters["kernel_us"].set_double_param(reply.kernel_us());
  if (!reply.has_output_quantization()) return;
  parameters["scale"].set_double_param(reply.output_quantization().scale());
  parameters["zero_point"].set_int64_param(reply.output_quantization().zero_point());
}

}  // namespace hone::server
