// Each way of training, against each place to train and each way to ship.
#include <cmath>

#include "scull/estimator/predictor.h"
#include "scull/io/program_file.h"
#include "scull/io/safetensors.h"
#include "scull/operators/operators.h"
#include "scull/tests/support/opencl_environment.h"
#include "scull/tests/support/programs.h"
#include "scull/tests/tools/bundles.h"
#include "scull/tests/tools/launcher.h"

namespace scull {
namespace {

using testing::HasSubstr;
using testing::Not;

constexpr char kJob[] = R"(
model:
  layers:
    - {type: embedding, name: table, rows: 9, units: 4}
    - {type: flatten, name: body}
    - {type: linear, name: hidden, units: 16}
    - {type: identity, name: norm}
    - {type: dropout, rate: 0.2}
    - tanh
    - {type: linear, name: head, units: 2}
data: {train: rows.safetensors, eval: rows.safetensors, batch_size: 6}
optimizer: {type: momentum, learning_rate: 0.1}
run: {max_steps: 6, threads: 1}
)";

Var Hidden(const Var& ids) {
  return Linear("hidden", Flatten(Embedding("table", ids, {.rows = 9, .units = 4})), {.units = 16});
}

// Every batch takes the same branch, as the condition would otherwise depend on how the rows are
// shared out. The product makes that branch too dear to be computed for nothing.
absl::StatusOr<ProgramPair> BranchingProgram() {
  Builder builder(StandardOps());
  const Var ids = builder.Input("ids", DType::kInt64, {"batch", 3});
  const Var x = Hidden(ids);
  const Var hidden = Cond(
      ReduceMax(ids) < 9, [&] { return Vars{Tanh(x + Linear("inner", x, {.units = 16}))}; },
      [&] { return Vars{Sqrt(x)}; })[0];
  builder.Name("scores", Linear("head", hidden, {.units = 2}));
  return builder.Build();
}

// A scan that is too long to be unrolled, and then a loop that stops after 5 of its 12 turns.
absl::StatusOr<ProgramPair> LoopingProgram() {
  Builder builder(StandardOps());
  const Var x = Hidden(builder.Input("ids", DType::kInt64, {"batch", 3}));
  const Var gains = builder.Parameter("gains", {12, 16}, ConstantInit(0.5));
  const Var scanned = Scan({x}, {gains}, [&](const Vars& state, const Vars& gain) {
                        return ScanValues{{Tanh(state[0] * gain[0] + x)}};
                      }).carried[0];
  const auto halve = [&](const Vars& state) {
    return ScanValues{{state[0] + state[1] * Sin(state[0]), state[1] / 2}};
  };
  const Var hidden =
      While({scanned, builder.Scalar(0.5, DType::kFloat32)},
            [](const Vars& state) { return state[1] > 0.02; }, halve, {.most_turns = 12})
          .carried[0];
  builder.Name("scores", Linear("head", hidden, {.units = 2}));
  return builder.Build();
}

// It brings its own loss and updates. The run is stopped and resumed in the middle of a turn.
absl::StatusOr<ProgramPair> TwoOptimizers(bool in_turn) {
  Builder builder(StandardOps());
  const Var x = Tanh(Hidden(builder.Input("ids", DType::kInt64, {"batch", 3})));
  const Var scores = Linear("head", x, {.units = 2});
  const Var loss = SoftmaxCrossEntropy(scores, builder.Input("label", DType::kInt64, {"batch"}));
  if (in_turn) TakeTurns(builder, {{"body", 2}, {"head", 2}});
  Minimize(loss, Adam({.learning_rate = 0.01}),
           {.parameters = ParametersMatching(builder, "hidden.*"), .name = "body"});
  Minimize(loss, Sgd({.learning_rate = 0.1}),
           {.parameters = ParametersMatching(builder, "head.*"), .name = "head"});
  SCULL_ASSIGN_OR_RETURN(ProgramPair programs, builder.Build());
  SCULL_ASSIGN_OR_RETURN(programs.main,
                         WithSignatures(programs.main, {{"predict", {{"logits", scores.name()}}}}));
  return programs;
}

struct Feature {
  const char* name;
  Words overrides;
  int int8_layers = 2;
  // Rounding is not continuous, and each rank follows the ranges of its own rows.
  double tolerance = 1e-5;
  // For what a config cannot say, a saved program takes the place of its layers.
  absl::StatusOr<ProgramPair> (*program)() = nullptr;
};

void PrintTo(const Feature& feature, std::ostream* out) { *out << feature.name; }

const Feature kFeatures[] = {
    {"Imported", {}},
    // The layers in a loop's body stay in float; the LSTM's product with its input is outside.
    {"Loops",
     {"model.layers.body={type: lstm, name: body, units: 4}", "model.layers.hidden.input=body:1"},
     3},
    {"Branches", {}, 2, 1e-5, BranchingProgram},
    {"LoopsThatStop", {}, 2, 1e-5, LoopingProgram},
    {"OptimizersTogether", {}, 2, 1e-5, [] { return TwoOptimizers(false); }},
    {"OptimizersInTurn", {}, 2, 1e-5, [] { return TwoOptimizers(true); }},
    {"SparseGradients", {"model.layers.table.sparse=true"}},
    {"FrozenLayers", {"model.layers.norm.type=batch_norm", "model.freeze=[table.*, norm.*]"}},
    {"Accumulation", {"optimizer.accumulate=2"}},
    {"WeightAveraging", {"optimizer.average_decay=0.7"}},
    {"FakeQuantisation", {"model.fake_quant=true"}, 2, 0.02},
};

class PairsTest : public testing::TestWithParam<Feature> {
 protected:
  void SetUp() override {
    Ints ids, labels;
    for (int i = 0; i < 3 * kRows; ++i) ids.push_back(i * i % 11 % 9);
    for (int row = 0; row < kRows; ++row) labels.push_back(ids[3 * row] % 2);
    ids_ = *Tensor::FromValues({kRows, 3}, ids);
    ASSERT_OK(WriteSafetensors(dir_.Path("rows.safetensors"),
                               {{"ids", ids_}, {"label", *Tensor::FromValues({kRows}, labels)}}));
    if (GetParam().program != nullptr) {
      ASSERT_OK_AND_ASSIGN(const ProgramPair programs, GetParam().program());
      ASSERT_OK(SaveProgramPair(dir_.Path("program"), programs));
      overrides_ = {"model.program=" + dir_.Path("program")};
      if (!programs.main.desc().loss.empty()) overrides_.emplace_back("optimizer=null");
    } else if (overrides_.empty()) {
      if (!SCULL_WITH_IMPORTERS) GTEST_SKIP() << "Scull was built without its importers";
      ASSERT_EQ(Scull({"convert", Trained("source"), dir_.Path("source.onnx")}).status, 0);
      overrides_ = {"model.import=" + dir_.Path("source.onnx"), "model.output=logits"};
    }
    model_ = Trained("plain");
  }

