// These helpers build and run programs that try out an op or a layer. Their values go by name:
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
// Lists the names of those outputs and gradients.
std::vector<std::string> ResultNames(const Program& program);

// The program's inputs or its state among `values`, converted to the program's types.
TensorMap OfKind(const Program& program, VarKind kind, const TensorMap& values);
// Runs once on such values, and gives `names` and the next state.
absl::StatusOr<TensorMap> Fetch(const Executor& executor, const Program& program,
                                const TensorMap& values, const std::vector<std::string>& names);

Tensor TensorOf(const Ints& dims, const std::vector<double>& values, DType dtype = DType::kFloat32);
std::vector<double> DoublesOf(const Tensor& tensor);

}  // namespace scull
