// Reads the settings of rotary positions. config.json spells them in two ways: transformers 4 wrote
// rope_theta, rope_scaling and rope_local_base_freq, and transformers 5 writes rope_parameters. A
// file may mix them, and this then chooses as transformers does.
#pragma once

#include <string>
#include <vector>

#include "scull/io/formats/huggingface/model_settings.h"

namespace scull {

struct RotarySettings {
  // Each pair's angle for one step of the position.
  std::vector<double> Frequencies(int64_t pairs) const;

  std::string type = "default";  // Or "linear", "llama3" or "yarn".
  double base = 0;
  // All but the default slow some pairs down by this, to reach beyond the first training's context.
  double factor = 1;
  int64_t original_positions = 0;
  // Llama 3 and YaRN slow the pairs that make few turns in that context, keep those that make many,
  // and blend those between.
  double few_turns = 0, many_turns = 0;
  bool rounds_bounds = true;  // For YaRN: the blend starts and ends at whole pairs.
  double gain = 1;            // YaRN also magnifies queries and keys.
};

// Which of a model's layers the settings are for. Only Gemma 3 has two kinds.
enum class RotaryLayers : uint8_t { kAll, kFull, kSliding };

// `usual_base` is the family's own, for a config that gives none. `positions` is the model's
// max_position_embeddings.
RotarySettings ReadRotary(ModelSettings& config, RotaryLayers layers, double usual_base,
                          int64_t positions);

}  // namespace scull
