// A physics-informed net. It learns the temperature u(x, t) along a rod from the heat equation
// u_t = k u_xx alone, validates on that equation's residual, and exports the slope u_x beside u:
//   heat MODEL_DIR
// The rod's ends stay at 0 and it starts as sin(pi x), so u is exp(-k pi^2 t) sin(pi x).
#include <cmath>
#include <cstdio>
#include <numbers>
#include <random>

#include "scull/estimator/estimator.h"
#include "scull/io/in_memory_dataset.h"

namespace scull {
namespace {

constexpr double kPi = std::numbers::pi, kDiffusivity = 0.1;
constexpr int64_t kSteps = 1500;

// Each row of `u` depends only on its own row of `x`, so their sum gives every row's derivative.
Var Derivative(const Var& u, const Var& x) { return Gradients(ReduceSum(u), {x})[0]; }

ModelSpec Heat(const Features& in, Mode mode) {
  const Var x = in["x"], t = in["t"];
  Var hidden = Concat({x, t});
  for (const char* name : {"fc1", "fc2"}) hidden = Tanh(Linear(name, hidden, {.units = 16}));
  // This form is right at the ends and at the start, whatever the net gives.
  const Var u = Sin(kPi * x) + t * x * (1 - x) * Linear("head", hidden, {.units = 1});
  const Var u_x = Derivative(u, x);
  ModelSpec spec{.predictions = {{"u", u}, {"u_x", u_x}}};
  if (mode == Mode::kPredict) return spec;
  spec.loss = MeanSquaredError(Derivative(u, t), kDiffusivity * Derivative(u_x, x));
  if (mode == Mode::kTrain)
    Minimize(spec.loss,
             Adam({.learning_rate = CosineDecay({.rate = 0.02, .total_steps = kSteps})}));
  return spec;
}

// Places and times from 0 to 1. There are no labels.
absl::StatusOr<DatasetPtr> RandomPoints(int64_t rows, std::mt19937& random) {
  TensorMap fields;
  for (const char* name : {"x", "t"}) {
    std::vector<float> values(rows);
    for (float& value : values) value = std::uniform_real_distribution<float>()(random);
    SCULL_ASSIGN_OR_RETURN(fields[name], Tensor::FromValues({rows, 1}, values));
  }
  return InMemoryDataset::FromTensors(fields);
}

absl::Status Solve(const std::string& model_dir) {
  std::mt19937 random(1);
  SCULL_ASSIGN_OR_RETURN(const DatasetPtr train, RandomPoints(4096, random));
  SCULL_ASSIGN_OR_RETURN(const DatasetPtr held_out, RandomPoints(512, random));
  const Estimator estimator(
      Heat,
      {.model_dir = model_dir, .max_steps = kSteps, .batch_size = 64, .best = {.metric = "loss"}});
  SCULL_RETURN_IF_ERROR(estimator.TrainAndEvaluate(*train, *held_out).status());
  SCULL_ASSIGN_OR_RETURN(const Evaluation evaluation, estimator.Evaluate(*held_out));
  std::printf("held-out residual: %.4f\n", std::sqrt(evaluation.metrics.at("loss")));

  SCULL_ASSIGN_OR_RETURN(const Predictor predictor, Predictor::Load(model_dir + "/export/best"));
  SCULL_ASSIGN_OR_RETURN(const Tensor x, Tensor::FromValues<float>({1, 1}, {0.25F}));
  SCULL_ASSIGN_OR_RETURN(const Tensor t, Tensor::FromValues<float>({1, 1}, {0.5F}));
  SCULL_ASSIGN_OR_RETURN(const TensorMap at, predictor.Predict({{"x", x}, {"t", t}}));
  std::printf("u_x(0.25, 0.5): learned %.2f, true %.2f\n", at.at("u_x").At(0),
              std::exp(-kDiffusivity * kPi * kPi * 0.5) * kPi * std::cos(kPi * 0.25));
  return {};
}

}  // namespace
}  // namespace scull

int main(int argc, char** argv) {
  const absl::Status status =
      argc == 2 ? scull::Solve(argv[1]) : scull::InvalidArgument("usage: heat MODEL_DIR");
  if (!status.ok()) std::fprintf(stderr, "%s\n", status.ToString().c_str());
  return status.ok() ? 0 : 1;
}
