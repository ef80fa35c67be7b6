// Adds several losses into the one that is minimised.
#pragma once

#include <vector>

#include "scull/framework/builder.h"

namespace scull {

struct LossTerm {
  Var loss;  // A float scalar.
  double weight = 1;
};

// The weighted sum. Terms that are means stay so, and evaluation still combines each exactly.
Var CombineLosses(const std::vector<LossTerm>& terms,
                  Builder::Caller caller = Builder::Caller::current());

}  // namespace scull
