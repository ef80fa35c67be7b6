#include "scull/tests/io/formats/gguf/tiny_model.h"

#include <numeric>
#include <stdexcept>

#include "scull/tests/support/temp_dir.h"

namespace scull {
namespace {

using Shapes = std::map<std::string, Ints>;

Shapes Gpt2Shapes() {
  Shapes shapes = {{"transformer.wte.weight", {8, 32}}, {"transformer.wpe.weight", {256, 32}}};
  const Shapes with_biases = {{"ln_f", {32}},
                              {"h.0.ln_1", {32}},
                              {"h.0.ln_2", {32}},
                              {"h.0.attn.c_attn", {32, 96}},
                              {"h.0.attn.c_proj", {32, 32}},
                              {"h.0.mlp.c_fc", {32, 64}},
                              {"h.0.mlp.c_proj", {64, 32}}};
  for (const auto& [module, dims] : with_biases) {
    shapes["transformer." + module + ".weight"] = dims;
    shapes["transformer." + module + ".bias"] = {dims.back()};
  }
  return shapes;
}

Shapes DecoderShapes(const std::string& type, int layers) {
  const bool is_gemma = type == "gemma3_text";
  Shapes layer = {{"input_layernorm.weight", {32}},      {"post_attention_layernorm.weight", {32}},
                  {"self_attn.q_proj.weight", {32, 32}}, {"self_attn.k_proj.weight", {16, 32}},
                  {"self_attn.v_proj.weight", {16, 32}}, {"self_attn.o_proj.weight", {32, 32}},
                  {"mlp.gate_proj.weight", {64, 32}},    {"mlp.up_proj.weight", {64, 32}},
                  {"mlp.down_proj.weight", {32, 64}}};
  if (type == "qwen2") {
    layer["self_attn.q_proj.bias"] = {32};
    layer["self_attn.k_proj.bias"] = layer["self_attn.v_proj.bias"] = {16};
  }
  if (type == "qwen3" || is_gemma)
    layer["self_attn.q_norm.weight"] = layer["self_attn.k_norm.weight"] = {8};
  if (is_gemma)
    layer["pre_feedforward_layernorm.weight"] = layer["post_feedforward_layernorm.weight"] = {32};

  Shapes shapes = {{"model.embed_tokens.weight", {8, 32}}, {"model.norm.weight", {32}}};
  if (!is_gemma) shapes["lm_head.weight"] = {8, 32};
  for (int i = 0; i < layers; ++i) {
    for (const auto& [name, dims] : layer) shapes[Text("model.layers.", i, ".", name)] = dims;
  }
  return shapes;
}

}  // namespace

Tensor Counting(const Ints& dims) {
  std::vector<float> values(ElementCount(dims));
  std::iota(values.begin(), values.end(), 0.0f);
  return Tensor::FromValues(dims, values).value();
}

TinyModel::TinyModel(const std::string& type) {
  const int layers = type == "gemma3_text" ? 6 : 1;
  config = {{"model_type", type}, {"vocab_size", 8}, {"eos_token_id", 3}};
  if (type == "gpt2") {
    Config(R"({"n_embd": 32, "n_inner": 64, "n_head": 4, "n_layer": 1, "n_positions": 256})");
  } else {
    Config(R"({"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 4, "head_dim": 8,
               "num_key_value_heads": 2, "max_position_embeddings": 256})");
    config["num_hidden_layers"] = layers;
  }
  if (type == "gemma3_text") Config(R"({"query_pre_attn_scalar": 8, "sliding_window": 16})");
  Tokenizer(R"({"pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
                "added_tokens": [{"id": 3, "content": "<end>", "special": true}],
                "model": {"type": "BPE", "vocab": {"a": 0, "b": 1, "ab": 2}, "merges": ["a b"]}})");
  for (const auto& [weight, dims] : type == "gpt2" ? Gpt2Shapes() : DecoderShapes(type, layers))
    weights[weight] = Counting(dims);
}

TinyModel& TinyModel::Config(const std::string& json) {
  config.merge_patch(Json::parse(json));
  return *this;
}

TinyModel& TinyModel::Tokenizer(const std::string& json) {
  tokenizer.merge_patch(Json::parse(json));
  return *this;
}

GgufSource TinyModel::Source() {
  GgufSource source{.files = other_files, .weight_names = NamesOf(weights), .name = name};
  source.files.insert({{"config.json", config.dump()}, {"tokenizer.json", tokenizer.dump()}});
  source.weight = [this](const std::string& weight) { return weights.at(weight); };
  source.note = [this](const std::string& note) { notes.push_back(note); };
  return source;
}

absl::StatusOr<GgufContents> TinyModel::Write(GgufType type) {
  const TempDir dir;
  notes.clear();
  SCULL_RETURN_IF_ERROR(WriteGguf(Source(), dir.Path("tiny.gguf"), type));
  return ReadGguf(FileContents(dir.Path("tiny.gguf")));
}

GgufContents TinyModel::Read(GgufType type) {
  absl::StatusOr<GgufContents> contents = Write(type);
  if (!contents.ok()) throw std::runtime_error(contents.status().ToString());
  return *std::move(contents);
}

Json KeysUnder(const GgufContents& contents, const std::string& prefix) {
  Json keys = Json::object();
  for (const auto& [key, value] : contents.keys.items()) {
    if (key.starts_with(prefix)) keys[key.substr(prefix.size())] = value;
  }
  return keys;
}

}  // namespace scull
