// Reads the attributes that place a sliding window, for the rules of convolution and of pooling.
#pragma once

#include "scull/io/formats/import/rule.h"

namespace scull {

// The node's strides, dilations, pads, auto_pad and ceil_mode, as the attributes in window.h. Its
// first input must be an image, and each list has its full length.
absl::StatusOr<Attrs> WindowOf(const NodeUse& use);

// The node's list `name`, which must have `count` values of `least` or more, and is all `least` if
// it is left out.
absl::StatusOr<Ints> WindowSetting(const NodeUse& use, const std::string& name, size_t count,
                                   int64_t least);

}  // namespace scull
