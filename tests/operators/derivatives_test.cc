// The derivatives that a model asks for. higher_derivatives_test.cc tries them on each op.
#include "scull/framework/transforms.h"
#include "scull/operators/operators.h"
#include "scull/tests/operators/harness.h"
#include "scull/tests/support/matchers.h"

namespace scull {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;
using testing::Pointwise;

Var DerivativeOf(const Var& y, const Var& x) { return Gradients(ReduceSum(y), {x})[0]; }

// Runs a form of the builder's main program, from its first state, on the input "x".
std::vector<double> ValueIn(const Program& program, const Var& value, const Tensor& x) {
  TensorMap values = FirstState(value.builder()).value();
  values["x"] = x;
  const absl::StatusOr<TensorMap> results = Fetch(FastExecutor(), program, values, {value.name()});
  EXPECT_OK(results);
  return results.ok() ? DoublesOf(results->at(value.name())) : std::vector<double>();
}

TEST(DerivativesTest, TheTestFormHasNeitherDropoutNorBatchStatistics) {
  Builder builder(StandardOps());
  const Var x = builder.Input("x", DType::kFloat32, {"batch", 1});
  const Var y = BatchNorm("norm", Dropout(x, 0.5), {.epsilon = 3});  // In a test, x / 2.
  const Var first = DerivativeOf(y * y * y, x), second = DerivativeOf(first, x);
  ASSERT_OK_AND_ASSIGN(const Program test, CloneForTest(builder.Build()->main));
  const Tensor points = TensorOf({3, 1}, {2, -4, 8});
  EXPECT_THAT(ValueIn(test, first, points), Pointwise(DoubleNear(1e-5), {1.5, 6.0, 24.0}));
  EXPECT_THAT(ValueIn(test, second, points), Pointwise(DoubleNear(1e-5), {1.5, -3.0, 6.0}));
  ASSERT_OK_AND_ASSIGN(const Program pruned, Prune(test, {second.name()}));
  EXPECT_EQ(pruned.FindVar(kRandomStepName), nullptr);
}

TEST(DerivativesTest, EachFormFollowsItsOwnSideOfIfTraining) {
  Builder builder(StandardOps());
  const Var x = builder.Input("x", DType::kFloat32, {1});
  const Var slope = DerivativeOf(IfTraining(x * x, 5 * x), x);
  const Var of_test_only = DerivativeOf(IfTraining(FullLike(x, 1), 7 * x), x);
  const Program train = builder.Build()->main, test = *CloneForTest(train);
  const Tensor three = TensorOf({1}, {3});
  EXPECT_THAT(ValueIn(train, slope, three), ElementsAre(6));
  EXPECT_THAT(ValueIn(*ForwardOnly(train), slope, three), ElementsAre(6));
  EXPECT_THAT(ValueIn(test, slope, three), ElementsAre(5));
  EXPECT_THAT(ValueIn(train, of_test_only, three), ElementsAre(0));
  EXPECT_THAT(ValueIn(test, of_test_only, three), ElementsAre(7));
}

TEST(DerivativesTest, DropoutInALoopTakesItsTestFormToo) {
  Builder builder(StandardOps());
  const Var x = builder.Input("x", DType::kFloat32, {3, 4});
  const ScanValues loop =
      Scan({FullLike(ReduceSum(x, {0}), 1)}, {x}, [](const Vars& product, const Vars& slice) {
        return ScanValues{{product[0] * Dropout(slice[0], 0.5)}};
      });
  const Var slope = DerivativeOf(loop.carried[0], x);
  ASSERT_OK_AND_ASSIGN(const ProgramPair programs, builder.Build());
  ASSERT_OK_AND_ASSIGN(const Program test, CloneForTest(programs.main));
  EXPECT_THAT(ValueIn(test, slope, TensorOf({3, 4}, std::vector<double>(12, 3))),
              testing::AllOf(testing::SizeIs(12), testing::Each(9)));
}

TEST(DerivativesTest, ADerivativeOfATrainOnlyValueIsTrainOnly) {
  Builder builder(StandardOps());
  const Var x = builder.Input("x", DType::kFloat32, {1});
  const Var y = [&] {
    const auto tagged = builder.InTrainingOnly();
    return x + x;
  }();
  const Var slope = DerivativeOf(y, x);
  EXPECT_EQ(CloneForTest(builder.Build()->main)->FindVar(slope.name()), nullptr);
}

TEST(DerivativesTest, TheLossesThatTakeAShortcutHaveTheirSecondDerivative) {
  Builder builder(StandardOps());
  const Var x = builder.Input("x", DType::kFloat64, {2});
  const auto second = [&](const Var& loss) { return DerivativeOf(DerivativeOf(loss, x), x); };
  const Var huber = second(HuberLoss(x, FullLike(x, 0.25), {.reduction = "sum", .delta = 0.1}));
  const Var binary = second(BinaryCrossEntropy(x, FullLike(x, 1), {.reduction = "sum"}));
  const auto in_body = [&] {
    return Vars{BinaryCrossEntropy(x, FullLike(x, 1), {.reduction = "sum"})};
  };
  const Var in_branch =
      second(Cond(ReduceSum(x) > 0, in_body, [&] { return Vars{ReduceSum(x)}; })[0]);
  const Program program = builder.Build()->main;
  const Tensor points = TensorOf({2}, {0.25, 0.5}, DType::kFloat64);
  EXPECT_THAT(ValueIn(program, in_branch, points), Pointwise(DoubleNear(1e-9), {16.0, 4.0}));
  EXPECT_THAT(ValueIn(program, huber, points), ElementsAre(1, 0));
  EXPECT_THAT(ValueIn(program, binary, points), Pointwise(DoubleNear(1e-9), {16.0, 4.0}));
}

TEST(DerivativesTest, ASavedShortcutGivesItsFirstDerivativeAndRefusesASecond) {
  struct Case {
    const char* scope;
    Var (*loss)(const Var& x);
    double slope;  // At 0.5.
  };
  const Case cases[] = {
      {"'huber'", [](const Var& x) { return HuberLoss(x, FullLike(x, 0.25)); }, 0.25},
      {"'binary_cross_entropy'", [](const Var& x) { return BinaryCrossEntropy(x, FullLike(x, 1)); },
       -2},
      {"'cross_entropy'",
       [](const Var& x) {
         return CrossEntropy(Concat({x, 1 - x}), Cast(FullLike(Reshape(x, {1}), 0), DType::kInt64));
       },
       -2}};
  for (const auto& [scope, loss_of, slope] : cases) {
    Builder saver(StandardOps());
    const std::string loss = loss_of(saver.Input("x", DType::kFloat32, {1, 1})).name();
    ASSERT_OK_AND_ASSIGN(const ProgramPair saved, saver.Build());

    Builder builder(StandardOps());
    const Var x = builder.Input("x", DType::kFloat32, {1, 1});
    const Var first = DerivativeOf(builder.Append(saved, {{"x", x}}).at(loss), x);
    const Var held = DerivativeOf(x * StopGradient(first), x);
    ASSERT_OK_AND_ASSIGN(const ProgramPair programs, builder.Build());
    EXPECT_THAT(ValueIn(programs.main, held, TensorOf({1, 1}, {0.5})), ElementsAre(slope));
    DerivativeOf(first, x);
    EXPECT_ERROR(builder.status(), "second derivative", scope);
  }
}

TEST(DerivativesTest, AnOpOfYourOwnNeedsNoGradientRule) {
  OpRegistry ops = StandardOps();
  ASSERT_OK(ops.Add(
      OpDef("product")
          .Inputs(2)
          .Infers(SameAsFloatInput)
          .Decomposes([](const OpContext& op) -> Vars { return {op.x(0) * op.x(0) * op.x(1)}; })));
  ASSERT_OK(
      ops.Add(OpDef("endless").Infers(SameAsFloatInput).Decomposes([](const OpContext& op) -> Vars {
        return {op.builder().Op("endless", op.inputs())};
      })));
  Builder builder(ops);
  const Var x = builder.Input("x", DType::kFloat32, {1});
  const Var second = DerivativeOf(DerivativeOf(builder.Op("product", {x, x}), x), x);
  EXPECT_THAT(ValueIn(builder.Build()->main, second, TensorOf({1}, {2})), ElementsAre(12));
  DerivativeOf(builder.Op("endless", {x}), x);
  EXPECT_ERROR(builder.Build(), "'endless' leads back to itself");
}

}  // namespace
}  // namespace scull
