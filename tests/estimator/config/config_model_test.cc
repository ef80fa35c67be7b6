// Blocks, several losses and the training controls, from a config through the estimator.
#include <cmath>

#include "scull/estimator/config/job.h"
#include "scull/estimator/estimator.h"
#include "scull/io/safetensors.h"
#include "scull/tests/estimator/config/notes.h"
#include "scull/tests/support/programs.h"
#include "scull/tests/support/temp_dir.h"

namespace scull {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Key;

class ConfigModelTest : public testing::Test {
 protected:
  ConfigModelTest() {
    Ints labels(33);
    for (int i = 0; i < 33; ++i) labels[i] = i % 4 == 3 ? -100 : i % 2;
    rows_ = {{"x", RandomTensor({33, 2}, 1)},
             {"noise", RandomTensor({33, 2}, 2)},
             {"size", RandomTensor({33}, 3)},
             {"label", *Tensor::FromValues({33}, labels)},
             {"share", Floats({33}, std::vector<float>(33, 2))}};
    rows_["share"].mutable_data<float>()[32] = 9;
    EXPECT_OK(WriteSafetensors(dir_.Path("rows.safetensors"), rows_));
  }

  absl::StatusOr<Job> Load(const std::string& text,
                           const std::vector<std::string>& overrides = {}) const {
    return LoadJob(
        dir_.Write("c.yaml", text + "\ndata: {train: rows.safetensors, shuffle: false}\n"),
        {.overrides = overrides});
  }
  absl::StatusOr<Trainer> TrainerOf(const std::string& text) const {
    SCULL_ASSIGN_OR_RETURN(const Job job, Load(text));
    return Trainer::Create(job.model, job.train->fields(), TrainerOptionsOf(job.run));
  }

  TempDir dir_;
  TensorMap rows_;
};

std::vector<std::string> InputsOf(const Program& program) {
  std::vector<std::string> names;
  for (const VarDesc& input : program.VarsOfKind(VarKind::kInput)) names.push_back(input.name);
  return names;
}

TEST_F(ConfigModelTest, BlocksRepeatsAndSharingBuildWhatTheSameCodeWould) {
  constexpr char kConfig[] = R"(model:
  blocks:
    dense:
      arguments: {units: , activation: tanh}
      layers: [{type: linear, name: fc, units: $units}, $activation]
    residual:
      inputs: [x, skip]
      arguments: {width: 2}
      layers:
        - {type: dense, name: inner, units: $width, activation: relu}
        - {type: sum, name: total, inputs: [inner, skip]}
        - relu
      output: total
  layers:
    - {type: dense, name: stem, units: 2, input: x}
    - {type: residual, name: body, inputs: [stem, noise], repeat: 2}
    - {type: dense, share: stem, units: 2})";
  const auto code = [](const Features& in, Mode mode) {
    Var x = Tanh(Linear("stem.fc", in["x"], {.units = 2}));
    for (int i = 0; i < 2; ++i)
      x = Relu(Linear(Text("body.", i, ".inner.fc"), x, {.units = 2})) + in["noise"];
    ModelSpec spec{.loss =
                       SoftmaxCrossEntropy(Tanh(Linear("stem.fc", x, {.units = 2})), in["label"])};
    if (mode == Mode::kTrain) Minimize(spec.loss, Adam());
    return spec;
  };
  ASSERT_OK_AND_ASSIGN(Trainer configured, TrainerOf(kConfig));
  ASSERT_OK_AND_ASSIGN(Trainer coded, Trainer::Create(code, rows_));
  for (int step = 0; step < 3; ++step) EXPECT_EQ(*configured.Step(rows_), *coded.Step(rows_));
  EXPECT_TRUE(*configured.GetWeights() == *coded.GetWeights());

  ASSERT_OK_AND_ASSIGN(const Job job, Load(kConfig));
  ASSERT_OK_AND_ASSIGN(const Job again, LoadJob(dir_.Write("resolved.yaml", job.resolved)));
  EXPECT_EQ(Trainer::Create(again.model, rows_)->program(Mode::kTrain).fingerprint(),
            configured.program(Mode::kTrain).fingerprint());
}

