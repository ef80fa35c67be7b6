// Turns the names in an ONNX file into those of a program: a node's into a name scope, and a size's
// into a symbol.
#pragma once

#include <string>

#include "scull/framework/types/type.h"

namespace scull {

namespace onnx {
class Node;
class TensorShape;
}  // namespace onnx

// The dotted path of the module that the node came from, where either of PyTorch's exporters has
// recorded one; otherwise the node's own name, or else its first output's.
std::string ScopeOf(const onnx::Node& node);

// Sizes that are named become symbols, and each that is left open gets a symbol of its own.
Shape DeclaredShape(const onnx::TensorShape& shape, const std::string& input);

}  // namespace scull
