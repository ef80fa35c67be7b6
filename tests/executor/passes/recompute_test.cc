// Under an arena budget, training must take less memory and give the bits that it gives with none.
#include "scull/operators/operators.h"
#include "scull/tests/executor/chip/mock_chip.h"
#include "scull/tests/support/programs.h"

namespace scull {
namespace {

constexpr int64_t kBatchRows = 8;

Var Encoder(Var x) {
  for (int i = 0; i < 6; ++i) {
    const auto name = [i](const char* part) { return Text("block", i, ".", part); };
    x = x + MultiHeadAttention(name("attention"), LayerNorm(name("norm1"), x), {.heads = 2});
    const Var hidden = Gelu(Linear(name("up"), LayerNorm(name("norm2"), x), {.units = 64}));
    x = x + Dropout(Linear(name("down"), hidden, {.units = 16}), 0.2);
  }
  return ReduceMean(x, {1});
}

Var ResidualNet(Var x) {
  for (int i = 0; i < 8; ++i) {
    const Var y = Conv2D(Text("conv", i), x, {.channels = 8, .kernel = 3, .padding = 1});
    x = Relu(x + BatchNorm(Text("norm", i), y));
  }
  return ReduceMean(x, {2, 3});
}

struct Model {
  Model(Var (*network)(Var), const Ints& dims, const MinimizeOptions& options = {}) {
    Builder builder(StandardOps(), {.seed = 3});
    const Var features = network(builder.Input("x", DType::kFloat32, ToShape(dims)));
    const Var loss = SoftmaxCrossEntropy(Linear("head", features, {.units = 4}),
                                         builder.Input("label", DType::kInt64, {kBatchRows}));
    Minimize(builder.Name("loss", loss), AdamW(), options);
    programs = builder.Build().value();
    feeds = {{"x", RandomTensor(dims, 1)},
             {"label", *Tensor::FromValues({kBatchRows}, Ints{0, 1, 2, 3, 3, 2, 1, 0})}};
  }

  PlanSummary Plan(const ExecutorOptions& options) const {
    return Executor(options).Compile(programs.main, feeds, {"loss"}).value();
  }

  // All state after a few runs.
  TensorMap Trained(const ExecutorOptions& options) const {
    const Executor executor(options);
    Scope scope;
    EXPECT_OK(executor.Run(programs.startup, {}, {}, scope));
    for (int run = 0; run < 4; ++run)
      EXPECT_OK(executor.Run(programs.main, feeds, {"loss"}, scope));
    return scope.GetAll().value();
  }

  ProgramPair programs;
  TensorMap feeds;
};

double FlopsOf(const PlanSummary& plan) {
  double flops = 0;
  for (const StepSummary& step : plan.steps) flops += step.flops;
  return flops;
}

int64_t Repeats(const PlanSummary& plan) {
  return std::ranges::count_if(plan.steps, &StepSummary::is_recomputed);
}

TEST(Recompute, HalvesAnEncodersArenaForAThirdMoreWorkAndKeepsItsDropout) {
  const Model model(Encoder, {kBatchRows, 64, 16});
  const PlanSummary whole = model.Plan({.threads = 1});
  const ExecutorOptions halved{.threads = 1, .arena_budget = whole.arena_bytes / 2};
  const PlanSummary plan = model.Plan(halved);
  EXPECT_LE(plan.arena_bytes, whole.arena_bytes / 2);
  EXPECT_LE(FlopsOf(plan), FlopsOf(whole) * 4 / 3);

  const TensorMap expected = model.Trained({.threads = 1});
  EXPECT_TRUE(model.Trained(halved) == expected);
  EXPECT_TRUE(model.Trained({.threads = 8, .arena_budget = 0}) == expected);
}

TEST(Recompute, RepeatsOnlyAsMuchAsTheBudgetNeeds) {
  const Model model(Encoder, {kBatchRows, 64, 16});
  const size_t whole = model.Plan({.threads = 1}).arena_bytes;
  EXPECT_EQ(Repeats(model.Plan({.threads = 1, .arena_budget = whole})), 0);
  int64_t last_repeats = 0;
  for (const size_t percent : {90, 70, 50}) {
    const PlanSummary plan = model.Plan({.threads = 1, .arena_budget = whole * percent / 100});
    EXPECT_LE(plan.arena_bytes, whole * percent / 100);
    EXPECT_GT(Repeats(plan), last_repeats) << percent;
    last_repeats = Repeats(plan);
  }
}

// A repeat must not move the running statistics or the accumulated gradients a second time.
TEST(Recompute, KeepsBatchNormsStatisticsAndAccumulatedGradients) {
  for (const int64_t accumulate : {1, 3}) {
    const Model model(ResidualNet, {kBatchRows, 8, 16, 16}, {.accumulate = accumulate});
    const ExecutorOptions least{.threads = 2, .arena_budget = 0};
    EXPECT_LT(model.Plan(least).arena_bytes, model.Plan({.threads = 2}).arena_bytes * 3 / 4);
    EXPECT_GT(Repeats(model.Plan(least)), 0);
    EXPECT_TRUE(model.Trained(least) == model.Trained({.threads = 2})) << accumulate;
  }
}

// With no check to wait for, the write of the state could come before the repeats that read it.
TEST(Recompute, ARepeatReadsTheStateFromBeforeTheRun) {
  Builder builder(StandardOps());
  const Var weight = builder.State("weight", {64, 64}, UniformInit());
  builder.Assign(weight, weight * 0.5);
  Vars layers = {builder.Input("x", DType::kFloat32, {64, 64})};
  for (int i = 0; i < 9; ++i) layers.push_back(Matmul(layers.back(), weight) * 0.25);
  Var result = layers.back();
  for (size_t i = layers.size(); i-- > 0;) result = Matmul(result, layers[i]);

  const TensorMap feeds = {{"x", RandomTensor({64, 64}, 1)}};
  const ExecutorOptions least{.threads = 2, .arena_budget = 0};
  EXPECT_GT(Repeats(*Executor(least).Compile(builder.Build()->main, feeds, {result.name()})), 0);
  EXPECT_TRUE(RunOnce({result}, feeds, least).value() == RunOnce({result}, feeds).value());
}

TEST(Recompute, LeavesAChipsPlanAlone) {
  const Model model(ResidualNet, {kBatchRows, 8, 16, 16});
  MockChip chip;
  const PlanSummary plan = model.Plan({.threads = 1, .device = "mock", .arena_budget = 0});
  EXPECT_GT(plan.device_arena_bytes, 0);
  EXPECT_EQ(plan.steps.size(), model.Plan({.threads = 1, .device = "mock"}).steps.size());
}

}  // namespace
}  // namespace scull
