// These functions carry tensors into and out of the C API. The caller's are checked and borrowed,
// and Scull's own are handed out as a ScullTensors.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "scull/estimator/c/scull.h"
#include "scull/framework/types/type.h"

// The views point into the members before them.
struct ScullTensors {
  scull::TensorMap values;
  std::map<std::string, scull::Ints> shapes;  // Of tensors with no data.
  std::vector<ScullTensor> views;
};

namespace scull {

// Checks the caller's tensors, and borrows their memory. `argument` names them in errors.
absl::StatusOr<TensorMap> BorrowTensors(const ScullTensor* tensors, size_t count,
                                        const char* argument);

absl::StatusOr<std::unique_ptr<ScullTensors>> ListValues(absl::StatusOr<TensorMap> values);
std::unique_ptr<ScullTensors> ListTypes(const std::map<std::string, Type>& types);

}  // namespace scull
