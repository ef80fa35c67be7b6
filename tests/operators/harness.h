// What the generic tests of ops and of catalogue entries share. results.h says how values are
// named.
#pragma once

#include <string>
#include <vector>

#include "scull/tools/conform/results.h"

namespace scull {

// Runs once, with the inputs and state in `values` converted to the program's types.
absl::StatusOr<TensorMap> Results(const Executor& executor, const Program& program,
                                  const TensorMap& values);
// Builds, and runs the startup program and then the main one. `values` may also replace state.
absl::StatusOr<TensorMap> Results(const Builder& builder, const TensorMap& values = {});
// The state that the startup program makes.
absl::StatusOr<TensorMap> FirstState(const Builder& builder);

// The kernels that Results would call.
std::vector<std::string> KernelsOf(const Executor& executor, const Program& program,
                                   const TensorMap& values);

// On one thread, with the fast kernels and without.
const Executor& FastExecutor();
const Executor& LoweringExecutor();

// Expects each of `expected` in `actual`, with its shape. Floats may differ by their type's
// rounding, or by `least_tolerance`, relative to their own size plus the tensor's typical size.
void ExpectClose(const TensorMap& actual, const TensorMap& expected, double least_tolerance = 0);

// Compares every element of each float64 gradient with a central difference of the loss.
void ExpectFiniteDifferences(const Program& program, const TensorMap& values);

}  // namespace scull