TEST_F(ConfigModelTest, FaultsInBlocksAndControlsNameTheirCause) {
  const std::string blocks = R"(model:
  blocks:
    wide: {arguments: {units: }, layers: [{type: linear, units: $units}]}
    typo: {arguments: {units: 2}, layers: [{type: linear, units: $unit}]}
    loop: {layers: [loop]}
  layers:
    - {type: wide, name: first, units: 2, input: x}
    - )";
  EXPECT_ERROR(Load(blocks + "wide"), "c.yaml:8", "needs the argument 'units'");
  EXPECT_ERROR(Load(blocks + "{type: wide, unit: 2}"), "c.yaml:8", "did you mean 'units'");
  EXPECT_ERROR(Load(blocks + "{type: wide, units: many}"), "c.yaml:8", "whole number", "'many'");
  EXPECT_ERROR(Load(blocks + "{type: wide, name: w, units: 0}"), "'w.linear_1'", "units is 0");
  EXPECT_ERROR(Load(blocks + "{type: wide, units: 2, inputs: [x, x]}"), "takes 1 inputs, not 2");
  EXPECT_ERROR(Load(blocks + "typo"), "c.yaml:4", "no argument 'unit'");
  EXPECT_ERROR(Load(blocks + "loop"), "use itself");
  EXPECT_ERROR(Load(blocks + "{type: relu, repeat: 1000000000}"), "more than 100000 layers");
  EXPECT_ERROR(Load(blocks + "{type: relu, share: frist}"), "did you mean 'first'");
  EXPECT_ERROR(Load(blocks + "relu\n  freeze: fist.*"), "c.yaml:9", "'fist.*' matches no state");
  EXPECT_ERROR(Load(blocks + "relu\n  freeze: '*'"), "c.yaml:9", "nothing to train");
  EXPECT_ERROR(Load(blocks + "relu\nloss: {type: mse, output: frist}"), "c.yaml:9",
               "did you mean 'first'");
  EXPECT_ERROR(Load(blocks + "relu\noptimizer: {type: sgd, groups: [{match: '*.bais'}]}"),
               "c.yaml:9", "'*.bais'");
  EXPECT_ERROR(Load(blocks + "relu\noptimizer: {type: sgd, accumulate: 0}"), "c.yaml:9",
               "accumulate is 0");
}

TEST_F(ConfigModelTest, RepeatedCopiesShareOneLayerOrPairUpWithItsCopies) {
  const std::string start = R"(model:
  layers:
    - {type: linear, name: one, units: 2, bias: false, input: x}
    - {type: linear, name: two, units: 2, bias: false, repeat: 2}
    - {type: dropout, name: plain}
    - )";
  for (const char* shared : {"one", "two"}) {
    ASSERT_OK_AND_ASSIGN(
        const Trainer trainer,
        TrainerOf(start + "{type: linear, units: 2, bias: false, repeat: 2, share: " + shared +
                  "}"));
    EXPECT_THAT(*trainer.GetWeights(),
                ElementsAre(Key("one.weight"), Key("two.0.weight"), Key("two.1.weight")));
  }
  EXPECT_ERROR(Load(start + "{type: linear, units: 2, share: two}"), "c.yaml:6", "'repeat: 2'");
  EXPECT_ERROR(Load(start + "{type: linear, units: 2, share: plain}"), "c.yaml:6",
               "no parameter in common with 'plain'");
  EXPECT_ERROR(Load(start + "{type: dropout, share: plain}"), "no parameter in common");
  EXPECT_ERROR(Load(start + "{type: reshape, shape: [3]}"), "c.yaml:6", "'reshape_1'",
               "shape is [3]", "product is 2");
  EXPECT_ERROR(Load(start + "{type: concat, inputs: [x, label]}"), "differ in element type");
}

