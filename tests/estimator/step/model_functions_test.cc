// What a model function may do in one mode alone, and how its mistakes are reported.
#include "scull/estimator/estimator.h"
#include "scull/estimator/identity/program_description.h"
#include "scull/estimator/trainer.h"
#include "scull/io/combinators.h"
#include "scull/io/in_memory_dataset.h"
#include "scull/tests/estimator/tiny_model.h"
#include "scull/tests/support/programs.h"
#include "scull/tests/support/temp_dir.h"

namespace scull {
namespace {

using testing::ElementsAre;

ModelSpec WithPrice(const Features& in, Mode mode) {
  ModelSpec spec = TinyModel()(in, mode);
  if (mode == Mode::kEval) spec.metrics["price"] = MeanOf(in["price"]);
  return spec;
}

TEST(ModelFunctionsTest, AFieldThatOnlyTheEvaluationReadsNeedNotBeInTheTrainingData) {
  TensorMap priced = TinyRows(2);
  priced["price"] = Floats({2}, {3, 5});
  ASSERT_OK_AND_ASSIGN(Trainer trainer, Trainer::Create(WithPrice, TinyRows(2)));
  ASSERT_OK(trainer.Step(TinyRows(2)));
  EXPECT_EQ(trainer.Evaluate(priced)->metrics.at("price"), 4);
  EXPECT_ERROR(trainer.Evaluate(TinyRows(2)), "no field 'price'");

  const auto train = *InMemoryDataset::FromTensors(TinyRows(8));
  const auto eval = *InMemoryDataset::FromTensors(priced);
  const TempDir folder;
  const RunConfig config{.model_dir = folder.Path("a"),
                         .max_steps = 2,
                         .best = {"price"},
                         .memory_limit_mb = 1'000'000};
  EXPECT_ERROR(Estimator(WithPrice, config).TrainAndEvaluate(*train, *train), "no field 'price'");
  ASSERT_OK_AND_ASSIGN(const TrainResult result,
                       Estimator(WithPrice, config).TrainAndEvaluate(*train, *eval));
  EXPECT_EQ(result.best->score->value, 4);
  const Estimator alone(
      WithPrice, {.model_dir = folder.Path("b"), .max_steps = 2, .memory_limit_mb = 1'000'000});
  ASSERT_OK(alone.Train(*train));
  EXPECT_EQ(alone.Evaluate(*eval)->metrics.at("price"), 4);

  EXPECT_ERROR(Predictor::Load(config.model_dir), "not a model",
               "load " + folder.Path("a/export/best"));
  EXPECT_ERROR(Predictor::Load(folder.Path("b")), "load " + folder.Path("b/export/final"));
}

TEST(ModelFunctionsTest, AFrozenLayerNeedOnlyBeBuiltInTraining) {
  const auto distilled = [](const char* pattern) {
    return [pattern](const Features& in, Mode mode) {
      in.builder().Freeze({pattern});
      const Var student = Linear("student", in["x"], {.units = 1});
      ModelSpec spec{.predictions = {{"y", student}}};
      if (mode != Mode::kTrain) return spec;
      spec.loss = MeanSquaredError(student, Linear("teacher", in["x"], {.units = 1}));
      Minimize(spec.loss, Sgd());
      return spec;
    };
  };
  ASSERT_OK_AND_ASSIGN(const Trainer trainer, Trainer::Create(distilled("teacher.*"), TinyRows(2)));
  EXPECT_THAT(NamesOf(*trainer.GetWeights()), ElementsAre("student.bias", "student.weight"));
  EXPECT_ERROR(Trainer::Create(distilled("techer.*"), TinyRows(2)), "matches no state");
}

TEST(ModelFunctionsTest, AMetricGathersRowsOfAnyLength) {
  const auto model = [](const Features& in, Mode mode) {
    ModelSpec spec{.loss = ReduceMean(in["x"] * in.builder().Parameter("w", {}, ConstantInit(1)))};
    spec.metrics["all"] = {.gathered = {in["x"]},
                           .table = [](const auto& totals) { return totals[0]; }};
    if (mode == Mode::kTrain) Minimize(spec.loss, Sgd());
    return spec;
  };
  // The rows are {1}, {2}, {3, 3} and {4, 4}.
  const DatasetPtr data = Generate({{"x", DType::kFloat32, {kAnyLength}}}, [](int64_t) {
    return ExampleSource([row = 0]() mutable -> std::optional<Example> {
      if (++row > 4) return std::nullopt;
      const int64_t length = (row + 1) / 2;
      return Example{{"x", Floats({length}, std::vector<float>(length, static_cast<float>(row)))}};
    });
  });
  ASSERT_OK_AND_ASSIGN(const Trainer trainer, Trainer::Create(model, data->fields()));
  ASSERT_OK_AND_ASSIGN(const Evaluation evaluation, trainer.Evaluate(*data, 2));
  EXPECT_THAT(ValuesOf(evaluation.tables.at("all")), ElementsAre(1, 2, 3, 3, 4, 4));
}

// The error of `build`, which gets an input of [batch, 5, 3] and labels of [batch, 5].
absl::Status ErrorOf(const std::function<void(const Var& x, const Var& labels)>& build) {
  Builder builder(StandardOps());
  build(builder.Input("x", DType::kFloat32, {"batch", 5, 3}),
        builder.Input("labels", DType::kInt64, {"batch", 5}));
  return builder.status();
}

TEST(ModelFunctionsTest, ALossOnLogitsRefusesProbabilitiesAndNamesTheClassAxis) {
  using V = const Var&;
  EXPECT_ERROR(ErrorOf([](V x, V y) { SoftmaxCrossEntropy(Softmax(x), y, {.axis = -1}); }),
               "takes logits", "use cross_entropy");
  EXPECT_ERROR(ErrorOf([](V x, V y) { SoftmaxCrossEntropy(Transpose(Softmax(x), {0, 2, 1}), y); }),
               "takes logits");
  EXPECT_ERROR(ErrorOf([](V x, V) { SigmoidCrossEntropy(Sigmoid(x), x); }),
               "use binary_cross_entropy");
  EXPECT_ERROR(ErrorOf([](V x, V y) { SoftmaxCrossEntropy(x, y); }), "set axis to -1");
  EXPECT_OK(ErrorOf([](V x, V y) { SoftmaxCrossEntropy(LogSoftmax(x), y, {.axis = -1}); }));
}

TEST(ModelFunctionsTest, FunctionsOfListsAndOfBuildersBlameTheirCaller) {
  using V = const Var&;
  const std::function<void(V, V)> mistakes[] = {
      [](V x, V y) { Concat({x, y}); },
      [](V x, V y) { Stack({x, y}); },
      [](V x, V y) { Sum({x, y}); },
      [](V x, V y) { RandomChoice({x, y}); },
      [](V x, V y) { DotInteraction({x, y}); },
      [](V x, V) { CombineLosses({{x}}); },
      [](V x, V) { RandomUniform(x.builder(), {1}, 2, 1); },
      [](V x, V) { RandomNormal(x.builder(), {1}, 0, -1); },
      [](V x, V) { TensorLayer("t", x.builder(), {.shape = {-1}}); },
      [](V x, V y) { Pullback(x.builder(), {x}, {y}, {x}); }};
  for (const auto& mistake : mistakes) EXPECT_ERROR(ErrorOf(mistake), "model_functions_test.cc:");
}

// Checkpoints know a derivative in the loss as they know the gradients of a backward pass.
TEST(ModelFunctionsTest, ARunIsKnownByNoneOfItsDerivativesOps) {
  const auto describe = [](Role role) {
    Builder builder(StandardOps());
    const Var x = builder.Input("x", DType::kFloat32, {"batch", 1});
    const Var t = builder.Input("t", DType::kFloat32, {"batch", 1});
    const Var u = ReduceSum(Tanh(Linear("fc", Concat({x, t}), {.units = 2})));
    const Vars slopes = [&] {
      const auto in_role = builder.InRole(role);
      return Gradients(u, {x, t});
    }();
    Minimize(MeanSquaredError(slopes[0], slopes[1]), Sgd());
    const ProgramPair programs = *builder.Build();
    return DescribeTraining(programs.startup, programs.main).loss;
  };
  EXPECT_EQ(describe(Role::kForward), describe(Role::kBackward));
}

}  // namespace
}  // namespace scull
