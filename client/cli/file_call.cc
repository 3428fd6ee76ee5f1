#include "client/cli/file_call.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <numeric>
#include <optional>
#include <random>

#include "absl/strings/ascii.h"
#include "base/status.h"
#include "client/cli/interrupts.h"
#include "client/cli/stated_problem.h"
#include "client/files.h"
#include "client/tensor.h"

namespace hone::cli {
namespace {

// A tensor of more elements than this is streamed, this many at a time.
constexpr int64_t kPieceElements = 1 << 20;

// The daemon has accepted the shape, so this cannot overflow.
int64_t ElementCount(const v1::Tensor& x) {
  return std::accumulate(x.shape().begin(), x.shape().end(), int64_t{1}, std::multiplies<>());
}

bool IsLarge(const v1::Tensor& tensor) { return ElementCount(tensor) > kPieceElements; }

client::NpyArray Noise(int64_t count, v1::DType dtype, std::mt19937& random) {
  const bool is_float = dtype <= v1::DTYPE_BF16;
  client::NpyArray array{is_float ? client::NpyType::kFloat32 : client::StorageOf(dtype)};
  const int size = client::SizeOf(array.type);
  array.data.resize(count * size);
  for (size_t at = 0; at < array.data.size(); at += size) {
    const uint32_t bits = dtype == v1::DTYPE_BOOL ? random() % 2 : random();
    const float value = static_cast<int32_t>(bits) * 0x1p-31f;
    std::memcpy(&array.data[at], is_float ? static_cast<const void*>(&value) : &bits, size);
  }
  return array;
}

// The daemon has these defaults for a problem, but takes none for data.
void StateQuantization(v1::Operator& op) {
  auto& attributes = *op.mutable_attributes();
  const std::string dtype = attributes.contains("dtype") ? attributes["dtype"] : "";
  if (dtype.starts_with("qs")) attributes.insert({"frac-bits", dtype == "qs8" ? "4" : "12"});
  if (dtype.starts_with("qasymm")) attributes.insert({"scale", "0.0625"});
}

// Gives `tensor` its storage: the elements of `file`, or noise if that is null. `session` is needed
// only for a large tensor.
absl::Status Fill(v1::Tensor& tensor, InputFile* file, std::mt19937& random,
                  const client::Client& client, const std::optional<client::Session>& session,
                  const std::string& device) {
  const v1::DType dtype = tensor.dtype();
  int64_t done = 0;
  absl::StatusOr<v1::Tensor> piece;
  const auto next = [&]() -> absl::StatusOr<absl::string_view> {
    const int64_t count = std::min(ElementCount(tensor) - done, kPieceElements);
    HONE_ASSIGN_OR_RETURN(
        client::NpyArray array,
        file ? client::ReadNpyPiece(file->stream, file->header, file->name, done, count)
             : Noise(count, dtype, random));
    done += std::ssize(array.data) / client::SizeOf(array.type);
    piece = client::ToTensor(std::move(array), dtype);
    if (piece.ok()) return piece->data();
    return InvalidArgument(file ? file->name : "noise", " has values beyond ", WordOf(dtype));
  };
  if (IsLarge(tensor)) {
    HONE_ASSIGN_OR_RETURN(const auto uploaded, client.Upload(*session, tensor, device, next));
    tensor.set_handle(uploaded.tensor().handle());
  } else {
    HONE_RETURN_IF_ERROR(next().status());
    tensor.set_data(std::move(*piece->mutable_data()));
  }
  return absl::OkStatus();
}

absl::Status Save(const client::Client& client, const v1::Tensor& output, const std::string& path) {
  return client::StreamToFile(path, [&](const client::Sink& write) {
    HONE_RETURN_IF_ERROR(write(client::NpyPreamble(
        client::StorageOf(output.dtype()), {output.shape().begin(), output.shape().end()})));
    const auto save = [&](absl::string_view bytes) {
      if (Interrupted()) return absl::CancelledError("interrupted");
      v1::Tensor piece;
      piece.set_dtype(output.dtype());
      piece.set_data(bytes.data(), bytes.size());
      return write(client::ToArray(std::move(piece)).data);
    };
    return output.has_handle() ? client.Download(output.handle(), save).status()
                               : save(output.data());
  });
}

}  // namespace

std::vector<std::pair<std::string, const v1::Tensor*>> OutputFiles(
    const std::string& path, const v1::ExecuteResponse& reply) {
  std::vector<std::pair<std::string, const v1::Tensor*>> files = {{path, &reply.output()}};
  if (reply.other_outputs().empty()) return files;
  for (const v1::Tensor& output : reply.other_outputs()) files.emplace_back(path, &output);
  for (auto& [name, output] : files) name = std::filesystem::path(path) / (output->name() + ".npy");
  return files;
}

absl::StatusOr<v1::ExecuteResponse> ExecuteOnFiles(const Session& session, v1::TuneMode tune) {
  const Arguments& arguments = session.arguments;
  const std::string& path = arguments.output->name;
  HONE_ASSIGN_OR_RETURN(Statement statement, ReadStatement(session, tune != v1::TUNE_MODE_NOW));
  // This refuses a bad problem before any data moves, and says where the data should go.
  v1::ExplainRequest question;
  *question.mutable_problem() = statement.problem;
  question.set_device(arguments.device);
  question.set_config(arguments.config);
  HONE_ASSIGN_OR_RETURN(const v1::ExplainResponse plan, session.client.Explain(question));
  NoteConversions(statement.problem, plan);
  const bool has_several = plan.outputs_size() > 1;
  if (std::error_code ignored; has_several) std::filesystem::create_directory(path, ignored);
  HONE_RETURN_IF_ERROR(
      client::CheckWritable(has_several ? path + "/" + plan.outputs(0).name() + ".npy" : path));

  v1::ExecuteRequest request;
  *request.mutable_op() = plan.op();
  request.set_device(arguments.device);
  request.set_config(arguments.config);
  request.set_tune(tune);
  std::vector<InputFile>& files = statement.files;
  if (files.empty() && !statement.has_fills) {
    Note("no files are given, so the inputs are random numbers");
    StateQuantization(*request.mutable_op());
  } else if (std::ssize(files) != plan.inputs_size()) {
    return InvalidArgument("give a .npy file for every input, --",
                           absl::AsciiStrToLower(plan.inputs().rbegin()->name()),
                           " included, or for none");
  }
  std::optional<client::Session> owner;
  const bool keep = std::ranges::any_of(plan.outputs(), IsLarge);
  if (keep || std::ranges::any_of(plan.inputs(), IsLarge)) {
    HONE_ASSIGN_OR_RETURN(owner, session.client.OpenSession());
  }
  if (keep) request.mutable_destination()->set_keep_in_session(owner->id());
  *request.mutable_inputs() = plan.inputs();
  std::mt19937 random;
  for (int i = 0; i < plan.inputs_size(); ++i) {
    HONE_RETURN_IF_ERROR(Fill(*request.mutable_inputs(i), files.empty() ? nullptr : &files[i],
                              random, session.client, owner, plan.device()));
  }
  HONE_ASSIGN_OR_RETURN(v1::ExecuteResponse reply, session.client.Execute(request));
  for (const auto& file : OutputFiles(path, reply)) {
    HONE_RETURN_IF_ERROR(
        Uninterrupted([&] { return Save(session.client, *file.second, file.first); }));
  }
  reply.mutable_output()->clear_storage();
  for (v1::Tensor& output : *reply.mutable_other_outputs()) output.clear_storage();
  return reply;
}

}  // namespace hone::cli
