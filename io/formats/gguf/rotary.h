// Translates the settings of rotary positions, as the importer reads them, into llama.cpp's.
#pragma once

#include "scull/io/formats/gguf/plan.h"
#include "scull/io/formats/huggingface/model_settings.h"

namespace scull::gguf {

struct RotaryModel {
  int64_t head_size = 0;
  int64_t positions = 0;  // max_position_embeddings.
  // The family's base in transformers, for a config that gives none.
  double usual_base = 0;
};

// For a family whose layers all rotate alike.
absl::Status PlanRotary(ModelSettings& config, const RotaryModel& model, Plan& plan);

// For Gemma 3, whose layers with a sliding window have settings of their own.
absl::Status PlanRotaryByLayerType(ModelSettings& config, const RotaryModel& model,
                                   double usual_sliding_base, Plan& plan);

}  // namespace scull::gguf
