// An exporter may leave out a bias that is zero, as all are in an untrained model. The layer would
// then train without one, so such biases are put back.
#include <algorithm>
#include <set>

#include "scull/io/formats/import/import_report.h"
#include "scull/io/formats/import/net_walk.h"
#include "scull/io/formats/weights/weight_steps.h"

namespace scull {
namespace {

constexpr size_t kWeightSlot = 1, kBiasSlot = 2;

bool LacksBias(const NetNode& node) {
  return IsAny(node, {"Conv", "ConvTranspose", "Gemm"}) && node.inputs.size() > kWeightSlot &&
         !node.outputs.empty() && (node.inputs.size() == kBiasSlot || node.inputs.back().empty());
}

// A bias of zeros for the layer. No value if its weight is computed, or does not suit the op.
std::optional<Tensor> ZeroBiasFor(const NetNode& node, const Net& net) {
  const Tensor* weight = net.StoredValue(node.inputs[kWeightSlot]);
  if (weight == nullptr || weight->rank() < 2) return std::nullopt;
  int64_t outputs = weight->dims()[0];
  if (node.type == "Gemm" && IntAttribute(node, "transB", 0) == 0) outputs = weight->dims()[1];
  if (node.type == "ConvTranspose") {
    const int64_t groups = IntAttribute(node, "group", 1);
    if (groups < 1 || groups > weight->dims()[0]) return std::nullopt;
    outputs = weight->dims()[1] * groups;
  }
  absl::StatusOr<Tensor> zeros = Tensor::Zeros(weight->dtype(), {outputs});
  return zeros.ok() ? std::optional(*std::move(zeros)) : std::nullopt;
}

// The name of the bias that the layer's call took, or "".
std::string RecordedBias(const NetNode& node) {
  for (const std::string& name : node.torch_call.value_or(TorchCall()).parameters) {
    if (name.ends_with("bias")) return name;
  }
  return "";
}

void NoteLayersWithoutBias(Net& net) {
  std::set<std::string> shifted;  // Values that the next node gives a bias.
  ForEachNode(net, [&](const NetNode& node) {
    const bool adds_weight =
        node.type == "Add" && std::ranges::any_of(node.inputs, [&](const std::string& input) {
          return net.weights.contains(input);
        });
    if (adds_weight || node.type.ends_with("Normalization"))
      shifted.insert(node.inputs.begin(), node.inputs.end());
  });
  Strings layers;
  ForEachNode(net, [&](const NetNode& node) {
    if (LacksBias(node) && !shifted.contains(node.outputs[0])) layers.push_back(node.name);
  });
  if (!layers.empty())
    net.notes.push_back(Text("layers with no bias: ", QuotedList(layers, kNamesInReport)));
}

}  // namespace

void RestoreBiases(Net& net, const ImportOptions& options) {
  std::set<std::string> computed;
  for (const NetInput& input : net.inputs) computed.insert(input.name);
  ForEachNode(
      net, [&](const NetNode& node) { computed.insert(node.outputs.begin(), node.outputs.end()); });
  Strings restored;
  ForEachNode(net, [&](NetNode& node) {
    const std::string name = LacksBias(node) ? RecordedBias(node) : "";
    if (name.empty() || computed.contains(name)) return;
    if (options.parameters && std::ranges::count(*options.parameters, name) == 0) return;
    const std::optional<Tensor> zeros = ZeroBiasFor(node, net);
    if (!zeros) return;
    // A layer that is called twice finds its bias already there.
    const auto [bias, is_new] = net.weights.emplace(name, NetWeight{.value = *zeros});
    if (!(bias->second.value == *zeros)) return;
    if (is_new) restored.push_back(name);
    node.inputs.resize(kBiasSlot);
    node.inputs.push_back(name);
  });
  if (!restored.empty()) {
    net.notes.push_back(Text("biases that the exporter dropped for being zero are restored: ",
                             QuotedList(restored, kNamesInReport)));
  }
  NoteLayersWithoutBias(net);
}

}  // namespace scull
