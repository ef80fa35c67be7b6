// A Net is another tool's model as plain data: nodes that read and define values by name, and the
// weights. Every reader gives this form, with ONNX's ops, so the Caffe readers translate into those
// and the rest of the importer knows only ONNX.
//
// A "body" is a Net inside an attribute, such as a branch of an If.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "scull/framework/builder.h"
#include "scull/io/bytes/errors.h"

namespace scull {

struct Net;

using Floats = std::vector<double>;
using Strings = std::vector<std::string>;
// The monostate is a kind of attribute that no rule reads.
using NetAttr = std::variant<std::monostate, int64_t, double, std::string, Ints, Floats, Strings,
                             Tensor, std::shared_ptr<Net>>;

using NetAttrs = std::map<std::string, NetAttr>;

// What PyTorch's exporters reveal of the model that a file came from.
struct TorchModel {
  // Whether TorchScript's exporter wrote the file. That exporter lists no parameters or buffers.
  bool is_traced = false;
  // The file itself has Constant nodes, which optimisers turn into initializers. The literals that
  // Scull adds when it rewrites a node do not count.
  bool has_constant_nodes = false;
  // The names that the newer exporter lists. The file may not hold all of them.
  std::set<std::string> parameters, buffers;
  // The name of each parameter, by the placeholder that stands for it in the nodes' records.
  std::map<std::string, std::string> placeholders;
};

// The call in that model that a node came from.
struct TorchCall {
  std::string module;  // "" is the whole model.
  Strings parameters;  // Those among its arguments.
};

struct NetNode {
  // "Conv". Outside ONNX's own domain, "domain.Type".
  std::string type;
  // Dotted, such as "layer1.0.conv1"; it becomes the scope of the node's ops.
  std::string name;
  // The names of values. An optional one that is left out is "".
  Strings inputs, outputs;
  NetAttrs attrs;
  // The ONNX opset whose meaning the node has.
  int opset = 17;
  // How the file names it, for messages: "layer 'conv1' (Convolution)". By default, name and type.
  std::string origin;
  // Why the reader could not convert it, or "". It is refused only if its outputs are needed.
  std::string unsupported;
  std::optional<TorchCall> torch_call;
};

struct NetInput {
  std::string name;
  DType dtype = DType::kFloat32;
  // No value if the file does not even give the rank. In a body, the op's operands decide the type
  // and the shape.
  std::optional<Shape> shape;
};

struct NetWeight {
  Tensor value;
  // Set where the format says so; otherwise the weight's readers decide.
  std::optional<bool> trainable;
  // Whether it was a Constant node, which exporters use for what is not a parameter.
  bool was_node = false;

  // For a net that comes without weights, in place of `value`: the float32 weight gets its sizes
  // from the shape of the value `sized_by`, which must be an input of the node that reads it.
  Initializer initializer;
  std::string sized_by;
  std::function<absl::StatusOr<Ints>(const Shape&)> dims;
  // Whether the initializer gives the value that the file means, and not a start for training.
  bool initializer_is_final = false;
};

struct Net {
  // Null unless `name` is a weight whose value is stored.
  const Tensor* StoredValue(const std::string& name) const {
    const auto found = weights.find(name);
    return found == weights.end() || found->second.initializer ? nullptr : &found->second.value;
  }

  std::vector<NetInput> inputs;
  Strings outputs;
  // Each name is defined once, here and in all bodies. Readers may give the nodes in any order.
  std::vector<NetNode> nodes;
  // Only in the outermost net. A body reads these, and outer values, by name.
  std::map<std::string, NetWeight> weights;
  // The weights that the file also lists as inputs, so that a caller may give other values.
  std::set<std::string> input_defaults;
  // What the reader changed or left out, each as a sentence for the user.
  Strings notes;
  std::map<std::string, std::string> metadata;
  TorchModel torch;
  // Whether the file stores most of the weights' elements as bfloat16.
  bool is_stored_in_bfloat16 = false;
};

// "node 'conv1' (Conv)", or the node's origin.
std::string Describe(const NetNode& node);
// As NameList, with each name in quotes.
std::string QuotedList(Strings names, size_t most_shown = 8);

// Whether `holds` is true of each of the tensor's elements.
template <typename Predicate>
bool AllElements(const Tensor& tensor, const Predicate& holds) {
  for (int64_t i = 0; i < tensor.size(); ++i) {
    if (!holds(tensor.At(i))) return false;
  }
  return true;
}

// What the map holds for `name`, or else `otherwise`.
template <typename T>
T ValueOr(const std::map<std::string, T>& map, const std::string& name, const T& otherwise = {}) {
  const auto found = map.find(name);
  return found == map.end() ? otherwise : found->second;
}

// Null if the node has no such attribute, or has one of another kind.
template <typename T>
const T* FindAttr(const NetNode& node, const std::string& name) {
  const auto found = node.attrs.find(name);
  return found == node.attrs.end() ? nullptr : std::get_if<T>(&found->second);
}

// The nets in the node's attributes.
std::vector<Net*> BodiesOf(const NetNode& node);

// Calls `visit` on each node, and after it on the nodes of its bodies.
template <typename MaybeConstNet, typename Visitor>
void ForEachNode(MaybeConstNet& net, const Visitor& visit) {
  for (auto& node : net.nodes) {
    visit(node);
    for (MaybeConstNet* body : BodiesOf(node)) ForEachNode(*body, visit);
  }
}

// The node's inputs, and the outer values that its bodies read.
Strings ValuesRead(const NetNode& node);
// What any of the net's nodes reads, and the net's outputs.
std::set<std::string> ValuesRead(const Net& net);

// What it takes to compute some values of a sorted net: the nodes, in order, and the values that
// those read but do not define, such as inputs and weights.
struct Needs {
  std::vector<const NetNode*> nodes;
  std::set<std::string> outside;
};
Needs NeedsOf(const Net& net, const Strings& wanted);

// Puts each node after those that it reads. Refuses a cycle, and a value that is never defined or
// is defined twice.
absl::Status SortNodes(Net& net);

// As the most inputs that a rule takes, this means any number.
inline constexpr int kAnyInputs = 1 << 20;

// For what is valid ONNX but beyond Scull: Unsupported("mode '", mode, "'").
template <typename... Pieces>
absl::Status Unsupported(const Pieces&... pieces) {
  return absl::UnimplementedError(Text(pieces..., " is not supported"));
}

}  // namespace scull
