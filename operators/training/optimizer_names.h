// A program may have several optimizers, which are told apart by their names. The first may have
// the empty name. Any other builds its updates, and keeps its state, in a name scope of its own.
#pragma once

#include <string>
#include <vector>

#include "scull/framework/builder.h"

namespace scull {

// For the optimizer with no name: the int64 state that counts its finished updates, and its float64
// rate in a run.
inline constexpr char kStepName[] = "scull.step";
inline constexpr char kLearningRateName[] = "scull.learning_rate";

// The same for any optimizer, such as "scull.optimizer.critic.step".
std::string StepNameOf(const std::string& optimizer);
std::string LearningRateNameOf(const std::string& optimizer);

// The optimizer's name scope, which is the root for the one with no name.
std::string ScopeOfOptimizer(const std::string& optimizer);
// The optimizer in whose scope this state, op or scope lies; "" if it is in none.
std::string OptimizerOf(const std::string& scoped_name);

// The names of the optimizers, in the order that they were added.
std::vector<std::string> OptimizersOf(const Program& program);
std::vector<std::string> OptimizersOf(const Builder& builder);
bool HasNamedOptimizer(const Program& program);

// The name of the optimizer that is about to be added: `given`, if that is not empty. Otherwise the
// first has no name, and later ones are numbered from "2". A taken or bad name fails the builder.
std::string NameOfNextOptimizer(Builder builder, const std::string& given);

}  // namespace scull