TEST_F(ConfigModelTest, ASharedLayerMovesItsStatisticsOnceForEachUse) {
  ASSERT_OK_AND_ASSIGN(Trainer trainer, TrainerOf(R"(model:
  blocks:
    tower:
      layers:
        - {type: fake_quant, name: range, momentum: 0.5, bits: 16}
        - {type: batch_norm, name: norm, momentum: 0.5, input: input}
        - {type: sum, inputs: [range, norm]}
  layers:
    - {type: tower, name: left, input: x}
    - {type: tower, name: right, input: noise, share: left}
    - {type: sub, inputs: [left, right]})"));
  ASSERT_OK(trainer.Step({{"x", Floats({2, 2}, {1, 2, 3, 6})},
                          {"noise", Floats({2, 2}, {8, 0, 12, 2})},
                          {"label", *Tensor::FromValues({2}, Ints{0, 1})}}));
  // The means are [2, 4] and then [10, 1]; the variances [2, 8] and then [8, 2].
  EXPECT_TRUE(IsClose(*trainer.GetWeight("left.norm.running_mean"), Floats({2}, {5.5, 1.5}), 1e-6));
  EXPECT_TRUE(
      IsClose(*trainer.GetWeight("left.norm.running_var"), Floats({2}, {4.75, 3.25}), 1e-6));
  EXPECT_EQ(trainer.GetWeight("left.range.max")->At(0), 9);
  EXPECT_OK(trainer.Evaluate(rows_));
}

TEST_F(ConfigModelTest, TheOutputIsExportedThoughNoLossReadsIt) {
  ASSERT_OK_AND_ASSIGN(const Trainer trainer, TrainerOf(R"(model:
  output: code
  layers: [{type: linear, name: code, units: 1, input: x}, {type: linear, name: echo, units: 2}]
loss: {type: mse, output: echo, target: x})"));
  ASSERT_OK_AND_ASSIGN(const TensorMap outputs, trainer.Predict({{"x", rows_["x"]}}));
  ASSERT_THAT(outputs, ElementsAre(Key("echo.prediction"), Key("prediction")));
  EXPECT_THAT(outputs.at("prediction").dims(), ElementsAre(33, 1));
}

TEST_F(ConfigModelTest, AFreezePatternLeavesTheSlotsOfTrainedParametersAlone) {
  const auto trained = [&](const std::string& patterns) {
    Trainer trainer = TrainerOf("model: {freeze: " + patterns + R"(, layers: [
        {type: linear, name: expand, units: 2, input: x}, {type: linear, units: 2}]})")
                          .value();
    for (int step = 0; step < 2; ++step) EXPECT_OK(trainer.Step(rows_));
    return trainer.ToCheckpoint()->tensors;
  };
  EXPECT_TRUE(trained("['*exp*']") == trained("['expand.*']"));  // Adam has the slot exp_avg.
}

TEST_F(ConfigModelTest, WeightedSumsAccumulateAsInOneBatch) {
  constexpr char kConfig[] = R"(model: {layers: [{type: linear, name: fc, units: 2, input: x}]}
loss:
  - {type: mse, target: noise, reduction: sum, weight: 0.5}
  - {type: l1, target: x, reduction: sum}
optimizer: {type: sgd, learning_rate: 0.01)";
  ASSERT_OK_AND_ASSIGN(Trainer whole, TrainerOf(Text(kConfig, "}")));
  ASSERT_OK_AND_ASSIGN(Trainer split, TrainerOf(Text(kConfig, ", accumulate: 2}")));
  ASSERT_OK(whole.Step(rows_));
  for (const auto& [begin, end] : {std::pair(0, 10), std::pair(10, 33)}) {
    ASSERT_OK(split.Step(
        {{"x", *rows_["x"].Rows(begin, end)}, {"noise", *rows_["noise"].Rows(begin, end)}}));
  }
  EXPECT_TRUE(IsClose(*split.GetWeight("fc.weight"), *whole.GetWeight("fc.weight"), 1e-5));
}

constexpr char kTwoHeads[] = R"(model:
  blocks:
    add_noise: {layers: [{type: sum, inputs: [input, noise]}]}
  layers:
    - {type: add_noise, input: x, train_only: true}
    - {type: linear, name: trunk, units: 3}
    - {type: linear, name: kind, units: 2}
    - {type: linear, name: extent, units: 1, input: trunk}
    - {type: linear, name: echo, units: 2, input: trunk}
loss:
  - {type: softmax_cross_entropy, output: kind}
  - {type: mse, name: error, output: extent, target: size, weight: 0.5, sample_weights: share}
  - {type: mse, output: echo, target: x, weight: 0.25, train_only: true})";

