// Internal. Statistics that a layer moves in each run, and so once for each of its uses.
#pragma once

#include "scull/framework/var.h"

namespace scull {

// The value that this use of a layer must move on from, and then assign: the state itself, or what
// an earlier use assigned to it. That earlier write is withdrawn, since a run writes state once.
Var ContinuedStatistic(const Var& state);

}  // namespace scull
