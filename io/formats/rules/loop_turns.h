// Works out how many turns a Loop takes if its condition only counts. Scull's loops need that
// number before they run.
#pragma once

#include <optional>

#include "scull/io/formats/import/rule.h"

namespace scull {

// The number of turns that the Loop's condition allows, if that is `counter < limit`, or several
// such tests that must all hold. A counter is a carried integer that goes up by 1 in each turn, and
// its start and its limit must be known before any run. Empty for any other condition.
std::optional<Dim> TurnsByCounter(const NodeUse& use, const Net& body);

}  // namespace scull
