#include "scull/estimator/estimator.h"

#include "scull/estimator/averages.h"
#include "scull/estimator/built_model.h"
#include "scull/estimator/evaluator.h"
#include "scull/estimator/model_directory.h"
#include "scull/estimator/train_loop.h"
#include "scull/io/state_checks.h"

namespace scull {
namespace {

absl::StatusOr<BuiltModel> Build(const ModelFunction& model, const RunConfig& config,
                                 const Dataset& data, Mode mode) {
  return BuildModel(model, data.fields(), mode, TrainerOptionsOf(config));
}

int64_t BatchSize(const RunConfig& config) {
  return config.eval_batch_size.value_or(config.batch_size);
}

// `source` names where the weights are from.
absl::StatusOr<Evaluation> EvaluateWeights(const ModelFunction& model, const RunConfig& config,
                                           const Dataset& data, const TensorMap& weights,
                                           int64_t step, const std::string& source) {
  SCULL_ASSIGN_OR_RETURN(const BuiltModel built, Build(model, config, data, Mode::kEval));
  for (const std::string& warning : built.warnings) Warn(config, warning);
  const absl::StatusOr<TensorMap> state = SelectState(built.main, weights);
  if (!state.ok()) return WithContext(state.status(), source + " does not fit the evaluation");
  const Scope scope(*state);
  const Executor executor(TrainerOptionsOf(config).executor);
  Evaluator evaluator(built, executor, scope);
  SCULL_RETURN_IF_ERROR(evaluator.Add(data, BatchSize(config)));
  return evaluator.Finish(step);
}

}  // namespace

absl::StatusOr<TrainResult> Estimator::Train(const Dataset& train) const {
  return RunTrainLoop(model_, config_, train, nullptr);
}

absl::StatusOr<TrainResult> Estimator::TrainAndEvaluate(const Dataset& train,
                                                        const Dataset& eval) const {
  return RunTrainLoop(model_, config_, train, &eval);
}

absl::StatusOr<Evaluation> Estimator::Evaluate(const Dataset& data) const {
  SCULL_ASSIGN_OR_RETURN(const BuiltModel predict, Build(model_, config_, data, Mode::kPredict));
  SCULL_ASSIGN_OR_RETURN(const LatestCheckpoint latest, LoadCheckpoint(config_, predict.main));
  return EvaluateWeights(model_, config_, data, WeightsForEvaluation(latest.checkpoint),
                         latest.checkpoint.step, latest.path);
}

absl::StatusOr<Evaluation> Estimator::Evaluate(const Dataset& data,
                                               const InferenceModel& model) const {
  SCULL_ASSIGN_OR_RETURN(const BuiltModel predict, Build(model_, config_, data, Mode::kPredict));
  SCULL_RETURN_IF_ERROR(WithContext(CheckIsExactState(predict.main, model.weights),
                                    "the exported weights do not fit the model"));
  if (PreprocessingOf(model.info) != PreprocessingOf(config_.model_info))
    return InvalidArgument("the model was exported with other preprocessing than this data has");
  SCULL_ASSIGN_OR_RETURN(const InferenceModel own,
                         PrepareForInference({predict.main, model.weights}));
  if (own.program.fingerprint() != model.program.fingerprint()) {
    Warn(config_, "the weights fit, but were exported with another program than this model's");
  }
  return EvaluateWeights(model_, config_, data, model.weights, model.info.step.value_or(0),
                         "the exported model");
}

absl::Status Estimator::Predict(const Dataset& data, const PredictionSink& sink) const {
  SCULL_ASSIGN_OR_RETURN(const BuiltModel predict, Build(model_, config_, data, Mode::kPredict));
  for (const std::string& warning : predict.warnings) Warn(config_, warning);
  SCULL_ASSIGN_OR_RETURN(const LatestCheckpoint latest, LoadCheckpoint(config_, predict.main));
  const absl::StatusOr<TensorMap> weights =
      SelectState(predict.main, WeightsForEvaluation(latest.checkpoint));
  if (!weights.ok()) return WithContext(weights.status(), latest.path + " does not fit the model");
  return Predict(data, {predict.main, *weights}, sink);
}

absl::Status Estimator::Predict(const Dataset& data, const InferenceModel& model,
                                const PredictionSink& sink) const {
  SCULL_ASSIGN_OR_RETURN(const Predictor predictor,
                         Predictor::Create(model, {TrainerOptionsOf(config_).executor}));
  return predictor.Predict(data, BatchSize(config_), sink);
}

}  // namespace scull
