// The parts that several architectures share.
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>

#include "scull/io/formats/huggingface/architecture.h"

namespace scull {

using Activation = std::function<Var(const Var&)>;
// The activation that this setting names, as transformers spells them.
Activation ReadActivation(ModelSettings& config, const std::string& key, const std::string& usual);

// As PyTorch's embedding: the row of `padding_id` is used as it is stored, but is not trained.
Var TokenTable(const std::string& name, const Var& ids, int64_t rows, int64_t width,
               std::optional<int64_t> padding_id = {});
// The position of each token, from 0, as int64[1, length].
Var PositionsOf(const Var& ids);
// Positions as RoBERTa counts them: from `padding_id` + 1, with `padding_id` for the padding.
Var PositionsAfterPadding(const Var& ids, int64_t padding_id);
// Which keys a query may attend to, as bool[batch, 1, 1, length]. Absent if the mask is.
Var VisibleKeys(const Var& attention_mask);
// The first vector of [batch, length, width].
Var FirstToken(const Var& x);

struct SelfAttentionOptions {
  // The linear layers that give the query, the key and the value.
  std::array<std::string, 3> names = {"query", "key", "value"};
  int64_t heads = 1;
  bool bias = true;
  double dropout = 0;
  Var mask = {};  // As AttentionOptions::mask.
};
// Attention within [batch, length, width], without the linear layer after it.
Var SelfAttention(const Var& x, const SelfAttentionOptions& options);
// Reads the number of heads, which must divide the width.
int64_t ReadHeads(ModelSettings& config, const std::string& key, int64_t usual, int64_t width);

// In training, zeroes each whole row with probability `rate`, and scales the others up.
Var DropPath(const Var& x, double rate);

struct PatchOptions {
  int64_t width = 0;
  Ints patch_size = {}, image_size = {};  // One size, or the height and the width.
};
// Cuts images into patches, puts "cls_token" first and adds "position_embeddings", which are
// interpolated for an image of another size than the model's.
Var PatchTokens(const Var& pixels, const PatchOptions& options);
// The tokens after the first, laid out again as the image of patches that they came from.
Var PatchesAsImage(const Var& tokens, const Var& pixels, const PatchOptions& options);

}  // namespace scull
