// What Cond, Scan and While promise beyond their ops' records.
#include <set>

#include "scull/framework/backward.h"
#include "scull/framework/transforms.h"
#include "scull/operators/operators.h"
#include "scull/tests/operators/harness.h"
#include "scull/tests/support/matchers.h"

namespace scull {
namespace {

using testing::Each;
using testing::ElementsAre;

class ControlFlowTest : public testing::Test {
 protected:
  Var Input(const std::string& name, const Shape& shape, const Ints& dims,
            const std::vector<double>& values) {
    values_[name] = TensorOf(dims, values, DType::kFloat64);
    return builder_.Input(name, DType::kFloat64, shape);
  }

  Builder builder_{StandardOps()};
  TensorMap values_;
};

TEST_F(ControlFlowTest, TheOtherBranchLeavesNoNanAndFailsNoCheck) {
  const Var x = Input("x0", {}, {}, {-4});
  const Var table = builder_.Constant(TensorOf({2}, {1, 2}, DType::kFloat64));
  const Vars y = Cond(
      x > 0, [&]() -> Vars { return {Sqrt(x) + Gather(table, x)}; },
      [&]() -> Vars { return {x * x}; });
  AddResults(builder_, y, {{"x0", x}});
  values_["dy0"] = TensorOf({}, {1});
  ASSERT_OK_AND_ASSIGN(const TensorMap results, Results(builder_, values_));
  EXPECT_EQ(results.at("y0").At(0), 16);
  EXPECT_EQ(results.at("d.x0").At(0), -8);
  values_["x0"] = TensorOf({}, {4});
  EXPECT_ERROR(Results(builder_, values_), "index 4", "[0, 2)");
}

TEST_F(ControlFlowTest, NestedBodiesWithCapturesAndParametersHaveTheRightGradients) {
  const Var x =
      Input("x0", {"t", 2, 2}, {3, 2, 2}, {.1, -.7, .4, .9, -.3, .5, -.8, -.2, .6, .35, -.45, .75});
  const Var a = Input("x1", {2}, {2}, {.3, -.6});
  const Var b = Sin(a);  // Captured beside the value that it comes from.
  const ScanValues outer = Scan(
      {a, builder_.Scalar(0, DType::kInt64)}, {x}, [&](const Vars& carried, const Vars& slices) {
        const ScanValues inner = Scan(
            {carried[0]}, slices,
            [&](const Vars& h, const Vars& row) -> ScanValues {
              return {
                  Cond(
                      ReduceSum(row[0]) > 0,
                      [&]() -> Vars { return {Tanh(Linear("fc", h[0] + row[0], {.units = 2}))}; },
                      [&]() -> Vars { return {h[0] * a + b * row[0]}; }),
                  {h[0]}};
            },
            {.reverse = true});
        return ScanValues{{inner.carried[0], carried[1] + 1}, {inner.outputs[0] * b}};
      });
  AddResults(builder_, {outer.carried[0], outer.outputs[0], outer.carried[1]},
             {{"x0", x}, {"x1", a}, {"fc.weight", builder_.Find("fc.weight")}});
  values_.merge(*FirstState(builder_));
  values_["dy0"] = TensorOf({2}, {1, -2});
  values_["dy1"] = values_["x0"];
  ASSERT_OK_AND_ASSIGN(const ProgramPair programs, builder_.Build());
  ASSERT_OK_AND_ASSIGN(
      const Program stored,
      ParseProgram(SerializeProgram(programs.main, ProgramFormat::kText), StandardOps()));
  ExpectFiniteDifferences(stored, values_);
  EXPECT_EQ(Results(builder_, values_)->at("y2").At(0), 3);
}

TEST_F(ControlFlowTest, DropoutInALoopChangesEachTurnMatchesBackwardAndIsOffInTheTestClone) {
  const Var x = Input("x0", {"t", 64}, {3, 64}, std::vector<double>(192, 1));
  const auto drop = [](const Vars&, const Vars& slices) {
    return ScanValues{{}, {Dropout(slices[0], 0.5)}};
  };
  AddResults(builder_, Scan({}, {x}, drop).outputs, {{"x0", x}});
  values_["dy0"] = values_["x0"];
  ASSERT_OK_AND_ASSIGN(const TensorMap results, Results(builder_, values_));
  std::set<std::vector<double>> masks;
  for (int turn = 0; turn < 3; ++turn)
    masks.insert(DoublesOf(*results.at("y0").Rows(turn, turn + 1)));
  EXPECT_EQ(masks.size(), 3);
  EXPECT_EQ(DoublesOf(results.at("d.x0")), DoublesOf(results.at("y0")));

  values_.merge(*FirstState(builder_));
  EXPECT_THAT(
      DoublesOf(Results(FastExecutor(), *CloneForTest(builder_.Build()->main), values_)->at("y0")),
      Each(1));
}

TEST_F(ControlFlowTest, BackwardDoesNotRepeatAShortLoopsProducts) {
  const Var x = Input("x0", {8, 2, 3}, {8, 2, 3}, std::vector<double>(48, 1));
  const ScanValues loop = Scan({ReduceSum(x, {0})}, {x}, [](const Vars& h, const Vars& slices) {
    return ScanValues{{Tanh(Linear("fc", h[0], {.units = 3}) + slices[0])}};
  });
  AddResults(builder_, loop.carried, {{"fc.weight", builder_.Find("fc.weight")}});
  // One forward and two backward in each turn, except that the first state needs no gradient.
  EXPECT_EQ(std::ranges::count(
                KernelsOf(FastExecutor(), builder_.Build()->main,
                          {{"x0", values_["x0"]}, {"dy0", TensorOf({2, 3}, {1, 1, 1, 1, 1, 1})}}),
                "matmul"),
            23);
}

// Squares x until it reaches 100, and stacks each value that it squared.
WhileResult Squared(const Var& x, const WhileOptions& options) {
  return While(
      {x}, [](const Vars& now) { return now[0] < 100; },
      [](const Vars& now) { return ScanValues{{now[0] * now[0]}, now}; }, options);
}

TEST_F(ControlFlowTest, WhileGivesItsTurnsAndDerivativesOfAnyOrder) {
  Var derivative = Input("x0", {}, {}, {2});
  const Var x = derivative;
  const WhileResult loop = Squared(x, {.most_turns = 5});
  builder_.Name("y0", loop.turns);
  builder_.Name("y1", loop.outputs[0]);
  builder_.Name("y2", loop.finished);
  derivative = builder_.Name("y3", loop.carried[0]);
  for (const char* name : {"y4", "y5", "y6"})
    derivative = builder_.Name(name, Gradients(derivative, {x})[0]);
  ASSERT_OK_AND_ASSIGN(const ProgramPair programs, builder_.Build());
  for (const Executor* executor : {&FastExecutor(), &LoweringExecutor()}) {
    const auto values_at = [&](double start) {
      std::vector<double> values;
      const TensorMap results =
          Results(*executor, programs.main, {{"x0", TensorOf({}, {start})}}).value();
      for (int i = 0; i < 7; ++i)
        std::ranges::copy(DoublesOf(results.at(Text("y", i))), std::back_inserter(values));
      return values;
    };
    // Three turns give x^8, and no turn gives x.
    EXPECT_THAT(values_at(2), ElementsAre(3, 2, 4, 16, 0, 0, 1, 256, 8 * 128, 56 * 64, 336 * 32));
    EXPECT_THAT(values_at(200), ElementsAre(0, 0, 0, 0, 0, 0, 1, 200, 1, 0, 0));
  }
}

TEST_F(ControlFlowTest, WhileRefusesAnUnfinishedResultUnlessItIsAskedFor) {
  const Var x = Input("x0", {}, {}, {2});
  const WhileResult strict = Squared(x, {.most_turns = 3});
  const WhileResult lenient = Squared(x, {.most_turns = 3, .may_stop_unfinished = true});
  const Var slope = Gradients(strict.carried[0], {x})[0];
  ASSERT_OK_AND_ASSIGN(const ProgramPair programs, builder_.Build());
  for (const Executor* executor : {&FastExecutor(), &LoweringExecutor()}) {
    const auto fetch = [&](const Var& y, double start) {
      const TensorMap feeds = {{"x0", TensorOf({}, {start}, DType::kFloat64)}};
      return executor->Run(programs.main, feeds, {y.name()}, Scope());
    };
    EXPECT_EQ(fetch(strict.carried[0], 2)->at(0).At(0), 256);
    for (const Var& y : {strict.carried[0], strict.outputs[0], strict.turns, slope})
      EXPECT_ERROR(fetch(y, 1.5), "while", "still holds after 3 turns");
    EXPECT_EQ(fetch(lenient.carried[0], 1.5)->at(0).At(0), std::pow(1.5, 8));
    EXPECT_EQ(fetch(lenient.finished, 1.5)->at(0).At(0), 0);
    EXPECT_EQ(fetch(lenient.finished, 2)->at(0).At(0), 1);
  }
}

// The distance is exactly 0 after the last turn, where the square root's slope is infinite.
TEST_F(ControlFlowTest, ACarriedValueThatOnlyTheConditionReadsAddsNoNan) {
  const Var x = Input("x0", {}, {}, {8});
  const auto halve = [](const Vars& now) {
    const Var half = now[0] / 2;
    return ScanValues{{half, Sqrt(Square(half - 1))}};
  };
  const WhileResult loop =
      While({x, x}, [](const Vars& now) { return now[1] > 0; }, halve, {.most_turns = 20});
  const Var slope = Gradients(loop.carried[0], {x})[0];
  ASSERT_OK_AND_ASSIGN(const ProgramPair programs, builder_.Build());
  const TensorMap feeds = {{"x0", TensorOf({}, {8}, DType::kFloat64)}};
  for (const Executor* executor : {&FastExecutor(), &LoweringExecutor()})
    EXPECT_EQ(executor->Run(programs.main, feeds, {slope.name()}, Scope())->at(0).At(0), 0.125);
}

TEST_F(ControlFlowTest, AWhileOfNoTurnsLeavesNoNanAndFailsNoCheck) {
  const Var x = Input("x0", {}, {}, {-4});
  const Var table = builder_.Constant(TensorOf({2}, {1, 2}, DType::kFloat64));
  const WhileResult loop = While(
      {x}, [](const Vars& now) { return now[0] > 0; },
      [&](const Vars& now) { return ScanValues{{now[0] - Sqrt(x) - Gather(table, x)}}; },
      {.most_turns = 4});
  AddResults(builder_, loop.carried, {{"x0", x}});
  values_["dy0"] = TensorOf({}, {1});
  ASSERT_OK_AND_ASSIGN(const ProgramPair programs, builder_.Build());
  for (const Executor* executor : {&FastExecutor(), &LoweringExecutor()}) {
    ASSERT_OK_AND_ASSIGN(const TensorMap results, Results(*executor, programs.main, values_));
    EXPECT_EQ(results.at("y0").At(0), -4);
    EXPECT_EQ(results.at("d.x0").At(0), 1);
  }
}

TEST(ControlFlowErrors, NameTheirCause) {
  const auto error_of = [](const std::function<void(Builder, const Var&)>& build) {
    Builder builder(StandardOps());
    build(builder, builder.Input("x", DType::kFloat32, {"t", 2}));
    return builder.Build().status();
  };
  EXPECT_ERROR(error_of([](Builder builder, const Var& x) {
                 Scan({builder.Scalar(0)}, {x}, [](const Vars& sum, const Vars& row) {
                   return ScanValues{{sum[0] + row[0]}};
                 });
               }),
               "carried value 0", "float32[2]", "float32[]");
  EXPECT_ERROR(error_of([](Builder builder, const Var& x) {
                 Scan({}, {x}, [&](const Vars&, const Vars& row) {
                   builder.Assign(builder.State("last", {2}, ConstantInit(0)), row[0]);
                   return ScanValues{{}, row};
                 });
               }),
               "cannot write the state 'last'");
  EXPECT_ERROR(error_of([](const Builder&, const Var& x) {
                 Var leaked;
                 Scan({}, {x}, [&](const Vars&, const Vars& row) {
                   return ScanValues{{}, {leaked = Tanh(row[0])}};
                 });
                 Relu(leaked);
               }),
               "body_argument");
  EXPECT_ERROR(error_of([](const Builder&, const Var& x) {
                 Cond(
                     ReduceSum(x) > 0, [&] { return Vars{x}; }, [&] { return Vars{ReduceSum(x)}; });
               }),
               "second branch", "float32[]", "[t, 2]");
  EXPECT_ERROR(error_of([](const Builder&, const Var& x) { Squared(ReduceSum(x), {}); }),
               "most_turns is 0");
  EXPECT_ERROR(error_of([](const Builder&, const Var& x) { Squared(x, {.most_turns = "t"}); }),
               "condition is bool[t, 2]", "expected bool[]");
  EXPECT_ERROR(error_of([](const Builder&, const Var& x) {
                 const WhileResult loop = While(
                     {ReduceSum(x)}, [](const Vars& now) { return now[0] < 1; },
                     [&](const Vars& now) { return ScanValues{{now[0] + x}, {x, x}}; },
                     {.most_turns = 3});
                 EXPECT_EQ(loop.outputs.size(), 2);
               }),
               "carried value 0", "float32[t, 2]");
  EXPECT_ERROR(
      ParseProgram(R"(version: 1 blocks { ops { type: "scan" attrs { name: "body" block: 0 } } })",
                   StandardOps()),
      "block 0 is used twice");
}

}  // namespace
}  // namespace scull
