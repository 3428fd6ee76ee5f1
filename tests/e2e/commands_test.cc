// Running, explaining and tuning one problem.

#include <cmath>
#include <csignal>

#include "client/npy.h"
#include "nlohmann/json.hpp"
#include "tests/e2e/fixture.h"

namespace hone::testing {
namespace {

using Commands = EndToEnd;

TEST_F(Commands, HelpAndVersionNeedNoDaemon) {
  EXPECT_TRUE(Holds(Text("--version"), "hone 0."));
  EXPECT_TRUE(Holds(Start("honed --version")->Wait().out, "honed 0."));
  for (const std::string command : {"run", "sweep", "jobs watch", "cache import", "report"}) {
    EXPECT_TRUE(Holds(Text(command + " --help"), "\n  hone " + command));
  }
  EXPECT_FALSE(scratch_.Has(".cache"));
}

TEST_F(Commands, RunComputesEachOperatorOnEveryDevice) {
  environment_.clear();
  const auto daemon = StartDaemon();
  SaveFloats("x.npy", {2, 2}, {0, 0, std::log(3.0f), -INFINITY});
  SaveFloats("a.npy", {2, 3}, {1, 2, 3, -4, -5, -6});
  SaveFloats("b.npy", {1, 3}, {1, 10, 100});
  SaveFloats("c.npy", {}, {4});
  const Json devices = Ask("devices")["devices"];
  ASSERT_GE(devices.size(), 2) << "no OpenCL driver: " << daemon->err();
  for (const Json& device : devices) {
    const std::string options = " -o y.npy --tune never --device " + std::string(device["id"]);
    const Json reply = Ask("run softmax x.npy --axis -2" + options);
    EXPECT_EQ(reply["device"], device["id"]);
    EXPECT_EQ(reply["origin"], "ORIGIN_DEFAULT");
    EXPECT_TRUE(reply["kernel_us"].is_number());
    const std::vector<float> y = LoadFloats("y.npy"), expected = {0.25, 1, 0.75, 0};
    for (int i = 0; i < 4; ++i) EXPECT_NEAR(y.at(i), expected[i], 1e-4 * expected[i]);

    Text("run matmul a.npy b.npy --transpose-b --bias c.npy --alpha=2 --beta -0.5" + options +
         " --activation leaky_relu:0.5");
    EXPECT_EQ(LoadFloats("y.npy"), (std::vector<float>{640, -655}));
  }
}

TEST_F(Commands, TheDtypeFollowsTheFile) {
  const auto daemon = StartDaemon();
  const auto save = [&](const char* name, client::NpyType type) {
    const client::NpyArray zeros{type, {2, 2}, std::string(4 * SizeOf(type), '\0')};
    ASSERT_TRUE(client::WriteNpy(scratch_.Path(name), zeros).ok());
  };
  save("f16.npy", client::NpyType::kFloat16);
  save("f64.npy", client::NpyType::kFloat64);
  save("i8.npy", client::NpyType::kInt8);
  const auto dtype = [&](const std::string& problem) {
    return Ask("run " + problem + " -o y.npy --tune never")["output"]["dtype"];
  };
  EXPECT_EQ(dtype("softmax f16.npy"), "DTYPE_F16");
  EXPECT_EQ(dtype("softmax i8.npy --frac-bits 4"), "DTYPE_QS8");
  EXPECT_EQ(dtype("matmul f16.npy f16.npy --bias f64.npy"), "DTYPE_F16");
  EXPECT_EQ(dtype("matmul f16.npy f64.npy --dtype bf16"), "DTYPE_BF16");
  EXPECT_EQ(client::ReadNpy(scratch_.Path("y.npy"))->type, client::NpyType::kFloat32);
  EXPECT_EQ(Ask("run softmax i8.npy --scale 0.1 -o y.npy --tune never")["output_quantization"],
            (Json{{"scale", 1.0 / 256}, {"zero_point", -128}}));
  EXPECT_TRUE(Fails(0, "explain softmax f64.npy", "f64.npy holds float64, which is converted"));
  EXPECT_TRUE(Fails(2, "explain matmul f16.npy f64.npy", "--dtype"));
  EXPECT_TRUE(Fails(2, "explain softmax i8.npy", "--scale or --frac-bits"));
  EXPECT_TRUE(Fails(2, "explain softmax f16.npy --dtype qs8", "needs int8"));
  EXPECT_TRUE(Fails(2, "run softmax i8.npy --dtype qasymm8_signed -o z.npy", "needs --scale"));
}

TEST_F(Commands, ABf16FileOfMlDtypesNeedsItsDtypeStated) {
  std::string header = "{'descr': '<V2', 'fortran_order': False, 'shape': (1, 1), }";
  header.resize(117, ' ');
  const std::string three = "\x40\x40";
  scratch_.Write("x.npy", std::string("\x93NUMPY\x01\x00\x76\x00", 10) + header + "\n" + three);
  EXPECT_TRUE(Fails(2, "run matmul x.npy x.npy -o y.npy", "give --dtype bf16"));
  Text("run matmul x.npy x.npy -o y.npy --dtype bfloat16");
  EXPECT_EQ(LoadFloats("y.npy"), std::vector<float>{9});
}

TEST_F(Commands, WordsMeanWhatPeopleMeanByThem) {
  const std::string matmul = "explain matmul --shape 2x2x2 ";
  EXPECT_EQ(Ask(matmul + "--activation silu --dtype fp16"),
            Ask(matmul + "--activation swish --dtype f16"));
  EXPECT_TRUE(Fails(2, "cache show zzzz", "entry"));
}

TEST_F(Commands, RandomInputsTakeTheDefaultQuantization) {
  for (const std::string dtype : {"qasymm8", "qasymm8_signed", "qs8", "qs16"}) {
    const std::string problem = " softmax --shape 4x9 --dtype " + dtype;
    EXPECT_EQ(Ask("run" + problem + " -o y.npy")["output_quantization"],
              Ask("explain" + problem)["output_quantization"]);
  }
}

TEST_F(Commands, AnEmptyNameIsNotTheDefault) {
  for (const Words& words : {Words{"honed", "--cache", ""}, Words{"hone", "devices", "--cache", ""},
                             Words{"hone", "devices", "--server", ""}}) {
    const Exit exit = Process(scratch_, words, environment_).Wait();
    EXPECT_EQ(exit.code, 2);
    EXPECT_TRUE(Holds(exit.err, words[words.size() - 2]));
  }
}

TEST_F(Commands, ExplainGivesShapesAsNumbers) {
  const auto daemon = StartDaemon();
  const auto shape = [&](const std::string& problem) {
    return Ask("explain " + problem)["output_shape"].dump();
  };
  EXPECT_EQ(shape("matmul --shape 2x3x4 --batch 5 --transpose-a"), "[5,2,3]");
  EXPECT_EQ(shape("matmul --a-shape 2x3x5x7 --b-shape 7x4 --input-3d"), "[2,15,4]");
  EXPECT_EQ(shape("matmul --a-shape 6x7 --b-shape 7x4 --output-depth 3"), "[3,2,4]");
  EXPECT_EQ(shape("matmul --a-shape 7 --b-shape 7 --bias-shape scalar"), "[]");
  EXPECT_EQ(shape("softmax --shape 0x010"), "[0,10]");
  EXPECT_EQ(Ask("cache misses")["misses"].size(), 0);
}

TEST_F(Commands, AListedConfigCanBeForcedAndTimed) {
  const auto daemon = StartDaemon();
  const std::string problem = " softmax --shape 8x100 ";
  const Json listed = Ask("configs" + problem + "--sample 2 --family rows");
  ASSERT_EQ(listed["configs"].size(), 2);
  EXPECT_GT(listed["total"].get<int>(), 2);
  const std::string config = listed["configs"][1];
  for (const std::string command : {"explain", "bench", "run -o y.npy"}) {
    const Json reply = Ask(command + problem + "--config " + config);
    EXPECT_EQ(reply["config"], config);
    EXPECT_EQ(reply["origin"], "ORIGIN_FORCED");
  }
  EXPECT_GT(Ask("bench" + problem)["kernel_us"].get<double>(), 0);
  EXPECT_TRUE(Holds(Text("bench matmul --shape 8x8x8"), "GFLOP/s"));
}

TEST_F(Commands, BadInputNamesItsCauseAndTheDaemonKeepsServing) {
  const auto daemon = StartDaemon();
  SaveFloats("a.npy", {2, 3}, std::vector<float>(6));
  scratch_.Write("cut.npy", scratch_.Read("a.npy").substr(0, 140));
  const std::pair<std::string, std::string> cases[] = {
      {"softmax missing.npy", "missing.npy"},
      {"softmax cut.npy", "cut.npy is cut short"},
      {"softmax a.npy a.npy", "one .npy file"},
      {"softmax a.npy --shape 2x3", "--shape"},
      {"softmax a.npy --axis 2", "axis"},
      {"softmax a.npy --axis one", "--axis: 'one'"},
      {"softmax a.npy --axis", "--axis needs a value"},
      {"softmax --axis= a.npy", "--axis: ''"},
      {"softmax a.npy --beta nan", "beta"},
      {"softmax a.npy --tf32", "softmax has no option --tf32"},
      {"softmax a.npy --dtype f64", "'f64'"},
      {"softmax a.npy --tune later", "'later'"},
      {"softmax a.npy --device opencl:9", "opencl:9"},
      {"softmax a.npy --device \xff", "device"},
      {"softmax a.npy --config nothing:a=1", "nothing"},
      {"softmax a.npy --config rows:colour=1", "colour"},
      {"softmax a.npy --frobnicate", "unknown option '--frobnicate'"},
      {"softmax a.npy --cache c.db --server unix:s", "not both"},
      {"softmax a.npy --server nowhere", "'nowhere' is not an address"},
      {"softmax --shape 2x", "'2x'"},
      {"softmax --shape 1x1x1x1x1x1x1", "rank"},
      {"matmul a.npy a.npy", "--transpose-b"},
      {"matmul a.npy a.npy --transpose-b --activation rleu", "rleu"},
      {"matmul a.npy a.npy --transpose-b --bias-shape 2", "--bias"},
      {"matmul --shape 2x3", "MxNxK"},
      {"conv a.npy", "'conv'"},
  };
  for (const auto& [words, cause] : cases) EXPECT_TRUE(Fails(2, "run -o y.npy " + words, cause));
  EXPECT_TRUE(Fails(2, "run softmax a.npy -o no/y.npy", "no/y.npy"));
  EXPECT_TRUE(Fails(2, "tune softmax a.npy --search lucky", "lucky"));
  EXPECT_TRUE(Fails(2, "tune softmax a.npy --trials 0", "--trials"));
  EXPECT_TRUE(Fails(1, "run softmax --shape 100000x100000 -o y.npy", "limit on tensor bytes"));
  EXPECT_TRUE(Fails(1, "run matmul --shape 500000x500000x1 -o y.npy", "the result takes"));
  EXPECT_TRUE(Fails(1, "devices --server unix:absent", "cannot reach honed at unix:absent"));
  EXPECT_FALSE(scratch_.Has("y.npy"));
  EXPECT_EQ(Ask("run softmax a.npy -o y.npy --tune never")["device"], "cpu");
}

TEST_F(Commands, ATuningSurvivesKillAndServesWithNoNewTrial) {
  auto daemon = StartDaemon();
  const std::string problem = " softmax --shape 4x16x100 ";
  const Exit tuning = Hone("tune" + problem + "--trials 5 --json");
  EXPECT_EQ(tuning.err, "") << "a progress bar is for terminals";
  const Json tuned = Json::parse(tuning.out);
  EXPECT_EQ(tuned["trials"], 5);
  const Json trials = Ask("cache show" + problem)["trials"];
  EXPECT_EQ(trials[0]["config"], tuned["default_config"]);
  EXPECT_TRUE(std::ranges::any_of(trials, [&](const Json& trial) {
    return trial["config"] == tuned["config"] && trial["outcome"] == "TRIAL_OUTCOME_OK";
  }));

  daemon->Stop(SIGKILL);
  daemon = StartDaemon();
  const Json served = Ask("run softmax --shape 64x100 -o y.npy");
  EXPECT_EQ(served["origin"], "ORIGIN_TUNED");
  EXPECT_EQ(served["config"], tuned["config"]);
  EXPECT_EQ(Ask("cache show" + problem)["trials"], trials);
  EXPECT_EQ(Ask("jobs")["jobs"].size(), 0);
  EXPECT_EQ(Ask("explain softmax --shape 60x100")["origin"], "ORIGIN_DEFAULT");
}

TEST_F(Commands, ATimeoutStopsTheTuning) {
  const auto daemon = StartDaemon();
  EXPECT_TRUE(Fails(1, "tune matmul --shape 300x300x300 --seconds 1000 --timeout 0.3", "timeout"));
  EXPECT_TRUE(Eventually([&] { return Holds(daemon->err(), "ended with CANCELLED"); }));
  EXPECT_EQ(Ask("tune softmax --shape 4x10 --trials 2")["trials"], 2);
}

TEST_F(Commands, APrivateDaemonQueuesNothingAndSaysHowToTune) {
  EXPECT_TRUE(Fails(0, "run softmax --shape 8x100 -o y.npy", "hone tune"));
  EXPECT_TRUE(scratch_.Has(".cache/hone/cache.db"));
  EXPECT_EQ(Ask("jobs")["jobs"].size(), 0);
  EXPECT_EQ(Ask("cache misses")["misses"].size(), 1);
  EXPECT_EQ(Hone("jobs --json").err, "");

  environment_.push_back("HONE_CACHE=other.db");
  EXPECT_EQ(Ask("run softmax --shape 8x100 -o y.npy --tune now")["origin"], "ORIGIN_TUNED");
  EXPECT_EQ(Ask("cache list --cache other.db")["entries"].size(), 1);
  EXPECT_EQ(Ask("cache list --cache third.db")["entries"].size(), 0);

  scratch_.Write("notes.txt", std::string(2000, 'x'));
  EXPECT_TRUE(Fails(1, "devices --cache notes.txt", "notes.txt"));
  EXPECT_EQ(scratch_.Read("notes.txt"), std::string(2000, 'x'));
}

TEST_F(Commands, APrivateDaemonEndsWithItsCommand) {
  for (int signal : {SIGINT, SIGKILL}) {
    const auto command = Start("hone tune matmul --shape 300x300x300 --seconds 1000");
    std::vector<pid_t> started;  // the daemon and its worker
    ASSERT_TRUE(Eventually([&] { return (started = Descendants(command->pid())).size() >= 2; }));
    const Exit exit = command->Stop(signal);
    EXPECT_EQ(exit.code, -signal);
    EXPECT_TRUE(signal == SIGKILL || Holds(exit.err, "trials are saved"));
    EXPECT_TRUE(Eventually([&] { return std::ranges::none_of(started, IsAlive); }));
  }
}

}  // namespace
}  // namespace hone::testing
