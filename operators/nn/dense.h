// Fully connected layers, and products of their outputs.
#pragma once

#include <string>

#include "scull/operators/options.h"

namespace scull {

struct LinearOptions {
  SCULL_OPTIONS((int64_t, units, 0, "The size of the output's last axis. Required."),
                (bool, bias, true, "Whether to add a bias."),
                (Initializer, weight_init, {}, "By default uniform within 1 / sqrt(inputs)."),
                (Initializer, bias_init, {}, "By default uniform within 1 / sqrt(inputs)."));
};
// x times the transpose of "name.weight", which is [units, inputs], plus "name.bias".
Var Linear(const std::string& name, const Arg& x, const LinearOptions& options);

struct SwiGluOptions {
  SCULL_OPTIONS((int64_t, units, 0, "The width between the layers. Required."),
                (bool, bias, false, "Whether the layers add biases."));
};
// A gated feed-forward block, down_proj(swish(gate_proj(x)) * up_proj(x)), which keeps x's width.
// Those are linear layers within "name".
Var SwiGlu(const std::string& name, const Arg& x, const SwiGluOptions& options);

struct DotInteractionOptions {
  SCULL_OPTIONS((bool, with_self, false, "Include each vector's product with itself."));
};
// The dot product of each pair of vectors, as [batch, pairs] in the order (1, 0), (2, 0), (2, 1)
// and so on. Each input is one vector, [batch, width], or several, [batch, count, width].
Var DotInteraction(const Vars& inputs, const DotInteractionOptions& options = {},
                   Builder::Caller caller = Builder::Caller::current());

}  // namespace scull
