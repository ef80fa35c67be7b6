// ReadHead reads the section model.head, which puts new layers on a tensor of an imported model.
#pragma once

#include "scull/estimator/config/context.h"

namespace scull {

// Pooling, then the listed layers, dropout, and a linear layer for the classes; each is optional.
// The head reads a tensor of the shape `features`, whose channels the model's file shows to be at
// `channel_axis`. Writes what it infers into `head`.
absl::StatusOr<LayerChain> ReadHead(ConfigNode& head, const ConfigNode& blocks,
                                    const Shape& features, ChannelAxis channel_axis,
                                    ConfigContext& context);

}  // namespace scull
