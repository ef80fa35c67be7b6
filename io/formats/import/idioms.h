#pragma once

#include "scull/io/formats/import/translation_state.h"

namespace scull {

// One op for the group of nodes that ends with `node`, if they spell out an op that Scull runs
// whole, such as attention. Otherwise absent.
Var AsWholeOp(const NetNode& node, TranslationState& translation);

}  // namespace scull
