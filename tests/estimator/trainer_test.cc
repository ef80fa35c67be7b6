#include "scull/estimator/trainer.h"

#include <cmath>
#include <limits>
#include <thread>

#include "scull/estimator/predictor.h"
#include "scull/io/in_memory_dataset.h"
#include "scull/tests/estimator/tiny_model.h"
#include "scull/tests/support/matchers.h"
#include "scull/tests/support/temp_dir.h"

namespace scull {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Key;

TensorMap StateOf(const Trainer& trainer) { return trainer.ToCheckpoint()->tensors; }

// y = w * x from w = 0.5, with `edit` applied to the spec in place of Minimize.
ModelFunction Line(const std::function<void(const Features&, ModelSpec&)>& edit) {
  return [edit](const Features& in, Mode) {
    const Var y = in["x"] * in.builder().Parameter("w", {}, ConstantInit(0.5));
    ModelSpec spec{.predictions = {{"y", y}}, .loss = MeanSquaredError(y, in["y"])};
    edit(in, spec);
    return spec;
  };
}
void Descend(const Features&, ModelSpec& spec) { Minimize(spec.loss, Sgd({.learning_rate = 0.1})); }

TensorMap Points(const std::vector<float>& x, const std::vector<float>& y) {
  return {{"x", *Tensor::FromValues({std::ssize(x)}, x)},
          {"y", *Tensor::FromValues({std::ssize(y)}, y)}};
}

TEST(TrainerTest, StepsOnBorrowedMemoryAndIgnoresExtraFields) {
  const float x[] = {1, 2}, y[] = {2, 4};
  TensorMap batch = {{"x", *Tensor::Borrow({2}, x)}, {"y", *Tensor::Borrow({2}, y)}};
  ASSERT_OK_AND_ASSIGN(Trainer trainer, Trainer::Create(Line(Descend), batch));
  batch["id"] = Tensor::Scalar(7);
  ASSERT_OK(trainer.Profile(batch, 2));
  ASSERT_OK_AND_ASSIGN(const double loss, trainer.Step(batch));
  EXPECT_DOUBLE_EQ(loss, (1.5 * 1.5 + 3 * 3) / 2);
  EXPECT_NEAR(trainer.GetWeight("w")->At(0), 0.5 + 0.1 * (1.5 * 1 + 3 * 2), 1e-6);
  EXPECT_EQ(trainer.step(), 1);
  EXPECT_THAT(trainer.program(Mode::kPredict).VarsOfKind(VarKind::kInput),
              ElementsAre(testing::Field(&VarDesc::name, "x")));
}

TEST(TrainerTest, ANanInTheDataIsNamedAndChangesNothingEvenWithAHandWrittenUpdate) {
  const auto by_hand = [](const Features& in, ModelSpec& spec) {
    const Var w = in.builder().Find("w");
    in.builder().Assign(w, w - Gradients(spec.loss, {w})[0]);
  };
  for (const ModelFunction& model : {Line(Descend), Line(by_hand)}) {
    ASSERT_OK_AND_ASSIGN(Trainer trainer, Trainer::Create(model, Points({1}, {1})));
    const absl::Status refused = trainer.Step(Points({1, 2, NAN}, {1, 2, 3})).status();
    EXPECT_ERROR(refused, "step 1", "the loss is", "input 'x' holds nan in row 2");
    EXPECT_EQ(BatchRowOf(refused), 2);
    EXPECT_EQ(trainer.GetWeight("w")->At(0), 0.5);
  }
}

TEST(TrainerTest, ABatchWithNoRowsIsRefused) {
  ASSERT_OK_AND_ASSIGN(Trainer trainer, Trainer::Create(Line(Descend), Points({1}, {2})));
  EXPECT_ERROR(trainer.Step(Points({}, {})), "the batch has no rows");
  EXPECT_EQ(trainer.step(), 0);
}

TEST(TrainerTest, NamesTheFaultsOfAModelFunction) {
  const auto create = [](const auto& edit) {
    return Trainer::Create(Line(edit), Points({1}, {1}));
  };
  EXPECT_ERROR(create([](auto& in, auto& spec) { spec.loss = in["lable"]; }), "trainer_test.cc",
               "'lable'", "'x', 'y'");
  EXPECT_ERROR(create([](auto& in, auto&) { Dropout(in["x"], 0.5); }), "updates no state");
  EXPECT_ERROR(create([](auto&, auto& spec) { spec.loss = {}; }), "no loss");
  EXPECT_ERROR(create([](auto& in, auto& spec) { spec.loss = in["x"]; }), "float32[batch]");
  EXPECT_ERROR(create([](auto& in, auto& spec) {
                 Descend(in, spec);
                 const auto training = in.builder().InTrainingOnly();
                 spec.predictions["noisy"] = in["x"] + 1;
               }),
               "'noisy'", "only in training");
  ASSERT_OK_AND_ASSIGN(const Trainer trainer, create([](auto& in, auto& spec) {
                         in.builder().Parameter("idle", {}, ConstantInit(0));
                         Descend(in, spec);
                       }));
  EXPECT_THAT(trainer.warnings(), ElementsAre(HasSubstr("idle")));
}

TEST(TrainerTest, MetricsDoNotDependOnTheBatchSize) {
  const auto model = Line([](const Features& in, ModelSpec& spec) {
    spec.metrics = {{"elements", MeanOf(in["y"])}, {"scalar", MeanOf(ReduceMean(in["y"]))}};
    const Var sum = MeanSquaredError(in["x"], in["y"], {.reduction = "sum"});
    spec.metrics["sums"] = MeanOf(CombineLosses({{sum}, {sum, 0.5}}));
    Descend(in, spec);
  });
  const TensorMap rows = Points(std::vector<float>(10, 0), {1, 1, 1, 1, 1, 1, 1, 1, 1, 100});
  ASSERT_OK_AND_ASSIGN(const Trainer trainer, Trainer::Create(model, rows));
  for (const int batch_size : {1, 3, 10}) {
    ASSERT_OK_AND_ASSIGN(Evaluation result,
                         trainer.Evaluate(**InMemoryDataset::FromTensors(rows), batch_size));
    EXPECT_EQ(result.examples, 10);
    EXPECT_DOUBLE_EQ(result.metrics["loss"], 1000.9);
    EXPECT_DOUBLE_EQ(result.metrics["elements"], 10.9);
    EXPECT_NEAR(result.metrics["scalar"], 10.9, 1e-6);
    EXPECT_DOUBLE_EQ(result.metrics["sums"], 1.5 * 1000.9);
  }
}

TEST(TrainerTest, AccuracyAndLossLeaveOutIgnoredRows) {
  const ModelFunction model = [](const Features& in, Mode) {
    const Var logits = in["x"] * in.builder().Parameter("w", {}, ConstantInit(1));
    ModelSpec spec{.loss = SoftmaxCrossEntropy(logits, in["label"])};
    spec.metrics["accuracy"] =
        StandardMetrics().Instantiate("accuracy")->call({logits, in["label"]});
    Minimize(spec.loss, Sgd());
    return spec;
  };
  const TensorMap rows = {{"x", *Tensor::FromValues<float>({4, 2}, {1, 0, 1, 0, 0, 1, 0, 1})},
                          {"label", *Tensor::FromValues<int32_t>({4}, {0, -100, 1, 0})}};
  ASSERT_OK_AND_ASSIGN(const Trainer trainer, Trainer::Create(model, rows));
  ASSERT_OK_AND_ASSIGN(Evaluation result,
                       trainer.Evaluate(**InMemoryDataset::FromTensors(rows), 2));
  EXPECT_DOUBLE_EQ(result.metrics["accuracy"], 2.0 / 3);
  EXPECT_NEAR(result.metrics["loss"], std::log1p(std::exp(-1)) + 1.0 / 3, 1e-6);
}

TEST(TrainerTest, RefusesWeightsAndCheckpointsThatDoNotFit) {
  const TempDir dir;
  ASSERT_OK_AND_ASSIGN(Trainer trainer, Trainer::Create(TinyModel(8), TinyRows(2)));
  ASSERT_OK(Trainer::Create(TinyModel(5), TinyRows(2))->Save(dir.path()));
  ASSERT_OK(trainer.Step(TinyRows(2)));
  const TensorMap before = StateOf(trainer);
  const Tensor zeros = *Tensor::Zeros(DType::kFloat32, {8});
  const Tensor bad =
      *Tensor::FromValues<float>({3}, {0, std::numeric_limits<float>::infinity(), 0});

  EXPECT_ERROR(trainer.Restore(dir.path()), "'fc.weight'", "[5, 4]", "[8, 4]");
  EXPECT_ERROR(trainer.SetWeights({{"fc.bias", zeros}, {"head.bias", zeros}}), "[8]", "[3]");
  EXPECT_ERROR(trainer.SetWeights({{"fc.bais", zeros}}), "did you mean 'fc.bias'");
  EXPECT_ERROR(trainer.SetWeights({{"head.bias", bad}}), "inf");
  EXPECT_EQ(StateOf(trainer), before);

  ASSERT_OK(trainer.Save(dir.path()));
  ASSERT_OK(trainer.SetWeights({{"fc.bias", zeros}}));
  EXPECT_EQ(trainer.GetWeights()->at("fc.bias"), zeros);
  ASSERT_OK(trainer.Step(TinyRows(2)));
  ASSERT_OK(trainer.Restore(dir.path()));
  EXPECT_EQ(StateOf(trainer), before);
  EXPECT_EQ(trainer.step(), 1);
}

TEST(TrainerTest, EvaluatingChangesNoStateAndHasNoDropout) {
  const TensorMap rows = TinyRows(6);
  ASSERT_OK_AND_ASSIGN(Trainer trainer, Trainer::Create(TinyModel(), rows));
  ASSERT_OK(trainer.Step(rows));
  const TensorMap before = StateOf(trainer);
  EXPECT_EQ(trainer.Evaluate(rows)->metrics, trainer.Evaluate(rows)->metrics);
  EXPECT_EQ(StateOf(trainer), before);

  const Tensor features = trainer.Predict(rows, "embed")->at("features");
  for (int64_t i = 0; i < features.size(); ++i) {
    double sum = before.at("fc.bias").At(i % 8);
    for (int k = 0; k < 4; ++k) {
      sum += before.at("fc.weight").At(i % 8 * 4 + k) * rows.at("x").At(i / 8 * 4 + k);
    }
    EXPECT_NEAR(features.At(i), std::max(sum, 0.0), 1e-6);
  }
}

TEST(PredictorTest, AgreesAloneInABatchAndAcrossEightThreads) {
  const TempDir dir;
  const TensorMap rows = TinyRows(9);
  ASSERT_OK_AND_ASSIGN(const Trainer trainer, Trainer::Create(TinyModel(), rows));
  ASSERT_OK(trainer.Export(dir.Path("model")));
  ASSERT_OK_AND_ASSIGN(const Predictor predictor, Predictor::Load(dir.Path("model")));

  std::vector<absl::StatusOr<TensorMap>> results(8);
  {
    std::vector<std::jthread> threads;
    threads.reserve(results.size());
    for (auto& result : results) {
      threads.emplace_back([&, out = &result] {
        for (int i = 0; i < 20; ++i) *out = predictor.Predict(rows);
      });
    }
  }
  ASSERT_OK_AND_ASSIGN(const TensorMap expected, trainer.Predict(rows));
  for (const auto& result : results) EXPECT_TRUE(result.ok() && *result == expected);
  const Tensor alone = predictor.Predict({{"x", *rows.at("x").Rows(4, 5)}})->at("logits");
  for (int i = 0; i < 3; ++i) EXPECT_NEAR(alone.At(i), expected.at("logits").At(12 + i), 1e-6);

  EXPECT_THAT(predictor.signatures(), ElementsAre("embed", "predict"));
  EXPECT_THAT(predictor.Types()->inputs, ElementsAre(Key("x")));
  EXPECT_EQ(ToString(predictor.Types("embed")->outputs.at("features")), "float32[batch, 8]");
  EXPECT_ERROR(predictor.Predict(rows, "embde"), "did you mean 'embed'");
}

TEST(PredictorTest, ConvertsAFeedOnlyWhereNothingButRoundingIsLost) {
  const auto through = []<typename T>(DType dtype, T value) -> absl::StatusOr<double> {
    Builder builder(StandardOps());
    builder.Name("y", builder.Input("x", dtype, {}));
    const Program program = *WithSignatures(builder.Build()->main, {{"only", {{"y", "y"}}}});
    SCULL_ASSIGN_OR_RETURN(TensorMap outputs,
                           Predictor::Create({program})->Predict({{"x", Tensor::Scalar(value)}}));
    return outputs["y"].At(0);
  };
  EXPECT_EQ(through(DType::kFloat32, uint8_t{200}).value_or(0), 200);
  EXPECT_EQ(through(DType::kFloat32, 0.25).value_or(0), 0.25);
  EXPECT_EQ(through(DType::kUInt8, int64_t{255}).value_or(0), 255);
  EXPECT_EQ(through(DType::kFloat32, 0.1).value_or(0), 0.1F);
  EXPECT_ERROR(through(DType::kFloat32, 1e60), "'x'", "float64", "1e+60");
  EXPECT_ERROR(through(DType::kUInt8, 0.5F), "0.5");
  EXPECT_ERROR(through(DType::kUInt8, int8_t{-1}), "-1");
  EXPECT_ERROR(through(DType::kFloat64, (int64_t{1} << 53) + 1), "cannot hold");
}

}  // namespace
}  // namespace scull
