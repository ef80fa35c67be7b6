#include "scull/io/formats/huggingface/decoders/rotary_decoder.h"

#include <cmath>

#include "nlohmann/json.hpp"
#include "scull/operators/nn/gated.h"

namespace scull {

RotaryDecoder RotaryDecoder::Read(ModelSettings& config, const UsualSizes& usual) {
  // These are notes, or say how transformers divides the same sums among GPUs.
  config.Ignore({"pretraining_tp", "is_llama_config", "transformers.js_config", "unsloth_fixed",
                 "unsloth_version", "cache_implementation"});
  config.Require("rope_interleaved", "false");
  RotaryDecoder decoder{
      .vocabulary = config.Size("vocab_size", usual.vocabulary),
      .width = config.Size("hidden_size", usual.width),
      .hidden = config.Size("intermediate_size", usual.hidden),
      .layers = config.Layers("num_hidden_layers", usual.layers),
      .heads = config.Size("num_attention_heads", usual.heads),
      .positions = config.Size("max_position_embeddings", usual.positions),
      .epsilon = config.Number("rms_norm_eps", 1e-6),
      .attention_dropout = config.Rate("attention_dropout", 0),
      .padding_id = config.Json("pad_token_id") == "-1" ? std::nullopt : config.Id("pad_token_id")};
  const bool follows_heads = config.IsNull("num_key_value_heads") || !usual.key_heads;
  decoder.key_heads =
      config.Size("num_key_value_heads", follows_heads ? decoder.heads : *usual.key_heads);
  if (decoder.heads % decoder.key_heads != 0)
    config.Refuse("num_key_value_heads",
                  Text("which does not divide the ", decoder.heads, " heads"));
  decoder.head_size =
      config.Size("head_dim", usual.head_size.value_or(decoder.width / decoder.heads));
  if (decoder.head_size == 0 || decoder.head_size % 2 != 0)
    config.Refuse("head_dim",
                  Text("but rotary positions cannot pair ", decoder.head_size, " features"));
  decoder.attention_scale = 1 / std::sqrt(decoder.head_size);
  decoder.windows.resize(decoder.layers);
  return decoder;
}

void RotaryDecoder::ReadGate(ModelSettings& config, const std::string& key,
                             const std::string& usual) {
  gated = [name = config.String(key, usual), activation = ReadActivation(config, key, usual)](
              const Var& gate, const Var& x) {
    if (name == "silu") return Gated(gate, x);
    return name == "gelu_pytorch_tanh" ? Gated(gate, x, Gate::kTanhGelu) : activation(gate) * x;
  };
}

void RotaryDecoder::ReadWindows(ModelSettings& config,
                                const std::function<bool(int64_t layer)>& usually_slides) {
  constexpr int64_t kUsualWindow = 4096;
  const bool has_window = !config.IsNull("sliding_window");
  const int64_t window = config.Size("sliding_window", kUsualWindow);
  const nlohmann::json types = nlohmann::json::parse(config.Json("layer_types"));
  if (!types.is_null() && (!types.is_array() || std::ssize(types) != layers))
    return config.Refuse("layer_types", Text("expected a list of ", layers, " names"));
  for (int64_t layer = 0; layer < layers; ++layer) {
    const bool slides =
        types.is_null() ? usually_slides(layer) : types[layer] == "sliding_attention";
    if (!types.is_null() && !slides && types[layer] != "full_attention")
      config.Refuse("layer_types", "and Scull has full_attention and sliding_attention");
    if (slides && has_window) windows[layer] = window;
  }
}

Architecture RotaryDecoder::AsArchitecture(ModelSettings& config, const std::string& name,
                                           bool usually_ties_head) const {
  return {.body_name = "model",
          .class_name = is_gemma ? name + "Text" : name,
          .width = width,
          .vocabulary_size = vocabulary,
          .most_tokens = positions,
          .padding_id = padding_id.value_or(0),
          .generating_class = name + "ForCausalLM",
          .ties_head = config.Flag("tie_word_embeddings", usually_ties_head),
          .body = *this};
}

Var RotaryDecoder::Norm(const std::string& name, const Var& x) const {
  if (!is_gemma || !x.ok()) return RmsNorm(name, x, {.epsilon = epsilon});
  Builder builder = x.builder();
  const auto in_scope = builder.InScope(name);
  const Var weight = builder.Parameter("weight", {x.dim(-1).value()}, ConstantInit(0)) + 1;
  return builder.Op("layer_norm", {x, weight, FullLike(weight, 0)},
                    {{"axis", -1}, {"centered", false}, {"epsilon", epsilon}});
}

Var RotaryDecoder::Attention(const Var& x, int64_t layer, const RotaryAngles& angles,
                             const Attend& attend) const {
  if (!x.ok()) return x;
  const auto in_scope = x.builder().InScope("self_attn");
  const auto projected = [&](const char* name, int64_t count) {
    const Var all = Linear(name, x, {.units = count * head_size, .bias = has_input_biases});
    return Reshape(all, {x.dim(0), x.dim(1), count, head_size});
  };
  Var query = projected("q_proj", heads), key = projected("k_proj", key_heads);
  const Var value = projected("v_proj", key_heads);
  if (normalizes_heads) {
    query = Norm("q_norm", query);
    key = Norm("k_norm", key);
  }
  const Var attended = attend({.layer = layer,
                               .query = Rotated(query, angles),
                               .key = Rotated(key, angles),
                               .value = value,
                               .scale = attention_scale,
                               .window = windows[layer],
                               .dropout = attention_dropout});
  return Linear("o_proj", Reshape(attended, {x.dim(0), x.dim(1), heads * head_size}),
                {.units = width, .bias = has_output_bias});
}

Var RotaryDecoder::FeedForward(const Var& x) const {
  const auto in_scope = x.builder().InScope("mlp");
  const LinearOptions wider{.units = hidden, .bias = has_feed_forward_biases};
  const Var gate = Linear("gate_proj", x, wider);
  return Linear("down_proj", gated(gate, Linear("up_proj", x, wider)),
                {.units = width, .bias = has_feed_forward_biases});
}

BodyOutputs RotaryDecoder::operator()(const BodyInputs& in) const {
  const auto angles_by = [&](const RotarySettings& settings) {
    return AnglesAt(Unsqueeze(in.position_ids, 2), settings.Frequencies(head_size / 2),
                    settings.gain);
  };
  const RotaryAngles angles = angles_by(rotary);
  const RotaryAngles sliding_angles = sliding_rotary ? angles_by(*sliding_rotary) : angles;
  Builder builder = in.input_ids.builder();
  Var x = TokenTable("embed_tokens", in.input_ids, vocabulary, width, padding_id);
  if (is_gemma) x = x * std::sqrt(width);
  for (int64_t layer = 0; layer < layers; ++layer) {
    const auto in_scope = builder.InScope(Text("layers.", layer));
    const Var attended = Attention(Norm("input_layernorm", x), layer,
                                   windows[layer] ? sliding_angles : angles, in.attend);
    if (is_gemma) {
      x = x + Norm("post_attention_layernorm", attended);
      x = x + Norm("post_feedforward_layernorm", FeedForward(Norm("pre_feedforward_layernorm", x)));
    } else {
      x = x + attended;
      x = x + FeedForward(Norm("post_attention_layernorm", x));
    }
  }
  return {
      .last_hidden_state = Norm("norm", x),
      .token_table = builder.Parameter("embed_tokens.weight", {vocabulary, width}, NormalInit())};
}

}  // namespace scull
