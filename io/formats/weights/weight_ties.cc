// Undoes what exporters do to weights that are equal or shared.
//
// Exporters store equal tensors once, so the layers of an untrained model seem to share weights.
// They also store a transposed copy of a weight for each use, so shared weights seem separate.
#include <algorithm>
#include <vector>

#include "absl/strings/str_split.h"
#include "scull/framework/builder.h"
#include "scull/io/formats/weights/weight_evidence.h"
#include "scull/io/formats/weights/weight_steps.h"
#include "scull/io/formats/weights/weight_traits.h"

namespace scull {
namespace {

// Whether `a` is `b` with its last two axes swapped.
bool IsTransposeOf(const Tensor& a, const Tensor& b) {
  if (b.rank() < 2 || a.dtype() != b.dtype()) return false;
  Ints dims = b.dims();
  const int64_t rows = dims.end()[-2], columns = dims.back();
  std::swap(dims.end()[-2], dims.back());
  if (a.dims() != dims || b.size() != rows * columns) return false;
  for (int64_t i = 0; i < b.size(); ++i) {
    if (a.At(i % columns * rows + i / columns) != b.At(i)) return false;
  }
  return true;
}

// Whether `later` is another call of the module that `first` is in. TorchScript's exporter numbers
// the later calls, so that "block.norm" becomes "block_1.norm" or "block.norm_1".
bool IsLaterCall(const NetNode& first, const NetNode& later, const Net& net) {
  if (first.name == later.name) return true;
  const Strings parts = absl::StrSplit(first.name, '.');
  const Strings later_parts = absl::StrSplit(later.name, '.');
  const auto is_numbered = [](const std::string& part, const std::string& later_part) {
    return later_part == part ||
           (later_part.starts_with(part + "_") &&
            later_part.find_first_not_of("0123456789", part.size() + 1) == std::string::npos);
  };
  return net.torch.is_traced && std::ranges::equal(parts, later_parts, is_numbered);
}

// No value unless the exporter recorded the parameters of both nodes.
std::optional<bool> TookSameParameter(const NetNode& a, const NetNode& b) {
  if (!a.torch_call || !b.torch_call) return std::nullopt;
  const Strings &of_a = a.torch_call->parameters, &of_b = b.torch_call->parameters;
  if (of_a.empty() || of_b.empty()) return std::nullopt;
  return std::ranges::find_first_of(of_a, of_b) != of_a.end();
}

class TieSettler {
 public:
  TieSettler(Net& net, const ImportOptions& options)
      : net_(net), options_(options), is_as_traced_(IsAsTraced(net)) {
    if (options.parameters) listed_.insert(options.parameters->begin(), options.parameters->end());
  }

  absl::StatusOr<Ties> Settle() && {
    CopyAliases();
    TieTransposedTables();
    TieTransposedFilters();
    TieRepeatedCalls();
    if (!stand_ins_.empty()) {
      std::ranges::move(stand_ins_, std::back_inserter(net_.nodes));
      SCULL_RETURN_IF_ERROR(SortNodes(net_));
    }
    SCULL_RETURN_IF_ERROR(Untie());
    return std::move(ties_);
  }

 private:
  struct Reader {
    NetNode* node;
    size_t slot;
  };

  void Copy(const std::string& from, const std::string& to) {
    net_.weights[to] = net_.weights[from];
    ties_.originals[to] = from;
  }

  // An Identity of a weight is how TorchScript's exporter stores a second, equal weight.
  void CopyAliases() {
    for (NetNode& node : net_.nodes) {
      if (node.type != "Identity" || node.inputs.size() != 1 || node.outputs.size() != 1) continue;
      if (net_.StoredValue(node.inputs[0]) == nullptr) continue;
      Copy(node.inputs[0], node.outputs[0]);
      node.type.clear();
    }
    std::erase_if(net_.nodes, [](const NetNode& node) { return node.type.empty(); });
  }

  // Null unless it is a stored float weight whose values tell it from others.
  const Tensor* Distinctive(const std::string& name) const {
    const auto found = net_.weights.find(name);
    if (found == net_.weights.end()) return nullptr;
    const NetWeight& weight = found->second;
    const bool is_plain = weight.initializer || !IsFloatWeight(weight) || IsOnesOrZeros(weight);
    return is_plain ? nullptr : &weight.value;
  }

  // The first of `candidates` whose transpose is the weight `name`, or null.
  const std::string* TransposeAmong(const Strings& candidates, const std::string& name) const {
    const Tensor* value = Distinctive(name);
    if (value == nullptr || std::ranges::count(candidates, name) > 0) return nullptr;
    const auto found = std::ranges::find_if(candidates, [&](const std::string& candidate) {
      return Distinctive(candidate) != nullptr && IsTransposeOf(*value, *Distinctive(candidate));
    });
    return found == candidates.end() ? nullptr : &*found;
  }

