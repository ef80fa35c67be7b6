// What the recurrent layers do at sizes and in cases that their records and fixtures do not reach.
#include "scull/executor/executor.h"
#include "scull/framework/transforms.h"
#include "scull/operators/operators.h"
#include "scull/tests/executor/cpu/kernels/harness.h"
#include "scull/tests/operators/harness.h"
#include "scull/tests/support/matchers.h"

namespace scull {
namespace {

using enum DType;

Tensor Random(const Ints& dims, uint32_t seed) {
  const std::vector<float> values = cpu::RandomFloats(ElementCount(dims), seed);
  return TensorOf(dims, {values.begin(), values.end()});
}

// A layer in both directions with lengths, all its gradients, and values for it to run on.
struct Trial {
  Trial(bool is_lstm, int64_t batch, int64_t length, int64_t units) {
    Builder builder(StandardOps());
    const Var x = builder.Input("x", kFloat32, {batch, length, 3});
    const RecurrentInputs inputs = {.hidden = builder.Input("first", kFloat32, {batch, 2 * units}),
                                    .lengths = builder.Input("lengths", kInt64, {batch})};
    const RecurrentOptions options = {.units = units, .bidirectional = true};
    const RecurrentOutputs y =
        is_lstm ? Lstm("rnn", x, options, inputs) : Gru("rnn", x, options, inputs);
    NamedVars sources = {{"x", x}, {"first", inputs.hidden}};
    for (const Var& parameter : builder.Parameters()) sources[parameter.name()] = parameter;
    AddResults(builder, {y.sequence, is_lstm ? y.cell : y.hidden}, sources);
    program = builder.Build().value().main;

    std::vector<double> lengths(batch);
    for (int64_t row = 0; row < batch; ++row)
      lengths[row] = static_cast<double>(length - row % (length + 1));
    values = FirstState(builder).value();
    values.insert({{"x", Random({batch, length, 3}, 1)},
                   {"first", Random({batch, 2 * units}, 2)},
                   {"lengths", TensorOf({batch}, lengths)},
                   {"dy0", Random({batch, length, 2 * units}, 3)},
                   {"dy1", Random({batch, 2 * units}, 4)}});
  }

  TensorMap On(const Executor& executor) const {
    TensorMap results = Results(executor, *program, values).value();
    std::erase_if(results, [](const auto& result) {
      return !result.first.starts_with("y") && !result.first.starts_with("d.");
    });
    return results;
  }

  std::optional<Program> program;
  TensorMap values;
};

struct Sizes {
  int64_t batch, length, units;
};

// Threads share the rows of the first two, and the units of the others. Between them they have
// several blocks of rows, of units and of the backward sum, and a last strip that is not full.
constexpr Sizes kSizes[] = {{13, 9, 19}, {101, 3, 70}, {5, 3, 217}, {50, 2, 224}};

TEST(RecurrentKernels, MatchTheirDecompositionsWithTheSameBitsOnAnyThreads) {
  const Executor two({.threads = 2}), three({.threads = 3});
  for (const bool is_lstm : {true, false}) {
    for (const auto& [batch, length, units] : kSizes) {
      SCOPED_TRACE(Text(is_lstm ? "lstm" : "gru", " of ", units, " units"));
      const Trial trial(is_lstm, batch, length, units);
      EXPECT_THAT(KernelsOf(FastExecutor(), *trial.program, trial.values),
                  testing::Contains(is_lstm ? "lstm_grad" : "gru_grad").Times(2));
      const TensorMap expected = trial.On(LoweringExecutor());
      cpu::ForEachTarget([&] { ExpectClose(trial.On(FastExecutor()), expected); });
      const TensorMap alone = trial.On(FastExecutor());
      for (const Executor* executor : {&two, &three}) {
        for (const auto& [name, result] : trial.On(*executor))
          EXPECT_TRUE(DoublesOf(result) == DoublesOf(alone.at(name))) << name;
      }
    }
  }
}

TEST(RecurrentKernels, ThePlanDoesNotGrowWithTheLength) {
  const auto steps = [](int64_t length) {
    const Trial trial(/*is_lstm=*/true, 2, length, 4);
    return KernelsOf(FastExecutor(), *trial.program, trial.values).size();
  };
  EXPECT_EQ(steps(2000), steps(200));
}

TEST(RecurrentLayers, AnEmptySequenceGivesTheFirstState) {
  const Trial trial(/*is_lstm=*/false, 2, 0, 3);
  const TensorMap results = trial.On(FastExecutor());
  ExpectClose(results, {{"y1", trial.values.at("first")}, {"d.first", trial.values.at("dy1")}});
}

TEST(RecurrentLayers, DropOutOnlyBetweenLayersAndOnlyInTraining) {
  constexpr int64_t kUnits = 3;
  const auto run = [](double dropout, bool is_training, const Tensor& x) {
    Builder builder(StandardOps());
    const Var hidden = Gru("rnn", builder.Input("x", kFloat32, {1, 4, 2}),
                           {.units = kUnits, .layers = 2, .dropout = dropout})
                           .hidden;
    AddResults(builder, Split(hidden, {.parts = 2}));
    const Program main = builder.Build().value().main;
    TensorMap values = FirstState(builder).value();
    values["x"] = x;
    const TensorMap results =
        Results(FastExecutor(), is_training ? main : CloneForTest(main).value(), values).value();
    return std::pair(DoublesOf(results.at("y0")), DoublesOf(results.at("y1")));
  };
  const Tensor x = Random({1, 4, 2}, 1), other = Random({1, 4, 2}, 2);
  const auto plain = run(0, true, x), dropped = run(1, true, x);
  EXPECT_EQ(run(1, false, x), plain);
  EXPECT_EQ(dropped.first, plain.first);
  // The second layer then sees nothing of the input, but its own state is not dropped.
  EXPECT_NE(run(0, true, other).second, plain.second);
  EXPECT_EQ(run(1, true, other).second, dropped.second);
  EXPECT_THAT(dropped.second, testing::Each(testing::Ne(0)));
}

TEST(RecurrentLayers, RefuseWrongDepthsAndRates) {
  const auto built = [](const RecurrentOptions& options, const Shape& state = {}) {
    Builder builder(StandardOps());
    Lstm("rnn", builder.Input("x", kFloat32, {"n", "t", 2}), options,
         {.hidden = state.empty() ? Var() : builder.Input("first", kFloat32, state)});
    return builder;
  };
  EXPECT_ERROR(built({.units = 2, .layers = 0}).Build(), "'rnn'", "layers is 0");
  EXPECT_ERROR(built({.units = 2, .layers = 2, .dropout = 2}).Build(), "dropout is 2");
  EXPECT_ERROR(built({.units = 2, .layers = 3}, {"n", 2}).Build(), "expected float32[n, 6]");
  EXPECT_THAT(built({.units = 2, .dropout = 0.5}).warnings(),
              testing::ElementsAre(testing::HasSubstr("only between layers")));
}

}  // namespace
}  // namespace scull
