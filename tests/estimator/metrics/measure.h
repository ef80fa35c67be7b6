// Evaluates one metric on given rows, through the Evaluator that training uses.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "scull/estimator/metrics/evaluator.h"
#include "scull/io/in_memory_dataset.h"
#include "scull/tests/support/programs.h"

namespace scull {

using MetricFunction = std::function<Metric(const Features& in)>;

inline absl::StatusOr<double> Measure(const MetricFunction& metric, const TensorMap& rows,
                                      int64_t batch_size, const Team& team = Team()) {
  const auto model = [&](const Features& in, Mode) {
    return ModelSpec{.metrics = {{"metric", metric(in)}}};
  };
  SCULL_ASSIGN_OR_RETURN(const auto data, InMemoryDataset::FromTensors(rows));
  SCULL_ASSIGN_OR_RETURN(const BuiltModel built,
                         BuildModel(model, data->fields(), Mode::kEval, {}));
  const Executor executor({.threads = 1});
  const Scope scope;
  Evaluator evaluator(built, executor, scope);
  SCULL_RETURN_IF_ERROR(evaluator.Add(*data, batch_size, team));
  SCULL_ASSIGN_OR_RETURN(const Evaluation evaluation, evaluator.Finish(0));
  return evaluation.metrics.at("metric");
}

// Expects the value however the rows are cut into batches.
inline void ExpectMeasured(const MetricFunction& metric, const TensorMap& rows, double expected) {
  for (const int64_t batch_size : {2, 7, 4096}) {
    ASSERT_OK_AND_ASSIGN(const double measured, Measure(metric, rows, batch_size));
    EXPECT_THAT(measured, testing::NanSensitiveDoubleNear(expected, 1e-12))
        << "in batches of " << batch_size;
  }
}

// The entry of StandardMetrics, with whole numbers for some of its options.
inline Metric CallEntry(const std::string& name, const MetricCall& call,
                        const std::map<std::string, int64_t>& options = {}) {
  const auto entry = StandardMetrics().Instantiate(name).value();
  for (const OptionField& field : entry.fields) {
    if (!options.contains(field.name)) continue;
    if (const auto* const number = std::get_if<int64_t*>(&field.value)) {
      **number = options.at(field.name);
    } else {
      *std::get<std::optional<int64_t>*>(field.value) = options.at(field.name);
    }
  }
  return entry.call(call);
}

}  // namespace scull