  void ReplaceByTranspose(const NetNode& reader, const std::string& name,
                          const std::string& original) {
    Ints order = AxisRange(0, net_.weights.at(name).value.rank());
    std::swap(order.end()[-2], order.back());
    net_.weights.erase(name);
    stand_ins_.push_back({"Transpose", reader.name, {original}, {name}, {{"perm", order}}});
  }

  // A last layer that shares the embedding table reads a transposed copy of it.
  void TieTransposedTables() {
    Strings tables;
    for (const NetNode& node : net_.nodes) {
      if (node.type == "Gather" && Distinctive(node.inputs[0]) != nullptr)
        tables.push_back(node.inputs[0]);
      if (node.type != "MatMul") continue;
      const std::string& factor = node.inputs[1];
      if (const std::string* table = TransposeAmong(tables, factor)) {
        net_.notes.push_back(
            Text("'", factor, "' is the transpose of '", *table, "', which takes its place"));
        ReplaceByTranspose(node, factor, *table);
      }
    }
  }

  // A filter that is standardised by batch norm has its mean and variance taken from a transposed
  // copy, which must follow the filter as that trains.
  void TieTransposedFilters() {
    Strings filters;
    for (const NetNode& node : net_.nodes) {
      if (node.type == "BatchNormalization" && Distinctive(node.inputs[0]) != nullptr &&
          (!options_.parameters || listed_.contains(node.inputs[0])))
        filters.push_back(node.inputs[0]);
    }
    for (const NetNode& node : net_.nodes) {
      if (node.type != "ReduceMean") continue;
      if (const std::string* filter = TransposeAmong(filters, node.inputs[0]))
        ReplaceByTranspose(node, node.inputs[0], *filter);
    }
  }

  // Each call of a linear layer reads a transposed copy of the weight that is its own.
  void TieRepeatedCalls() {
    if (!net_.torch.is_traced && net_.torch.parameters.empty()) return;
    std::vector<const NetNode*> first_calls;
    for (const NetNode& node : net_.nodes) {
      if (node.type != "MatMul" || Distinctive(node.inputs[1]) == nullptr) continue;
      const std::string& name = node.inputs[1];
      const auto first = std::ranges::find_if(first_calls, [&](const NetNode* other) {
        const Tensor* value = Distinctive(other->inputs[1]);
        return value != nullptr && *value == *Distinctive(name) &&
               TookSameParameter(*other, node).value_or(IsLaterCall(*other, node, net_));
      });
      // A weight that has its own name in the model is no copy.
      const bool is_folded =
          net_.torch.is_traced ? name.starts_with("onnx::") : !net_.torch.parameters.contains(name);
      if (first == first_calls.end() || !is_folded || listed_.contains(name)) {
        first_calls.push_back(&node);
      } else if (name != (*first)->inputs[1]) {
        net_.weights.erase(name);
        ties_.repeats.insert(name);
        stand_ins_.push_back({"Identity", node.name, {(*first)->inputs[1]}, {name}});
      }
    }
  }

  // The distinctive weights of the node's layer: its own, and for a bias those of its product.
  Strings LayerWeights(const NetNode& node) const {
    Strings names = node.inputs;
    for (const std::string& input : node.inputs) {
      const auto product = products_.find(input);
      if (node.type == "Add" && product != products_.end())
        std::ranges::copy(product->second, std::back_inserter(names));
    }
    std::erase_if(names, [&](const std::string& name) {
      return Distinctive(name) == nullptr || IsUniform(net_.weights.at(name));
    });
    return names;
  }

  // Whether two nodes that read one stored tensor read one weight of the model.
  bool MeanSameWeight(const NetWeight& weight, const NetNode& first, const NetNode& later) const {
    if (const std::optional<bool> recorded = TookSameParameter(first, later)) return *recorded;
    if (is_as_traced_ || weight.trainable || !IsUniform(weight) || IsLaterCall(first, later, net_))
      return true;
    const Strings of_first = LayerWeights(first), of_later = LayerWeights(later);
    return std::ranges::find_first_of(of_first, of_later) != of_first.end();
  }

