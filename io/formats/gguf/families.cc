#include "scull/io/formats/gguf/families.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "scull/io/formats/gguf/rotary.h"
#include "scull/io/formats/huggingface/model_settings.h"

namespace scull::gguf {
namespace {

constexpr char kOutputWeight[] = "lm_head.weight";
constexpr int64_t kLargestSize = 1 << 24;

struct Sizes {
  int64_t vocabulary, width, feed_forward, layers, heads;
  int64_t key_heads;  // As a default, 0 means as many as there are heads.
  int64_t head_size;  // As a default, 0 means width / heads.
  int64_t positions;
};

// The state that a family's function works on.
struct Model {
  const Json& config;
  ModelSettings settings;  // The same config, for reading with checks.
  std::string prefix;      // What the names of all weights but the output's start with.
  Sizes sizes = {};
  Plan plan = {};
};

// Plans the weight of a module, and its bias if it has one, and returns them to be adjusted. Both
// names lack the ending ".weight". The result is valid until the next call.
std::span<PlannedTensor> AddModule(Model& model, const std::string& name, const std::string& source,
                                   const Ints& dims, bool has_bias = false) {
  std::vector<PlannedTensor>& tensors = model.plan.tensors;
  const std::string full_source = model.prefix + source;
  tensors.push_back({name + ".weight", full_source + ".weight", dims});
  if (has_bias) tensors.push_back({name + ".bias", full_source + ".bias", {dims[0]}});
  return std::span(tensors).last(has_bias ? 2 : 1);
}

void SetSizes(Model& model) {
  const Sizes& sizes = model.sizes;
  model.plan.vocabulary_size = sizes.vocabulary;
  model.plan.SetModelSize("vocab_size", sizes.vocabulary);
  model.plan.SetModelSize("context_length", sizes.positions);
  model.plan.SetModelSize("embedding_length", sizes.width);
  model.plan.SetModelSize("feed_forward_length", sizes.feed_forward);
  model.plan.SetModelSize("block_count", sizes.layers);
  model.plan.SetModelSize("attention.head_count", sizes.heads);
  model.plan.SetModelSize("attention.head_count_kv", sizes.key_heads);
  model.plan.SetModelSize("attention.key_length", sizes.head_size);
  model.plan.SetModelSize("attention.value_length", sizes.head_size);
}

int64_t ReadLayerCount(ModelSettings& settings, const std::string& key, int64_t usual) {
  constexpr int64_t kMostInLlamaCpp = 512;
  const int64_t layers = settings.Layers(key, usual);
  if (layers < 1 || layers > kMostInLlamaCpp)
    settings.Refuse(key, Text("and llama.cpp takes from 1 to ", kMostInLlamaCpp));
  return layers;
}

void RequireActivation(Model& model, const std::string& key, const std::set<std::string>& names) {
  if (model.settings.Has(key) && !names.contains(model.settings.String(key, "")))
    model.settings.Refuse(key, kNotInLlamaCpp);
}

void RequireFlag(Model& model, const std::string& key, bool value) {
  if (model.settings.Flag(key, value) != value) model.settings.Refuse(key, kNotInLlamaCpp);
}

// transformers' names for the tanh form of GELU.
std::set<std::string> TanhGelu() { return {"gelu_new", "gelu_fast", "gelu_pytorch_tanh"}; }

// Reads the sizes of any family but GPT-2.
absl::Status ReadSizes(Model& model, const Sizes& usual) {
  ModelSettings& settings = model.settings;
  Sizes& sizes = model.sizes;
  sizes.vocabulary = settings.Size("vocab_size", usual.vocabulary);
  sizes.width = settings.Size("hidden_size", usual.width);
  sizes.feed_forward = settings.Size("intermediate_size", usual.feed_forward);
  sizes.layers = ReadLayerCount(settings, "num_hidden_layers", usual.layers);
  sizes.heads = settings.Size("num_attention_heads", usual.heads);
  sizes.positions = settings.Size("max_position_embeddings", usual.positions);
  // A null also means as many as there are heads, whatever the family's default.
  const bool takes_usual = usual.key_heads != 0 && !model.config.contains("num_key_value_heads");
  sizes.key_heads =
      settings.Size("num_key_value_heads", takes_usual ? usual.key_heads : sizes.heads);
  sizes.head_size =
      settings.Size("head_dim", usual.head_size != 0 ? usual.head_size : sizes.width / sizes.heads);

  if (sizes.heads % sizes.key_heads != 0)
    settings.Refuse("num_key_value_heads", Text("which does not divide ", sizes.heads, " heads"));
  if (sizes.head_size == 0 || sizes.head_size % 2 != 0)
    settings.Refuse("head_dim", Text("and heads of size ", sizes.head_size, " cannot be rotated"));
  if (sizes.heads * sizes.head_size > kLargestSize)
    settings.Refuse("head_dim", "which is too large");
  SetSizes(model);
  model.plan.SetModelNumber("attention.layer_norm_rms_epsilon",
                            settings.Number("rms_norm_eps", 1e-6));
  return settings.status();
}

// 0 if the config turns the window off with a null.
int64_t ReadWindow(Model& model) {
  constexpr int64_t kUsualWindow = 4096;
  return model.settings.Size("sliding_window",
                             model.config.contains("sliding_window") ? 0 : kUsualWindow);
}

// Whether each layer has the sliding window, by layer_types. It is empty if that is left out.
std::vector<bool> ReadSlidingLayers(Model& model) {
  const Json& types = Member(model.config, "layer_types");
  if (types.is_null()) return {};
  const auto is_known = [](const Json& type) {
    return type == "sliding_attention" || type == "full_attention";
  };
  if (!types.is_array() || std::ssize(types) != model.sizes.layers ||
      !std::all_of(types.begin(), types.end(), is_known)) {
    model.settings.Refuse("layer_types", "expected sliding_attention or full_attention per layer");
    return {};
  }
  std::vector<bool> sliding;
  for (const Json& type : types) sliding.push_back(type == "sliding_attention");
  return sliding;
}

// llama.cpp has no window for Mistral or Qwen. A window changes nothing in a text that fits in it,
// so the file declares that length as its context.
void LimitContextToWindow(Model& model, int64_t window) {
  if (window == 0 || window >= model.sizes.positions) return;
  model.plan.SetModelSize("context_length", window);
  model.plan.notes.push_back(
      Text("llama.cpp has no sliding window for this family, so the file's "
           "context is the window's ",
           window, " tokens, not ", model.sizes.positions));
}

// How a family's layers differ from the plainest, which are Mistral's.
struct LayerTraits {
  bool projection_biases = false;  // On queries, keys and values.
  bool attention_output_bias = false;
  bool feed_forward_biases = false;
  bool head_norms = false;   // Each head of the queries and of the keys is normalised.
  bool norms_after = false;  // So are the results of attention and of the feed-forward part.
  bool interleaved_heads = false;
  float norm_offset = 0;  // What the model adds to the weight of each norm.
  float query_scale = 1;  // It is folded into the norm of the queries.
};

void AddLayer(Model& model, int64_t layer, const LayerTraits& traits) {
  const Sizes& sizes = model.sizes;
  const auto add = [&](const char* name, const char* source, const Ints& dims, bool has_bias) {
    return AddModule(model, Text("blk.", layer, ".", name), Text("layers.", layer, ".", source),
                     dims, has_bias);
  };
  const auto add_norm = [&](const char* name, const char* source, int64_t size, float scale = 1) {
    PlannedTensor& norm = add(name, source, {size}, false)[0];
    norm.offset = traits.norm_offset;
    norm.scale = scale;
  };
  const auto add_rotated = [&](const char* name, const char* source, int64_t heads) {
    const Ints dims = {heads * sizes.head_size, sizes.width};
    for (PlannedTensor& tensor : add(name, source, dims, traits.projection_biases))
      tensor.interleaved_head_size = traits.interleaved_heads ? sizes.head_size : 0;
  };

  add_norm("attn_norm", "input_layernorm", sizes.width);
  add_rotated("attn_q", "self_attn.q_proj", sizes.heads);
  add_rotated("attn_k", "self_attn.k_proj", sizes.key_heads);
  add("attn_v", "self_attn.v_proj", {sizes.key_heads * sizes.head_size, sizes.width},
      traits.projection_biases);
  add("attn_output", "self_attn.o_proj", {sizes.width, sizes.heads * sizes.head_size},
      traits.attention_output_bias);
  if (traits.head_norms) {
    add_norm("attn_q_norm", "self_attn.q_norm", sizes.head_size, traits.query_scale);
    add_norm("attn_k_norm", "self_attn.k_norm", sizes.head_size);
  }
  if (traits.norms_after) {
    add_norm("post_attention_norm", "post_attention_layernorm", sizes.width);
    add_norm("ffn_norm", "pre_feedforward_layernorm", sizes.width);
    add_norm("post_ffw_norm", "post_feedforward_layernorm", sizes.width);
  } else {
    add_norm("ffn_norm", "post_attention_layernorm", sizes.width);
  }
  add("ffn_gate", "mlp.gate_proj", {sizes.feed_forward, sizes.width}, traits.feed_forward_biases);
  add("ffn_up", "mlp.up_proj", {sizes.feed_forward, sizes.width}, traits.feed_forward_biases);
  add("ffn_down", "mlp.down_proj", {sizes.width, sizes.feed_forward}, traits.feed_forward_biases);
}

// Plans all tensors but the output's, for any family but GPT-2.
void AddDecoder(Model& model, const LayerTraits& traits) {
  AddModule(model, "token_embd", "embed_tokens", {model.sizes.vocabulary, model.sizes.width});
  for (int64_t layer = 0; layer < model.sizes.layers; ++layer) AddLayer(model, layer, traits);
  AddModule(model, "output_norm", "norm", {model.sizes.width})[0].offset = traits.norm_offset;
}

RotaryModel RotaryOf(const Model& model, double usual_base) {
  return {model.sizes.head_size, model.sizes.positions, usual_base};
}

// In the functions below, each default is that of the family's config class in transformers.

absl::Status PlanLlama(Model& model) {
  SCULL_RETURN_IF_ERROR(ReadSizes(model, {.vocabulary = 32000,
                                          .width = 4096,
                                          .feed_forward = 11008,
                                          .layers = 32,
                                          .heads = 32,
                                          .positions = 2048}));
  RequireActivation(model, "hidden_act", {"silu", "swish"});
  const bool attention_bias = model.settings.Flag("attention_bias", false);
  AddDecoder(model, {.projection_biases = attention_bias,
                     .attention_output_bias = attention_bias,
                     .feed_forward_biases = model.settings.Flag("mlp_bias", false),
                     .interleaved_heads = true});
  return PlanRotary(model.settings, RotaryOf(model, 10'000), model.plan);
}

absl::Status PlanMistral(Model& model) {
  SCULL_RETURN_IF_ERROR(ReadSizes(model, {.vocabulary = 32000,
                                          .width = 4096,
                                          .feed_forward = 14336,
                                          .layers = 32,
                                          .heads = 32,
                                          .key_heads = 8,
                                          .positions = 131072}));
  RequireActivation(model, "hidden_act", {"silu", "swish"});
  LimitContextToWindow(model, ReadWindow(model));
  AddDecoder(model, {.interleaved_heads = true});
  return PlanRotary(model.settings, RotaryOf(model, 10'000), model.plan);
}

// What Qwen 2 and Qwen 3 share.
absl::Status PlanQwen(Model& model, int64_t usual_head_size, const LayerTraits& traits) {
  SCULL_RETURN_IF_ERROR(ReadSizes(model, {.vocabulary = 151936,
                                          .width = 4096,
                                          .feed_forward = 22016,
                                          .layers = 32,
                                          .heads = 32,
                                          .key_heads = 32,
                                          .head_size = usual_head_size,
                                          .positions = 32768}));
  RequireActivation(model, "hidden_act", {"silu", "swish"});
  if (model.settings.Flag("use_sliding_window", false)) {
    const std::vector<bool> sliding = ReadSlidingLayers(model);
    const bool any_slides =
        sliding.empty() ? model.settings.Layers("max_window_layers", 28) < model.sizes.layers
                        : std::count(sliding.begin(), sliding.end(), true) > 0;
    if (any_slides) LimitContextToWindow(model, ReadWindow(model));
  }
  AddDecoder(model, traits);
  return PlanRotary(model.settings, RotaryOf(model, 10'000), model.plan);
}

absl::Status PlanQwen2(Model& model) {
  SCULL_RETURN_IF_ERROR(PlanQwen(model, /*usual_head_size=*/0, {.projection_biases = true}));
  if (model.sizes.heads * model.sizes.head_size != model.sizes.width)
    model.settings.Refuse("head_dim", "and llama.cpp needs Qwen 2's heads to fill hidden_size");
  return {};
}

absl::Status PlanQwen3(Model& model) {
  RequireFlag(model, "attention_bias", false);
  return PlanQwen(model, /*usual_head_size=*/128, {.head_norms = true});
}

// llama.cpp describes Gemma's layers by a period: the last of each so many has full attention.
void PlanGemmaWindows(Model& model) {
  int64_t period = model.settings.Size("sliding_window_pattern", 6);
  if (const std::vector<bool> sliding = ReadSlidingLayers(model); !sliding.empty()) {
    period = std::find(sliding.begin(), sliding.end(), false) - sliding.begin() + 1;
    for (int64_t layer = 0; layer < model.sizes.layers; ++layer) {
      if (sliding[layer] != ((layer + 1) % period != 0))
        model.settings.Refuse("layer_types",
                              "and llama.cpp needs full_attention at even intervals");
    }
  }
  if (period > model.sizes.layers)
    model.settings.Refuse(
        model.settings.Has("layer_types") ? "layer_types" : "sliding_window_pattern",
        "so no layer has full attention, and llama.cpp needs one");
  if (period == 1) return;  // No layer has a window.
  const int64_t window = ReadWindow(model);
  if (window == 0) model.settings.Refuse("sliding_window", "but some layers use it");
  model.plan.SetModelSize("attention.sliding_window", window);
  model.plan.SetModelSize("attention.sliding_window_pattern", period);
}

// transformers divides Gemma's scores by the root of query_pre_attn_scalar. llama.cpp does not read
// that: it divides by the root of the head's size or, if the model has as many layers as the one of
// 27 billion weights, of width / heads. Scaling the queries by this makes up the difference.
float GemmaQueryScale(Model& model) {
  constexpr int64_t kLayersOf27B = 62;
  const Sizes& sizes = model.sizes;
  const int64_t assumed =
      sizes.layers == kLayersOf27B ? sizes.width / sizes.heads : sizes.head_size;
  const double actual = model.settings.Number("query_pre_attn_scalar", 256);
  if (actual < 1) model.settings.Refuse("query_pre_attn_scalar", "expected at least 1");
  return static_cast<float>(std::sqrt(static_cast<double>(assumed) / std::max(actual, 1.0)));
}

absl::Status PlanGemma3(Model& model) {
  SCULL_RETURN_IF_ERROR(ReadSizes(model, {.vocabulary = 262208,
                                          .width = 2304,
                                          .feed_forward = 9216,
                                          .layers = 26,
                                          .heads = 8,
                                          .key_heads = 4,
                                          .head_size = 256,
                                          .positions = 131072}));
  ModelSettings& settings = model.settings;
  RequireActivation(model, "hidden_activation", TanhGelu());
  RequireFlag(model, "attention_bias", false);
  RequireFlag(model, "use_bidirectional_attention", false);
  if (settings.Has("attn_logit_softcapping"))
    settings.Refuse("attn_logit_softcapping", kNotInLlamaCpp);
  if (settings.Has("final_logit_softcapping"))
    model.plan.SetModelNumber("final_logit_softcapping",
                              settings.Number("final_logit_softcapping", 0));
  PlanGemmaWindows(model);
  AddDecoder(model, {.head_norms = true,
                     .norms_after = true,
                     .norm_offset = 1,
                     .query_scale = GemmaQueryScale(model)});
  return PlanRotaryByLayerType(model.settings, RotaryOf(model, 1'000'000),
                               /*usual_sliding_base=*/10'000, model.plan);
}

absl::Status PlanGpt2(Model& model) {
  ModelSettings& settings = model.settings;
  Sizes& sizes = model.sizes;
  sizes.vocabulary = settings.Size("vocab_size", 50257);
  sizes.width = settings.Size("n_embd", 768);
  sizes.feed_forward = settings.Size("n_inner", 4 * sizes.width);
  sizes.layers = ReadLayerCount(settings, "n_layer", 12);
  sizes.heads = sizes.key_heads = settings.Size("n_head", 12);
  sizes.head_size = sizes.width / sizes.heads;
  sizes.positions = settings.Size("n_positions", 1024);
  if (sizes.width % sizes.heads != 0) settings.Refuse("n_head", "which does not divide n_embd");
  RequireActivation(model, "activation_function", TanhGelu());
  RequireFlag(model, "scale_attn_weights", true);
  RequireFlag(model, "scale_attn_by_inverse_layer_idx", false);
  RequireFlag(model, "add_cross_attention", false);
  SetSizes(model);
  model.plan.SetModelNumber("attention.layer_norm_epsilon",
                            settings.Number("layer_norm_epsilon", 1e-5));

  AddModule(model, "token_embd", "wte", {sizes.vocabulary, sizes.width});
  AddModule(model, "position_embd", "wpe", {sizes.positions, sizes.width})[0].precision =
      PlannedTensor::kFloat32;
  for (int64_t layer = 0; layer < sizes.layers; ++layer) {
    const auto add = [&](const char* name, const char* source, const Ints& dims) {
      PlannedTensor& weight = AddModule(model, Text("blk.", layer, ".", name),
                                        Text("h.", layer, ".", source), dims, /*has_bias=*/true)[0];
      weight.transposed = dims.size() == 2;  // Its matrices are those of Conv1D modules.
    };
    add("attn_norm", "ln_1", {sizes.width});
    add("attn_qkv", "attn.c_attn", {3 * sizes.width, sizes.width});
    add("attn_output", "attn.c_proj", {sizes.width, sizes.width});
    add("ffn_norm", "ln_2", {sizes.width});
    add("ffn_up", "mlp.c_fc", {sizes.feed_forward, sizes.width});
    add("ffn_down", "mlp.c_proj", {sizes.width, sizes.feed_forward});
  }
  AddModule(model, "output_norm", "ln_f", {sizes.width}, /*has_bias=*/true);
  return {};
}

struct Family {
  const char* name;  // Its model_type.
  const char* architecture;
  const char* prefix;
  bool usually_tied;
  // Its errors may also be left in the model's settings.
  absl::Status (*plan)(Model&);
};

constexpr Family kFamilies[] = {
    {"gemma3_text", "gemma3", "model.", true, PlanGemma3},
    {"gpt2", "gpt2", "transformer.", true, PlanGpt2},
    {"llama", "llama", "model.", false, PlanLlama},
    {"mistral", "llama", "model.", false, PlanMistral},
    {"qwen2", "qwen2", "model.", false, PlanQwen2},
    {"qwen3", "qwen3", "model.", false, PlanQwen3},
};

// Without an output matrix, llama.cpp uses the embedding. Whichever it is, its errors go straight
// into the logits, so it keeps at least 8 bits.
void AddOutput(Model& model, bool has_own_matrix) {
  std::vector<PlannedTensor>& tensors = model.plan.tensors;
  if (has_own_matrix)
    tensors.push_back(
        {"output.weight", kOutputWeight, {model.sizes.vocabulary, model.sizes.width}});
  PlannedTensor& output = has_own_matrix ? tensors.back() : tensors.front();
  output.precision = PlannedTensor::kAtLeast8Bits;
}

// Old versions of transformers saved these constants beside the weights.
bool IsBuffer(const std::string& name) {
  return name.ends_with(".rotary_emb.inv_freq") || name.ends_with(".attn.bias") ||
         name.ends_with(".attn.masked_bias");
}

absl::Status CheckWeightNames(const Plan& plan, std::set<std::string> names) {
  std::vector<std::string> missing;
  for (const PlannedTensor& tensor : plan.tensors) {
    if (!tensor.source.empty() && names.erase(tensor.source) == 0) missing.push_back(tensor.source);
  }
  if (!missing.empty())
    return InvalidArgument("the model lacks weights that config.json needs: ", NameList(missing));
  std::erase_if(names, IsBuffer);
  if (names.empty()) return {};
  return InvalidArgument("llama.cpp's ", plan.architecture, " has no place for these weights: ",
                         NameList({names.begin(), names.end()}));
}

}  // namespace

absl::StatusOr<Plan> PlanModel(const Json& config, const std::vector<std::string>& weight_names) {
  SCULL_ASSIGN_OR_RETURN(ModelSettings settings,
                         ModelSettings::Parse(config.dump(), "config.json"));
  const std::string type = settings.String("model_type", "");
  const Family* family = std::ranges::find(kFamilies, type, &Family::name);
  if (family == std::end(kFamilies)) {
    settings.Refuse("model_type", Text("and Scull writes GGUF for ", NameList(NamesOf(kFamilies))));
    return settings.status();
  }
  if (!Member(config, "per_layer_config").empty())
    settings.Refuse("per_layer_config", kNotInLlamaCpp);

  // A model that was saved without its head, as GPT-2 was, has no prefix.
  const std::set<std::string> names(weight_names.begin(), weight_names.end());
  const bool has_prefix = std::ranges::any_of(
      names, [family](const std::string& name) { return name.starts_with(family->prefix); });
  Model model{config, settings, has_prefix ? family->prefix : ""};
  model.plan.architecture = family->architecture;
  model.plan.keys["general.architecture"] = model.plan.architecture;
  SCULL_RETURN_IF_ERROR(family->plan(model));

  const bool tied = model.settings.Flag("tie_word_embeddings", family->usually_tied);
  SCULL_RETURN_IF_ERROR(model.settings.status());
  AddOutput(model, /*has_own_matrix=*/!tied || names.contains(kOutputWeight));
  SCULL_RETURN_IF_ERROR(CheckWeightNames(model.plan, names));
  return std::move(model.plan);
}

}  // namespace scull::gguf
