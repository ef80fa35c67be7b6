// These functions pick or place elements by indices that come from data. An index that is out of
// range refuses the run.
#pragma once

#include <optional>
#include <string>

#include "scull/operators/options.h"

namespace scull {

// `index`, of any number type, as int64. The run is refused, naming `what`, the value, the range
// and the row, unless every element is a whole number in [0, limit) or equals `ignored`.
Var CheckedIndex(const Arg& index, const Dim& limit, const std::string& what,
                 std::optional<int64_t> ignored = {});

struct GatherOptions {
  SCULL_OPTIONS((int64_t, axis, 0, "The axis that the indices run along."));
};
// Replaces `axis` of x by the axes of `index`, as ONNX's Gather does. Indices are checked.
Var Gather(const Arg& x, const Arg& index, const GatherOptions& options = {});
// Picks one element along `axis` for each element of `index`, as torch.gather does. The index has
// x's rank, and off the axis it is no larger than x. Indices are checked.
Var GatherElements(const Arg& x, const Arg& index, const GatherOptions& options = {});

struct ScatterOptions {
  SCULL_OPTIONS((int64_t, axis, 0, "The axis that the indices run along."),
                (std::string, reduction, "none", "Overwrite; or add."));
};
// x with each of `updates` at its index along `axis`, as torch.scatter gives. The index has the
// updates' shape, and is checked. Where several overwrite one place, the last wins.
Var Scatter(const Arg& x, const Arg& index, const Arg& updates, const ScatterOptions& options = {});

struct OneHotOptions {
  SCULL_OPTIONS((int64_t, classes, 0, "The size of the new last axis. Required."),
                (DType, dtype, DType::kFloat32, "The result's element type."));
};
// Indices are checked.
Var OneHot(const Arg& index, const OneHotOptions& options);

struct TopKOptions {
  SCULL_OPTIONS((int64_t, k, 1, "How many to keep."), (int64_t, axis, -1, "The axis to search."),
                (bool, largest, true, "False for the smallest."));
};
struct TopKResult {
  Var values;
  Var indices;  // Int64.
};
// Sorted, best first. Equal values keep their order, and NaN is the largest.
TopKResult TopK(const Arg& x, const TopKOptions& options);

}  // namespace scull