TEST_F(ConfigModelTest, OneDescriptionGivesFourProgramsAndPredictionNeedsOnlyItsOwnInputs) {
  ASSERT_OK_AND_ASSIGN(Trainer trainer, TrainerOf(kTwoHeads));
  EXPECT_THAT(InputsOf(trainer.program(Mode::kTrain)),
              testing::UnorderedElementsAre("x", "noise", "label", "size", "share"));
  EXPECT_THAT(InputsOf(trainer.program(Mode::kEval)),
              testing::UnorderedElementsAre("x", "label", "size", "share"));
  EXPECT_THAT(InputsOf(trainer.program(Mode::kPredict)), ElementsAre("x"));
  EXPECT_THAT(*trainer.Predict({{"x", rows_["x"]}}),
              ElementsAre(Key("extent.prediction"), Key("kind.class"), Key("kind.logits"),
                          Key("kind.probabilities")));
  EXPECT_FALSE(trainer.ToInferenceModel()->weights.contains("echo.weight"));

  const TensorMap before = trainer.ToCheckpoint()->tensors;
  ASSERT_OK_AND_ASSIGN(const double forward, trainer.Forward(rows_));
  EXPECT_TRUE(trainer.ToCheckpoint()->tensors == before);
  EXPECT_GT(std::abs(forward - trainer.Evaluate(rows_)->metrics["loss"]), 0.01);
  EXPECT_NEAR(*trainer.Step(rows_), forward, 1e-6);
  EXPECT_FALSE(*trainer.GetWeight("echo.weight") == before.at("echo.weight"));
}

TEST_F(ConfigModelTest, SeveralLossesAreWeightedAndEvaluateTheSameAtAnyBatchSize) {
  ASSERT_OK_AND_ASSIGN(const Job job, Load(kTwoHeads));
  ASSERT_OK_AND_ASSIGN(const Trainer trainer, TrainerOf(kTwoHeads));
  ASSERT_OK_AND_ASSIGN(Evaluation whole, trainer.Evaluate(*job.train, 33));
  EXPECT_THAT(whole.metrics, ElementsAre(Key("accuracy"), Key("error"),
                                         Key("kind.softmax_cross_entropy"), Key("loss")));
  EXPECT_NEAR(whole.metrics["loss"],
              whole.metrics["kind.softmax_cross_entropy"] + 0.5 * whole.metrics["error"], 1e-6);
  ASSERT_OK_AND_ASSIGN(const Evaluation in_parts, trainer.Evaluate(*job.train, 2));
  for (const auto& [name, value] : in_parts.metrics)
    EXPECT_NEAR(value, whole.metrics[name], 1e-6) << name;
}

constexpr char kControlled[] = R"(model:
  freeze: [first.bias]
  layers:
    - {type: linear, name: first, units: 3, input: x}
    - {type: linear, name: head, units: 2}
optimizer:
  type: adam
  learning_rate: {type: cosine, rate: 0.1}
  clip_norm: 0.1
  clip_value: 0.05
  average_decay: 0.9
  groups:
    - {match: head.bias, learning_rate_scale: 0}
    - {match: first.*, optimizer: {type: momentum, learning_rate: 0.5}, weight_decay: 0.1}
run: {epochs: 4})";

TEST_F(ConfigModelTest, AccumulatedBatchesCountAsOneStepAndResumeExactly) {
  const auto train = [&](std::vector<std::string> overrides, const std::string& folder) {
    overrides.push_back("run.model_dir=" + dir_.Path(folder));
    const Job job = Load(kControlled, overrides).value();
    const TrainResult result = Estimator(job.model, job.run).Train(*job.train).value();
    return std::pair(result.step,
                     LoadLatestCheckpoint(dir_.Path(folder + "/checkpoints"))->checkpoint.tensors);
  };
  const auto [steps, whole] = train({"data.batch_size=33"}, "whole");
  const auto [split_steps, split] =
      train({"data.batch_size=12", "optimizer.accumulate=3"}, "split");
  EXPECT_EQ(steps, 4);
  EXPECT_EQ(split_steps, 4);
  for (const auto& [name, value] : whole) EXPECT_TRUE(IsClose(split.at(name), value, 1e-5)) << name;

  std::vector<std::string> overrides = {"data.batch_size=12", "optimizer.accumulate=3",
                                        "optimizer.learning_rate.total_steps=4", "run.max_steps=3"};
  EXPECT_EQ(train(overrides, "resumed").first, 3);
  overrides.pop_back();
  EXPECT_TRUE(train(overrides, "resumed").second == split);
}

