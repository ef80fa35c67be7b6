// Recognises a classifier from scikit-learn, and gives it class names and a Softmax. Such a model
// ends in an ArgMax of its probabilities, and an ArrayFeatureExtractor that looks the result up in
// the list of classes.
#include <algorithm>
#include <numeric>

#include "nlohmann/json.hpp"
#include "scull/io/formats/import/net_walk.h"
#include "scull/io/formats/onnx/node_writer.h"
#include "scull/io/formats/onnx/rewrites.h"
#include "scull/io/formats/onnx_export.h"

namespace scull {
namespace {

// The input of the node that gives `value`; "" unless that node is of this type.
std::string InputOf(const Net& net, const std::string& value, const std::string& type,
                    size_t index = 0) {
  for (const NetNode& node : net.nodes) {
    if (node.type == type && node.outputs == Strings{value} && index < node.inputs.size())
      return node.inputs[index];
  }
  return "";
}

// Scull has no strings, so a list of them is replaced by their positions. Returns the strings.
Strings NumberStrings(Net& net, const std::string& list) {
  const auto node = std::ranges::find(net.nodes, Strings{list}, &NetNode::outputs);
  if (node == net.nodes.end() || node->type != "Constant") return {};
  const auto* stored = std::get_if<Strings>(&node->attrs["value_strings"]);
  if (stored == nullptr) return {};
  Strings strings = *stored;
  Ints positions(strings.size());
  std::iota(positions.begin(), positions.end(), 0);
  net.weights[list] = {.value = *Tensor::FromValues({std::ssize(positions)}, positions)};
  net.nodes.erase(node);
  net.notes.emplace_back("the predicted label is the position of the class among the class names");
  return strings;
}

void NameClasses(Net& net, const std::string& list) {
  Strings names;
  if (const Tensor* labels = net.StoredValue(list); labels == nullptr) {
    names = NumberStrings(net, list);
  } else if (IsInteger(labels->dtype())) {
    const Tensor wide = labels->Cast(DType::kInt64).value_or(Tensor());
    for (const int64_t label : wide.data<int64_t>()) names.push_back(Text(label));
  }
  if (names.empty()) return;
  net.metadata.emplace(kOnnxClassNamesKey,
                       nlohmann::json(names).dump(-1, ' ', /*ensure_ascii=*/false,
                                                  nlohmann::json::error_handler_t::replace));
}

// With two classes the probabilities are [1 - p, p], where p is the sigmoid of a logit. That is the
// softmax of [0, logit], in which form a loss can find the logits.
void UseSoftmaxForTwoClasses(Net& net, const std::string& probabilities) {
  const std::string complement = InputOf(net, probabilities, "Concat", 0);
  const std::string positive = InputOf(net, probabilities, "Concat", 1);
  const std::string logit = InputOf(net, positive, "Sigmoid");
  const Tensor* one = net.StoredValue(InputOf(net, complement, "Sub", 0));
  if (logit.empty() || InputOf(net, complement, "Sub", 1) != positive || one == nullptr ||
      one->size() != 1 || one->At(0) != 1) {
    return;
  }
  NodeWriter::RewriteNodes(net, [&](NodeWriter& writer) {
    const NetNode& concat = writer.node();
    if (writer.output(0) != probabilities || concat.inputs.size() != 2) return;
    if (IntAttribute(concat, "axis", 0) != 1) return;
    const std::string one_column_before =
        writer.Constant(*Tensor::FromValues({4}, Ints{0, 1, 0, 0}));
    writer.Finish("Softmax", {writer.Add("Pad", {logit, one_column_before})});
  });
}

}  // namespace

void SimplifyScikitLearnClassifier(Net& net) {
  const auto lookup = std::ranges::find_if(net.nodes, [&](const NetNode& node) {
    return node.type == "ai.onnx.ml.ArrayFeatureExtractor" && node.inputs.size() == 2 &&
           !InputOf(net, node.inputs[1], "ArgMax").empty();
  });
  if (lookup == net.nodes.end()) return;
  const std::string classes = lookup->inputs[0];
  std::string probabilities = InputOf(net, lookup->inputs[1], "ArgMax");
  if (const std::string source = InputOf(net, probabilities, "Identity"); !source.empty())
    probabilities = source;
  NameClasses(net, classes);
  const Tensor* list = net.StoredValue(classes);
  if (list != nullptr && list->size() == 2) UseSoftmaxForTwoClasses(net, probabilities);
}

}  // namespace scull
