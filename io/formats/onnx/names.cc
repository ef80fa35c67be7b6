#include "scull/io/formats/onnx/names.h"

#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "scull/io/formats/onnx/onnx.pb.h"

namespace scull {
namespace {

Dim SymbolFor(std::string name) {
  constexpr size_t kLongestSymbol = 60;
  if (name.size() > kLongestSymbol) name.erase(0, name.size() - kLongestSymbol);
  for (char& letter : name) letter = absl::ascii_isalnum(letter) ? letter : '_';
  const Dim symbol(name.c_str());
  return symbol.is_valid() && symbol.symbol() == name ? symbol : Dim(Text("n", name).c_str());
}

}  // namespace

std::string ScopeOf(const onnx::Node& node) {
  for (const onnx::Entry& entry : node.metadata_props()) {
    if (entry.key() != "pkg.torch.onnx.name_scopes") continue;
    // "['', 'layer1', 'layer1.0', 'conv2d']" ends with the module and the op.
    const std::vector<std::string> pieces = absl::StrSplit(entry.value(), '\'');
    if (pieces.size() >= 5 && !pieces.end()[-4].empty()) return pieces.end()[-4];
  }
  if (node.name().empty()) return node.output().empty() ? node.op_type() : node.output(0);
  if (node.name()[0] != '/') return node.name();
  // In "/layer1/layer1.0/conv1/Conv", the item of a list repeats the list's name.
  std::vector<std::string> parts = absl::StrSplit(node.name(), '/', absl::SkipEmpty());
  if (parts.size() > 1) parts.pop_back();
  for (size_t i = 1; i < parts.size();) {
    if (parts[i].starts_with(parts[i - 1] + ".")) {
      parts.erase(parts.begin() + static_cast<int>(i) - 1);
    } else {
      ++i;
    }
  }
  return absl::StrJoin(parts, ".");
}

Shape DeclaredShape(const onnx::TensorShape& shape, const std::string& input) {
  Shape sizes;
  for (const onnx::Dimension& dim : shape.dim()) {
    const std::string& name = dim.dim_param();
    const bool is_open = name.empty() || name == "?" || name == "None" || name == "-1";
    const bool is_fixed = dim.has_dim_value() && dim.dim_value() >= 0;
    const std::string symbol = is_open ? Text(input, "_", sizes.size()) : name;
    sizes.push_back(is_fixed ? Dim(dim.dim_value()) : SymbolFor(symbol));
  }
  return sizes;
}

}  // namespace scull