  // Gives the final export.
  std::string Trained(const std::string& name, const Words& more = {}, Words command = {}) {
    command.insert(command.end(),
                   {SCULL_COMMAND, "train", config_, "run.model_dir=" + dir_.Path(name)});
    command.insert(command.end(), overrides_.begin(), overrides_.end());
    command.insert(command.end(), more.begin(), more.end());
    last_ = Process(command).Wait();
    EXPECT_EQ(last_.status, 0) << last_.err;
    return dir_.Path(name + "/export/final");
  }

  Tensor Logits(const std::string& model) const {
    return Predictor::Load(model)->Predict({{"ids", ids_}}).value().at("logits");
  }

  void ExpectBundleOf(const std::string& model) const {
    const Outcome bundled =
        ScullBundle({model, dir_.Path("net"), Text("batch=", kRows), "--only=logits"});
    ASSERT_EQ(bundled.status, 0) << bundled.err;
    const std::string expected = BytesOf(Logits(model));
    EXPECT_EQ(OutputOfBundle(dir_, "net", {ids_}, expected.size()), expected);
  }

  static constexpr int kRows = 24;
  const TempDir dir_;
  const std::string config_ = dir_.Write("job.yaml", kJob);
  Words overrides_ = GetParam().overrides;
  Tensor ids_;
  std::string model_;
  Outcome last_;
};

TEST_P(PairsTest, OnOpenCl) {
  if (!SCULL_HAS_OPENCL) GTEST_SKIP() << "Scull was built without its OpenCL plug-in";
  UseTestOpenCl();
  EXPECT_TRUE(IsClose(Logits(Trained("chip", {"run.device=opencl"})), Logits(model_),
                      GetParam().tolerance));
}

TEST_P(PairsTest, OnTwoRanks) {
  if (!kHasLauncher) GTEST_SKIP() << "this build has no MPI";
  // A saved update was built for one process. Several optimizers train on ranks from their model
  // function, as several_optimizers_test.cc checks.
  if (overrides_.back() == "optimizer=null") {
    Words command = Launcher(2);
    command.insert(command.end(),
                   {SCULL_COMMAND, "train", config_, "run.model_dir=" + dir_.Path("ranks"),
                    overrides_[0], overrides_[1]});
    EXPECT_THAT(Process(command).Wait().err,
                HasSubstr("on several ranks, the model must update its state"));
    return;
  }
  EXPECT_TRUE(
      IsClose(Logits(Trained("ranks", {}, Launcher(2))), Logits(model_), GetParam().tolerance));
  EXPECT_THAT(last_.err, Not(HasSubstr("drifted")));
}

TEST_P(PairsTest, Resumed) {
  const Tensor halfway = Logits(Trained("resumed", {"run.max_steps=3"}));
  EXPECT_NE(halfway, Logits(model_));
  EXPECT_EQ(Logits(Trained("resumed")), Logits(model_));
}

TEST_P(PairsTest, ExportedAsOnnx) {
  if (!SCULL_WITH_IMPORTERS) GTEST_SKIP() << "Scull was built without its importers";
  ASSERT_EQ(Scull({"convert", model_, dir_.Path("out.onnx")}).status, 0);
  ASSERT_EQ(Scull({"convert", dir_.Path("out.onnx"), dir_.Path("back")}).status, 0);
  EXPECT_TRUE(IsClose(Logits(dir_.Path("back")), Logits(model_), 1e-6));
}

TEST_P(PairsTest, QuantisedAndThenBundled) {
  Words command = {"quantize", model_, dir_.Path("int8"), "--calibration=" + config_};
  command.insert(command.end(), overrides_.begin(), overrides_.end());
  Json report = ScullJson(command);
  EXPECT_EQ(report["int8_layers"], GetParam().int8_layers);
  EXPECT_NEAR(report["metrics"].back()["change"].get<double>(), 0, 0.01);
  EXPECT_TRUE(IsClose(Logits(dir_.Path("int8")), Logits(model_), 0.02));
  ExpectBundleOf(dir_.Path("int8"));
}

TEST_P(PairsTest, Bundled) { ExpectBundleOf(model_); }

INSTANTIATE_TEST_SUITE_P(, PairsTest, testing::ValuesIn(kFeatures),
                         [](const auto& row) { return row.param.name; });

}  // namespace
}  // namespace scull
