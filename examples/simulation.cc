// A Trainer inside a running simulation: it learns the force on a swarm of pendulums from the
// simulation's own arrays, one step for each tick, and touches no file.
#include <cmath>
#include <cstdio>
#include <vector>

#include "scull/estimator/trainer.h"

namespace scull {
namespace {

constexpr int64_t kPendulums = 64, kTicks = 3000;
constexpr float kSecondsInTick = 0.01F;

struct Swarm {
  Swarm() {
    for (int64_t i = 0; i < kPendulums; ++i)
      state[2 * i] = 3 * static_cast<float>(i + 1) / kPendulums;
  }

  void Advance() {
    for (int64_t i = 0; i < kPendulums; ++i) {
      state[2 * i + 1] += kSecondsInTick * acceleration[i];
      state[2 * i] += kSecondsInTick * state[2 * i + 1];
      acceleration[i] = -std::sin(state[2 * i]) - 0.02F * state[2 * i + 1];
    }
  }

  std::vector<float> state = std::vector<float>(2 * kPendulums);  // Each one's angle and speed.
  std::vector<float> acceleration = std::vector<float>(kPendulums);
};

ModelSpec Surrogate(const Features& in, Mode mode) {
  const Var guess = Linear("head", Tanh(Linear("fc", in["state"], {.units = 32})), {.units = 1});
  ModelSpec spec{.predictions = {{"acceleration", guess}}};
  if (mode == Mode::kPredict) return spec;
  spec.loss = MeanSquaredError(guess, in["acceleration"]);
  if (mode == Mode::kTrain) Minimize(spec.loss, Adam({.learning_rate = 0.01}));
  return spec;
}

absl::Status Simulate() {
  Swarm swarm;
  TensorMap batch;  // Reads the arrays in place, so it always holds the current tick.
  SCULL_ASSIGN_OR_RETURN(batch["state"], Tensor::Borrow({kPendulums, 2}, swarm.state.data()));
  SCULL_ASSIGN_OR_RETURN(batch["acceleration"],
                         Tensor::Borrow({kPendulums}, swarm.acceleration.data()));
  SCULL_ASSIGN_OR_RETURN(Trainer trainer, Trainer::Create(Surrogate, batch));
  for (int64_t tick = 1; tick <= kTicks; ++tick) {
    swarm.Advance();
    SCULL_ASSIGN_OR_RETURN(const double loss, trainer.Step(batch));
    if (tick % 500 == 0)
      std::puts(Text("tick ", tick, ": loss ", static_cast<float>(loss)).c_str());
  }
  SCULL_ASSIGN_OR_RETURN(const Tensor at_rest, Tensor::FromValues<float>({1, 2}, {1, 0}));
  SCULL_ASSIGN_OR_RETURN(const TensorMap learned, trainer.Predict({{"state", at_rest}}));
  std::printf("at one radian: learned %.2f, true %.2f\n", learned.at("acceleration").At(0),
              -std::sin(1.0));
  return {};
}

}  // namespace
}  // namespace scull

int main() {
  const absl::Status status = scull::Simulate();
  if (!status.ok()) std::fprintf(stderr, "%s\n", status.ToString().c_str());
  return status.ok() ? 0 : 1;
}
