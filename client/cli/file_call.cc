#include "client/cli/file_call.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <numeric>
#include <optional>
#include <random>

#include "base/status_macros.h"
#include "client/cli/interrupts.h"
#include "client/cli/stated_problem.h"
#include "client/files.h"
#include "client/tensor.h"

namespace hone::cli {
namespace {

// A tensor of more elements than this is streamed, this many at a time.
constexpr int64_t kPieceElements = 1 << 20;

// The daemon has accepted the shape, so this cannot overflow.
int64_t ElementCount(const google::protobuf::RepeatedField<int64_t>& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

client::NpyArray Noise(int64_t count, v1::DType dtype, std::mt19937& random) {
  client::NpyArray array{IsFloat(dtype) ? client::NpyType::kFloat32 : client::StorageOf(dtype)};
  const int size = client::SizeOf(array.type);
  array.data.resize(count * size);
  for (size_t at = 0; at < array.data.size(); at += size) {
    const uint32_t bits = random();
    const float value = static_cast<int32_t>(bits) * 0x1p-31f;
    std::memcpy(&array.data[at], IsFloat(dtype) ? static_cast<const void*>(&value) : &bits, size);
  }
  return array;
}

// The daemon has these defaults for a problem, but takes none for data.
void StateQuantization(v1::DType dtype, v1::Softmax& softmax) {
  if (IsFloat(dtype) || softmax.has_scale() || softmax.has_frac_bits()) return;
  if (dtype == v1::DTYPE_QS8 || dtype == v1::DTYPE_QS16) {
    softmax.set_frac_bits(dtype == v1::DTYPE_QS8 ? 4 : 12);
  } else {
    softmax.set_scale(1.0 / 16);
  }
}

class FileCall {
 public:
  FileCall(const client::Client& client, Statement statement, std::string device)
      : client_(client), statement_(std::move(statement)), device_(std::move(device)) {}

  absl::StatusOr<v1::Tensor> Input(int index) {
    const v1::DType dtype = statement_.problem.dtype();
    v1::Tensor tensor;
    tensor.set_dtype(dtype);
    *tensor.mutable_shape() = statement_.problem.input_shapes(index).sizes();
    const int64_t elements = ElementCount(tensor.shape());

    int64_t done = 0;
    v1::Tensor piece;
    const auto next = [&]() -> absl::StatusOr<absl::string_view> {
      HONE_ASSIGN_OR_RETURN(client::NpyArray array,
                            Piece(index, done, std::min(elements - done, kPieceElements)));
      done += std::ssize(array.data) / client::SizeOf(array.type);
      HONE_ASSIGN_OR_RETURN(piece, client::ToTensor(std::move(array), dtype));
      return piece.data();
    };
    if (elements <= kPieceElements) {
      HONE_RETURN_IF_ERROR(next().status());
      tensor.set_data(std::move(*piece.mutable_data()));
      return tensor;
    }
    HONE_RETURN_IF_ERROR(OpenSession().status());
    HONE_ASSIGN_OR_RETURN(const auto uploaded, client_.Upload(*session_, tensor, device_, next));
    return uploaded.tensor();
  }

  absl::StatusOr<std::string> OpenSession() {
    if (!session_) {
      HONE_ASSIGN_OR_RETURN(session_, client_.OpenSession());
    }
    return session_->id();
  }

  absl::Status Save(const v1::Tensor& output, const client::Sink& write) const {
    HONE_RETURN_IF_ERROR(write(client::NpyPreamble(
        client::StorageOf(output.dtype()), {output.shape().begin(), output.shape().end()})));
    const auto save = [&](absl::string_view bytes) {
      if (Interrupted()) return absl::CancelledError("interrupted");
      v1::Tensor piece;
      piece.set_dtype(output.dtype());
      piece.set_data(bytes.data(), bytes.size());
      return write(client::ToArray(std::move(piece)).data);
    };
    return output.has_handle() ? client_.Download(output.handle(), save).status()
                               : save(output.data());
  }

 private:
  absl::StatusOr<client::NpyArray> Piece(int index, int64_t done, int64_t count) {
    if (statement_.files.empty()) return Noise(count, statement_.problem.dtype(), random_);
    InputFile& file = statement_.files[index];
    return client::ReadNpyPiece(file.stream, file.header, file.name, done, count);
  }

  const client::Client& client_;
  Statement statement_;
  const std::string device_;
  std::optional<client::Session> session_;
  std::mt19937 random_;
};

}  // namespace

absl::StatusOr<v1::ExecuteResponse> ExecuteOnFiles(const Session& session, v1::TuneMode tune) {
  const Arguments& arguments = session.arguments;
  HONE_ASSIGN_OR_RETURN(Statement statement, ReadStatement(arguments));
  const int inputs = statement.problem.input_shapes_size();
  if (statement.files.empty()) {
    Note("no files are given, so the inputs are random numbers");
    if (v1::Operator& op = *statement.problem.mutable_op(); op.has_softmax()) {
      StateQuantization(statement.problem.dtype(), *op.mutable_softmax());
    }
  } else if (std::ssize(statement.files) != inputs) {
    return absl::InvalidArgumentError(
        "give a .npy file for every input, --bias included, or for none");
  }
  // This refuses a bad problem before any data moves, and says where the data should go.
  v1::ExplainRequest question;
  *question.mutable_problem() = statement.problem;
  question.set_device(arguments.device);
  question.set_config(arguments.config);
  HONE_ASSIGN_OR_RETURN(const v1::ExplainResponse plan, session.client.Explain(question));

  v1::ExecuteRequest request;
  *request.mutable_op() = statement.problem.op();
  request.set_device(plan.device());
  request.set_config(arguments.config);
  request.set_tune(tune);
  FileCall call(session.client, std::move(statement), plan.device());
  for (int i = 0; i < inputs; ++i) {
    HONE_ASSIGN_OR_RETURN(*request.add_inputs(), call.Input(i));
  }
  if (ElementCount(plan.output_shape()) > kPieceElements) {
    HONE_ASSIGN_OR_RETURN(*request.mutable_destination()->mutable_keep_in_session(),
                          call.OpenSession());
  }
  HONE_ASSIGN_OR_RETURN(v1::ExecuteResponse reply, session.client.Execute(request));
  HONE_RETURN_IF_ERROR(Uninterrupted([&] {
    return client::StreamToFile(arguments.output->name, [&](const client::Sink& write) {
      return call.Save(reply.output(), write);
    });
  }));
  reply.mutable_output()->clear_storage();
  return reply;
}

}  // namespace hone::cli
