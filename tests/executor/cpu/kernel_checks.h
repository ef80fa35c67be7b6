// Checks a small model's fast kernels against its ops' decompositions in float64.
#pragma once

#include <cmath>

#include "scull/executor/cpu/kernels/support/targets.h"
#include "scull/framework/transforms.h"
#include "scull/operators/operators.h"
#include "scull/tests/support/matchers.h"
#include "scull/tests/support/programs.h"

namespace scull {

using Names = std::vector<std::string>;

// Hands a model its operands, in one float type.
class Operands {
 public:
  explicit Operands(DType dtype) : dtype_(dtype) {}

  Var Fed(const Ints& dims, double offset = 0) {
    const std::string name = Text("x", feeds.size());
    feeds[name] = Next(dims, offset);
    return floats.emplace_back(builder.Input(name, dtype_, ToShape(dims)));
  }

  Var Weight(const Ints& dims, double offset = 0) {
    return floats.emplace_back(
        builder.Parameter(Text("w", floats.size()), dims, TensorInit(Next(dims, offset)), dtype_));
  }

  Var Normalized(const Var& x) {
    const Ints channels = {x.dim(1).value()};
    const Var weight = Weight(channels, 1.5), bias = Weight(channels);
    const Var mean =
        builder.State(Text("mean", ++seed_), channels, TensorInit(Next(channels, 0)), dtype_);
    const Var variance =
        builder.State(Text("variance", seed_), channels, TensorInit(Next(channels, 2)), dtype_);
    return builder.Op("batch_norm", {x, weight, bias, mean, variance});
  }

  Var Conv(const Var& x, int64_t channels, int64_t kernel, int64_t stride = 1, int64_t groups = 1,
           int64_t pad = -1) {
    // Before batch norm, a lone weight's gradient is only rounding error over that weight, so it
    // stays away from 0.
    const int64_t inputs = x.dim(1).value() / groups;
    const Var filter = Weight({channels, inputs, kernel, kernel}, inputs * kernel == 1 ? 3 : 0);
    return builder.Op("conv", {x, filter},
                      {{"stride", Ints(2, stride)},
                       {"pads", Ints(4, pad < 0 ? kernel / 2 : pad)},
                       {"groups", groups}});
  }

  // Random, and so exact in both types.
  Tensor Next(const Ints& dims, double offset) {
    Tensor values = RandomTensor(dims, ++seed_);
    for (float& value : values.mutable_data<float>()) value += static_cast<float>(offset);
    return *values.Cast(dtype_);
  }

  Builder builder{StandardOps()};
  TensorMap feeds;
  Vars floats;

 private:
  DType dtype_;
  uint32_t seed_ = 0;
};

using Model = std::function<Var(Operands&)>;
enum class Phase : uint8_t { kTraining, kInference };

// The model's result and, in training, its gradients for all the floats.
struct Case {
  Case(const Model& model, DType dtype, Phase phase) : operands(dtype) {
    const Var y = model(operands);
    fetches = {y.name()};
    if (phase == Phase::kTraining && y.ok()) {
      const Var seed = operands.builder.Constant(operands.Next(ToInts(y.shape()), 0));
      for (const Var& gradient : Pullback(operands.builder, {y}, {seed}, operands.floats))
        fetches.push_back(gradient.name());
    }
    const absl::StatusOr<ProgramPair> programs = operands.builder.Build();
    EXPECT_OK(programs);
    program = phase == Phase::kTraining ? programs->main : *CloneForTest(programs->main);
    EXPECT_OK(Executor({.threads = 1}).Run(programs->startup, {}, {}, scope));
  }

  std::vector<Tensor> Run(const ExecutorOptions& options) const {
    Scope own = scope;  // Dropout counts its runs.
    const auto results = Executor(options).Run(program, operands.feeds, fetches, own);
    EXPECT_OK(results);
    return results.value_or(std::vector<Tensor>());
  }

  Names Kernels(const PassOptions& passes = {}) const {
    const absl::StatusOr<PlanSummary> plan =
        Executor({.passes = passes}).Compile(program, operands.feeds, fetches);
    Names names;
    for (const StepSummary& step : plan->steps) names.push_back(step.kernel);
    return names;
  }

  Operands operands;
  Names fetches;
  Program program;
  Scope scope;
};

// The largest error, over the largest value or else 1.
inline double ErrorOf(const Tensor& actual, const Tensor& expected) {
  double error = 0, scale = 1;
  for (int64_t i = 0; i < expected.size(); ++i) {
    error = std::isnan(actual.At(i)) ? INFINITY
                                     : std::max(error, std::abs(actual.At(i) - expected.At(i)));
    scale = std::max(scale, std::abs(expected.At(i)));
  }
  return error / scale;
}

// The error of all the results together, over their size, both as root mean squares.
inline double RelativeErrorOf(const std::vector<Tensor>& actual,
                              const std::vector<Tensor>& expected) {
  double error = 0, size = 0;
  for (size_t result = 0; result < std::min(actual.size(), expected.size()); ++result) {
    for (int64_t i = 0; i < expected[result].size(); ++i) {
      error += std::pow(actual[result].At(i) - expected[result].At(i), 2);
      size += std::pow(expected[result].At(i), 2);
    }
  }
  return error == 0 ? 0 : std::sqrt(error / size);
}

// Each rounding to bfloat16 is off by up to 0.4%. That also moves some values across a ReLU's bend,
// and the share of them goes with the square of the error that they cause in a gradient.
inline void CheckInBFloat16(const Case& fast, const std::vector<Tensor>& expected, Phase phase) {
  const double tolerance = phase == Phase::kInference ? 0.01 : 0.1;
  for (const bool instruction : {false, true}) {
    ExecutorOptions options{.threads = 1,
                            .passes = {.bfloat16_instruction = instruction},
                            .precision = RunPrecision::kBFloat16};
    const std::vector<Tensor> alone = fast.Run(options);
    EXPECT_LE(RelativeErrorOf(alone, expected), tolerance);
    options.threads = 7;
    EXPECT_TRUE(fast.Run(options) == alone) << "the bits of bfloat16 differ on 7 threads";
  }
}

// Returns the kernels that ran.
inline Names Check(const Model& model, Phase phase = Phase::kTraining) {
  constexpr double kTolerance = 2e-5;
  const std::vector<Tensor> expected =
      Case(model, DType::kFloat64, phase).Run({.passes = {.fast_kernels = false}});
  const Case fast(model, DType::kFloat32, phase);
  for (const cpu::VectorTarget& target : cpu::VectorTargets()) {
    cpu::UseVectorTarget(target.id);
    const std::vector<Tensor> actual = fast.Run({.threads = 1});
    for (size_t i = 0; i < std::min(actual.size(), expected.size()); ++i)
      EXPECT_LE(ErrorOf(actual[i], expected[i]), kTolerance)
          << "result " << i << " on " << target.name;
  }
  cpu::UseVectorTarget(0);
  const std::vector<Tensor> alone = fast.Run({.threads = 1});
  for (const int threads : {2, 7})
    EXPECT_TRUE(fast.Run({.threads = threads}) == alone)
        << "the bits differ on " << threads << " threads";
  CheckInBFloat16(fast, expected, phase);
  return fast.Kernels();
}

}  // namespace scull
