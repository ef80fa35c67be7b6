// How a pretrained model is fine-tuned if its job names no optimizer. A resumed run takes these
// choices from its checkpoint, so they may change between releases.
#pragma once

#include <string>

#include "scull/estimator/config/data/data.h"

namespace scull {

// Fewer rows than this are all trained on: a held-out share of them could not tell two models
// apart, and would be missed.
inline constexpr int64_t kFewestRowsToJudgeBy = 250;

// Fills in the batch size, the length, the optimizer, model.fit_head and model.freeze_statistics.
absl::Status InferFineTuning(ConfigNode& config, JobData& data, const ImportedModel& model,
                             bool has_adapter);

// The metric that picks the best step. The loss on held-out rows often rises while they are still
// predicted better and better.
std::string FineTuningMetric(const ConfigNode& config, const JobData& data);

}  // namespace scull
