// What an ImportedNet does with its frozen layers: it marks those of its classifier, which LoRA
// trains whole, and holds the matrices of the other linear layers in blocks.
#include <algorithm>

#include "scull/framework/ir/editor.h"
#include "scull/framework/ir/parameter_marks.h"
#include "scull/io/formats/import/imported_net.h"

namespace scull {
namespace {

bool IsFrozen(const SettledNet& model, const std::string& name) {
  const ImportedWeight* weight = model.Find(name);
  return weight != nullptr && weight->use == ImportedWeight::Use::kFrozen &&
         !model.statistics.contains(name);
}

// The frozen weights that only Gemm and MatMul read, as their second operand.
std::set<std::string> FrozenMatrices(const SettledNet& model) {
  std::set<std::string> matrices;
  std::set<std::string> read_otherwise(model.net.outputs.begin(), model.net.outputs.end());
  for (const NetNode& node : model.net.nodes) {
    const bool is_product =
        (node.type == "Gemm" || node.type == "MatMul") && node.inputs.size() > 1;
    for (const std::string& name : ValuesRead(node)) {
      const bool is_weight = is_product && name == node.inputs[1] && name != node.inputs[0];
      if (IsFrozen(model, name)) (is_weight ? matrices : read_otherwise).insert(name);
    }
  }
  std::erase_if(matrices, [&](const std::string& name) { return read_otherwise.contains(name); });
  return matrices;
}

}  // namespace

absl::Status ImportedNet::SettleFrozenLayers(int weight_bits) {
  const std::set<std::string> matrices = FrozenMatrices(model);
  if (matrices.empty()) {
    if (weight_bits == 0) return {};
    return InvalidArgument("weight_bits is for frozen linear layers, and none is frozen");
  }
  // Where the file does not show whether the last layer is a head, it is taken for one.
  if (const auto input = LastLayerInput(); input.ok() && HeadInput().value_or(*input) == *input) {
    std::set<std::string> after;  // What that layer and the nodes that follow it compute.
    for (const NetNode* node : NeedsOf(model.net, {MainOutput()}).nodes) {
      const auto layer = model.layer_inputs.find(node->outputs[0]);
      const auto is_after = [&](const std::string& name) { return after.contains(name); };
      if ((layer == model.layer_inputs.end() || layer->second != *input) &&
          std::ranges::none_of(node->inputs, is_after))
        continue;
      after.insert(node->outputs.begin(), node->outputs.end());
      for (const std::string& name : node->inputs) {
        if (IsFrozen(model, name)) head.insert(name);
      }
    }
  }
  if (weight_bits == 0) return {};
  WeightStore store;
  for (const std::string& name : matrices) {
    const Tensor* matrix = model.net.StoredValue(name);
    if (head.contains(name) || matrix == nullptr || matrix->dtype() != DType::kFloat32 ||
        !FitsBlocks(*matrix))
      continue;
    SCULL_ASSIGN_OR_RETURN(blocks[name],
                           WithContext(ToBlocks(*matrix, weight_bits, store, SourceOf(*matrix)),
                                       Text("the weight '", name, "'")));
  }
  model.net.notes.push_back(
      Text(blocks.size(), " frozen matrices are held in blocks of ", weight_bits, " bits"));
  return {};
}

Builder::Guard ImportedNet::SupplyFrozenLayers(const Builder& builder) const {
  if (head.empty() && blocks.empty()) return Builder::Guard([] {});
  Editor editor(builder);
  const size_t prefix = editor.scope().empty() ? 0 : editor.scope().size() + 1;
  return editor.SupplyState([this, builder, prefix](const VarDesc& state, const Initializer& own) {
    Builder into = builder;
    const auto in_root = into.InRootScope();
    const std::string name = state.name.substr(std::min(prefix, state.name.size()));
    if (blocks.contains(name)) return DeclareBlocks(into, state.name, blocks.at(name));
    const Ints dims = ToInts(state.type.shape);
    if (state.trainable) return into.Parameter(state.name, dims, own, state.type.dtype);
    Var declared = into.State(state.name, dims, own, state.type.dtype);
    if (head.contains(name)) MarkAsHead(declared);
    return declared;
  });
}

}  // namespace scull
