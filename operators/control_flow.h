// Branches and loops, as ops whose bodies are blocks of the program.
//
// A body is a C++ function that is called once, to record its ops. It may read any outer value and
// declare parameters, but it may not write state, and its values leave it only as its results.
#pragma once

#include <functional>

#include "scull/operators/options.h"

namespace scull {

// The results of one branch, chosen by a bool scalar. Both must give the same types. The other
// branch is not run, so it has no effect on values, gradients or checks, even where it would give
// NaN. docs/reference/control-flow.md says where both are computed all the same, with the same
// results.
//
// After an error, the list is still as long as a branch's.
Vars Cond(const Var& condition, const std::function<Vars()>& if_true,
          const std::function<Vars()>& if_false);

struct ScanValues {
  Vars carried;  // Passed from each turn to the next; their types may not change.
  Vars outputs;  // Scan stacks these along a new first axis.
};

struct ScanOptions {
  // Go from the last position to the first. Each output still lands at its own position.
  bool reverse = false;
};

// Runs `body` once for each position along the first axis of `sequences`, whose length may be a
// symbol, and returns the last carried values and the stacked outputs. Random values differ from
// turn to turn.
//
// After an error, both lists still have the lengths that the body gave them.
ScanValues Scan(const Vars& initial, const Vars& sequences,
                const std::function<ScanValues(const Vars& carried, const Vars& slices)>& body,
                const ScanOptions& options = {});

struct WhileOptions {
  // The most turns that the loop may take, and the length of its stacked outputs. It is required,
  // and may hold symbols.
  Dim most_turns = {};
  // By default the run is refused if the condition still holds after `most_turns`. With this, the
  // loop ends there, and WhileResult::finished is false.
  bool may_stop_unfinished = false;
};

struct WhileResult {
  Vars carried;  // After the last turn.
  Vars outputs;  // Each has `most_turns` rows, which are zero from row `turns` on.
  Var turns;     // An int64 scalar.
  Var finished;  // A bool scalar: whether the condition became false.
};

// Runs `body` for as long as `condition`, a bool scalar, holds for the carried values. That is
// tested before each turn, so there may be none. Gradients follow the turns that were taken.
// `condition` is called twice, to record it for the first values and for those after a turn.
//
// After an error, both lists still have the lengths that the body gave them.
WhileResult While(const Vars& initial, const std::function<Var(const Vars& carried)>& condition,
                  const std::function<ScanValues(const Vars& carried)>& body,
                  const WhileOptions& options);

// `trained` in training, and `otherwise`, of the same type, in CloneForTest's result.
Var IfTraining(const Arg& trained, const Arg& otherwise);

}  // namespace scull
