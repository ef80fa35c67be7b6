// Checks that tensors can serve as a program's state, before they are saved or after they are
// loaded.
#pragma once

#include <string>

#include "scull/framework/program.h"
#include "scull/framework/tensor.h"

namespace scull {

// Fails if a float tensor holds a NaN or an infinity, and names the first.
absl::Status CheckFinite(const std::string& name, const Tensor& tensor);

// The tensors that `program` declares as state. The error lists those that are missing or of
// another type or shape.
absl::StatusOr<TensorMap> SelectState(const Program& program, const TensorMap& tensors);

// As SelectState's check, and also refuses tensors that are not state of `program`.
absl::Status CheckIsExactState(const Program& program, const TensorMap& tensors);

}  // namespace scull