  // For each reader, the first one that means the same weight of the model.
  std::vector<size_t> GroupsOf(const std::string& name, const std::vector<Reader>& readers) const {
    const NetWeight& weight = net_.weights.at(name);
    const auto is_reduction = [](const Reader& r) { return r.node->type.starts_with("Reduce"); };
    const bool is_literal = weight.value.size() == 1 && !net_.torch.parameters.contains(name);
    // A filter that is standardised has several readers, of which one is a reduction.
    const bool stays_whole = is_literal || weight.initializer || weight.was_node ||
                             net_.torch.buffers.contains(name) ||
                             std::ranges::any_of(readers, is_reduction);
    std::vector<size_t> groups(readers.size()), leaders;
    for (size_t i = 0; i < readers.size() && !stays_whole; ++i) {
      const auto& [node, slot] = readers[i];
      if (IsStatisticSlot(*node, slot) || IgnoresValues(*node, slot)) continue;
      const auto leader = std::ranges::find_if(leaders, [&](size_t other) {
        return MeanSameWeight(weight, *readers[other].node, *readers[i].node);
      });
      const size_t group = leader == leaders.end() ? leaders.emplace_back(i) : *leader;
      // The first group keeps the stored tensor, whichever reader leads it.
      groups[i] = group == leaders[0] ? 0 : group;
    }
    return groups;
  }

  // Gives the reader the copy with that number, which is made when it is first needed.
  std::string Redirect(const std::string& name, size_t number, const Reader& reader) {
    std::string copy = Text(name, "@", number);
    while (net_.weights.contains(copy) && !ties_.originals.contains(copy)) copy += '_';
    Copy(name, copy);
    reader.node->inputs[reader.slot] = copy;
    return copy;
  }

  // Gives every reader but the first a copy of its own, as an `untie` pattern asks.
  void SplitAll(const std::string& name, const std::vector<Reader>& readers) {
    for (size_t i = 1; i < readers.size(); ++i) {
      const std::string copy = Redirect(name, i, readers[i]);
      ties_.requested.insert(copy);
      if (net_.torch.parameters.contains(name)) net_.torch.parameters.insert(copy);
    }
  }

  // Statistics are always split, unless they look like those of one trained layer used twice.
  void SplitStatistics(const std::string& name, const std::vector<Reader>& readers) {
    const auto is_statistic = [](const Reader& r) { return IsStatisticSlot(*r.node, r.slot); };
    const auto is_like_first = [&](const Reader& r) {
      return is_statistic(r) && r.slot == readers[0].slot;
    };
    if (!IsOnesOrZeros(net_.weights[name]) && std::ranges::all_of(readers, is_like_first)) return;
    // If no other reader keeps the stored tensor, the first does.
    for (size_t i = std::ranges::all_of(readers, is_statistic) ? 1 : 0; i < readers.size(); ++i) {
      if (is_statistic(readers[i])) Redirect(name, i, readers[i]);
    }
  }

  // Gives a copy to each group of readers that meant another weight of the model than the first
  // did.
  void SplitMerged(const std::string& name, const std::vector<Reader>& readers) {
    const std::vector<size_t> groups = GroupsOf(name, readers);
    for (size_t i = 0; i < readers.size(); ++i) {
      if (groups[i] == 0) continue;
      const std::optional<TorchCall>& call = readers[i].node->torch_call;
      const bool is_parameter =
          call && net_.torch.parameters.contains(name) && TookLostParameter(*call, net_);
      const std::string copy = Redirect(name, groups[i], readers[i]);
      ties_.inferred.insert(copy);
      if (is_parameter) net_.torch.parameters.insert(copy);
    }
  }

  absl::Status Untie() {
    std::map<std::string, std::vector<Reader>> readers;
    ForEachNode(net_, [&](NetNode& node) {
      if (IsProduct(node) && !node.outputs.empty()) products_[node.outputs[0]] = node.inputs;
      for (size_t slot = 0; slot < node.inputs.size(); ++slot) {
        const auto weight = net_.weights.find(node.inputs[slot]);
        if (weight != net_.weights.end() && IsFloatWeight(weight->second))
          readers[weight->first].push_back({&node, slot});
      }
    });
    std::set<std::string> unused(options_.untie.begin(), options_.untie.end());
    for (const auto& [name, list] : readers) {
      if (list.size() < 2) continue;
      bool is_requested = false;
      for (const std::string& pattern : options_.untie) {
        if (!MatchesPattern(name, pattern) &&
            !MatchesPattern(AliasOf(*list[0].node, list[0].slot), pattern))
          continue;
        is_requested = true;
        unused.erase(pattern);
      }
      if (is_requested) {
        SplitAll(name, list);
      } else {
        SplitStatistics(name, list);
        SplitMerged(name, list);
      }
    }
    if (unused.empty()) return {};
    return InvalidArgument("the untie pattern '", *unused.begin(),
                           "' matches no weight that several nodes read");
  }

  Net& net_;
  const ImportOptions& options_;
  const bool is_as_traced_;
  std::set<std::string> listed_;             // The options' parameters.
  std::map<std::string, Strings> products_;  // The inputs of each product, by its output.
  std::vector<NetNode> stand_ins_;           // They compute the weights that were removed.
  Ties ties_;
};

}  // namespace

absl::StatusOr<Ties> SettleTies(Net& net, const ImportOptions& options) {
  return TieSettler(net, options).Settle();
}

}  // namespace scull
