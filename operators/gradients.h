// Between AppendBackward and ApplyGradients, the gradients may pass through these stages: sparse
// form, accumulation and clipping. Minimize runs them in that order.
#pragma once

#include <vector>

#include "scull/framework/backward.h"

namespace scull {

using ParameterGradients = std::vector<ParameterGradient>;

// The int64 state that counts the runs accumulated since the last update.
inline constexpr char kAccumulatedRunsName[] = "scull.accumulated_runs";
// The int64 value that says how many runs make an update.
inline constexpr char kRunsPerUpdateName[] = "scull.runs_per_update";

// The float64 value that says how much this run's loss counts among them; absent if losses add.
inline constexpr char kLossShareName[] = "scull.loss_share";

// Gives each table that only sparse embeddings read its gradient as rows and values, with the
// gradients of a repeated row summed. A table that is also read whole gets a warning and stays
// dense.
ParameterGradients SparseForm(const ParameterGradients& gradients);

// The whole gradient, with zeros for rows that are not listed.
Var DenseGradient(const ParameterGradient& pair);

struct Accumulated {
  ParameterGradients gradients;
  Var ready;  // A bool scalar, true in every `runs`-th run.
};
// Combines the gradients of `runs` runs into what one run over all their rows would give. That is
// exact for a WeightedMean loss, which the standard losses are, and for a ReduceSum; any other loss
// is taken for a mean over the rows of the batch. `optimizer` is as ApplyOptions::name. A model's
// optimizers count their runs together, so each needs the same number.
Accumulated AccumulateGradients(const Arg& loss, const ParameterGradients& gradients, int64_t runs,
                                const std::string& optimizer = "");
// Accumulated::ready, if gradients have been accumulated in this builder, and otherwise absent.
Var IsAccumulationReady(const Builder& builder);
// Fails the builder unless its optimizers so far, if any, take this many runs for an update.
void CheckRunsPerUpdate(Builder builder, int64_t runs);

// Whether this is state that AccumulateGradients made, which is all zeros between updates.
bool IsAccumulator(const std::string& name);
// Whether the loss adds its rows up, and does not average them.
bool IsSum(const Var& loss);

// The number of rows in a run, as a float64 scalar; 1 if no input has a symbolic first size.
Var BatchRows(Builder builder);

// Keeps each element within [-limit, limit].
ParameterGradients ClipByValue(const ParameterGradients& gradients, double limit);
// Scales them all alike, so that their joint L2 norm is at most `limit`. A norm that is not finite
// refuses the run.
ParameterGradients ClipByGlobalNorm(const ParameterGradients& gradients, double limit);

}  // namespace scull
