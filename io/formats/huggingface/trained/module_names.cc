#include "scull/io/formats/huggingface/trained/module_names.h"

#include <utility>
#include <vector>

#include "absl/strings/str_replace.h"

namespace scull {
namespace {

using Renamings = std::vector<std::pair<std::string, std::string>>;

// Each has a part of a stored name, and then what stands for it in the module's.
Renamings RenamingsOf(const std::string& model_type) {
  if (model_type != "vit" && model_type != "dinov2") return {};
  Renamings renamings = {{".attention.attention.query.", ".attention.q_proj."},
                         {".attention.attention.key.", ".attention.k_proj."},
                         {".attention.attention.value.", ".attention.v_proj."},
                         {".attention.output.dense.", ".attention.o_proj."}};
  if (model_type == "dinov2") {
    renamings.emplace_back(".mlp.weights_out.", ".mlp.down_proj.");
  } else {
    renamings.emplace_back("encoder.layer.", "layers.");
    renamings.emplace_back(".intermediate.dense.", ".mlp.fc1.");
    renamings.emplace_back(".output.dense.", ".mlp.fc2.");
  }
  return renamings;
}

}  // namespace

std::string ModuleName(const std::string& model_type, const std::string& stored_name) {
  return absl::StrReplaceAll(stored_name, RenamingsOf(model_type));
}

std::string StoredName(const std::string& model_type, const std::string& module_name) {
  Renamings renamings = RenamingsOf(model_type);
  for (auto& [stored, module] : renamings) std::swap(stored, module);
  return absl::StrReplaceAll(module_name, renamings);
}

}  // namespace scull
