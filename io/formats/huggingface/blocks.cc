#include "scull/io/formats/huggingface/blocks.h"

#include <algorithm>

#include "scull/io/formats/huggingface/patch_positions.h"

namespace scull {
namespace {

// The learned positions, for an image of that many patches down and across.
Var PatchPositions(Builder builder, const Dim& down, const Dim& across,
                   const PatchOptions& options) {
  const int64_t width = options.width;
  const int64_t rows = options.image_size.front() / options.patch_size.front();
  const int64_t columns = options.image_size.back() / options.patch_size.back();
  Var table =
      builder.Parameter("position_embeddings", {1, 1 + rows * columns, width}, NormalInit());
  if (!table.ok() || (down == rows && across == columns)) return table;
  if (!down.is_constant() || !across.is_constant())
    return builder.Fail("the images must have a fixed height and width");
  return ResampledPositions(table, {rows, columns}, {down.value(), across.value()});
}

}  // namespace

Activation ReadActivation(ModelSettings& config, const std::string& key, const std::string& usual) {
  const std::string name = config.String(key, usual);
  if (name == "gelu" || name == "gelu_python") return [](const Var& x) { return Gelu(x); };
  if (name == "gelu_new" || name == "gelu_pytorch_tanh" || name == "gelu_fast" ||
      name == "gelu_accurate")
    return [](const Var& x) { return Gelu(x, {.approximate = "tanh"}); };
  if (name == "quick_gelu") return [](const Var& x) { return x * Sigmoid(1.702 * x); };
  if (name == "relu") return [](const Var& x) { return Relu(x); };
  if (name == "relu6") return [](const Var& x) { return Clamp(x, {.min = 0, .max = 6}); };
  if (name == "silu" || name == "swish") return [](const Var& x) { return Swish(x); };
  if (name == "tanh") return [](const Var& x) { return Tanh(x); };
  if (name != "linear") config.Refuse(key, "an activation that Scull does not know");
  return [](const Var& x) { return x; };
}

Var TokenTable(const std::string& name, const Var& ids, int64_t rows, int64_t width,
               std::optional<int64_t> padding_id) {
  Var vectors = Embedding(name, ids, {.rows = rows, .units = width});
  if (!padding_id) return vectors;
  return Where(Unsqueeze(Equal(ids, *padding_id), -1), StopGradient(vectors), vectors);
}

Var PositionsOf(const Var& ids) { return Iota(ids.builder(), {1, ids.dim(1)}, 1); }

Var PositionsAfterPadding(const Var& ids, int64_t padding_id) {
  const Var counts = Cast(NotEqual(ids, padding_id), DType::kInt64);
  return CumSum(counts, 1) * counts + padding_id;
}

Var VisibleKeys(const Var& attention_mask) {
  if (!attention_mask) return {};
  return Reshape(NotEqual(attention_mask, 0), {attention_mask.dim(0), 1, 1, attention_mask.dim(1)});
}

Var FirstToken(const Var& x) { return Squeeze(Slice(x, 1, 0, 1), 1); }

Var SelfAttention(const Var& x, const SelfAttentionOptions& options) {
  if (!x.ok()) return x;
  const int64_t width = x.dim(2).value();
  const Ints swap_heads_and_length = {0, 2, 1, 3};
  Vars parts;
  for (const std::string& name : options.names) {
    const Var part = Linear(name, x, {.units = width, .bias = options.bias});
    const Shape by_head = {x.dim(0), x.dim(1), options.heads, width / options.heads};
    parts.push_back(Transpose(Reshape(part, by_head), swap_heads_and_length));
  }
  const Var attended = ScaledDotProductAttention(
      parts[0], parts[1], parts[2], {.mask = options.mask, .dropout = options.dropout});
  return Reshape(Transpose(attended, swap_heads_and_length), x.shape());
}

int64_t ReadHeads(ModelSettings& config, const std::string& key, int64_t usual, int64_t width) {
  const int64_t heads = config.Size(key, usual);
  if (width % heads != 0) config.Refuse(key, Text("which does not divide the width, ", width));
  return heads;
}

Var DropPath(const Var& x, double rate) {
  if (rate == 0 || !x.ok()) return x;
  Shape one_for_each_row(x.rank(), 1);
  one_for_each_row[0] = x.dim(0);
  return x * Dropout(BroadcastTo(x.builder().Scalar(1), one_for_each_row), rate);
}

Var PatchTokens(const Var& pixels, const PatchOptions& options) {
  Builder builder = pixels.builder();
  const Var patches = Conv2D(
      "patch_embeddings.projection", pixels,
      {.channels = options.width, .kernel = options.patch_size, .stride = options.patch_size});
  if (!patches.ok()) return patches;
  const Dim batch = patches.dim(0), down = patches.dim(2), across = patches.dim(3);
  const Var tokens =
      Reshape(Transpose(patches, {0, 2, 3, 1}), {batch, down * across, options.width});
  const Var first = builder.Parameter("cls_token", {1, 1, options.width}, NormalInit());
  const Var positions = PatchPositions(builder, down, across, options);
  return Concat({BroadcastTo(first, {batch, 1, options.width}), tokens}) + positions;
}

Var PatchesAsImage(const Var& tokens, const Var& pixels, const PatchOptions& options) {
  const Dim down = pixels.dim(2) / options.patch_size.front();
  const Dim across = pixels.dim(3) / options.patch_size.back();
  const Var patches = Slice(tokens, 1, 1, down * across);
  return Transpose(Reshape(patches, {tokens.dim(0), down, across, options.width}), {0, 3, 1, 2});
}

}  // namespace scull
