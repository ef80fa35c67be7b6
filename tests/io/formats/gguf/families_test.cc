// The settings and the tensors of each family. With files laid out as these tests expect, llama.cpp
// gave transformers' logits.
#include <algorithm>
#include <array>

#include "scull/tests/io/formats/gguf/tiny_model.h"

namespace scull {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

// For each row of a matrix that counted up, the row that it was.
Ints SourceRows(const StoredTensor& matrix) {
  Ints rows;
  for (size_t i = 0; i < matrix.values.size(); i += matrix.dims[0])
    rows.push_back(static_cast<int64_t>(matrix.values[i]) / matrix.dims[0]);
  return rows;
}

// Fills one weight with -100, and names the tensors of the file that then start with a negative.
std::vector<std::string> Destinations(TinyModel model, const std::string& weight) {
  std::ranges::fill(model.weights.at(weight).mutable_data<float>(), -100.0f);
  std::vector<std::string> names;
  for (const auto& [name, tensor] : model.Read().tensors) {
    if (tensor.values[0] < 0) names.push_back(name);
  }
  return names;
}

TEST(GgufFamiliesTest, LlamaHasItsSizesInTheTypesThatLlamaCppReads) {
  const GgufContents file = TinyModel("llama").Config(R"({"rms_norm_eps": 0.25})").Read();
  EXPECT_EQ(KeysUnder(file, "llama."), Json::parse(R"({
      "vocab_size": 8, "context_length": 256, "embedding_length": 32, "feed_forward_length": 64,
      "block_count": 1, "attention.head_count": 4, "attention.head_count_kv": 2,
      "attention.key_length": 8, "attention.value_length": 8,
      "attention.layer_norm_rms_epsilon": 0.25,
      "rope.dimension_count": 8, "rope.freq_base": 10000})"));
  EXPECT_EQ(file.key_types.at("llama.block_count"), "u32");
  EXPECT_EQ(file.key_types.at("llama.rope.freq_base"), "f32");
  EXPECT_THAT(file.tensors.at("blk.0.ffn_down.weight").dims, ElementsAre(64, 32));
}

TEST(GgufFamiliesTest, EachFamilyNamesItsArchitecture) {
  const std::map<std::string, std::string> architectures = {
      {"llama", "llama"}, {"mistral", "llama"},      {"qwen2", "qwen2"},
      {"qwen3", "qwen3"}, {"gemma3_text", "gemma3"}, {"gpt2", "gpt2"}};
  for (const auto& [type, architecture] : architectures) {
    TinyModel model(type);
    const GgufContents file = model.Read();
    EXPECT_EQ(file.keys.at("general.architecture"), architecture);
    EXPECT_EQ(file.keys.at(architecture + ".embedding_length"), 32);
    EXPECT_EQ(file.tensors.size(), model.weights.size()) << type;
    EXPECT_THAT(model.notes, IsEmpty());
  }
}

TEST(GgufFamiliesTest, EachWeightGoesToItsTensor) {
  const std::vector<std::array<std::string, 3>> cases = {
      {"llama", "model.embed_tokens", "token_embd"},
      {"llama", "model.norm", "output_norm"},
      {"llama", "lm_head", "output"},
      {"llama", "model.layers.0.input_layernorm", "blk.0.attn_norm"},
      {"llama", "model.layers.0.self_attn.v_proj", "blk.0.attn_v"},
      {"llama", "model.layers.0.self_attn.o_proj", "blk.0.attn_output"},
      {"llama", "model.layers.0.post_attention_layernorm", "blk.0.ffn_norm"},
      {"llama", "model.layers.0.mlp.gate_proj", "blk.0.ffn_gate"},
      {"llama", "model.layers.0.mlp.up_proj", "blk.0.ffn_up"},
      {"qwen3", "model.layers.0.self_attn.q_norm", "blk.0.attn_q_norm"},
      {"qwen3", "model.layers.0.self_attn.k_norm", "blk.0.attn_k_norm"},
      {"gemma3_text", "model.layers.5.post_attention_layernorm", "blk.5.post_attention_norm"},
      {"gemma3_text", "model.layers.5.pre_feedforward_layernorm", "blk.5.ffn_norm"},
      {"gemma3_text", "model.layers.5.post_feedforward_layernorm", "blk.5.post_ffw_norm"},
      {"gpt2", "transformer.wpe", "position_embd"},
      {"gpt2", "transformer.h.0.ln_1", "blk.0.attn_norm"},
      {"gpt2", "transformer.h.0.ln_2", "blk.0.ffn_norm"},
      {"gpt2", "transformer.h.0.mlp.c_fc", "blk.0.ffn_up"},
      {"gpt2", "transformer.h.0.mlp.c_proj", "blk.0.ffn_down"}};
  for (const auto& [type, weight, tensor] : cases)
    EXPECT_THAT(Destinations(TinyModel(type), weight + ".weight"), ElementsAre(tensor + ".weight"));
}

TEST(GgufFamiliesTest, LlamaInterleavesTheKeysByTheirOwnNumberOfHeads) {
  for (const char* type : {"llama", "mistral"}) {
    const GgufContents file = TinyModel(type).Read();
    EXPECT_EQ(SourceRows(file.tensors.at("blk.0.attn_q.weight")),
              (Ints{0,  4,  1,  5,  2,  6,  3,  7,  8,  12, 9,  13, 10, 14, 11, 15,
                    16, 20, 17, 21, 18, 22, 19, 23, 24, 28, 25, 29, 26, 30, 27, 31}));
    EXPECT_EQ(SourceRows(file.tensors.at("blk.0.attn_k.weight")),
              (Ints{0, 4, 1, 5, 2, 6, 3, 7, 8, 12, 9, 13, 10, 14, 11, 15}));
    EXPECT_TRUE(std::ranges::is_sorted(file.tensors.at("blk.0.attn_v.weight").values));
  }
}

TEST(GgufFamiliesTest, LlamaInterleavesBiasesAsItDoesTheirWeights) {
  TinyModel model("qwen2");  // It has the biases of the three projections.
  model.Config(R"({"model_type": "llama", "attention_bias": true})");
  model.weights["model.layers.0.self_attn.o_proj.bias"] = Counting({32});
  const GgufContents file = model.Read();
  EXPECT_THAT(file.tensors.at("blk.0.attn_k.bias").values,
              ElementsAre(0, 4, 1, 5, 2, 6, 3, 7, 8, 12, 9, 13, 10, 14, 11, 15));
  EXPECT_TRUE(std::ranges::is_sorted(file.tensors.at("blk.0.attn_v.bias").values));
}

TEST(GgufFamiliesTest, QwenAndGemmaAreNotInterleaved) {
  for (const char* type : {"qwen2", "qwen3", "gemma3_text"}) {
    for (const auto& [name, tensor] : TinyModel(type).Read().tensors)
      EXPECT_TRUE(std::ranges::is_sorted(tensor.values)) << type << " " << name;
  }
}

TEST(GgufFamiliesTest, OnlyGemmasNormsGainOne) {
  for (const char* type : {"gemma3_text", "qwen3"}) {
    for (const auto& [name, tensor] : TinyModel(type).Read().tensors) {
      const bool gains = type == std::string("gemma3_text") && name.ends_with("norm.weight");
      EXPECT_EQ(tensor.values[2], gains ? 3 : 2) << type << " " << name;
    }
  }
}

TEST(GgufFamiliesTest, GemmasNormsGainOneInFloat32) {
  TinyModel model("gemma3_text");
  constexpr float kSmall = 1.0f / 1024;  // In bfloat16, 1 + kSmall is 1.
  model.weights["model.norm.weight"] =
      Tensor::FromValues({32}, std::vector(32, BFloat16(kSmall))).value();
  EXPECT_EQ(model.Read(GgufType::kBFloat16).tensors.at("output_norm.weight").values[0], 1 + kSmall);
}

TEST(GgufFamiliesTest, GemmasScaleOfScoresGoesIntoTheNormOfItsQueries) {
  TinyModel model("gemma3_text");
  const GgufContents file = model.Config(R"({"query_pre_attn_scalar": 32})").Read();
  EXPECT_THAT(file.tensors.at("blk.0.attn_q_norm.weight").values,
              ElementsAre(0.5, 1, 1.5, 2, 2.5, 3, 3.5, 4));
  EXPECT_EQ(file.tensors.at("blk.0.attn_k_norm.weight").values[0], 1);
}

TEST(GgufFamiliesTest, Gpt2sConv1DWeightsAreTransposedAndItsEmbeddingsAreNot) {
  const GgufContents file = TinyModel("gpt2").Read();
  const StoredTensor& projection = file.tensors.at("blk.0.attn_qkv.weight");
  EXPECT_THAT(projection.dims, ElementsAre(32, 96));
  EXPECT_EQ(projection.values[1], 96);
  EXPECT_EQ(projection.values[32], 1);
  // The shape of a square one cannot show it.
  EXPECT_EQ(file.tensors.at("blk.0.attn_output.weight").values[1], 32);
  EXPECT_EQ(file.tensors.at("token_embd.weight").values[1], 1);
  EXPECT_EQ(file.tensors.at("position_embd.weight").values[1], 1);
}

TEST(GgufFamiliesTest, Gpt2MayLackItsPrefixAndHoldItsMask) {
  TinyModel model("gpt2"), published("gpt2");
  published.weights = {{"h.0.attn.bias", Counting({1, 1, 4, 4})}};
  for (const auto& [name, weight] : model.weights)
    published.weights[name.substr(name.find('.') + 1)] = weight;
  EXPECT_EQ(NamesOf(published.Read().tensors), NamesOf(model.Read().tensors));
}

TEST(GgufFamiliesTest, OnlyATiedModelMayLackItsOutputMatrix) {
  TinyModel model("llama");
  model.weights.erase("lm_head.weight");
  EXPECT_ERROR(model.Write(), "lacks", "lm_head.weight");
  model.Config(R"({"tie_word_embeddings": true})");
  EXPECT_FALSE(model.Read().tensors.contains("output.weight"));
}

TEST(GgufFamiliesTest, GemmasWindowsHaveAPeriod) {
  const auto windows = [](const std::string& config) {
    return KeysUnder(TinyModel("gemma3_text").Config(config).Read(), "gemma3.attention.sliding_");
  };
  EXPECT_EQ(windows("{}"), Json::parse(R"({"window": 16, "window_pattern": 6})"));
  EXPECT_EQ(windows(R"({"sliding_window_pattern": 2})").at("window_pattern"), 2);
  EXPECT_EQ(windows(R"({"sliding_window_pattern": 1})"), Json::object());

  const std::string slides = "sliding_attention", full = "full_attention";
  TinyModel model("gemma3_text");
  model.config["layer_types"] = {slides, slides, full, slides, slides, full};
  EXPECT_EQ(model.Read().keys.at("gemma3.attention.sliding_window_pattern"), 3);
  model.config["layer_types"] = {slides, slides, full, slides, full, full};
  EXPECT_ERROR(model.Write(), "layer_types", "even intervals");
  model.config["layer_types"] = std::vector(6, slides);
  EXPECT_ERROR(model.Write(), "layer_types", "no layer has full attention");
}

TEST(GgufFamiliesTest, AWindowThatLlamaCppLacksLimitsTheContext) {
  TinyModel mistral("mistral");
  mistral.Config(R"({"max_position_embeddings": 32768})");
  EXPECT_EQ(mistral.Read().keys.at("llama.context_length"), 4096);
  EXPECT_THAT(mistral.notes, ElementsAre(HasSubstr("4096 tokens, not 32768")));
  mistral.config["sliding_window"] = nullptr;
  EXPECT_EQ(mistral.Read().keys.at("llama.context_length"), 32768);

  TinyModel qwen("qwen2");
  const auto context = [&qwen](const std::string& config) {
    return qwen.Config(config).Read().keys.at("qwen2.context_length");
  };
  EXPECT_EQ(context(R"({"sliding_window": 16, "max_window_layers": 0})"), 256);
  EXPECT_EQ(context(R"({"use_sliding_window": true})"), 16);
  EXPECT_EQ(context(R"({"max_window_layers": 1})"), 256);
  EXPECT_EQ(context(R"({"layer_types": ["sliding_attention"]})"), 16);
}

TEST(GgufFamiliesTest, ASettingThatLlamaCppLacksIsRefusedByName) {
  const std::vector<std::array<std::string, 3>> cases = {
      {"llama", "model_type", R"("bert")"},
      {"llama", "hidden_act", R"("gelu")"},
      {"llama", "num_key_value_heads", "3"},
      {"llama", "head_dim", "7"},
      {"llama", "hidden_size", R"("wide")"},
      {"llama", "num_hidden_layers", "0"},
      {"qwen2", "head_dim", "16"},
      {"qwen3", "attention_bias", "true"},
      {"gemma3_text", "hidden_activation", R"("gelu")"},
      {"gemma3_text", "attn_logit_softcapping", "50"},
      {"gemma3_text", "use_bidirectional_attention", "true"},
      {"gemma3_text", "layer_types", R"(["full_attention"])"},
      {"gpt2", "activation_function", R"("relu")"},
      {"gpt2", "scale_attn_weights", "false"},
      {"gpt2", "scale_attn_by_inverse_layer_idx", "true"}};
  for (const auto& [type, key, value] : cases) {
    TinyModel model(type);
    model.config[key] = Json::parse(value);
    EXPECT_ERROR(model.Write(), "config.json", "'" + key + "' is " + value);
  }
}

TEST(GgufFamiliesTest, AWeightThatWouldBeLostIsRefused) {
  TinyModel model("llama");
  model.weights["model.layers.0.mlp.up_proj.lora_A.weight"] = Counting({2, 32});
  EXPECT_ERROR(model.Write(), "no place", "lora_A");
}

// The rotary keys of a tiny model with these settings.
Json RotaryKeys(const std::string& type, const std::string& config) {
  const GgufContents file = TinyModel(type).Config(config).Read();
  Json keys = KeysUnder(file, file.keys.at("general.architecture").get<std::string>() + ".rope.");
  keys.erase("dimension_count");
  return keys;
}

TEST(GgufRotaryTest, TheBaseIsReadInEitherSpelling) {
  for (const char* type : {"llama", "mistral", "qwen2", "qwen3"}) {
    for (const char* config :
         {R"({"rope_theta": 500000})", R"({"rope_parameters": {"rope_theta": 500000}})",
          R"({"rope_theta": 500000, "rope_parameters": {"rope_type": "default"}})",
          R"({"rope_theta": 7, "rope_parameters": {"rope_theta": 500000}})"})
      EXPECT_EQ(RotaryKeys(type, config), Json::parse(R"({"freq_base": 500000})")) << config;
  }
}

TEST(GgufRotaryTest, GemmasAbsentBaseIsAMillion) {
  const Json usual = Json::parse(R"({"freq_base": 1000000, "freq_base_swa": 10000})");
  EXPECT_EQ(RotaryKeys("gemma3_text", "{}"), usual);
  EXPECT_EQ(RotaryKeys("gemma3_text", R"({"rope_parameters": {"full_attention": {}}})"), usual);
}

TEST(GgufRotaryTest, GemmaHasABaseForEachTypeOfLayer) {
  const Json expected = Json::parse(
      R"({"freq_base": 5000, "freq_base_swa": 300, "scaling.type": "linear", "scaling.factor": 8})");
  EXPECT_EQ(RotaryKeys("gemma3_text", R"({"rope_theta": 5000, "rope_local_base_freq": 300,
                                          "rope_scaling": {"rope_type": "linear", "factor": 8}})"),
            expected);
  EXPECT_EQ(RotaryKeys("gemma3_text", R"({"rope_parameters": {
                "full_attention": {"rope_type": "linear", "factor": 8, "rope_theta": 5000},
                "sliding_attention": {"rope_type": "default", "rope_theta": 300}}})"),
            expected);
}

