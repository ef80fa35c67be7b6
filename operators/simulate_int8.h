// Quantisation-aware training: a model is trained with the rounding that int8 inference will add.
#pragma once

#include <string>
#include <vector>

#include "scull/framework/builder.h"

namespace scull {

struct SimulateInt8Options {
  // Layers to leave alone: patterns (see MatchesPattern) for their scopes or their weights' names.
  std::vector<std::string> keep_float = {};
};

// Until the guard goes, each convolution and product with stored weights reads both operands
// through fake quantisation, so that training adapts the weights to the rounding. Use it in every
// mode. QuantizeModel then turns the export into an int8 model that has the same levels, with no
// calibration.
//
// The inputs' ranges are state under "scull.int8.", which follows the batches as FakeQuant's does.
// Layers in the body of a loop or branch stay in float.
Builder::Guard SimulateInt8(const Builder& builder, const SimulateInt8Options& options = {});

}  // namespace scull
