// A frozen plan as the text of a bundle.
#pragma once

#include <string>
#include <string_view>

#include "scull/io/bundle/frozen_plan.h"

namespace scull::bundling {

struct Source {
  std::string declaration;
  std::string header;
  std::string code;       // C++ that includes the header, and embeds the constants from NAME.bin.
  std::string constants;  // Weights and the kernels' parameters.
  size_t memory_bytes = 0;
};

Source PrintPlan(const FrozenPlan& frozen, const ModelInfo& info, const BundleOptions& options);

// `text` with whatever C would not take in a name replaced.
std::string Identifier(std::string_view text);

}  // namespace scull::bundling
