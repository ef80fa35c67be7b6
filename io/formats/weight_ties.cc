#include "scull/io/formats/weight_ties.h"

#include <algorithm>
#include <set>

#include "scull/framework/builder.h"
#include "scull/io/formats/weight_traits.h"

namespace scull {
namespace {

bool IsTransposeOf(const Tensor& a, const Tensor& b) {
  if (b.rank() != 2 || a.dtype() != b.dtype() || a.dims() != Ints{b.dims()[1], b.dims()[0]})
    return false;
  const int64_t rows = b.dims()[0], columns = b.dims()[1];
  for (int64_t i = 0; i < b.size(); ++i) {
    if (a.At(i % columns * rows + i / columns) != b.At(i)) return false;
  }
  return true;
}

// Exporters fold the transpose of an embedding table that the last layer shares into a second
// tensor, which would then train apart from the table.
void TieTransposedTables(Net& net) {
  const auto stored = [&](const std::string& name) -> const NetWeight* {
    const auto found = net.weights.find(name);
    if (found == net.weights.end()) return nullptr;
    const NetWeight& weight = found->second;
    return weight.initializer || !IsFloatWeight(weight) || IsOnesOrZeros(weight) ? nullptr
                                                                                 : &weight;
  };
  Strings tables;
  std::vector<NetNode> transposes;
  for (const NetNode& node : net.nodes) {
    if (node.type == "Gather" && stored(node.inputs[0]) != nullptr)
      tables.push_back(node.inputs[0]);
    const NetWeight* factor = node.type == "MatMul" ? stored(node.inputs[1]) : nullptr;
    if (factor == nullptr || std::ranges::count(tables, node.inputs[1]) > 0) continue;
    const auto table = std::ranges::find_if(tables, [&](const std::string& name) {
      return IsTransposeOf(factor->value, net.weights.at(name).value);
    });
    if (table == tables.end()) continue;
    net.notes.push_back(
        Text("'", node.inputs[1], "' is the transpose of '", *table, "', which takes its place"));
    net.weights.erase(node.inputs[1]);
    transposes.push_back({"Transpose", node.name, {*table}, {node.inputs[1]}});
  }
  std::ranges::move(transposes, std::back_inserter(net.nodes));
}

// Splits merged tensors, and returns the original of each copy.
class Splitter {
 public:
  explicit Splitter(Net& net) : net_(net) {}

  // An Identity of a weight is how one exporter stores a second, equal weight.
  void CopyAliases(Net& net) {
    for (NetNode& node : net.nodes) {
      if (node.type != "Identity" || node.inputs.size() != 1 || node.outputs.size() != 1) continue;
      const auto weight = net_.weights.find(node.inputs[0]);
      if (weight == net_.weights.end() || weight->second.initializer) continue;
      Copy(node.inputs[0], node.outputs[0]);
      node.type.clear();
    }
    std::erase_if(net.nodes, [](const NetNode& node) { return node.type.empty(); });
  }

  // Statistics are always split, unless they look like those of one trained layer used twice.
  absl::Status Untie(const Strings& patterns) {
    struct Reader {
      NetNode* node;
      size_t slot;
    };
    std::map<std::string, std::vector<Reader>> readers;
    ForEachNode(net_, [&](NetNode& node) {
      for (size_t slot = 0; slot < node.inputs.size(); ++slot) {
        const auto weight = net_.weights.find(node.inputs[slot]);
        if (weight != net_.weights.end() && IsFloatWeight(weight->second))
          readers[weight->first].push_back({&node, slot});
      }
    });
    std::erase_if(readers, [](const auto& entry) { return entry.second.size() < 2; });
    std::set<std::string> unused(patterns.begin(), patterns.end());
    for (const auto& [name, list] : readers) {
      bool asked = false;
      for (const std::string& pattern : patterns) {
        if (!MatchesPattern(name, pattern) &&
            !MatchesPattern(AliasOf(*list[0].node, list[0].slot), pattern))
          continue;
        asked = true;
        unused.erase(pattern);
      }
      const auto is_statistic = [](const Reader& r) { return IsStatisticSlot(*r.node, r.slot); };
      const size_t first_slot = list[0].slot;
      const auto is_like_first = [&](const Reader& r) {
        return is_statistic(r) && r.slot == first_slot;
      };
      const bool merged =
          IsOnesOrZeros(net_.weights[name]) || !std::ranges::all_of(list, is_like_first);
      // The name stays with the first reader that keeps the tensor.
      const auto keeper = asked ? list.end() : std::ranges::find_if_not(list, is_statistic);
      for (auto reader = list.begin(); reader != list.end(); ++reader) {
        if (!(asked || (merged && is_statistic(*reader))) ||
            (keeper == list.end() && reader == list.begin()))
          continue;
        std::string copy = Text(name, "@", reader - list.begin());
        while (net_.weights.contains(copy)) copy += '_';
        Copy(name, copy);
        reader->node->inputs[reader->slot] = copy;
      }
    }
    if (unused.empty()) return {};
    return InvalidArgument("the untie pattern '", *unused.begin(),
                           "' matches no weight that several nodes read");
  }

  std::map<std::string, std::string> originals;

 private:
  void Copy(const std::string& from, const std::string& to) {
    net_.weights[to] = net_.weights[from];
    originals[to] = from;
  }

  Net& net_;
};

}  // namespace

absl::StatusOr<std::map<std::string, std::string>> SettleTies(Net& net, const Strings& untie) {
  Splitter splitter(net);
  splitter.CopyAliases(net);
  const size_t node_count = net.nodes.size();
  TieTransposedTables(net);
  if (net.nodes.size() > node_count) SCULL_RETURN_IF_ERROR(SortNodes(net));
  SCULL_RETURN_IF_ERROR(splitter.Untie(untie));
  return std::move(splitter.originals);
}

}  // namespace scull
