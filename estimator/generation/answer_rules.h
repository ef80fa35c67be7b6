// Checks a request's options, and fills in what they leave to the model.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "scull/estimator/generation/request.h"
#include "scull/estimator/generation/sampler.h"
#include "scull/io/inference_model.h"

namespace scull {

// What a model's files say about its answers.
struct ModelDefaults {
  // Reads the generation_config.json in `info`, if there is one. A value that is out of range
  // counts as absent.
  static ModelDefaults Read(const ModelInfo& info, std::vector<int64_t> stop_ids);

  bool samples = false;
  Sampling sampling = {.temperature = 1};
  double repetition_penalty = 1;
  int64_t max_tokens = 1024;
  std::vector<int64_t> stop_ids;
};

// How one answer is made, with nothing left open.
struct AnswerRules {
  static absl::StatusOr<AnswerRules> Of(const GenerationOptions& options,
                                        const ModelDefaults& defaults);

  Sampling sampling;
  double repetition_penalty = 1;
  int64_t max_tokens = 0;
  std::vector<int64_t> stop_ids;
  std::vector<std::string> stop_texts;
};

}  // namespace scull
