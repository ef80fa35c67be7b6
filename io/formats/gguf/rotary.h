// Translates the settings of rotary positions. config.json spells them in two ways: transformers 4
// wrote rope_theta, rope_scaling and rope_local_base_freq, and transformers 5 writes
// rope_parameters. A file may mix them, and these functions then choose as transformers does.
#pragma once

#include "scull/io/formats/gguf/plan.h"
#include "scull/io/formats/gguf/source_files.h"

namespace scull::gguf {

struct RotaryModel {
  int64_t head_size = 0;
  int64_t positions = 0;  // max_position_embeddings.
  // The family's base in transformers, for a config that gives none.
  double usual_base = 0;
};

// For a family whose layers all rotate alike.
absl::Status PlanRotary(const Json& config, const RotaryModel& model, Plan& plan);

// For Gemma 3, whose layers with a sliding window have settings of their own.
absl::Status PlanRotaryByLayerType(const Json& config, const RotaryModel& model,
                                   double usual_sliding_base, Plan& plan);

}  // namespace scull::gguf
