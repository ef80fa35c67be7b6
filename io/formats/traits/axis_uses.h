// Finds out whether it matters to a net that a value has a first axis of size 1. A Squeeze without
// axes drops the axis of a batch of one, and Scull may keep it if no result can change.
#pragma once

#include <string>

#include "scull/io/formats/import/net.h"

namespace scull {

// Whether the sorted net's outputs hold the same numbers with and without a first axis of size 1
// on `value`. False may also mean that this is hard to tell.
bool IgnoresFirstAxisOfOne(const Net& net, const std::string& value);

}  // namespace scull
