// Minimize turns a model into a training step. It appends the backward pass of a loss, and then the
// ops that update each parameter by an optimizer's rule.
//
// A model may call it several times, for parameters that no two calls share. Those optimizers
// update together, from one forward pass, unless TakeTurns (training/turns.h) says otherwise.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "scull/operators/gradients.h"
#include "scull/operators/training/optimizer_names.h"
#include "scull/operators/training/turns.h"
#include "scull/operators/training/update_rule.h"

namespace scull {

// Exceptions for the parameters whose names match a pattern (see MatchesPattern). Where several
// groups match, each setting comes from the last that has it. Matching none is an error.
struct ParameterGroup {
  std::string pattern = {};
  std::optional<Optimizer> optimizer = {};
  std::optional<double> learning_rate_scale = {};
  std::optional<double> weight_decay = {};
};

struct MinimizeOptions {
  // What to train; by default every trainable parameter.
  Vars parameters = {};
  std::vector<ParameterGroup> groups = {};
  // Runs for each update; see AccumulateGradients. All of a model's optimizers need the same.
  int64_t accumulate = 1;
  std::optional<double> clip_value = {};
  std::optional<double> clip_norm = {};
  // Keeps an exponential average of the weights with this decay, which evaluation and export use.
  // The first update copies them.
  std::optional<double> average_decay = {};
  // Lowers that decay early in a run, so that the average covers about a tenth of the updates so
  // far. Without it the first weights linger in the average of a short run.
  bool average_warmup = false;
  // Gives the optimizer a step count and slots of its own, and lets TakeTurns name it. A model's
  // later optimizers are otherwise numbered. Programs that share a Scope need different names.
  std::string name = {};
};

// The trainable parameters so far whose names match a pattern (see MatchesPattern), for
// MinimizeOptions::parameters. Matching none is an error.
Vars ParametersMatching(Builder builder, const std::string& pattern,
                        Builder::Caller caller = Builder::Caller::current());

// AppendBackward, the stages in gradients.h that the options ask for, and ApplyGradients.
void Minimize(const Arg& loss, const Optimizer& optimizer, const MinimizeOptions& options = {});

struct ApplyOptions {
  std::vector<ParameterGroup> groups = {};
  std::optional<double> average_decay = {};
  // A bool scalar; where it is false the run makes no update.
  Var when = {};
  bool average_warmup = false;
  // As in MinimizeOptions.
  std::string name = {};
};

// Appends the updates and counts the step. A run in which `loss` or a gradient is not finite is
// refused, and changes no state. Each call adds an optimizer.
void ApplyGradients(const Arg& loss, const ParameterGradients& gradients,
                    const Optimizer& optimizer, const ApplyOptions& options = {});

}  // namespace scull
