#include "scull/io/formats/weights/weight_uses.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "scull/io/formats/weights/weight_evidence.h"
#include "scull/io/formats/weights/weight_steps.h"

namespace scull {
namespace {

using Use = ImportedWeight::Use;

bool IsFloatWeight(const ImportedWeight& weight) {
  return !weight.type || IsFloat(weight.type->dtype);
}

void IndexFloats(SettledNet& settled) {
  settled.index.clear();
  for (size_t i = 0; i < settled.weights.size(); ++i) {
    if (IsFloatWeight(settled.weights[i])) settled.index[settled.weights[i].name] = i;
  }
}

// Takes back the copies that proved needless: constants that were split from a constant, and
// parameters that the options' list leaves out.
void RejoinCopies(const Ties& ties, const ImportOptions& options, SettledNet& settled) {
  const auto is_learned = [&](const std::string& name) {
    return settled.Find(name) != nullptr && settled.Find(name)->use != Use::kConstant;
  };
  std::set<std::string> needless;
  for (const std::string& copy : ties.inferred) {
    if (is_learned(copy) ? options.parameters && std::ranges::count(*options.parameters, copy) == 0
                         : !is_learned(ties.originals.at(copy)))
      needless.insert(copy);
  }
  ForEachNode(settled.net, [&](NetNode& node) {
    for (std::string& input : node.inputs) {
      if (needless.contains(input)) input = ties.originals.at(input);
    }
  });
  for (const std::string& copy : needless) settled.net.weights.erase(copy);
  std::erase_if(settled.weights,
                [&](const ImportedWeight& weight) { return needless.contains(weight.name); });
  IndexFloats(settled);
}

// Makes the listed weights the parameters, with any copies of them that `untie` asked for.
absl::Status UseOnlyListed(const Strings& parameters, const Ties& ties, SettledNet& settled) {
  Strings names;
  for (const auto& [name, place] : settled.index) {
    if (!settled.statistics.contains(name)) names.push_back(name);
  }
  for (const std::string& name : parameters) {
    if (!std::ranges::binary_search(names, name))
      return InvalidArgument("the listed parameter '", name, "' is no weight that can be trained",
                             DidYouMean(name, names));
  }
  const std::set<std::string> listed(parameters.begin(), parameters.end());
  for (ImportedWeight& weight : settled.weights) {
    if (settled.statistics.contains(weight.name)) continue;
    if (listed.contains(weight.name) ||
        (ties.requested.contains(weight.name) && listed.contains(weight.copy_of))) {
      if (weight.use != Use::kFrozen) weight.use = Use::kTrainable;
    } else {
      weight.use = Use::kConstant;
    }
  }
  return {};
}

// Calls `change` on each weight that matches. It returns whether the key applies to that weight.
absl::Status ForEachMatch(const char* key, const Strings& patterns, SettledNet& settled,
                          const std::function<bool(ImportedWeight&)>& change) {
  for (const std::string& pattern : patterns) {
    Strings names;
    bool matched = false;
    for (ImportedWeight& weight : settled.weights) {
      if (MatchesPattern(weight.name, pattern) || MatchesPattern(weight.alias, pattern)) {
        matched |= change(weight);
      } else {
        names.insert(names.end(), {weight.name, weight.alias});
      }
    }
    if (!matched)
      return InvalidArgument("the ", key, " pattern '", pattern, "' matches no weight",
                             DidYouMean(pattern, names));
  }
  return {};
}

// The exporter's list shows which parameters are in the file only as part of other tensors.
void NoteFoldedParameters(Net& net) {
  const Strings lost = FoldedParameters(net);
  if (lost.empty()) return;
  net.notes.push_back(Text(
      "parameters that are unused, or that the exporter folded into other tensors, which train "
      "in their place (optimize=False keeps them): ",
      QuotedList(lost, kNamesInReport)));
}

// Names the attributes of a TorchScript export that stay constant. Any of them may have been a
// parameter, so the list is not cut short.
void NoteConstantAttributes(SettledNet& settled) {
  Strings names;
  for (const std::string& name : TracedAttributes(settled.net)) {
    const ImportedWeight* weight = settled.Find(name);
    if (weight != nullptr && weight->use == Use::kConstant) names.push_back(Text("'", name, "'"));
  }
  if (names.empty()) return;
  settled.net.notes.push_back(
      Text("kept constant, though the file does not say whether they were parameters or buffers "
           "(model.train trains them): ",
           absl::StrJoin(names, ", ")));
}

}  // namespace

absl::StatusOr<SettledNet> SettleWeights(Net net, const ImportOptions& options) {
  RestoreBiases(net, options);
  NoteFoldedParameters(net);
  SCULL_ASSIGN_OR_RETURN(const Ties ties, SettleTies(net, options));
  SettledNet settled{.net = std::move(net), .repeats = ties.repeats};
  FindUses(settled);
  IndexFloats(settled);
  RejoinCopies(ties, options, settled);
  for (ImportedWeight& weight : settled.weights)
    weight.copy_of = ValueOr(ties.originals, weight.name);

  if (options.parameters) SCULL_RETURN_IF_ERROR(UseOnlyListed(*options.parameters, ties, settled));
  const auto train = [&](ImportedWeight& weight) {
    const bool can_train = IsFloatWeight(weight) && weight.use != Use::kQuantized &&
                           !settled.statistics.contains(weight.name);
    if (can_train) weight.use = Use::kTrainable;
    return can_train;
  };
  const auto freeze = [](ImportedWeight& weight) {
    if (weight.use == Use::kQuantized) weight.use = Use::kConstant;
    if (weight.use != Use::kConstant) weight.use = Use::kFrozen;
    return true;
  };
  SCULL_RETURN_IF_ERROR(ForEachMatch("train", options.train, settled, train));
  SCULL_RETURN_IF_ERROR(ForEachMatch("freeze", options.freeze, settled, freeze));
  NoteConstantAttributes(settled);
  return settled;
}

absl::Status CheckQuantizedAreFrozen(const SettledNet& model, const std::set<std::string>& needed) {
  Strings names;
  for (const ImportedWeight& weight : model.weights) {
    if (weight.use == Use::kQuantized && needed.contains(weight.name)) names.push_back(weight.name);
  }
  if (names.empty()) return {};
  return absl::FailedPreconditionError(
      Text("the model is quantised, and so these weights cannot train: ",
           QuotedList(names, kNamesInReport),
           "; import the float model, or set freeze to '*' to train only new layers"));
}

}  // namespace scull
