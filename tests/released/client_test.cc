// A program that was written against the released <hone/client.h> and its messages.

#include <gtest/gtest.h>
#include <hone/client.h>

#include <cstdlib>
#include <sstream>
#include <utility>

namespace released_client {

using namespace hone::client;
namespace v1 = hone::v1;

NpyArray Floats(const std::vector<int64_t>& shape, const std::vector<float>& values) {
  return {.type = NpyType::kFloat32,
          .shape = shape,
          .data = {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)}};
}

v1::Tensor Tensor(const std::vector<int64_t>& shape, const std::vector<float>& values) {
  return ToTensor(Floats(shape, values), v1::DTYPE_F32).value();
}

class ReleasedClient : public testing::Test {
 protected:
  ReleasedClient() {
    setenv("XDG_CACHE_HOME", mkdtemp(folder_.data()), 1);
    setenv("OCL_ICD_VENDORS", folder_.c_str(), 1);
  }
  ~ReleasedClient() override { std::filesystem::remove_all(folder_); }

  Client Start() const {
    const PrivateDaemonOptions daemon = {.program = HONE_DAEMON, .cache = folder_ + "/cache.db"};
    const ClientOptions options = {.timeout = absl::Minutes(5),
                                   .tls_ca = {},
                                   .tls_cert = {},
                                   .tls_key = {},
                                   .token = {},
                                   .token_file = {}};
    return Client::StartPrivate(daemon, options).value();
  }

  std::string folder_ = testing::TempDir() + "hone-XXXXXX";
};

TEST_F(ReleasedClient, ReadsAndWritesArrays) {
  const NpyArray array = Floats({2}, {1, 2});
  EXPECT_TRUE(WriteNpy(folder_ + "/x.npy", array).ok());
  EXPECT_EQ(ReadNpy(folder_ + "/x.npy").value(), array);

  std::istringstream stream(NpyPreamble(array.type, array.shape) + array.data);
  const NpyHeader header = ReadNpyHeader(stream, "x").value();
  EXPECT_TRUE(header.type == array.type && header.shape == array.shape && header.elements == 2);
  EXPECT_FALSE(header.fortran_order || header.big_endian);
  EXPECT_EQ(ReadNpyPiece(stream, header, "x", 0, 1).value(), Floats({1}, {1}));
  stream.seekg(-4, std::ios::cur);
  EXPECT_EQ(ReadNpyData(stream, header, "x").value(), array);

  EXPECT_EQ(NameOf(StorageOf(v1::DTYPE_BF16)), "float32");
  std::string sizes;
  using enum NpyType;
  for (const NpyType type : {kFloat16, kFloat32, kFloat64, kUint8, kInt8, kInt16, kInt32, kInt64}) {
    sizes += std::to_string(SizeOf(type));
  }
  EXPECT_EQ(sizes, "24811248");
}

TEST_F(ReleasedClient, Runs) {
  const Client absent = Client::Connect("unix:" + folder_ + "/absent").value();
  EXPECT_TRUE(absl::IsUnavailable(absent.ListDevices().status()));
  EXPECT_FALSE(SharedRegion::Map(folder_ + "/absent", "id").ok());

  const Client client = Start();
  EXPECT_EQ(client.ListDevices().value().devices().at(0).id(), "cpu");
  const Session session = client.OpenSession().value();
  const v1::Tensor b = client.Upload(session, Tensor({2, 2}, {1, 2, 3, 4}), "cpu").value().tensor();

  v1::ExecuteRequest request;
  v1::Matmul& matmul = *request.mutable_op()->mutable_matmul();
  matmul.set_alpha(2);
  matmul.set_beta(-1);
  matmul.set_transpose_b(true);
  matmul.set_activation("relu");
  *request.add_inputs() = Tensor({1, 2}, {1, 2});
  *request.add_inputs() = b;
  *request.add_inputs() = Tensor({2}, {20, 2});
  const NpyArray product = Floats({1, 2}, {0, 20});
  EXPECT_EQ(ToArray(client.Execute(request).value().output()), product);
  request.mutable_destination()->set_keep_in_session(session.id());
  const std::string kept = client.Execute(request).value().output().handle();
  EXPECT_EQ(ToArray(client.Download(kept).value()), product);

  absl::string_view rest = product.data;
  const auto next = [&]() -> absl::StatusOr<absl::string_view> { return std::exchange(rest, ""); };
  v1::Tensor header = Tensor({2}, {0, 0});
  header.clear_data();
  const std::string streamed = client.Upload(session, header, "", next).value().tensor().handle();
  std::string bytes;
  const auto take = [&](absl::string_view piece) {
    bytes.append(piece.data(), piece.size());
    return absl::OkStatus();
  };
  EXPECT_EQ(client.Download(streamed, take).value().dtype(), v1::DTYPE_F32);
  EXPECT_EQ(bytes, product.data);
  EXPECT_TRUE(client.Release({kept, streamed}).ok());
  EXPECT_TRUE(absl::IsNotFound(client.Download(kept).status()));

  v1::ExecuteChainRequest chain;
  *chain.add_steps()->mutable_op() = request.op();
  *chain.mutable_steps(0)->mutable_inputs() = request.inputs();
  chain.add_steps()->mutable_op()->mutable_softmax()->set_beta(0);
  chain.mutable_steps(1)->add_inputs()->set_step(0);
  EXPECT_EQ(ToArray(client.ExecuteChain(chain).value().output()), Floats({1, 2}, {0.5, 0.5}));

  // A private daemon shares no memory. tests/e2e has one that does.
  EXPECT_TRUE(absl::IsFailedPrecondition(client.CreateRegion(session, 128).status()));
  static_assert(requires(const SharedRegion region) {
    std::string(region.id());
    absl::Span<std::byte>(region.bytes());
    v1::SharedBytes(region.At(64));
  });
}

