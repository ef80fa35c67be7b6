// Reads what PyTorch's exporters record in a file about the model that it came from: its parameters
// and buffers, and the call behind each node.
#pragma once

#include <optional>
#include <string>

#include "scull/io/formats/import/net.h"
#include "scull/io/formats/onnx/onnx.pb.h"

namespace scull {

// The dotted path of the module that the node came from, where either of PyTorch's exporters has
// recorded one; otherwise the node's own name, or else its first output's.
std::string ScopeOf(const onnx::Node& node);

// The records are optional text that no specification covers, so whatever cannot be read in them
// counts as absent.
TorchModel ReadTorchModel(const onnx::Model& model);
// No value for a node that has no record.
std::optional<TorchCall> ReadTorchCall(const onnx::Node& node, const TorchModel& torch);

}  // namespace scull
