// These functions derive one program from another, such as the form that evaluation runs from the
// form that trains. Variables that survive keep their names.
#pragma once

#include <string>
#include <vector>

#include "scull/framework/program.h"

namespace scull {

// The forward pass as evaluation and inference run it: each op in its test form, averaged state in
// place of the state that names it, and no backward, optimize or train-only op, nor any that reads
// one. The result writes no state. Works before or after Minimize.
absl::StatusOr<Program> CloneForTest(const Program& program);

// The forward pass as training runs it, with dropout and batch statistics, but with no backward or
// optimize op. The result writes no state.
absl::StatusOr<Program> ForwardOnly(const Program& program);

// Only the ops, inputs and state that `targets` need. State is written only if it is a target.
absl::StatusOr<Program> Prune(const Program& program, const std::vector<std::string>& targets);

}  // namespace scull
