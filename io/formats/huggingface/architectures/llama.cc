// Llama, which SmolLM2 also is, and the families that follow it closely.
#include <cmath>

#include "scull/io/formats/huggingface/architectures/architectures.h"
#include "scull/io/formats/huggingface/decoders/rotary_decoder.h"

namespace scull {
namespace {

RotaryDecoder ReadLikeLlama(ModelSettings& config, const UsualSizes& usual) {
  constexpr double kUsualBase = 10000;
  RotaryDecoder decoder = RotaryDecoder::Read(config, usual);
  decoder.ReadGate(config, "hidden_act", "silu");
  decoder.rotary = ReadRotary(config, RotaryLayers::kAll, kUsualBase, decoder.positions);
  return decoder;
}

void ReadAttentionBias(ModelSettings& config, RotaryDecoder& decoder) {
  decoder.has_input_biases = decoder.has_output_bias = config.Flag("attention_bias", false);
}

RotaryDecoder ReadQwen(ModelSettings& config, std::optional<int64_t> usual_head_size) {
  config.Require("use_mrope", "false");
  RotaryDecoder decoder = ReadLikeLlama(config, {.vocabulary = 151936,
                                                 .hidden = 22016,
                                                 .key_heads = 32,
                                                 .head_size = usual_head_size,
                                                 .positions = 32768});
  const int64_t first_sliding = config.Layers("max_window_layers", 28);
  decoder.ReadWindows(config, [&](int64_t layer) { return layer >= first_sliding; });
  if (!config.Flag("use_sliding_window", false)) std::ranges::fill(decoder.windows, std::nullopt);
  return decoder;
}

}  // namespace

Architecture Llama(ModelSettings& config) {
  RotaryDecoder decoder =
      ReadLikeLlama(config, {.vocabulary = 32000, .hidden = 11008, .positions = 2048});
  ReadAttentionBias(config, decoder);
  decoder.has_feed_forward_biases = config.Flag("mlp_bias", false);
  return decoder.AsArchitecture(config, "Llama", /*usually_ties_head=*/false);
}

Architecture Mistral(ModelSettings& config) {
  RotaryDecoder decoder = ReadLikeLlama(
      config, {.vocabulary = 32000, .hidden = 14336, .key_heads = 8, .positions = 131072});
  decoder.ReadWindows(config, [](int64_t) { return true; });
  return decoder.AsArchitecture(config, "Mistral", /*usually_ties_head=*/false);
}

Architecture Qwen2(ModelSettings& config) {
  RotaryDecoder decoder = ReadQwen(config, std::nullopt);
  decoder.has_input_biases = true;
  return decoder.AsArchitecture(config, "Qwen2", /*usually_ties_head=*/false);
}

Architecture Qwen3(ModelSettings& config) {
  RotaryDecoder decoder = ReadQwen(config, 128);
  ReadAttentionBias(config, decoder);
  decoder.normalizes_heads = true;
  return decoder.AsArchitecture(config, "Qwen3", /*usually_ties_head=*/false);
}

Architecture Gemma3Text(ModelSettings& config) {
  config.Require("use_bidirectional_attention", "false");
  for (const char* cap : {"attn_logit_softcapping", "final_logit_softcapping"})
    config.Require(cap, "null");
  RotaryDecoder decoder = RotaryDecoder::Read(config, {.vocabulary = 262208,
                                                       .width = 2304,
                                                       .hidden = 9216,
                                                       .layers = 26,
                                                       .heads = 8,
                                                       .key_heads = 4,
                                                       .head_size = 256,
                                                       .positions = 131072});
  decoder.is_gemma = decoder.normalizes_heads = true;
  if (!config.IsNull("pad_token_id")) decoder.padding_id = decoder.padding_id.value_or(0);
  ReadAttentionBias(config, decoder);
  decoder.ReadGate(config, "hidden_activation", "gelu_pytorch_tanh");
  decoder.attention_scale = 1 / std::sqrt(config.Size("query_pre_attn_scalar", 256));
  decoder.rotary = ReadRotary(config, RotaryLayers::kFull, 1e6, decoder.positions);
  decoder.sliding_rotary = ReadRotary(config, RotaryLayers::kSliding, 1e4, decoder.positions);
  if (config.IsNull("sliding_window")) config.Refuse("sliding_window", "but Gemma needs one");
  const int64_t period = config.Size("sliding_window_pattern", 6);
  decoder.ReadWindows(config, [&](int64_t layer) { return (layer + 1) % period != 0; });
  return decoder.AsArchitecture(config, "Gemma3", /*usually_ties_head=*/true);
}

}  // namespace scull
