// Fully connected layers.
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

}  // namespace scull
