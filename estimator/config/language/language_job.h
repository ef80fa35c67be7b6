// A job that imports a decoder trains it to predict the next token. It goes through the same steps
// as any other job (../context.h), but has these readers for its data, its defaults and its model.
// docs/reference/language-models.md is the guide.
#pragma once

#include "scull/estimator/config/context.h"
#include "scull/estimator/config/data/data.h"

namespace scull {

// False also for a decoder that is given a label, a head or another task.
bool TrainsLanguageModel(const ConfigNode& config, const ImportedModel& imported);

// As ReadData. Rows of text are encoded, split and packed.
absl::StatusOr<JobData> ReadLanguageData(ConfigNode& config, const ImportedModel& imported,
                                         const JobOptions& options, bool follows_recipe);

// Fills in what the job leaves out of its batch size, length, optimizer, intervals and best export.
// A run that `is_continued` has the first three already, unless the user has removed them.
absl::Status InferLanguageTraining(ConfigNode& config, JobData& data, const ImportedModel& imported,
                                   const std::optional<LoraOptions>& lora, bool is_continued);

// Does for a language job what ReadModelFunction does for any other.
absl::StatusOr<ModelFunction> ReadLanguageModel(ConfigNode& config, ConfigContext& context);

// For RunConfig::sample_answers; empty if there are no rows of text to evaluate on.
decltype(RunConfig::sample_answers) MakeAnswerSampler(const JobData& data,
                                                      const ConfigContext& context);

}  // namespace scull
