#include "scull/estimator/config/model/layer_block.h"

#include <algorithm>
#include <map>

namespace scull {
namespace {

// This word stands in place of the default of an argument that must be given.
constexpr char kRequired[] = "required";

using Arguments = std::map<std::string, const ConfigNode*>;

// Replaces each `$argument` below `node`. `budget` counts the nodes that may still be copied, since
// arguments can hold arguments, and so could double at each level.
absl::Status Substitute(ConfigNode& node, const Arguments& arguments, int64_t& budget) {
  if (!node.is_scalar() || !node.text.starts_with('$')) {
    for (ConfigNode& child : node.children)
      SCULL_RETURN_IF_ERROR(Substitute(child, arguments, budget));
    return {};
  }
  const std::string name = node.text.substr(1);
  const auto found = arguments.find(name);
  if (found == arguments.end())
    return node.Error("the block has no argument '", name, "'",
                      DidYouMean(name, NamesOf(arguments)));
  for (std::vector pending = {found->second}; !pending.empty(); --budget) {
    const ConfigNode* next = pending.back();
    pending.pop_back();
    for (const ConfigNode& child : next->children) pending.push_back(&child);
  }
  if (budget < 0) return node.Error("the block's arguments are too large");
  // It takes the value's place too, since a bad value is the fault of whoever gave it.
  node.Replace(*found->second);
  return {};
}

}  // namespace

const std::vector<std::string>& LayerKeys() {
  static const std::vector<std::string> keys = {"name",   "input", "inputs",
                                                "repeat", "share", "train_only"};
  return keys;
}

absl::Status CheckBlocks(ConfigNode& blocks, const Catalogue& catalogue) {
  if (!blocks.is_map() && !blocks.is_null()) return blocks.Expected("a map of names to blocks");
  for (ConfigNode& block : blocks.children) {
    if (catalogue.layers.entries().contains(block.key))
      return block.Error("a layer has this name already");
    if (!block.is_map()) return block.Expected("a map with 'layers'");
    SCULL_RETURN_IF_ERROR(block.CheckKeys({"layers", "arguments", "inputs", "output"}));
    if (!block["layers"].is_list() || block["layers"].children.empty())
      return block.Error("needs a list of 'layers'");
    ConfigNode& arguments = block.Child("arguments");
    if (!arguments.is_map() && !arguments.is_null())
      return arguments.Expected("a map of names to defaults");
    for (ConfigNode& argument : arguments.children) {
      if (argument.is_null()) argument.Set(kRequired);
      if (argument.key == "type" || std::ranges::count(LayerKeys(), argument.key) > 0) {
        return argument.Error("every layer has this key, so an argument needs another name");
      }
    }
  }
  return {};
}

absl::StatusOr<LayerBlock> InstantiateBlock(const ConfigNode& definition, const ConfigNode& use) {
  Arguments arguments;
  for (const ConfigNode& argument : definition["arguments"].children)
    arguments[argument.key] = &argument;
  std::vector<std::string> keys = NamesOf(arguments);
  keys.insert(keys.end(), LayerKeys().begin(), LayerKeys().end());
  keys.emplace_back("type");
  SCULL_RETURN_IF_ERROR(use.CheckKeys(keys));
  for (const ConfigNode& value : use.children) {
    if (arguments.contains(value.key) && !value.is_null()) arguments[value.key] = &value;
  }
  for (const auto& [name, value] : arguments) {
    if (value->is_scalar() && value->text == kRequired)
      return use.Error("block '", definition.key, "' needs the argument '", name, "'");
  }

  LayerBlock block{{}, definition["layers"], definition["output"]};
  int64_t budget = 100'000;
  SCULL_RETURN_IF_ERROR(Substitute(block.layers, arguments, budget));
  ConfigNode inputs = definition["inputs"];
  if (inputs.is_null()) inputs.Set("input");
  inputs.WrapInList();
  for (const ConfigNode& input : inputs.children) {
    SCULL_ASSIGN_OR_RETURN(const std::string name, input.AsString());
    if (std::ranges::count(block.inputs, name) > 0)
      return input.Error("'", name, "' is listed twice");
    block.inputs.push_back(name);
  }
  return block;
}

}  // namespace scull
