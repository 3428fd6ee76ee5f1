#include <algorithm>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "client/cli/commands.h"
#include "client/cli/file_call.h"
#include "client/cli/operator_help.h"
#include "client/cli/session.h"
#include "client/cli/stated_problem.h"
#include "client/cli/table.h"

namespace hone::cli {
namespace {

std::string Describe(v1::Origin origin) {
  if (origin == v1::ORIGIN_STALE) return "stale: tuned under another driver or kernel";
  if (origin == v1::ORIGIN_NEAREST) return "nearest: tuned for another shape";
  return WordOf(origin);
}

template <typename Reply>
Table ChoiceTable(const Reply& reply) {
  return Table()
      .Row({"device", reply.device()})
      .Row({"config", reply.config()})
      .Row({"origin", Describe(reply.origin())});
}

std::string DescribeOutput(const v1::Tensor& output) {
  std::string text =
      absl::StrCat(output.shape().empty() ? "scalar" : absl::StrJoin(output.shape(), "x"), " ",
                   WordOf(output.dtype()));
  if (output.has_quantization()) {
    absl::StrAppendFormat(&text, ", scale %.12g, zero point %d", output.quantization().scale(),
                          output.quantization().zero_point());
  }
  return text;
}

}  // namespace

absl::Status Devices(const Session& session) {
  HONE_ASSIGN_OR_RETURN(const auto reply, session.client.ListDevices());
  Table table({"ID", "NAME", ">UNITS", ">MEMORY", "ISA", "DRIVER"});
  for (const v1::Device& device : reply.devices()) {
    table.Row({device.id(), device.name(), absl::StrCat(device.compute_units()),
               absl::StrFormat("%.1f GiB", device.memory_bytes() * 0x1p-30),
               device.isa().empty() ? "-" : device.isa(), device.driver()});
  }
  session.Print(reply, table.ToString());
  for (const std::string& note : reply.notes()) Note(note);
  return absl::OkStatus();
}

absl::Status Operators(const Session& session) {
  HONE_ASSIGN_OR_RETURN(const auto reply, session.client.ListOperators());
  session.Print(reply, FormatOperators(reply));
  return absl::OkStatus();
}

absl::Status Run(const Session& session) {
  HONE_ASSIGN_OR_RETURN(const auto tune, ValueOf<v1::TuneMode>("--tune", session.arguments.tune));
  HONE_ASSIGN_OR_RETURN(const v1::ExecuteResponse reply, ExecuteOnFiles(session, tune));

  Table table = ChoiceTable(reply).Row({"kernel", FormatMicroseconds(reply.kernel_us())});
  for (const auto& [path, output] : OutputFiles(session.arguments.output->name, reply)) {
    table.Row({"output", absl::StrCat(path, ": ", DescribeOutput(*output))});
  }
  session.Print(reply, table.ToString());

  const bool missed = reply.origin() == v1::ORIGIN_DEFAULT ||
                      reply.origin() == v1::ORIGIN_NEAREST || reply.origin() == v1::ORIGIN_STALE;
  const bool is_empty = std::ranges::count(reply.output().shape(), 0) > 0;
  if (reply.tuning_queued()) {
    Note("this problem is not tuned yet; the server will tune it in the background");
  } else if (missed && session.is_private && tune != v1::TUNE_MODE_NEVER && !is_empty) {
    Note("this problem is not tuned; add `--tune now`, or run `hone tune` on it once");
  }
  return absl::OkStatus();
}

absl::Status Bench(const Session& session) {
  HONE_ASSIGN_OR_RETURN(auto request, ProblemRequest<v1::BenchmarkRequest>(session));
  request.set_config(session.arguments.config);
  HONE_ASSIGN_OR_RETURN(const auto reply, session.client.Benchmark(request));
  Table table = ChoiceTable(reply).Row({"kernel", FormatMicroseconds(reply.kernel_us())});
  if (const double nanoseconds = reply.kernel_us() * 1000; nanoseconds > 0) {
    std::string speed = absl::StrFormat("%.1f GB/s", reply.bytes_moved() / nanoseconds);
    if (reply.flops() > 0) {
      speed = absl::StrFormat("%.1f GFLOP/s, %s", reply.flops() / nanoseconds, speed);
    }
    table.Row({"speed", speed});
  }
  session.Print(reply, table.ToString());
  return absl::OkStatus();
}

absl::Status Explain(const Session& session) {
  HONE_ASSIGN_OR_RETURN(auto request, ProblemRequest<v1::ExplainRequest>(session));
  request.set_config(session.arguments.config);
  HONE_ASSIGN_OR_RETURN(const auto reply, session.client.Explain(request));
  NoteConversions(request.problem(), reply);
  Table table = ChoiceTable(reply);
  if (!reply.entry_id().empty()) table.Row({"entry", reply.entry_id()});
  table.Row({"problem", reply.problem()});
  for (const v1::Tensor& output : reply.outputs()) table.Row({"output", DescribeOutput(output)});
  session.Print(reply, table.ToString());
  return absl::OkStatus();
}

absl::Status Configs(const Session& session) {
  const Arguments& a = session.arguments;
  HONE_ASSIGN_OR_RETURN(auto request, ProblemRequest<v1::ListConfigsRequest>(session));
  request.mutable_families()->Assign(a.families.begin(), a.families.end());
  request.set_sample(a.sample.value_or(0));
  request.set_seed(a.seed);
  HONE_ASSIGN_OR_RETURN(const auto reply, session.client.ListConfigs(request));
  std::string text;
  for (const std::string& config : reply.configs()) absl::StrAppend(&text, config, "\n");
  session.Print(reply, text);
  if (!a.json && reply.configs_size() < reply.total()) {
    Note("listed ", reply.configs_size(), " of ", reply.total_is_estimate() ? "about " : "",
         reply.total(), " configs on ", reply.device());
  }
  return absl::OkStatus();
}

}  // namespace hone::cli
