#include "server/kserve/inference_parameters.h"

#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "kernels/core/number.h"
#include "kernels/core/problem_text.h"

namespace hone::server {
namespace {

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

absl::Status UnknownParameter(absl::string_view name, const Operator& op) {
  std::string known;
  for (const Attribute& attribute : op.attributes) {
    if (!attribute.name.ends_with("shape")) absl::StrAppend(&known, attribute.name, ", ");
  }
  return InvalidArgument(op.name, " has no parameter '", name, "'; it takes ",
                         absl::StrReplaceAll(known, {{"-", "_"}}), "device, config and tune");
}

}  // namespace

absl::Status ReadParameters(const InferParameters& parameters, const Operator& op,
                            v1::ExecuteRequest& request) {
  std::set<std::string> seen;
  for (const auto& [written, value] : parameters) {
    if (IsTritonsOwn(written)) continue;
    const std::string name = absl::StrReplaceAll(written, {{"_", "-"}}),
                      text = ParameterText(value);
    if (!seen.insert(name).second)
      return InvalidArgument("the parameter ", written, " is given twice");
    if (name == "device") {
      request.set_device(text);
    } else if (name == "config") {
      request.set_config(text);
    } else if (name == "tune") {
      v1::TuneMode mode = v1::TUNE_MODE_UNSPECIFIED;
      v1::TuneMode_Parse("TUNE_MODE_" + absl::AsciiStrToUpper(text), &mode);
      if (mode == v1::TUNE_MODE_UNSPECIFIED)
        return InvalidArgument("the parameter tune is '", text,
                               "', which is not never, background or now");
      request.set_tune(mode);
    } else if (FindAttribute(op, name)) {
      if (ProblemSpec spec(op); !ParseAttribute(name, text, spec).ok()) {
        return InvalidArgument("the parameter ", written, " is '", text,
                               "', which does not suit its type");
      }
      (*request.mutable_op()->mutable_attributes())[name] = text;
    } else {
      return UnknownParameter(written, op);
    }
  }
  return absl::OkStatus();
}

absl::Status CheckTensorParameters(absl::string_view tensor, const InferParameters& parameters) {
  for (const auto& [name, value] : parameters) {
    if (IsTritonsOwn(name)) continue;
    return InvalidArgument(tensor, " has the parameter '", name,
                           "', but only a request takes parameters");
  }
  return absl::OkStatus();
}

void WriteParameters(const v1::ExecuteResponse& reply, InferParameters& parameters) {
  parameters["device"].set_string_param(reply.device());
  parameters["config"].set_string_param(reply.config());
  parameters["origin"].set_string_param(
      absl::AsciiStrToLower(absl::StripPrefix(v1::Origin_Name(reply.origin()), "ORIGIN_")));
  // double_param is Triton's addition, which a client of KServe's own protocol cannot read.
  const auto set_real = [&](const std::string& name, double value) {
    parameters[name].set_double_param(value);
    parameters[name + "_text"].set_string_param(FormatNumber(value));
  };
  set_real("kernel_us", reply.kernel_us());
  if (!reply.has_output_quantization()) return;
  set_real("scale", reply.output_quantization().scale());
  parameters["zero_point"].set_int64_param(reply.output_quantization().zero_point());
}

}  // namespace hone::server