TEST(GgufRotaryTest, YarnKeepsItsOriginalContextAndAnyUnusualGain) {
  EXPECT_EQ(RotaryKeys("qwen2", R"({"rope_theta": 1e6, "rope_scaling": {
                "type": "yarn", "factor": 4, "original_max_position_embeddings": 64}})"),
            Json::parse(R"({"freq_base": 1e6, "scaling.type": "yarn", "scaling.factor": 4,
                            "scaling.original_context_length": 64})"));
  const Json keys = RotaryKeys(
      "llama", R"({"rope_parameters": {"rope_type": "yarn", "factor": 4, "attention_factor": 1}})");
  EXPECT_NEAR(keys.at("scaling.attn_factor").get<double>(), 1 / 1.138629, 1e-6);
}

TEST(GgufRotaryTest, Llama3sScalingBecomesADivisorForEachFrequency) {
  TinyModel model("llama");
  model.Config(R"({"rope_theta": 500000, "rope_scaling": {"rope_type": "llama3", "factor": 8,
      "low_freq_factor": 1, "high_freq_factor": 4, "original_max_position_embeddings": 512}})");
  const GgufContents file = model.Read(GgufType::kQ4_0);
  // These are transformers' plain frequencies over its scaled ones.
  EXPECT_THAT(file.tensors.at("rope_freqs.weight").values,
              ElementsAre(1, testing::FloatNear(1.375287, 1e-5), 8, 8));
  EXPECT_FALSE(file.keys.contains("llama.rope.scaling.type"));
}

