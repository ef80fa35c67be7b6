#include "scull/io/formats/import/support.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "scull/io/formats/rules/families.h"

namespace scull {
namespace {

absl::Status CheckInputCount(const NetNode& node, const Rule& rule) {
  int count = static_cast<int>(node.inputs.size());
  while (count > 0 && node.inputs[count - 1].empty()) --count;
  if (count < rule.least_inputs || count > rule.most_inputs) {
    return InvalidArgument("it has ", count, " inputs, expected ",
                           count < rule.least_inputs ? "at least " : "at most ",
                           count < rule.least_inputs ? rule.least_inputs : rule.most_inputs);
  }
  for (int i = 0; i < rule.least_inputs; ++i) {
    if (node.inputs[i].empty()) return InvalidArgument("its input ", i, " is left out");
  }
  return {};
}

absl::Status CheckAttributes(const NetNode& node, const Rule& rule) {
  const Strings known = absl::StrSplit(rule.attributes, ' ');
  for (const auto& [name, attr] : node.attrs) {
    if (std::ranges::count(known, name) == 0) return Unsupported("the attribute '", name, "'");
  }
  return {};
}

// `advice` is the way out, or "".
absl::Status CheckNodes(const std::vector<const NetNode*>& nodes, std::string advice) {
  std::map<std::string, std::vector<const NetNode*>> missing;
  absl::Status first_fault;
  for (const NetNode* node : nodes) {
    if (!node->unsupported.empty()) {
      first_fault.Update(WithContext(absl::UnimplementedError(node->unsupported), Describe(*node)));
    } else if (const Rule* rule = FindRule(node->type)) {
      first_fault.Update(WithContext(CheckAttributes(*node, *rule), Describe(*node)));
    } else {
      missing[node->type].push_back(node);
    }
  }
  if (missing.empty()) return first_fault;

  Strings items;
  for (const auto& [type, uses] : missing) {
    items.push_back(Text(type, " in '", uses[0]->name, "'",
                         uses.size() > 1 ? Text(" and ", uses.size() - 1, " more") : ""));
    if (type.starts_with("com.microsoft."))
      advice = "use the model as it was before ONNX Runtime optimised it";
  }
  return absl::UnimplementedError(Text("these ops are not supported",
                                       advice.empty() ? "" : Text(" (", advice, ")"), ": ",
                                       absl::StrJoin(items, "; ")));
}

}  // namespace

absl::Status CheckInputCounts(const Net& net) {
  absl::Status first_fault;
  ForEachNode(net, [&](const NetNode& node) {
    if (const Rule* rule = FindRule(node.type))
      first_fault.Update(WithContext(CheckInputCount(node, *rule), Describe(node)));
  });
  return first_fault;
}

absl::Status CheckSupported(const std::vector<const NetNode*>& nodes) {
  return CheckNodes(nodes, "a job can stop before them, with model.head.from or model.output");
}

absl::Status CheckAnyPartIsSupported(const Net& net) {
  std::set<std::string> out_of_reach;
  const auto is_out_of_reach = [&](const std::string& name) { return out_of_reach.contains(name); };
  std::vector<const NetNode*> nodes;
  for (const NetNode& node : net.nodes) {
    if (std::ranges::none_of(ValuesRead(node), is_out_of_reach) && CheckSupported({&node}).ok())
      return {};
    out_of_reach.insert(node.outputs.begin(), node.outputs.end());
    nodes.push_back(&node);
  }
  return CheckNodes(nodes, "");
}

}  // namespace scull
