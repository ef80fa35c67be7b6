// Picking elements by indices that come from data.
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

}  // namespace scull
