// An Example is one row of a dataset, and Padding says how rows of different lengths fill a batch.
#pragma once

#include <map>
#include <string>

#include "scull/framework/tensor.h"

namespace scull {

// A tensor for each field, without the batch axis.
using Example = TensorMap;

struct Padding {
  // The value that each field is padded with; 0 for a field that is not listed.
  std::map<std::string, double> values;
  // Lengths are rounded up to a multiple of this, since each new length compiles a plan.
  int64_t multiple = 1;
};

}  // namespace scull
