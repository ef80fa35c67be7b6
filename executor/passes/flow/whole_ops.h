// The ops, beyond the primitives, that a device may run as one kernel.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "scull/executor/plan/device.h"
#include "scull/executor/plan/view.h"
#include "scull/framework/ir/graph.h"
#include "scull/framework/primitives/window.h"

namespace scull {

class FlowWriter;

// A kernel call, and the order in which it wants each of the node's operands dense.
struct WholeOp {
  KernelCall call;
  std::vector<AxisOrder> inputs;
  std::vector<AxisOrder> outputs;
  // If set, it writes the op's steps instead, for operands in any layout, and gives the outputs.
  std::function<std::vector<View>(FlowWriter& out, const std::vector<View>& inputs)> write;
};

// Empty if no kernel describes this node, whose shapes must be constant.
std::optional<WholeOp> AsWholeOp(const Graph& graph, const Node& node);

// The part of AsWholeOp for the norms, softmax, cross-entropy, GELU and attention.
std::optional<WholeOp> AsRowOp(const Graph& graph, const Node& node);

WindowAxis ToWindowAxis(const WindowDim& dim);
// The window along the height and the width. An image with one spatial axis is a single row.
std::pair<WindowAxis, WindowAxis> PlaneWindow(const Shape& image, const Ints& kernel,
                                              const Attrs& attrs);

}  // namespace scull
