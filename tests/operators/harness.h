// What the generic tests of ops and of catalogue entries share. Values go by name:
//   x0, x1...  inputs                 y0, y1...  outputs
//   dy0...     the outputs' weights   loss       the weighted sum of the outputs
//   d.NAME     the loss's gradient    next.NAME  a state after the run
#pragma once

#include <map>
#include <string>
#include <vector>

#include "scull/executor/executor.h"
#include "scull/framework/builder.h"

namespace scull {

using NamedVars = std::map<std::string, Var>;

// Names the outputs, and adds the loss and its gradient for each of `sources`.
void AddResults(Builder builder, const Vars& outputs, const NamedVars& sources = {});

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

Tensor TensorOf(const Ints& dims, const std::vector<double>& values, DType dtype = DType::kFloat32);
std::vector<double> ValuesOf(const Tensor& tensor);

}  // namespace scull
