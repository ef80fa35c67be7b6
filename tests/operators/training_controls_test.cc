// Minimize's options: groups, clipping, accumulation, averaging, freezing and sparse updates.

#include "scull/framework/transforms.h"
#include "scull/operators/catalogue.h"
#include "scull/operators/operators.h"
#include "scull/tests/operators/harness.h"
#include "scull/tests/support/matchers.h"

namespace scull {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pointwise;

// The state after a run on each batch.
TensorMap Train(const Builder& builder, const std::vector<TensorMap>& batches) {
  const absl::StatusOr<ProgramPair> programs = builder.Build();
  EXPECT_OK(programs);
  Scope scope(FirstState(builder).value());
  for (const TensorMap& batch : batches)
    EXPECT_OK(FastExecutor().Run(programs->main, batch, {}, scope));
  return scope.GetAll().value();
}

auto Near(const std::vector<double>& values) { return Pointwise(DoubleNear(1e-6), values); }

// Parameters a = [1, 1] and b = [1], whose gradients are always [3, -4] and [12].
Builder ConstantSlopes(const Optimizer& optimizer, const MinimizeOptions& options) {
  Builder builder(StandardOps());
  const Var a = builder.Parameter("a.weight", {2}, ConstantInit(1));
  const Var b = builder.Parameter("b.bias", {1}, ConstantInit(1));
  builder.Name("y0", a);
  Minimize(ReduceSum(a * builder.Constant(TensorOf({2}, {3, -4}))) + ReduceSum(b * 12), optimizer,
           options);
  return builder;
}

TEST(Minimize, GroupsOverrideTheOptimizerTheRateAndTheDecay) {
  const Optimizer decayed = Sgd({.learning_rate = 0.1, .weight_decay = 1});
  TensorMap state = Train(
      ConstantSlopes(decayed, {.groups = {{"*", {}, 2}, {.pattern = "*.bias", .weight_decay = 0}}}),
      {{}});
  EXPECT_THAT(DoublesOf(state["a.weight"]), Near({1 - 0.2 * 4, 1 + 0.2 * 3}));
  EXPECT_THAT(DoublesOf(state["b.bias"]), Near({1 - 0.2 * 12}));

  state = Train(ConstantSlopes(decayed, {.groups = {{"a.*", Adam({.learning_rate = 0.5})}}}), {{}});
  EXPECT_THAT(DoublesOf(state["a.weight"]), Near({0.5, 1.5}));
  EXPECT_THAT(DoublesOf(state["b.bias"]), Near({1 - 0.1 * 13}));
  EXPECT_ERROR(ConstantSlopes(decayed, {.groups = {{"b.bais"}}}).Build(), "'b.bais'", "'b.bias'");
}

TEST(Minimize, ClipsByValueAndByGlobalNorm) {
  const Optimizer sgd = Sgd({.learning_rate = 1});
  TensorMap state = Train(ConstantSlopes(sgd, {.clip_value = 3.5}), {{}});
  EXPECT_THAT(DoublesOf(state["a.weight"]), Near({-2, 4.5}));
  state = Train(ConstantSlopes(sgd, {.clip_norm = 1.3}), {{}});  // The norm is 13.
  EXPECT_THAT(DoublesOf(state["a.weight"]), Near({0.7, 1.4}));
  EXPECT_THAT(DoublesOf(state["b.bias"]), Near({-0.2}));
  EXPECT_THAT(DoublesOf(Train(ConstantSlopes(sgd, {.clip_norm = 20}), {{}})["b.bias"]),
              Near({-11}));
  EXPECT_ERROR(ConstantSlopes(sgd, {.clip_norm = 0}).Build(), "clip_norm is 0");
}

TEST(Minimize, TheTestCloneReadsTheAveragedWeights) {
  const Builder builder = ConstantSlopes(Sgd({.learning_rate = 1}), {.average_decay = 0.75});
  const Program test = CloneForTest(builder.Build()->main).value();
  EXPECT_THAT(DoublesOf(Results(FastExecutor(), test, Train(builder, {}))->at("y0")), Near({1, 1}));
  // The weights go through [-2, 5], [-5, 9] and [-8, 13].
  const TensorMap state = Train(builder, {{}, {}, {}});
  EXPECT_THAT(DoublesOf(state.at("a.weight")), Near({-8, 13}));
  EXPECT_THAT(DoublesOf(Results(FastExecutor(), test, state)->at("y0")), Near({-4.0625, 7.75}));
}

TEST(Minimize, AWarmedUpAverageFollowsTheFirstUpdatesClosely) {
  const Builder builder =
      ConstantSlopes(Sgd({.learning_rate = 1}), {.average_decay = 0.125, .average_warmup = true});
  const Program test = CloneForTest(builder.Build()->main).value();
  // The weights are as above, and the decays are 0, 1/11 and then the full 1/8.
  const auto averaged = [](double first, double second, double third) {
    return (first / 11 + second * 10 / 11) / 8 + third * 7 / 8;
  };
  EXPECT_THAT(DoublesOf(Results(FastExecutor(), test, Train(builder, {{}, {}, {}}))->at("y0")),
              Near({averaged(-2, -5, -8), averaged(5, 9, 13)}));
}

TensorMap IdRows(const std::vector<double>& ids, const std::vector<double>& labels) {
  return {{"ids", TensorOf({std::ssize(ids)}, ids, DType::kInt64)},
          {"labels", TensorOf({std::ssize(ids)}, labels, DType::kInt64)}};
}

Builder Classifier(bool sparse, const MinimizeOptions& options,
                   const std::string& reduction = "mean", int64_t rows = 5) {
  Builder builder(StandardOps());
  const Var ids = builder.Input("ids", DType::kInt64, {"batch"});
  const EmbeddingOptions table{.rows = rows, .units = 3, .padding_index = 4, .sparse = sparse};
  const Var first = Embedding("table", ids, table);
  const Var x = first + Sin(Embedding("table", ids, table));
  const Var loss = SoftmaxCrossEntropy(Linear("head", x, {.units = 2}),
                                       builder.Input("labels", DType::kInt64, {"batch"}),
                                       {.reduction = reduction, .class_weights = {1, 3}});
  Minimize(loss, Adam({.learning_rate = 0.1, .epsilon = 0.01, .weight_decay = 0.1}), options);
  return builder;
}

TEST(Minimize, AccumulatedUnevenRunsEqualOneLargeBatch) {
  const std::vector<TensorMap> parts = {IdRows({0, 1, 1}, {1, -100, 0}), IdRows({2}, {-100}),
                                        IdRows({3, 1}, {1, 1})};
  const TensorMap whole = IdRows({0, 1, 1, 2, 3, 1}, {1, -100, 0, -100, 1, 1});
  for (const bool sparse : {false, true}) {
    for (const char* reduction : {"mean", "sum"}) {
      SCOPED_TRACE(Text(reduction, sparse ? ", sparse" : ""));
      const Builder builder =
          Classifier(sparse, {.accumulate = 3, .clip_norm = 0.1, .average_decay = 0.5}, reduction);
      const TensorMap waiting = Train(builder, {parts[0], parts[1]});
      for (const char* name :
           {"table.weight", "head.bias.exp_avg", "head.bias.average", kStepName}) {
        EXPECT_TRUE(waiting.at(name) == FirstState(builder)->at(name)) << name;
      }
      ExpectClose(Train(builder, {parts[0], parts[1], parts[2], parts[2], parts[0], parts[1]}),
                  Train(Classifier(sparse, {.clip_norm = 0.1, .average_decay = 0.5}, reduction),
                        {whole, whole}));
    }
  }
}

TEST(SparseUpdate, ARepeatedRowGetsTheSumOnceAndOtherRowsStay) {
  const std::vector<TensorMap> batches(3, IdRows({1, 1, 3, 4}, {0, 1, 1, 0}));
  const TensorMap first = FirstState(Classifier(true, {})).value();
  const TensorMap sparse = Train(Classifier(true, {.clip_norm = 0.05}), batches);
  const TensorMap dense = Train(Classifier(false, {.clip_norm = 0.05}), batches);
  for (const char* name : {"table.weight", "table.weight.exp_avg", "table.weight.exp_avg_sq"}) {
    for (int row = 0; row < 5; ++row) {
      SCOPED_TRACE(Text(name, " row ", row));
      const auto of = [&](const TensorMap& state) { return *state.at(name).Rows(row, row + 1); };
      const bool touched = row == 1 || row == 3;
      EXPECT_EQ(of(sparse) == of(first), !touched);
      if (touched) ExpectClose({{name, of(sparse)}}, {{name, of(dense)}});
    }
  }
}

// Such a row has had no gradient, so a dense update must not have moved it or its state either.
TEST(SparseUpdate, ARowFirstTouchedLateMovesAsInADenseUpdate) {
  for (const auto& [name, entry] : StandardCatalogue().optimizers.entries()) {
    SCOPED_TRACE(name);
    const Optimizer optimizer = entry.instantiate().call();
    const auto late_row = [&](bool sparse) {
      Builder builder(StandardOps());
      const Var x = Embedding("table", builder.Input("ids", DType::kInt64, {1}),
                              {.rows = 2, .units = 2, .sparse = sparse});
      Minimize(ReduceSum(Square(x)), optimizer, {.groups = {{.pattern = "*", .weight_decay = 0}}});
      const TensorMap early = {{"ids", TensorOf({1}, {0}, DType::kInt64)}};
      const TensorMap late = {{"ids", TensorOf({1}, {1}, DType::kInt64)}};
      const TensorMap state = Train(builder, {early, early, late, late});
      return TensorMap{{"row", *state.at("table.weight").Rows(1, 2)}};
    };
    ExpectClose(late_row(true), late_row(false));
  }
}

TEST(SparseUpdate, ThePlanDoesNotGrowWithTheTable) {
  const auto traffic = [](int64_t rows) {
    const PlanSummary plan =
        *FastExecutor().Compile(Classifier(true, {.clip_norm = 1}, "mean", rows).Build()->main,
                                IdRows({1, 1, 3}, {0, 1, 1}), {});
    double bytes = 0;
    for (const StepSummary& step : plan.steps) bytes += step.bytes;
    return std::pair(bytes, plan.arena_bytes);
  };
  EXPECT_EQ(traffic(100), traffic(100'000'000));
}

TEST(SparseUpdate, AnIdEqualToTheTableSizeIsRefused) {
  EXPECT_ERROR(Results(Classifier(true, {}), IdRows({1, 5}, {0, 0})), "id 5", "[0, 5)", "row 1");
}

TEST(SparseUpdate, ATableThatIsAlsoReadWholeGetsADenseUpdateAndAWarning) {
  Builder builder(StandardOps());
  const Var x = Embedding("table", builder.Scalar(1, DType::kInt64),
                          {.rows = 3, .units = 1, .sparse = true, .weight_init = ConstantInit(0)});
  Minimize(ReduceSum(x) + ReduceSum(builder.Find("table.weight")), Sgd({.learning_rate = 1}));
  EXPECT_THAT(DoublesOf(Train(builder, {{}})["table.weight"]), ElementsAre(-1, -2, -1));
  EXPECT_THAT(builder.warnings(), ElementsAre(HasSubstr("'table.weight'")));
}

TEST(Freeze, KeepsMatchingParametersAndRefusesAPatternThatMatchesNothing) {
  Builder builder(StandardOps());
  builder.Freeze({"backbone.*"});
  const Var features =
      Linear("backbone.fc", builder.Constant(TensorOf({1, 2}, {1, 2})), {.units = 2});
  Minimize(ReduceSum(Linear("head", features, {.units = 1})), AdamW());
  const TensorMap first = Train(builder, {}), trained = Train(builder, {{}});
  EXPECT_TRUE(trained.at("backbone.fc.weight") == first.at("backbone.fc.weight"));
  EXPECT_FALSE(trained.at("head.weight") == first.at("head.weight"));
  EXPECT_FALSE(trained.contains("backbone.fc.weight.exp_avg"));
  EXPECT_TRUE(builder.warnings().empty());

  builder.Freeze({"haed.*"});
  EXPECT_ERROR(builder.Build(), "'haed.*'", "matches no state");
  builder.Freeze({"head.bias"});
  EXPECT_ERROR(builder.Build(), "'head.bias' is already updated");
}

}  // namespace
}  // namespace scull
