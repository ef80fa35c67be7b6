#include "scull/estimator/step/averages.h"

namespace scull {
namespace {

constexpr char kKeyPrefix[] = "average_of.";

}  // namespace

Checkpoint WithAveragesNoted(const Program& train, Checkpoint checkpoint) {
  for (const VarDesc& var : train.vars()) {
    if (!var.average.empty()) checkpoint.state[kKeyPrefix + var.name] = var.average;
  }
  return checkpoint;
}

TensorMap WeightsForEvaluation(const Checkpoint& checkpoint) {
  TensorMap weights = checkpoint.tensors;
  for (auto& [name, value] : weights) {
    const auto note = checkpoint.state.find(kKeyPrefix + name);
    if (note == checkpoint.state.end()) continue;
    if (const auto average = checkpoint.tensors.find(note->second);
        average != checkpoint.tensors.end())
      value = average->second;
  }
  return weights;
}

}  // namespace scull
