// Llama's design, which most decoders share: RMS norms, rotary positions, heads that share keys and
// values, and a gated feed-forward block. The families differ in a few settings.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "scull/io/formats/huggingface/blocks.h"
#include "scull/io/formats/huggingface/decoders/rotary_settings.h"

namespace scull {

// What a family takes for a size that its config.json leaves out.
struct UsualSizes {
  int64_t vocabulary, width = 4096, hidden, layers = 32, heads = 32;
  std::optional<int64_t> key_heads, head_size;  // By default they follow from the heads.
  int64_t positions;
};

struct RotaryDecoder {
  // Reads the settings that all the families spell alike.
  static RotaryDecoder Read(ModelSettings& config, const UsualSizes& usual);

  // Reads the activation of the feed-forward block.
  void ReadGate(ModelSettings& config, const std::string& key, const std::string& usual);

  // Reads the window, and from "layer_types" which layers have it. `usually_slides` says that of a
  // layer if there is no such list.
  void ReadWindows(ModelSettings& config, const std::function<bool(int64_t layer)>& usually_slides);

  // `name` is what the names of the family's classes start with.
  Architecture AsArchitecture(ModelSettings& config, const std::string& name,
                              bool usually_ties_head) const;

  BodyOutputs operator()(const BodyInputs& in) const;

  int64_t vocabulary, width, hidden, layers, heads, key_heads, head_size, positions;
  double epsilon, attention_dropout;
  std::optional<int64_t> padding_id;
  double attention_scale;

  // Gives the activation of the gate times the other value.
  std::function<Var(const Var& gate, const Var& x)> gated;
  RotarySettings rotary;
  std::optional<RotarySettings> sliding_rotary;  // For the layers with a window, if theirs differs.
  std::vector<std::optional<int64_t>> windows;   // For each layer.
  bool has_input_biases = false, has_output_bias = false;  // Of attention.
  bool has_feed_forward_biases = false;
  bool normalizes_heads = false;  // Each head of the query and the key has an RMS norm.
  // Gemma stores a norm's weight as its difference from 1, has a norm after each block as well as
  // before it, and multiplies its embeddings by the root of the width.
  bool is_gemma = false;

 private:
  Var Norm(const std::string& name, const Var& x) const;
  Var Attention(const Var& x, int64_t layer, const RotaryAngles& angles,
                const Attend& attend) const;
  Var FeedForward(const Var& x) const;
};

}  // namespace scull
