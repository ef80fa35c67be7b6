// The registry to build and load models with.
#pragma once

#include "scull/framework/op_registry.h"

namespace scull {

// Every op that Scull ships.
const OpRegistry& StandardOps();

}  // namespace scull
