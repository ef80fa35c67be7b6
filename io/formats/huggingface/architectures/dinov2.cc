// DINOv2: a vision transformer that scales what each block adds, and may gate its hidden layers.
#include <cmath>

#include "scull/io/formats/huggingface/architectures/architectures.h"

namespace scull {
namespace {

struct Dinov2Body {
  Var Scaled(const std::string& name, const Var& x) const {
    const Var scale = x.builder().Parameter(name + ".lambda1", {patches.width}, ConstantInit(1));
    return DropPath(x * scale, drop_path);
  }

  Var Hidden(const Var& x) const {
    if (!is_gated) {
      const Var wide = activation(Linear("mlp.fc1", x, {.units = hidden}));
      return Linear("mlp.fc2", wide, {.units = patches.width});
    }
    // Two thirds of the width, rounded up to a multiple of 8, keep the number of weights alike.
    const int64_t half = (hidden * 2 / 3 + 7) / 8 * 8;
    const Vars parts =
        Split(Linear("mlp.weights_in", x, {.units = 2 * half}), {.axis = -1, .parts = 2});
    return Linear("mlp.weights_out", Swish(parts[0]) * parts[1], {.units = patches.width});
  }

  BodyOutputs operator()(const BodyInputs& in) const {
    Builder builder = in.pixel_values.builder();
    Var x;
    {
      const auto in_scope = builder.InScope("embeddings");
      x = Dropout(PatchTokens(in.pixel_values, patches), dropout);
    }
    for (int64_t layer = 0; layer < layers; ++layer) {
      const auto in_scope = builder.InScope(Text("encoder.layer.", layer));
      const Var attended = SelfAttention(LayerNorm("norm1", x, norm), attention);
      const Var mixed = Linear("attention.output.dense", attended, {.units = patches.width});
      x = Scaled("layer_scale1", Dropout(mixed, dropout)) + x;
      x = Scaled("layer_scale2", Hidden(LayerNorm("norm2", x, norm))) + x;
    }
    x = LayerNorm("layernorm", x, norm);
    return {x, {PatchesAsImage(x, in.pixel_values, patches)}};
  }

  PatchOptions patches;
  SelfAttentionOptions attention;
  int64_t hidden, layers;
  bool is_gated;
  Activation activation;
  LayerNormOptions norm;
  double dropout, drop_path;
};

Var FirstAndMeanPatch(const HeadInputs& in) {
  const Var& tokens = in.last_hidden_state;
  return Concat({FirstToken(tokens), ReduceMean(Slice(tokens, 1, 1, tokens.dim(1) - 1), {1})});
}

}  // namespace

Architecture Dinov2(ModelSettings& config) {
  // The first is only where the stored scales began, and the rest are for a backbone.
  config.Ignore({"layerscale_value", "apply_layernorm", "reshape_hidden_states", "use_mask_token"});
  const int64_t width = config.Size("hidden_size", 768);
  double ratio = config.Number("mlp_ratio", 4);
  if (constexpr double kLargestRatio = 1024; ratio <= 0 || ratio > kLargestRatio) {
    config.Refuse("mlp_ratio", Text("expected above 0 and up to ", kLargestRatio));
    ratio = 1;
  }
  const Dinov2Body body{
      .patches = {width, config.Sizes("patch_size", {14}), config.Sizes("image_size", {224})},
      .attention = {.names = {"attention.attention.query", "attention.attention.key",
                              "attention.attention.value"},
                    .heads = ReadHeads(config, "num_attention_heads", 12, width),
                    .bias = config.Flag("qkv_bias", true),
                    .dropout = config.Rate("attention_probs_dropout_prob", 0)},
      .hidden = static_cast<int64_t>(static_cast<double>(width) * ratio),
      .layers = config.Layers("num_hidden_layers", 12),
      .is_gated = config.Flag("use_swiglu_ffn", false),
      .activation = ReadActivation(config, "hidden_act", "gelu"),
      .norm = {.epsilon = config.Number("layer_norm_eps", 1e-6)},
      .dropout = config.Rate("hidden_dropout_prob", 0),
      .drop_path = config.Rate("drop_path_rate", 0)};
  return {.body_name = "dinov2",
          .class_name = "Dinov2",
          .width = width,
          .image_channels = config.Size("num_channels", 3),
          .image_processor = "Bit",
          .body = body,
          .pooler = FirstToken,
          .summary = FirstAndMeanPatch,
          .unused_weights = {"embeddings.mask_token"}};
}

}  // namespace scull
