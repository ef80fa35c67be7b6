// Internal. The rules, by family. Each function is one file.
#pragma once

#include <vector>

#include "scull/io/formats/rule.h"

namespace scull {

using Rules = std::vector<Rule>;

Rules ControlFlowRules();
Rules ModeRules();
Rules ShapeRules();

}  // namespace scull
