#include "scull/estimator/estimator.h"

#include "scull/estimator/identity/program_description.h"
#include "scull/estimator/identity/run_identity.h"
#include "scull/estimator/loop/best_exporter.h"
#include "scull/estimator/loop/model_directory.h"
#include "scull/estimator/loop/newest_checkpoint.h"
#include "scull/estimator/loop/train_loop.h"
#include "scull/estimator/metrics/evaluator.h"
#include "scull/estimator/metrics/grafted_evaluation.h"
#include "scull/estimator/settings/precision.h"
#include "scull/estimator/step/averages.h"
#include "scull/estimator/step/built_model.h"
#include "scull/estimator/step/replicas.h"
#include "scull/io/quantize/quantize.h"
#include "scull/io/tensors/state_checks.h"

namespace scull {
namespace {

absl::StatusOr<BuiltModel> Build(const ModelFunction& model, const RunConfig& config,
                                 const Dataset& data, Mode mode) {
  return BuildModel(model, data.fields(), mode, TrainerOptionsOf(config));
}

int64_t EvalBatchSize(const RunConfig& config) {
  return config.eval_batch_size.value_or(config.batch_size);
}

bool HasInt8Weights(const InferenceModel& model) {
  return std::ranges::count(model.program.ops(), "dequantize", &OpDesc::type) > 0;
}

// One call of an Estimator: its config on this rank, and the warnings that the call gathers.
struct Call {
  RunConfig config;
  std::shared_ptr<WarningList> warnings;
};

// The config on this rank, with the precision of the run so far unless it names one.
absl::StatusOr<RunConfig> Completed(const RunConfig& given) {
  SCULL_ASSIGN_OR_RETURN(RunConfig config, ForThisRank(given));
  const Team team(config.ranks);
  SCULL_ASSIGN_OR_RETURN(const std::optional<RunPrecision> stored,
                         PrecisionOfRun(team, config.model_dir, config.device, *config.files));
  if (!config.precision) config.precision = stored.value_or(RunPrecision::kFloat32);
  SCULL_RETURN_IF_ERROR(team.Together(CheckPrecision(TrainerOptionsOf(config).executor)));
  return config;
}

absl::StatusOr<Call> Begin(const RunConfig& given) {
  SCULL_ASSIGN_OR_RETURN(RunConfig config, Completed(given));
  auto warnings = std::make_shared<WarningList>(config.description.warnings);
  config.hooks.push_back(warnings);
  return Call{std::move(config), std::move(warnings)};
}

absl::Status CheckIsOfThisModel(const LatestCheckpoint& latest, const RunConfig& config,
                                const Program& predict) {
  // Weights that do not fit are refused later in any case, with their shapes.
  if (config.allow_changed_model) return {};
  const std::vector<std::string> changes = ModelChanges(latest.checkpoint.state, config, predict);
  if (changes.empty()) return {};
  if (const absl::Status fit = SelectState(predict, latest.checkpoint.tensors).status();
      !fit.ok()) {
    return absl::Status(fit.code(), Text(latest.path, " does not fit the model, which has changed:",
                                         ListOfChanges(changes), "\n", fit.message()));
  }
  return absl::FailedPreconditionError(Text(
      "the weights in ", latest.path, " fit, but the model has changed:", ListOfChanges(changes),
      "\nTo use them in it anyway, set ", RunKey(config, "allow_changed_model"), "."));
}

// Puts the weights of export/best, if there is one, in place of the checkpoint's own.
absl::Status TakeBestWeights(const RunConfig& config, LatestCheckpoint& latest) {
  SCULL_ASSIGN_OR_RETURN(std::optional<InferenceModel> best, LoadBest(config));
  if (!best) return {};
  // The checkpoint adds any state that only the evaluation reads.
  best->weights.merge(WeightsForEvaluation(latest.checkpoint));
  latest.checkpoint = {best->info.step.value_or(0), std::move(best->weights)};
  latest.path = JoinPath(config.model_dir, kBestExportFolder);
  return {};
}

// The newest good checkpoint, on every rank; only rank 0 need have the files. Unless the caller
// `can_warn`, a damaged checkpoint is an error and is not skipped.
absl::StatusOr<LatestCheckpoint> SharedCheckpoint(const RunConfig& config,
                                                  const BuiltModel& predict, bool can_warn) {
  const Team team(config.ranks);
  LatestCheckpoint latest{.path = "the checkpoint"};
  SCULL_RETURN_IF_ERROR(team.OnLeader([&]() -> absl::Status {
    SCULL_ASSIGN_OR_RETURN(latest, LoadCheckpoint(config, predict.startup));
    if (!can_warn && !latest.warnings.empty()) {
      return absl::DataLossError(Text(latest.warnings[0], "; to predict from ", latest.path,
                                      ", remove that file or add a hook to take the warning"));
    }
    SCULL_RETURN_IF_ERROR(CheckIsOfThisModel(latest, config, predict.main));
    return config.best.is_final ? TakeBestWeights(config, latest) : absl::OkStatus();
  }));
  SCULL_RETURN_IF_ERROR(team.Share(latest.checkpoint));
  return latest;
}

// `source` names where the weights are from.
absl::StatusOr<Evaluation> EvaluateWeights(const BuiltModel& built, const Call& call,
                                           const Dataset& data, const TensorMap& weights,
                                           int64_t step, const std::string& source) {
  const RunConfig& config = call.config;
  for (const std::string& warning : built.warnings) Warn(config, warning);
  const Team team(config.ranks);
  SCULL_RETURN_IF_ERROR(
      CheckSame(team, "data", Text(data.row_count().value_or(0), " ", EvalBatchSize(config))));
  SCULL_RETURN_IF_ERROR(
      CheckSame(team, "model", Text(built.main.fingerprint(), PreprocessingOf(config.model_info))));
  absl::StatusOr<TensorMap> state = SelectState(built.main, weights);
  SCULL_RETURN_IF_ERROR(
      team.Together(WithContext(state.status(), source + " does not fit the evaluation")));
  SCULL_RETURN_IF_ERROR(team.Share(*state));
  const Scope scope(*state);
  const Executor executor(TrainerOptionsOf(config).executor);
  Evaluator evaluator(built, executor, scope);
  SCULL_RETURN_IF_ERROR(evaluator.Add(data, EvalBatchSize(config), team));
  SCULL_ASSIGN_OR_RETURN(Evaluation evaluation, evaluator.Finish(step));
  evaluation.warnings = call.warnings->all();
  SCULL_RETURN_IF_ERROR(team.Share(evaluation.warnings));
  return evaluation;
}

}  // namespace

absl::StatusOr<TrainResult> Estimator::Train(const Dataset& train) const {
  SCULL_ASSIGN_OR_RETURN(const Call call, Begin(config_));
  return RunTrainLoop(model_, call.config, train, nullptr, *call.warnings);
}

absl::StatusOr<TrainResult> Estimator::TrainAndEvaluate(const Dataset& train,
                                                        const Dataset& eval) const {
  SCULL_ASSIGN_OR_RETURN(const Call call, Begin(config_));
  return RunTrainLoop(model_, call.config, train, &eval, *call.warnings);
}

absl::StatusOr<Evaluation> Estimator::Evaluate(const Dataset& data) const {
  SCULL_ASSIGN_OR_RETURN(const Call call, Begin(config_));
  const RunConfig& config = call.config;
  SCULL_ASSIGN_OR_RETURN(const BuiltModel predict, Build(model_, config, data, Mode::kPredict));
  SCULL_ASSIGN_OR_RETURN(const LatestCheckpoint latest,
                         SharedCheckpoint(config, predict, /*can_warn=*/true));
  SCULL_ASSIGN_OR_RETURN(const BuiltModel eval, Build(model_, config, data, Mode::kEval));
  return EvaluateWeights(eval, call, data, WeightsForEvaluation(latest.checkpoint),
                         latest.checkpoint.step, latest.path);
}

absl::StatusOr<Evaluation> Estimator::Evaluate(const Dataset& data,
                                               const InferenceModel& model) const {
  SCULL_ASSIGN_OR_RETURN(const Call call, Begin(config_));
  const RunConfig& config = call.config;
  SCULL_ASSIGN_OR_RETURN(const BuiltModel predict, Build(model_, config, data, Mode::kPredict));
  const bool is_quantized = model.info.metadata.contains(kQuantizedKey);
  if (!is_quantized) {
    SCULL_RETURN_IF_ERROR(WithContext(
        CheckIsExactState(predict.main, model.weights),
        HasInt8Weights(model)
            ? "an int8 model can be evaluated only from the folder that quantising wrote"
            : "the exported weights do not fit the model"));
  }
  if (PreprocessingOf(model.info) != PreprocessingOf(config.model_info))
    return InvalidArgument("the model was exported with other preprocessing than this data has");
  SCULL_ASSIGN_OR_RETURN(BuiltModel eval, Build(model_, config, data, Mode::kEval));
  const Program& own = predict.main;
  // Quantising notes the fingerprint of the program that it rewrote.
  if (is_quantized && model.info.metadata.at(kQuantizedKey) == Text(own.fingerprint())) {
    SCULL_ASSIGN_OR_RETURN(
        eval, GraftEvaluation(std::move(eval), own, model.program, GraftAt::kEveryValue));
  } else if (is_quantized || DescribePredictions(own) != DescribePredictions(model.program)) {
    SCULL_ASSIGN_OR_RETURN(eval,
                           GraftEvaluation(std::move(eval), own, model.program, GraftAt::kOutputs));
    if (!is_quantized)
      Note(config,
           "the export's network differs from the one in this job; evaluating the export's");
  }
  return EvaluateWeights(eval, call, data, model.weights, model.info.step.value_or(0),
                         "the exported model");
}

absl::Status Estimator::Predict(const Dataset& data, const PredictionSink& sink) const {
  SCULL_ASSIGN_OR_RETURN(const RunConfig config, Completed(config_));
  SCULL_ASSIGN_OR_RETURN(const BuiltModel predict, Build(model_, config, data, Mode::kPredict));
  for (const std::string& warning : predict.warnings) Warn(config, warning);
  SCULL_ASSIGN_OR_RETURN(const LatestCheckpoint latest,
                         SharedCheckpoint(config, predict, !config.hooks.empty()));
  const absl::StatusOr<TensorMap> weights =
      SelectState(predict.main, WeightsForEvaluation(latest.checkpoint));
  if (!weights.ok()) return WithContext(weights.status(), latest.path + " does not fit the model");
  return Estimator(model_, config).Predict(data, {predict.main, *weights}, sink);
}

absl::Status Estimator::Predict(const Dataset& data, const InferenceModel& model,
                                const PredictionSink& sink) const {
  SCULL_ASSIGN_OR_RETURN(const RunConfig config, ForThisRank(config_));
  PredictorOptions options{TrainerOptionsOf(config).executor};
  options.executor.passes = config.passes;  // No training competes for the memory.
  SCULL_ASSIGN_OR_RETURN(const Predictor predictor, Predictor::Create(model, options));
  return predictor.Predict(data, EvalBatchSize(config), sink);
}

}  // namespace scull
