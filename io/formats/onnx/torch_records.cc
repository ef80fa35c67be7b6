#include "scull/io/formats/onnx/torch_records.h"

#include <vector>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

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

TorchModel ReadTorchModel(const onnx::Model& model) {
  TorchModel torch;
  const std::string signature =
      ValueOf(model.graph().metadata_props(), "pkg.torch.export.ExportedProgram.graph_signature");
  const std::vector<std::string> lines = absl::StrSplit(signature, '\n');
  for (const std::string& line : lines) {
    // A line reads "p_fc_weight: PARAMETER target='fc.weight'".
    const std::vector<std::string> words =
        absl::StrSplit(line, absl::ByAnyChar(": '"), absl::SkipEmpty());
    if (words.size() < 4 || words[2] != "target=") continue;
    if (words[1] == "PARAMETER") {
      torch.parameters.insert(words[3]);
      torch.placeholders[words[0]] = words[3];
    } else if (words[1] == "BUFFER" || words[1] == "CONSTANT_TENSOR") {
      torch.buffers.insert(words[3]);
    }
  }
  torch.is_traced = model.producer_name() == "pytorch" && torch.parameters.empty();
  return torch;
}

std::optional<TorchCall> ReadTorchCall(const onnx::Node& node, const TorchModel& torch) {
  // It ends in "(args = (%x, %p_fc_weight, %p_fc_bias), kwargs = {})".
  const std::string text = ValueOf(node.metadata_props(), "pkg.torch.onnx.fx_node");
  if (text.empty() || torch.parameters.empty()) return std::nullopt;
  const std::string scope = ScopeOf(node);
  TorchCall call{.module = scope == node.name() ? "" : scope};
  const std::vector<std::string> words =
      absl::StrSplit(text, absl::ByAnyChar("%,()[]{} "), absl::SkipEmpty());
  for (const std::string& word : words) {
    if (torch.placeholders.contains(word)) call.parameters.push_back(torch.placeholders.at(word));
  }
  return call;
}

}  // namespace scull
