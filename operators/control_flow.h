// Branches and loops, as ops whose bodies are blocks of the program.
//
// A body is a C++ function that is called once, to record its ops. It may read any outer value and
// declare parameters, but it may not write state, and its values leave it only as its results.
#pragma once

#include <functional>

#include "scull/operators/options.h"

namespace scull {

// The results of one branch, chosen by a bool scalar. Both must give the same types. The other
// branch has no effect on values, gradients or checks, even where it holds NaN, but it does take
// its time: both are computed.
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
// turn to turn. A loop is unrolled when it is compiled, so each new length costs a compilation.
//
// After an error, both lists still have the lengths that the body gave them.
ScanValues Scan(const Vars& initial, const Vars& sequences,
                const std::function<ScanValues(const Vars& carried, const Vars& slices)>& body,
                const ScanOptions& options = {});

// `trained` in training, and `otherwise`, of the same type, in CloneForTest's result.
Var IfTraining(const Arg& trained, const Arg& otherwise);

}  // namespace scull
