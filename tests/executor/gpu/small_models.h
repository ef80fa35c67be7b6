// Three small models, with their data, for the tests that train on a GPU back end.
#pragma once

#include <vector>

#include "scull/estimator/trainer.h"

namespace scull {

// The layers before a model's head.
using Body = Var (*)(const Features& in);
Var LeNet(const Features& in);
Var ResidualNet(const Features& in);
Var Transformer(const Features& in);

// Two batches take turns.
TensorMap BatchOf(int64_t step);
absl::StatusOr<Trainer> TrainerOf(Body body, const std::string& device,
                                  RunPrecision precision = RunPrecision::kFloat32);
// The losses of the steps up to `until`.
std::vector<double> Train(Trainer& trainer, int64_t until);

}  // namespace scull
