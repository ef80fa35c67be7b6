// BuildModel calls a model function for one mode, checks the ModelSpec that it returns, and gives
// the programs with the names of what to fetch from them.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "scull/estimator/model_spec.h"
#include "scull/estimator/step/trainer_options.h"

namespace scull {

// A Metric without its builder.
struct BuiltMetric {
  size_t statistic_count = 0;
  decltype(Metric::finish) finish;
  Direction direction = Direction::kLowerIsBetter;
  size_t gathered_count = 0;
  decltype(Metric::table) table;
  int64_t table_size = 0;
  size_t reread_count = 0;
  decltype(Metric::recount) recount;
  decltype(Metric::merge) merge;
};

struct BuiltModel {
  Program startup;
  // In kPredict it has the signatures, if the model has any output.
  Program main;
  // In kTrain the loss and then any value that only makes checks run; in kEval each metric's
  // statistics, gathered and reread values in turn; in kPredict every output.
  std::vector<std::string> fetches;
  std::map<std::string, BuiltMetric> metrics;
  std::vector<std::string> warnings;
  // In kTrain: the variable of each summary.
  std::map<std::string, std::string> scalars, histograms;
};

// In kEval the model also gets the options' eval_fields.
absl::StatusOr<BuiltModel> BuildModel(const ModelFunction& model, const std::vector<Field>& fields,
                                      Mode mode, const TrainerOptions& options);

// As BuildModel in kEval, for a run that may never evaluate. A model that reads a field which the
// data lacks gives nothing, unless the options say which fields the evaluation will have.
absl::StatusOr<std::optional<BuiltModel>> BuildEvaluationIfPossible(
    const ModelFunction& model, const std::vector<Field>& fields, const TrainerOptions& options);

}  // namespace scull
