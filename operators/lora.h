// Low-rank adaptation (LoRA) leaves a linear layer's weight W as it is, and trains two narrow
// matrices beside it. The layer then gives x W^T + ((dropout(x) A^T) * alpha / rank) B^T. The
// options and the names have the meanings that PEFT gives them. docs/reference/lora.md has the
// rules, and io/adapters.h merges a trained adapter into its weights.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "scull/operators/options.h"

namespace scull {

struct Graph;  // See framework/ir/graph.h.

// The names of a layer's A, of [rank, inputs], and its B, of [outputs, rank], end in these.
inline constexpr char kLoraAEnding[] = ".lora_A.weight";
inline constexpr char kLoraBEnding[] = ".lora_B.weight";

struct LoraOptions {
  SCULL_OPTIONS((int64_t, rank, 16, "The width of each adapter."),
                (std::optional<double>, alpha, {},
                 "Scales the adapter by alpha / rank; twice the rank."),
                (double, dropout, 0, "The rate of dropout on an adapter's input."));
  // Patterns (see MatchesPattern) for the layers' names, or for their last parts, such as "q_proj".
  // With none, every linear layer but the head is adapted. Fields() does not list this.
  std::vector<std::string> targets = {};

  double Alpha() const { return alpha.value_or(2 * static_cast<double>(rank)); }
  double Scale() const { return Alpha() / static_cast<double>(rank); }
};

// Until the guard goes, each targeted product with a stored weight gets an adapter, and that weight
// is frozen. The caller freezes the rest; no pattern freezes an adapter. Use it in every mode. When
// the guard goes, a target that has matched no layer fails the builder.
//
// These get no adapter:
// - lm_head, and a table that is also looked up, as tied embeddings are.
// - A classifier, which trains whole even if it was frozen. That is the head of an imported model,
//   or a layer in a scope called "classifier", "score" or "head".
// - A new layer, which trains whole. That is one that is not frozen, and follows one that is.
// - A layer in the body of a loop or a branch.
// A layer that has an adapter already keeps it, which must have this rank and alpha.
Builder::Guard Lora(const Builder& builder, const LoraOptions& options = {});

// As Lora, for an adapter that has been trained. Exactly the layers that `weights` has an A and a B
// for are adapted, and start from those. Their names are within the builder's present scope.
Builder::Guard StoredLora(const Builder& builder, const LoraOptions& options, TensorMap weights,
                          bool trains);

// Whether this is the name of an A or a B.
bool IsLoraWeight(const std::string& name);

// One use of an adapted layer.
struct AdaptedProduct {
  int product = -1;  // The index of the value that the layer would give without its adapter.
  std::string a, b;  // The names of the two states.
  // Whether this use is of the transposed weight, as the second half of a tied autoencoder's is.
  // The input then passes through B, and after that through A.
  bool is_reversed = false;
  int64_t rank = 0;
  float scale = 0;
};

// No value unless `value` is the sum of a product and its adapter.
std::optional<AdaptedProduct> AdaptedProductAt(const Graph& graph, int value);

}  // namespace scull
