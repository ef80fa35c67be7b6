#pragma once

#include <map>
#include <string>

#include "scull/framework/tensor.h"

namespace scull {

// One row: a tensor for each field, without the batch axis.
using Example = TensorMap;

struct Padding {
  // For each field; by default 0.
  std::map<std::string, double> values;
  // Lengths are rounded up to this, since each new length compiles a plan.
  int64_t multiple = 1;
};

}  // namespace scull
