#include "scull/io/formats/huggingface/model/model_parts.h"

namespace scull {

bool ModelParts::Replaces(const std::string& name) const {
  return head.task != folder->traits.task ||
         (head.new_outputs > 0 && name.starts_with(traits.last_layer + "."));
}

TensorMap ModelParts::Adapter() const {
  TensorMap adapter = folder->head_adapter;
  std::erase_if(adapter, [&](const auto& weight) { return Replaces(weight.first); });
  for (const auto& [name, weight] : folder->body_adapter) adapter[BodyPrefix() + name] = weight;
  return adapter;
}

}  // namespace scull
