// Internal. The section model.head: new layers on a tensor of an imported model.
#pragma once

#include "scull/estimator/config/context.h"

namespace scull {

// Pooling, then the listed layers, dropout, and a linear layer for the classes; each is optional.
absl::StatusOr<LayerChain> ReadHead(ConfigNode& head, const ConfigNode& blocks,
                                    ConfigContext& context);

}  // namespace scull
