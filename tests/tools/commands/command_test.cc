// Runs the real command.
#include <cmath>
#include <csignal>
#include <map>

#include "scull/io/checkpoint.h"
#include "scull/io/program_file.h"
#include "scull/io/safetensors.h"
#include "scull/io/tensor_file.h"
#include "scull/operators/operators.h"
#include "scull/tests/support/fashion_mnist.h"
#include "scull/tests/support/matchers.h"
#include "scull/tests/tools/run_scull.h"

namespace scull {
namespace {

using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

// y = 2 x + 1 on four rows, and a config whose one weight and bias start at 0.
class CommandTest : public testing::Test {
 protected:
  CommandTest() {
    EXPECT_OK(WriteNpy(x_, *Tensor::FromValues<float>({4, 1}, {0, 1, 2, 3})));
    EXPECT_OK(WriteNpy(dir_.Path("y.npy"), *Tensor::FromValues<float>({4, 1}, {1, 3, 5, 7})));
  }

  TempDir dir_;
  std::string x_ = dir_.Path("x.npy");
  std::string model_ = dir_.Path("out/export/final");
  std::string config_ = dir_.Write("line.yaml", R"(
model: {layers: [{type: linear, name: line, units: 1, weight_init: 0, bias_init: 0}]}
data: {train: {x: x.npy, label: y.npy}, batch_size: 2, shuffle: false}
optimizer: {type: sgd, learning_rate: 0.1}
run: {max_steps: 300, threads: 1}
)");
};

TEST_F(CommandTest, ConvertWritesOnnxAndBackButNeverOverOtherFiles) {
  if (!SCULL_WITH_IMPORTERS) GTEST_SKIP() << "Scull was built without its importers";
  ScullJson({"train", config_});
  const std::string onnx = dir_.Path("line.onnx"), back = dir_.Path("back");
  ASSERT_EQ(Scull({"convert", model_, onnx, "--opset=13", "--signature=predict"}).status, 0);
  ASSERT_EQ(Scull({"convert", onnx, back}).status, 0);
  ScullJson({"run", back, "--inputs=" + x_, "--outputs=prediction=" + dir_.Path("z.npy")});
  ASSERT_OK_AND_ASSIGN(const Tensor z, ReadTensor(dir_.Path("z.npy"), "z"));
  for (int x = 0; x < 4; ++x) EXPECT_NEAR(z.At(x), 2 * x + 1, 1e-3);

  for (const Words& refused : std::vector<Words>{{"convert", onnx},
                                                 {"convert", onnx, onnx},
                                                 {"convert", back, back},
                                                 {"convert", back, back + "/inner"},
                                                 {"convert", back, back + "/inner.onnx"},
                                                 {"convert", onnx, dir_.Path("out")},
                                                 {"convert", onnx, x_},
                                                 {"convert", onnx, back, "--opset=13"},
                                                 {"convert", back, onnx, "--opset=99"},
                                                 {"convert", back, onnx, "--signature=none"}}) {
    EXPECT_EQ(Scull(refused).status, 2) << refused.back();
  }
  const std::string notes = dir_.Write("notes.onnx", "my notes");
  EXPECT_THAT(Scull({"convert", back, notes}).err, HasSubstr("not an ONNX model"));
  EXPECT_EQ(FileContents(notes), "my notes");
}

TEST_F(CommandTest, TheLeNetExampleTrainsResumesEvaluatesAndPredicts) {
  SKIP_WITHOUT_FASHION_MNIST();
  const std::string config = SCULL_SOURCE_DIR "/examples/lenet/lenet.yaml";
  const std::string in_dir = "run.model_dir=" + dir_.Path("lenet");
  const std::string best = dir_.Path("lenet/export/best");
  const std::string split = "data.validation=0.005";
  const Words train = WithFashionMnist({"train", config, in_dir, split, "run.max_steps=150"});
  EXPECT_EQ(ScullJson(train)["steps_run"], 150);
  Json resumed = ScullJson({"train", dir_.Path("lenet/config.yaml"), "run.max_steps=160"});
  EXPECT_EQ(resumed["step"], 160);
  EXPECT_EQ(resumed["steps_run"], 10);

  ASSERT_OK_AND_ASSIGN(const Tensor images, ReadTensor(FashionMnistImages("t10k")));
  ASSERT_OK_AND_ASSIGN(const Tensor labels, ReadTensor(FashionMnistLabels("t10k")));
  constexpr int kRows = 300;
  ASSERT_OK(WriteNpy(dir_.Path("images.npy"), *images.Rows(0, kRows)));
  ASSERT_OK(WriteNpy(dir_.Path("labels.npy"), *labels.Rows(0, kRows)));
  Words eval = WithFashionMnist({"eval", config, "--model", best});
  eval.insert(eval.end(), {"data.eval.image=" + dir_.Path("images.npy"),
                           "data.eval.label=" + dir_.Path("labels.npy")});
  Json evaluation = ScullJson(eval);
  EXPECT_GT(evaluation["accuracy"], 0.6);

  std::istringstream csv(Scull({"predict", best, "--input=" + dir_.Path("images.npy")}).out);
  std::string line;
  std::getline(csv, line);
  EXPECT_THAT(line, StartsWith("row,prediction,probability_0,probability_1,"));
  int rows = 0, right = 0;
  for (; std::getline(csv, line); ++rows) {
    right += line.starts_with(Text(rows, ",", labels.At(rows), ",")) ? 1 : 0;
  }
  EXPECT_EQ(rows, kRows);
  EXPECT_NEAR(evaluation["accuracy"].get<double>() * kRows, right, 1e-6);

  Json model = ScullJson({"inspect", best});
  EXPECT_EQ(model["parameters"], 61706);
  EXPECT_EQ(model["inputs"][0]["type"], "uint8[batch, 28, 28]");
}

TEST_F(CommandTest, UsesATrainedModel) {
  const Outcome trained = Scull({"train", config_});
  ASSERT_EQ(trained.status, 0) << trained.err;
  EXPECT_THAT(trained.err, HasSubstr("step 100/300  loss "));
  EXPECT_THAT(trained.err, Not(HasSubstr("\r")));
  EXPECT_THAT(trained.err, HasSubstr("the model has no score"));
  EXPECT_THAT(trained.err, HasSubstr("using "));
  EXPECT_THAT(Scull({"inspect", config_}).err, Not(HasSubstr("using ")));
  EXPECT_GT(ScullJson({"devices"})["devices"][0]["memory_mb"], 0);
  Json evaluation = ScullJson({"eval", config_, "data.validation=0.5"});
  EXPECT_EQ(evaluation["examples"], 2);
  EXPECT_LT(evaluation["loss"], 1e-6);

  const std::string outputs = dir_.Path("outputs.safetensors");
  ASSERT_EQ(Scull({"run", model_, "x=" + x_, "--outputs=" + outputs}).status, 0);
  EXPECT_NEAR(ReadTensor(outputs, "prediction")->At(3), 7, 1e-3);

  const std::string csv = dir_.Path("p.csv");
  ASSERT_EQ(Scull({"predict", model_, "--input", x_, "--output", csv, "--batch-size=3"}).status, 0);
  const std::string table = FileContents(csv);
  EXPECT_THAT(table, StartsWith("row,prediction\n0,"));
  EXPECT_NEAR(std::stod(table.substr(table.find("\n3,") + 3)), 7, 1e-3);

  EXPECT_EQ(ScullJson({"bench", model_, "--inputs=" + x_, "--steps=3"})["steps"], 3);
  EXPECT_EQ(ScullJson({"inspect", dir_.Path("out")})["step"], 300);
  EXPECT_EQ(ScullJson({"inspect", config_})["layers"][0]["parameters"], 2);
  EXPECT_THAT(Scull({"inspect", x_}).out, HasSubstr("x     float32[4, 1]"));

  const Outcome of_directory = Scull({"predict", dir_.Path("out"), "--input", x_});
  EXPECT_THAT(of_directory.err, HasSubstr("using " + model_));
  EXPECT_EQ(of_directory.out, Scull({"predict", model_, "--input", x_}).out);
  const std::string before = FileContents(x_);
  EXPECT_EQ(Scull({"predict", model_, "--input", x_, "--output", dir_.Path("./x.npy")}).status, 2);
  EXPECT_EQ(Scull({"run", model_, "--inputs", x_, "--outputs", x_}).status, 2);
  EXPECT_EQ(Scull({"run", model_, "--inputs", x_, "--outputs", model_ + "/program.pb"}).status, 2);
  EXPECT_EQ(FileContents(x_), before);
  const std::string cut = dir_.Write("cut.npy", before.substr(0, before.size() - 1));
  EXPECT_EQ(Scull({"predict", model_, "--input", cut, "--output", csv}).status, 1);
  EXPECT_EQ(FileContents(csv), table);
}

TEST_F(CommandTest, NoOutputIsDroppedOverwrittenOrMisnamed) {
  ASSERT_EQ(Scull({"train", config_, "data.validation=0.5", "export.best.metric=loss"}).status, 0);
  const std::string input = "--inputs=" + x_;
  const std::string first = dir_.Path("a.npy"), second = dir_.Path("b.NPY");
  const std::pair<std::string, std::string> refused[] = {
      {Text(first, ",", dir_.Path("./a.npy")), "two outputs"},
      {"prediction=" + dir_.Path("a.npz"), "FILE.npy"},
      {dir_.Path("a.csv"), "FILE.npy"},
      {"prediction=", "file's name"},
      {dir_.Path("out/export/best/a.npy"), "inside a model"}};
  for (const auto& [outputs, message] : refused) {
    const Outcome outcome = Scull({"run", model_, input, "--outputs=" + outputs});
    EXPECT_EQ(outcome.status, 2) << outputs;
    EXPECT_THAT(outcome.err, HasSubstr(message));
  }
  ASSERT_EQ(Scull({"run", model_, input, "--outputs=" + first, "--outputs=" + second}).status, 0);
  EXPECT_THAT(FileContents(first), HasSubstr("NUMPY"));
  EXPECT_EQ(FileContents(first), FileContents(second));

  EXPECT_THAT(Scull({"predict", model_, "--input=x=" + x_, "--input=x=" + first}).err,
              HasSubstr("given twice"));
  EXPECT_THAT(Scull({"predict", model_, "--input", x_, "--output", "-"}).out, StartsWith("row,"));
  const std::string shouted = dir_.Write("LINE.YAML", FileContents(config_));
  EXPECT_EQ(ScullJson({"inspect", shouted})["layers"][0]["parameters"], 2);
}

TEST_F(CommandTest, PredictsNoClassForARowOfNan) {
  ASSERT_EQ(
      Scull({"train", config_, "loss=softmax_cross_entropy", "model.layers.0.units=8"}).status, 0);
  ASSERT_OK(WriteNpy(x_, *Tensor::FromValues<float>({2, 1}, {0, NAN})));
  const std::string table = Scull({"predict", model_, "--input", x_}).out;
  EXPECT_THAT(table, HasSubstr("\n0,1,"));
  EXPECT_THAT(table, HasSubstr("\n1,,"));
}

TEST_F(CommandTest, BenchStartsFromTheGivenWeightsAndWritesNothing) {
  const std::string weights = dir_.Path("w.safetensors");
  ASSERT_OK(WriteSafetensors(weights, {{"line.weight", *Tensor::FromValues<float>({1, 1}, {2})}}));
  Json result = ScullJson({"bench", config_, "--weights", weights, "--steps=5", "--profile"});
  ASSERT_EQ(result["first_losses"].size(), 10U);
  // Both errors are -1; then the weight is 2.1 and the bias 0.2, so they are -0.6 and -0.5.
  EXPECT_NEAR(result["first_losses"][0].get<double>(), 1, 1e-6);
  EXPECT_NEAR(result["first_losses"][1].get<double>(), (0.36 + 0.25) / 2, 1e-5);
  for (const char* key : {"step_ms", "compile_ms", "peak_rss_mb"}) EXPECT_GT(result[key], 0) << key;
  EXPECT_TRUE(result["kernels"][0].contains("ms"));
  EXPECT_FALSE(FileSystem::Default().Stat(dir_.Path("out")).ok());
}

TEST_F(CommandTest, BenchProfileTotalsAndTraceAgree) {
  const std::string path = dir_.Path("trace.json");
  Json result =
      ScullJson({"bench", config_, "--steps=1", "--losses=2", "--profile", "--trace", path});
  EXPECT_EQ(result["first_losses"].size(), 2U);
  const auto sum = [](const Json& rows, const char* key) {
    double total = 0;
    for (const Json& row : rows) total += row.at(key).get<double>();
    return total;
  };
  const Json events = Json::parse(FileContents(path)).at("traceEvents");
  const double ms = sum(result["kernels"], "ms");
  ASSERT_GT(ms, 0);
  EXPECT_NEAR(sum(result["kernel_totals"], "ms"), ms, 1e-9 * ms);
  EXPECT_EQ(sum(result["kernel_totals"], "calls"), result["kernels"].size());
  ASSERT_EQ(events.size(), result["kernels"].size());
  EXPECT_NEAR(events.back()["ts"].get<double>() + events.back()["dur"].get<double>(), 1e3 * ms,
              1e-6 * ms);
  for (const Json& row : result["kernels"]) {
    EXPECT_NEAR(row["bandwidth_percent"].get<double>(),
                100 * row["gb_per_s"].get<double>() / result["peak_gb_per_s"].get<double>(), 0.051);
  }
  EXPECT_GT(result["peak_gflops"], 0);
}

TEST_F(CommandTest, BenchPredictsTheStepOnOtherNumbersOfWorkers) {
  Json result =
      ScullJson({"bench", config_, "--steps=1", "--threads=3", "--profile", "--workers=8,2"});
  std::map<int, double> predicted;
  for (const Json& row : result["predicted_scaling"]) predicted[row["workers"]] = row["step_ms"];
  const auto on = [](int workers) { return testing::Pair(workers, testing::Gt(0)); };
  EXPECT_THAT(predicted, testing::ElementsAre(on(1), on(2), on(3), on(8)));
  EXPECT_EQ(result["predicted_step_ms"], predicted[3]);
  EXPECT_EQ(result["predicted_losses_workers"], 8);
  EXPECT_EQ(result["predicted_kernel_losses"].size(), result["kernel_totals"].size());

  EXPECT_FALSE(ScullJson({"bench", config_, "--steps=1", "--profile", "--workers=none"})
                   .contains("predicted_scaling"));
  for (const char* flag : {"--workers=0", "--workers=2,", "--workers=257", "--arena-mb=-1"})
    EXPECT_EQ(Scull({"bench", config_, flag}).status, 2) << flag;
}

TEST_F(CommandTest, AMomentumUpdateIsOnePassOverEachWeight) {
  Json result =
      ScullJson({"bench", config_, "optimizer={type: momentum}", "--steps=1", "--profile"});
  std::map<std::string, int> passes;
  for (const Json& row : result["kernels"]) {
    const std::string name = row.at("name");
    if (const size_t end = name.find(".weight."); end != std::string::npos)
      ++passes[name.substr(0, end)];
  }
  ASSERT_FALSE(passes.empty());
  EXPECT_THAT(passes, testing::Each(testing::Pair(testing::_, 1)));
}

TEST_F(CommandTest, BenchHoldsTheKernelsToAnInstructionSet) {
  const Outcome unknown = Scull({"bench", config_, "--isa=mmx"});
  EXPECT_EQ(unknown.status, 2);
  // The message ends with those that this machine has.
  const size_t start = unknown.err.rfind(' ') + 1;
  const std::string last = unknown.err.substr(start, unknown.err.size() - start - 1);
  EXPECT_EQ(ScullJson({"bench", config_, "--steps=1", "--isa", last})["isa"], last);
}

TEST_F(CommandTest, TrainsAProgramPairInTextAndInBinary) {
  Builder builder(StandardOps());
  const Var y = Linear("line", builder.Input("x", DType::kFloat32, {"batch", 1}), {.units = 1});
  Minimize(MeanSquaredError(y, builder.Input("label", DType::kFloat32, {"batch", 1})),
           Sgd({.learning_rate = 0.1}));
  ASSERT_OK(SaveProgramPair(dir_.Path("text"), *builder.Build(), ProgramFormat::kText));
  ASSERT_OK(SaveProgramPair(dir_.Path("binary"), *builder.Build()));
  for (const std::string& program :
       {dir_.Path("text"), Text("{startup: ", dir_.Path("binary/startup.pb"),
                                ", main: ", dir_.Path("binary/main.pb"), "}")}) {
    ASSERT_OK(RemoveTree(dir_.Path("out")));
    const Outcome outcome = Scull({"train", config_, "model.program=" + program, "optimizer="});
    ASSERT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_NEAR(ReadTensor(model_ + "/weights.safetensors", "line.weight")->At(0), 2, 1e-3);
  }
  EXPECT_EQ(ScullJson({"inspect", dir_.Path("text")})["parameters"], 2);
  EXPECT_EQ(ScullJson({"inspect", dir_.Path("binary/main.pb")})["kind"], "program");
}

TEST_F(CommandTest, ExitStatuses) {
  struct Case {
    Words words;
    int status;
    std::string message;
  };
  const std::string junk = dir_.Write("junk.safetensors", "not tensors at all");
  const std::string cut = dir_.Write("cut.npy", FileContents(x_).substr(0, 20));
  const std::vector<Case> cases = {
      {{}, 2, "Usage:"},
      {{"trian"}, 2, "did you mean 'train'"},
      {{"train"}, 2, "usage: scull train CONFIG"},
      {{"train", config_, "--thread=2"}, 2, "did you mean 'threads'"},
      {{"train", config_, "--profile"}, 2, "no flag '--profile'"},
      {{"train", config_, "--threads=many"}, 2, "'many'"},
      {{"train", config_, "--threads=-1"}, 2, "'-1'"},
      {{"train", config_, "--device=abacus"}, 2, "abacus"},
      {{"train", config_, "extra"}, 2, "unexpected argument"},
      {{"train", config_, "run.max_step=1"}, 2, "did you mean 'max_steps'"},
      {{"train", dir_.Path("none.yaml")}, 2, "none.yaml"},
      {{"train", config_, "data.train.x=" + junk}, 2, "not a tensor file"},
      {{"train", config_, "data.train.x=" + cut}, 1, "cut.npy"},
      {{"eval", config_}, 2, "data.eval"},
      {{"eval", config_, "data.validation=0.5"}, 1, "checkpoint"},
      {{"predict", model_}, 2, "--input"},
      {{"predict", model_, "--input", x_}, 1, model_},
      {{"inspect", junk}, 1, "junk.safetensors"},
      {{"bench", config_, "--steps=1", "--seconds=1"}, 2, "not both"},
      {{"bench", config_, "--losses=0"}, 2, "1 to 10"},
      {{"bench", config_, "--trace", config_}, 2, "also an input"},
      {{"train", config_, "optimizer.learning_rate=1e6"}, 1, "step"},
  };
  for (const Case& row : cases) {
    const Outcome outcome = Scull(row.words);
    EXPECT_EQ(outcome.status, row.status) << outcome.err;
    EXPECT_THAT(outcome.err, HasSubstr(row.message));
    EXPECT_EQ(outcome.out, "");
  }
  EXPECT_THAT(Scull({"--version"}).out, StartsWith("scull "));
  for (const char* command : {"train", "eval", "predict", "run", "inspect", "bench"}) {
    EXPECT_THAT(Scull({command, "--help"}).out, StartsWith(Text("Usage: scull ", command)));
  }
}

TEST_F(CommandTest, DrawsABarOnATerminalAndSavesOnASignal) {
  setenv("TERM", "xterm", 1);
  int64_t saved = 0;
  for (const int signal : {SIGINT, SIGTERM}) {
    const int terminal = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    ASSERT_TRUE(terminal >= 0 && grantpt(terminal) == 0 && unlockpt(terminal) == 0);
    const Process process({SCULL_COMMAND, "train", config_, "run.max_steps=1e8"},
                          ptsname(terminal));
    std::string screen;
    for (char letter = 0; !screen.ends_with(" left") && read(terminal, &letter, 1) == 1;) {
      screen += letter;
    }
    process.Signal(signal);
    EXPECT_EQ(process.Wait().status, 1);
    close(terminal);
    EXPECT_THAT(screen, HasSubstr("\r\033[K[---"));
    EXPECT_THAT(screen, HasSubstr(Text("] step ", saved + 1, "/")));
    EXPECT_THAT(screen, HasSubstr(" examples/s "));
    ASSERT_OK_AND_ASSIGN(const auto latest, LoadLatestCheckpoint(dir_.Path("out/checkpoints")));
    EXPECT_GT(latest.checkpoint.step, saved);
    saved = latest.checkpoint.step;
  }
}

}  // namespace
}  // namespace scull
