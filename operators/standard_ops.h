// The registry of standard ops, for code that builds or loads programs and needs no catalogue.
#pragma once

#include "scull/framework/op_registry.h"

namespace scull {

// Every op that Scull ships.
const OpRegistry& StandardOps();

}  // namespace scull
