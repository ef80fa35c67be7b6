// An op on 16-bit floats means the same op on float32, with its results rounded once at the end.
// The executor and the ONNX export both give it that form.
#pragma once

#include "scull/framework/ir/graph.h"
#include "scull/framework/var.h"

namespace scull {

// Whether the node computes on 16-bit floats, and can take float32 in their place. One that only
// moves elements need not. One that cannot, such as a loop with its typed body, must be decomposed.
bool NeedsWidening(const Graph& graph, const Node& node);

// The values, with each 16-bit float cast to float32.
Vars WidenHalves(Vars values);

}  // namespace scull
