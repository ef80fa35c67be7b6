// A block is a reusable list of layers with arguments, defined under `model.blocks`. These
// functions check the definitions and fill in the arguments of one use.
#pragma once

#include <string>
#include <vector>

#include "scull/estimator/config/syntax/node.h"
#include "scull/operators/catalogue.h"

namespace scull {

// The keys that any item of a list of layers may have, beside its type and options.
const std::vector<std::string>& LayerKeys();

// A block's definition with each `$argument` replaced.
struct LayerBlock {
  std::vector<std::string> inputs;
  ConfigNode layers;
  ConfigNode output;  // Null for the last layer.
};

// Checks the form of every definition; a block's layers are checked where it is used.
absl::Status CheckBlocks(ConfigNode& blocks, const Catalogue& catalogue);

// `use` is the list item that names the block and gives its arguments.
absl::StatusOr<LayerBlock> InstantiateBlock(const ConfigNode& definition, const ConfigNode& use);

}  // namespace scull
