// Exporters spell out GELU, layer norm and attention in many nodes. These are recognised and built
// as single ops, which run fused and keep far less for the backward pass. Drop path is recognised
// too, because it must act in training alone.
#pragma once

#include "scull/io/formats/import/translation_state.h"

namespace scull {

// Call this once `node` has been built. If the nodes that end with it spell out such an op, it
// builds that op, whose result replaces the node's. Otherwise the Var is absent.
Var AsWholeOp(const NetNode& node, TranslationState& translation);

}  // namespace scull