TEST_F(ReleasedClient, TunesAndKeepsACache) {
  const Client client = Start();
  v1::Problem problem;
  problem.mutable_op()->mutable_softmax()->set_log(true);
  problem.set_dtype(v1::DTYPE_F16);
  problem.add_input_shapes()->add_sizes(8);
  const auto of_problem = [&](auto request) {
    *request.mutable_problem() = problem;
    return request;
  };
  const auto of_entry = [&](auto request) {
    *request.mutable_entry() = of_problem(v1::EntryRef());
    return request;
  };
  const std::string text = "softmax --shape 8 --dtype f16 --log";
  EXPECT_EQ(client.Explain(of_problem(v1::ExplainRequest())).value().problem(), text);
  EXPECT_EQ(client.Benchmark(of_problem(v1::BenchmarkRequest())).value().bytes_moved(), 32);
  EXPECT_GT(client.ListConfigs(of_problem(v1::ListConfigsRequest())).value().total(), 0);

  v1::TuneRequest tune = of_problem(v1::TuneRequest());
  tune.mutable_budget()->set_trials(1);
  const Client::Observer<v1::TuneProgress> go_on = [](const v1::TuneProgress&) { return true; };
  const std::string id = client.Tune(tune, go_on).value().entry_id();
  EXPECT_EQ(client.ListEntries({}).value().entries().at(0).id(), id);
  EXPECT_EQ(client.GetEntry(of_entry(v1::GetEntryRequest())).value().entry().problem(), text);
  EXPECT_TRUE(client.PinEntry(of_entry(v1::PinEntryRequest())).value().entry().pinned());
  EXPECT_FALSE(client.UnpinEntry(of_entry(v1::UnpinEntryRequest())).value().entry().pinned());
  EXPECT_TRUE(
      absl::IsInvalidArgument(client.EmitSources(of_entry(v1::EmitSourcesRequest())).status()));
  EXPECT_EQ(client.PruneCache({}).value().pruned(), 0);
  EXPECT_EQ(client.ListMisses({}).value().misses_size(), 0);
  EXPECT_EQ(client.ClearMisses().value().cleared(), 0);

  const ExportedFile file = client.ExportCache({}).value();
  EXPECT_EQ(file.entries, 1);
  EXPECT_EQ(client.DeleteEntry(of_entry(v1::DeleteEntryRequest())).value().entry().id(), id);
  EXPECT_NE(client.RenderReport({}).value().find("<html"), std::string::npos);
  const ImportFile files[] = {{.name = "export", .content = file.content}};
  EXPECT_EQ(client.ImportCache(files, /*dry_run=*/true).value().new_entries(), 1);

  v1::StartSweepRequest sweep;
  sweep.mutable_sweep()->set_content("op,shape\nmatmul,2x3x4\n");
  *sweep.mutable_budget() = tune.budget();
  v1::WatchJobRequest watch;
  watch.set_id(client.StartSweep(sweep).value().job().id());
  EXPECT_EQ(client.WatchJob(watch, [](const v1::Job&) { return true; }).value().job().state(),
            v1::JOB_STATE_DONE);
  EXPECT_EQ(client.ListJobs({}).value().jobs().at(0).id(), watch.id());
  EXPECT_TRUE(absl::IsNotFound(client.CancelJob({}).status()));
  v1::CheckSweepRequest check;
  *check.mutable_sweep() = sweep.sweep();
  EXPECT_EQ(client.CheckSweep(check).value().tasks().at(0).state(), v1::TASK_STATE_ALREADY_TUNED);
}

}  // namespace released_client
