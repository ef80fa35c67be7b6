#include "scull/io/formats/onnx/torch_records.h"

#include <vector>

#include "absl/strings/str_split.h"
#include "scull/io/formats/onnx/names.h"

namespace scull {
namespace {

// Empty if there is no such key.
std::string ValueOf(const google::protobuf::RepeatedPtrField<onnx::Entry>& entries,
                    std::string_view key) {
  for (const onnx::Entry& entry : entries) {
    if (entry.key() == key) return entry.value();
  }
  return "";
}

}  // namespace

TorchRecords::TorchRecords(const onnx::Model& model) {
  const std::string signature =
      ValueOf(model.graph().metadata_props(), "pkg.torch.export.ExportedProgram.graph_signature");
  const std::vector<std::string> lines = absl::StrSplit(signature, '\n');
  for (const std::string& line : lines) {
    // A line reads "p_fc_weight: PARAMETER target='fc.weight'".
    const std::vector<std::string> words =
        absl::StrSplit(line, absl::ByAnyChar(": '"), absl::SkipEmpty());
    if (words.size() < 4 || words[2] != "target=") continue;
    if (words[1] == "PARAMETER") {
      model_.parameters.insert(words[3]);
      parameter_names_[words[0]] = words[3];
    } else if (words[1] == "BUFFER" || words[1] == "CONSTANT_TENSOR") {
      model_.buffers.insert(words[3]);
    }
  }
  model_.is_traced = model.producer_name() == "pytorch" && model_.parameters.empty();
}

std::optional<TorchCall> TorchRecords::CallOf(const onnx::Node& node) const {
  // It ends in "(args = (%x, %p_fc_weight, %p_fc_bias), kwargs = {})".
  const std::string text = ValueOf(node.metadata_props(), "pkg.torch.onnx.fx_node");
  if (text.empty() || model_.parameters.empty()) return std::nullopt;
  const std::string scope = ScopeOf(node);
  TorchCall call{.module = scope == node.name() ? "" : scope};
  const std::vector<std::string> words =
      absl::StrSplit(text, absl::ByAnyChar("%,()[]{} "), absl::SkipEmpty());
  for (const std::string& word : words) {
    if (const auto found = parameter_names_.find(word); found != parameter_names_.end())
      call.parameters.push_back(found->second);
  }
  return call;
}

}  // namespace scull
