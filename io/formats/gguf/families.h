// Translates config.json into llama.cpp's settings and tensors, for each family of models.
#pragma once

#include "scull/io/formats/gguf/plan.h"
#include "scull/io/formats/gguf/source_files.h"

namespace scull::gguf {

// A plan that lacks only the tokeniser. Its sources are exactly `weight_names`, apart from the
// buffers that old checkpoints hold: a weight that is missing or left over is refused.
absl::StatusOr<Plan> PlanModel(const Json& config, const std::vector<std::string>& weight_names);

}  // namespace scull::gguf
