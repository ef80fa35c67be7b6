// A model may keep a running average of its weights, for evaluation and export to use. Only the
// train program says which state is the average of which, so checkpoints note that too.
#pragma once

#include "scull/framework/program.h"
#include "scull/io/checkpoint.h"

namespace scull {

// Notes in the checkpoint's named state which tensor is the average of which.
Checkpoint WithAveragesNoted(const Program& train, Checkpoint checkpoint);

// The checkpoint's tensors, with each average also under the name of the weights that it averages.
TensorMap WeightsForEvaluation(const Checkpoint& checkpoint);

}  // namespace scull
