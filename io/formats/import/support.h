// Checks which nodes of a net Scull can build. A node that it cannot build matters only to the
// values that need it, so a model can still be cut before it.
#pragma once

#include <vector>

#include "scull/io/formats/import/net.h"

namespace scull {

// Refuses a node of a known type that has the wrong number of inputs.
absl::Status CheckInputCounts(const Net& net);

// Lists every op type among `nodes` that has no rule; or else refuses the first node that has an
// unknown attribute, or that the reader could not convert. It does not look into bodies.
absl::Status CheckSupported(const std::vector<const NetNode*>& nodes);

// As CheckSupported, but only if not even the first nodes of the sorted net can be built.
absl::Status CheckAnyPartIsSupported(const Net& net);

}  // namespace scull