TEST_F(ConfigModelTest, BatchesTooFewForAStepLeaveTheExportAsItWasEvaluated) {
  ASSERT_OK_AND_ASSIGN(const Job job, Load(R"(model:
  layers: [{type: linear, units: 2, input: x}, batch_norm]
optimizer: {type: sgd, accumulate: 2}
run: {epochs: 1, eval_steps: 1, save_steps: 1})",
                                           {"data.batch_size=11"}));
  const Estimator estimator(job.model, job.run);
  ASSERT_OK_AND_ASSIGN(const TrainResult result,
                       estimator.TrainAndEvaluate(*job.train, *job.train));
  ASSERT_OK_AND_ASSIGN(const InferenceModel exported,
                       LoadInferenceModel(dir_.Path("out/export/final")));
  EXPECT_EQ(result.step, 1);
  EXPECT_EQ(estimator.Evaluate(*job.train, exported)->metrics, result.evaluation->metrics);
}

TEST_F(ConfigModelTest, EvaluationAndExportUseTheAveragedWeightsUnderTheirOwnNames) {
  ASSERT_OK_AND_ASSIGN(const Job job, Load(kControlled));
  const Estimator estimator(job.model, job.run);
  ASSERT_OK_AND_ASSIGN(TrainResult result, estimator.TrainAndEvaluate(*job.train, *job.train));
  const TensorMap state = LoadLatestCheckpoint(dir_.Path("out/checkpoints"))->checkpoint.tensors;
  ASSERT_OK_AND_ASSIGN(const InferenceModel exported,
                       LoadInferenceModel(dir_.Path("out/export/final")));
  EXPECT_THAT(exported.weights, ElementsAre(Key("first.bias"), Key("first.weight"),
                                            Key("head.bias"), Key("head.weight")));
  EXPECT_TRUE(exported.weights.at("head.weight") == state.at("head.weight.average"));
  EXPECT_FALSE(exported.weights.at("head.weight") == state.at("head.weight"));
  EXPECT_EQ(estimator.Evaluate(*job.train)->metrics, result.evaluation->metrics);
  EXPECT_EQ(estimator.Evaluate(*job.train, exported)->metrics, result.evaluation->metrics);

  ASSERT_OK_AND_ASSIGN(Trainer fresh, TrainerOf(kControlled));
  for (const char* unchanged : {"first.bias", "head.bias"})
    EXPECT_TRUE(state.at(unchanged) == *fresh.GetWeight(unchanged));
  EXPECT_TRUE(state.contains("first.weight.momentum") && state.contains("head.weight.exp_avg"));
  ASSERT_OK(fresh.SetWeights(exported.weights));
  EXPECT_EQ(fresh.Evaluate(*job.train, 32)->metrics, result.evaluation->metrics);
}

TEST_F(ConfigModelTest, AFinishedModelIsNotReplacedByAChangedOneOrByAFreshStart) {
  const auto train = [&](const std::vector<std::string>& overrides) {
    const Job job =
        Load("model: {layers: [{type: linear, units: 2, input: x}, relu]}", overrides).value();
    return Estimator(job.model, job.run).Train(*job.train).status();
  };
  ASSERT_OK(train({}));
  const std::string exported = dir_.Path("out/export/final/program.pb");
  const std::string before = FileContents(exported);
  EXPECT_ERROR(train({"model.layers.1=tanh"}), "relu, now tanh", "allow_changed_model");
  EXPECT_EQ(FileContents(exported), before);
  EXPECT_OK(train({"model.layers.1=tanh", "run.allow_changed_model=true", "run.epochs=11"}));
  ASSERT_OK(RemoveTree(dir_.Path("out/checkpoints")));
  EXPECT_ERROR(train({}), "export/final", "no checkpoint");
}

TEST_F(ConfigModelTest, ALastBatchOfOneRowPassesThroughBatchNormAndTheLogSaysHow) {
  ASSERT_OK_AND_ASSIGN(Job job, Load(R"(model:
  layers: [{type: linear, units: 4, input: x}, batch_norm, relu, {type: linear, units: 2}]
run: {epochs: 2})"));
  ASSERT_EQ(job.run.batch_size, 32);
  const auto notes = std::make_shared<Notes>();
  job.run.hooks.push_back(notes);
  ASSERT_OK_AND_ASSIGN(TrainResult result,
                       Estimator(job.model, job.run).TrainAndEvaluate(*job.train, *job.train));
  EXPECT_EQ(result.step, 4);
  EXPECT_TRUE(std::isfinite(result.evaluation->metrics["loss"]));
  EXPECT_THAT(notes->all, Contains(HasSubstr("step 2 has a batch of one row")).Times(1));
}

}  // namespace
}  // namespace scull
