// A Wasserstein GAN with a gradient penalty. The critic makes five steps for each of the
// generator's, which learns to draw points on a ring of radius 2 around (3, -1).
#include <cmath>
#include <cstdio>
#include <random>

#include "scull/estimator/trainer.h"

namespace scull {
namespace {

constexpr int64_t kRows = 64, kRounds = 2000, kCriticSteps = 5, kNoiseWidth = 4;

// Calls with one name share their weights.
Var Net(const std::string& name, Var x, int64_t outputs) {
  const auto in_scope = x.builder().InScope(name);
  for (const char* layer : {"fc1", "fc2"}) x = Gelu(Linear(layer, x, {.units = 32}));
  return Linear("head", x, {.units = outputs});
}

// Keeps the critic's slope near 1 between real and generated points.
Var GradientPenalty(const Var& real, const Var& fake) {
  const Var between = real + RandomUniform(real.builder(), {real.dim(0), 1}) * (fake - real);
  const Var slope = Gradients(ReduceSum(Net("critic", between, 1)), {between})[0];
  return ReduceMean(Square(Sqrt(ReduceSum(Square(slope), {1}) + 1e-12) - 1));
}

ModelSpec Gan(const Features& in, Mode mode) {
  const Var fake = Net("generator", in["noise"], 2);
  ModelSpec spec{.predictions = {{"point", fake}}};
  if (mode == Mode::kPredict) return spec;
  const Var fake_score = ReduceMean(Net("critic", fake, 1));
  spec.loss = ReduceMean(Net("critic", in["real"], 1)) - fake_score;  // How far apart the two are.
  if (mode != Mode::kTrain) return spec;

  const Builder builder = in.builder();
  const auto adam = [](int64_t steps) {
    const Schedule rate = CosineDecay({.rate = 0.003, .total_steps = steps});
    return Adam({.learning_rate = rate, .beta1 = 0.5, .beta2 = 0.9});
  };
  TakeTurns(builder, {{"critic", kCriticSteps}, {"generator", 1}});
  Minimize(0.1 * GradientPenalty(in["real"], fake) - spec.loss, adam(kRounds * kCriticSteps),
           {.parameters = ParametersMatching(builder, "critic.*"), .name = "critic"});
  Minimize(-fake_score, adam(kRounds),
           {.parameters = ParametersMatching(builder, "generator.*"), .name = "generator"});
  return spec;
}

TensorMap RandomBatch(int64_t rows, std::mt19937& random) {
  std::vector<float> noise(rows * kNoiseWidth), real;
  for (float& value : noise) value = std::normal_distribution<float>()(random);
  for (int64_t row = 0; row < rows; ++row) {
    const float angle = std::uniform_real_distribution<float>(0, 6.2831853F)(random);
    real.insert(real.end(), {3 + 2 * std::cos(angle), -1 + 2 * std::sin(angle)});
  }
  return {{"noise", *Tensor::FromValues({rows, kNoiseWidth}, noise)},
          {"real", *Tensor::FromValues({rows, 2}, real)}};
}

absl::Status Train() {
  std::mt19937 random(1);
  SCULL_ASSIGN_OR_RETURN(Trainer trainer, Trainer::Create(Gan, RandomBatch(kRows, random)));
  while (trainer.step() < kRounds * (kCriticSteps + 1))
    SCULL_RETURN_IF_ERROR(trainer.Step(RandomBatch(kRows, random)).status());

  constexpr int64_t kPoints = 1000;
  SCULL_ASSIGN_OR_RETURN(const TensorMap drawn, trainer.Predict(RandomBatch(kPoints, random)));
  int64_t near[2][2] = {};
  for (int64_t i = 0; i < kPoints; ++i) {
    const double x = drawn.at("point").At(2 * i) - 3, y = drawn.at("point").At(2 * i + 1) + 1;
    if (std::abs(std::hypot(x, y) - 2) < 0.4) ++near[x > 0][y > 0];
  }
  std::puts(Text("of ", kPoints, " points, those near each quarter of the ring: ", near[0][0], " ",
                 near[0][1], " ", near[1][0], " ", near[1][1])
                .c_str());
  return {};
}

}  // namespace
}  // namespace scull

int main() {
  const absl::Status status = scull::Train();
  if (!status.ok()) std::fprintf(stderr, "%s\n", status.ToString().c_str());
  return status.ok() ? 0 : 1;
}