TEST(GgufRotaryTest, WhatLlamaCppLacksIsRefusedByName) {
  const std::vector<std::array<std::string, 3>> cases = {
      {"llama", R"({"rope_scaling": {"type": "longrope", "factor": 2}})", "longrope"},
      {"llama", R"({"rope_scaling": {"type": "linear"}})", "'factor' is left out"},
      {"llama", R"({"rope_scaling": {"type": "yarn", "factor": 2, "beta_fast": 9}})", "beta_fast"},
      {"llama", R"({"rope_scaling": 2})", "rope_scaling"},
      {"llama", R"({"partial_rotary_factor": 0.5})", "partial_rotary_factor"},
      {"llama", R"({"rope_theta": "500000"})", "rope_theta"},
      {"qwen2", R"({"rope_scaling": {"rope_type": "llama3", "factor": 8, "low_freq_factor": 1,
                                     "high_freq_factor": 4}})",
       "only for Llama"},
      {"qwen3", R"({"rope_parameters": {"full_attention": {"rope_theta": 5}}})", "full_attention"},
      {"gemma3_text", R"({"rope_parameters": {"rope_theta": 5}})", "rope_theta"},
      {"gemma3_text", R"({"rope_scaling": {"type": "yarn", "factor": 2, "attention_factor": 2}})",
       "attention_factor"},
      {"gemma3_text",
       R"({"rope_parameters": {"sliding_attention": {"rope_type": "linear", "factor": 2}}})",
       "sliding_attention"}};
  for (const auto& [type, config, cause] : cases)
    EXPECT_ERROR(TinyModel(type).Config(config).Write(), "config.json", cause);
}

}  // namespace
}  // namespace scull
