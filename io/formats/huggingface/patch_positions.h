// A vision transformer learns a position for each patch. For images of another size, that table is
// interpolated as transformers does it.
#pragma once

#include "scull/operators/operators.h"

namespace scull {

struct PatchGrid {
  int64_t down = 0, across = 0;
  bool operator==(const PatchGrid&) const = default;
};

// `table` is [1, 1 + patches, width], with the class token's position first.
Var ResampledPositions(const Var& table, PatchGrid from, PatchGrid to);
absl::StatusOr<Tensor> ResampledPositions(const Tensor& table, PatchGrid from, PatchGrid to);

}  // namespace scull
