#include "scull/estimator/trainer.h"

#include <algorithm>
#include <array>

#include "scull/estimator/metrics/evaluator.h"
#include "scull/estimator/settings/precision.h"
#include "scull/estimator/step/averages.h"
#include "scull/estimator/step/built_model.h"
#include "scull/estimator/step/feeds.h"
#include "scull/estimator/step/signature_run.h"
#include "scull/estimator/step/split_step.h"
#include "scull/estimator/step/turn_programs.h"
#include "scull/framework/transforms.h"
#include "scull/io/tensors/state_checks.h"
#include "scull/io/weight_references.h"

namespace scull {
namespace {

// Builds the model for evaluation, with the fields of its data beside those of the training data.
auto EvaluationBuilder(const ModelFunction& model, const std::vector<Field>& train_fields,
                       const TrainerOptions& options) {
  return [model, train_fields, options](const std::vector<Field>& eval_fields) {
    TrainerOptions with_fields = options;
    with_fields.eval_fields = eval_fields;
    return BuildModel(model, train_fields, Mode::kEval, with_fields);
  };
}

}  // namespace

struct Trainer::Impl {
  const BuiltModel& Built(Mode mode) const { return built[static_cast<size_t>(mode)]; }

  void Warn(const std::vector<std::string>& messages) {
    for (const std::string& message : messages) {
      if (std::ranges::find(warnings, message) == warnings.end()) warnings.push_back(message);
    }
  }

  struct Run {
    const Program* program;
    const std::vector<std::string>* fetches;
  };
  // What a mode runs next. In kPredict that is the default signature, if there is one.
  absl::StatusOr<Run> RunOf(Mode mode) const {
    if (mode == Mode::kTrain) {
      SCULL_ASSIGN_OR_RETURN(const Program* program, turns.Next(executor, scope));
      return Run{program, &Built(mode).fetches};
    }
    if (mode == Mode::kEval && build_evaluation) {
      return absl::FailedPreconditionError(
          "eval mode reads a field that the trainer does not know; add it to eval_fields");
    }
    const absl::StatusOr<const SignatureRun*> usual = signatures.Find(kDefaultSignature);
    if (mode == Mode::kPredict && usual.ok()) return Run{&(*usual)->program, &(*usual)->fetches};
    return Run{&Built(mode).main, &Built(mode).fetches};
  }

  // Runs `use` on the scope that evaluation and export read.
  template <typename Function>
  auto WithEvaluationScope(const Function& use) const
      -> decltype(use(std::declval<const Scope&>())) {
    if (!has_averages) return use(scope);
    SCULL_ASSIGN_OR_RETURN(TensorMap state, scope.GetAll());
    return use(Scope(WeightsForEvaluation(
        WithAveragesNoted(Built(Mode::kTrain).main, {step, std::move(state)}))));
  }

  // `fields` are those of the data.
  template <typename... Data>
  absl::StatusOr<Evaluation> Evaluate(const std::vector<Field>& fields, const Data&... data) const {
    BuiltModel for_this_data;
    if (build_evaluation) {
      SCULL_ASSIGN_OR_RETURN(for_this_data, build_evaluation(fields));
    }
    return WithEvaluationScope([&](const Scope& weights) -> absl::StatusOr<Evaluation> {
      Evaluator evaluator(build_evaluation ? for_this_data : Built(Mode::kEval), executor, weights);
      SCULL_RETURN_IF_ERROR(evaluator.Add(data...));
      return evaluator.Finish(step);
    });
  }

  // The first fetch is the loss.
  absl::StatusOr<std::vector<Tensor>> Step(const TensorMap& batch,
                                           const std::vector<std::string>& fetches) {
    const BuiltModel& train = Built(Mode::kTrain);
    // Its loss would be 0, and momentum would still move the weights. One rank's share may be
    // empty.
    const auto is_empty = [](const auto& field) {
      return field.second.rank() > 0 && field.second.dims()[0] == 0;
    };
    if (team.size() == 1 && !batch.empty() && std::ranges::all_of(batch, is_empty))
      return InvalidArgument("step ", step + 1, ": the batch has no rows");
    SCULL_ASSIGN_OR_RETURN(const Program* program, turns.Next(executor, scope));
    auto fetched = batch_parts == 1 && team.size() == 1
                       ? RunOnBatch(executor, *program, batch, fetches, scope)
                       : RunInParts(executor, *program, batch, batch_parts, team, fetches, scope);
    if (!fetched.ok())
      return WithContext(WithNonFiniteInput(fetched.status(), train.main, batch),
                         Text("step ", step + 1));
    // The count of accumulated runs goes back to 0 with each update.
    if (batches_per_step == 1 || scope.Get(kAccumulatedRunsName).value_or(Tensor()).At(0) == 0)
      ++step;
    return fetched;
  }

  // The imported weight that the state holds now, if `value` only repeats it, and otherwise
  // `value`. A frozen weight then stays mapped, and checkpoints go on referring to its file.
  Tensor ImportedIfEqual(const std::string& name, const Tensor& value) const {
    const VarDesc* var = Built(Mode::kTrain).main.FindVar(name);
    if (var == nullptr || var->trainable || SourceOf(value) != nullptr) return value;
    const Tensor held = scope.Get(name).value_or(Tensor());
    if (SourceOf(held) == nullptr) return value;
    const bool is_equal = held == value;
    held.Evict();
    value.Evict();
    return is_equal ? held : value;
  }

  // Whether gradients are accumulated only within one batch. Checkpoints then leave the
  // accumulators out, so that they fit any number of parts.
  bool AccumulatesOnlyParts() const { return batch_parts > 1 && batches_per_step == 1; }

  Executor executor;
  std::array<BuiltModel, 3> built;
  // Set in place of the model for kEval, if that needs a field which only its data will have.
  std::function<absl::StatusOr<BuiltModel>(const std::vector<Field>& fields)> build_evaluation;
  TurnPrograms turns;
  SignatureRuns signatures;
  std::vector<std::string> warnings;
  Scope scope;
  int64_t step = 0;
  int64_t batches_per_step = 1;
  int64_t batch_parts = 1;
  bool has_averages = false;
  Program forward_only;
  Team team;
  ExecutorOptions executor_options;
};

Trainer::Trainer(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Trainer::Trainer(Trainer&&) noexcept = default;
Trainer& Trainer::operator=(Trainer&&) noexcept = default;
Trainer::~Trainer() = default;

absl::StatusOr<Trainer> Trainer::Create(const ModelFunction& model,
                                        const std::vector<Field>& fields,
                                        const TrainerOptions& options) {
  if (options.batch_parts < 1)
    return InvalidArgument("batch_parts is ", options.batch_parts, ", expected 1 or more");
  SCULL_RETURN_IF_ERROR(CheckPrecision(options.executor));
  const ExecutorOptions executor_options = ExecutorOptionsForTraining(options.executor);
  auto impl = std::make_unique<Impl>(Impl{Executor(executor_options)});
  impl->executor_options = executor_options;
  impl->batch_parts = options.batch_parts;
  impl->team = Team(options.executor.ranks);
  for (const Mode mode : {Mode::kTrain, Mode::kEval, Mode::kPredict}) {
    BuiltModel& built = impl->built[static_cast<size_t>(mode)];
    if (mode != Mode::kEval) {
      SCULL_ASSIGN_OR_RETURN(built, BuildModel(model, fields, mode, options));
    } else {
      SCULL_ASSIGN_OR_RETURN(auto eval, BuildEvaluationIfPossible(model, fields, options));
      if (!eval) impl->build_evaluation = EvaluationBuilder(model, fields, options);
      built = std::move(eval).value_or(BuiltModel());
    }
    impl->Warn(built.warnings);
  }
  SCULL_ASSIGN_OR_RETURN(impl->signatures, SignatureRuns::Of(impl->Built(Mode::kPredict).main));

  const BuiltModel& train = impl->Built(Mode::kTrain);
  if (options.batch_parts > 1 && HasNamedOptimizer(train.main)) {
    return InvalidArgument("batch_parts is ", options.batch_parts, ", but the batch of a model ",
                           "with several optimizers, or a named one, cannot be split; use smaller ",
                           "batches and MinimizeOptions::accumulate");
  }
  SCULL_ASSIGN_OR_RETURN(impl->turns, TurnPrograms::Of(train));
  SCULL_RETURN_IF_ERROR(impl->executor.Run(train.startup, {}, {}, impl->scope).status());
  SCULL_ASSIGN_OR_RETURN(TensorMap state, impl->scope.GetAll());
  const absl::StatusOr<TensorMap> selected = SelectState(train.main, state);
  SCULL_RETURN_IF_ERROR(
      WithContext(selected.status(), "the startup program does not fit the main program"));
  state = *selected;
  impl->scope.Restore(state);
  impl->has_averages = std::ranges::any_of(train.main.vars(),
                                           [](const VarDesc& var) { return !var.average.empty(); });
  SCULL_ASSIGN_OR_RETURN(impl->forward_only, ForwardOnly(train.main));
  if (train.main.FindVar(kRunsPerUpdateName) != nullptr) {
    SCULL_ASSIGN_OR_RETURN(const Program count, Prune(train.main, {kRunsPerUpdateName}));
    SCULL_ASSIGN_OR_RETURN(const auto runs,
                           impl->executor.Run(count, {}, {kRunsPerUpdateName}, Scope()));
    impl->batches_per_step = CastScalar<int64_t>(runs[0].At(0)) / options.batch_parts;
  } else if (options.batch_parts > 1) {
    return InvalidArgument(
        "the batch cannot be split: the model updates its state without Minimize");
  }
  for (const Mode mode : {Mode::kEval, Mode::kPredict}) {
    SCULL_RETURN_IF_ERROR(WithContext(SelectState(impl->Built(mode).main, state).status(),
                                      Text("the state of train mode does not fit ",
                                           mode == Mode::kEval ? "eval" : "predict", " mode")));
  }
  return Trainer(std::move(impl));
}

absl::StatusOr<Trainer> Trainer::Create(const ModelFunction& model, const TensorMap& example_batch,
                                        const TrainerOptions& options) {
  SCULL_ASSIGN_OR_RETURN(const std::vector<Field> fields, FieldsOf(example_batch));
  return Create(model, fields, options);
}

absl::StatusOr<double> Trainer::Step(const TensorMap& batch) {
  SCULL_ASSIGN_OR_RETURN(const auto fetched,
                         impl_->Step(batch, impl_->Built(Mode::kTrain).fetches));
  return fetched.front().At(0);
}

absl::StatusOr<StepResult> Trainer::Step(const TensorMap& batch, const StepRequest& request) {
  const BuiltModel& train = impl_->Built(Mode::kTrain);
  std::vector<std::string> fetches = train.fetches;
  // Gives the place of a variable among the fetches, and adds it if it is new.
  const auto place_of = [&](const std::string& var) -> size_t {
    const size_t place = std::ranges::find(fetches, var) - fetches.begin();
    if (place == fetches.size()) fetches.push_back(var);
    return place;
  };
  std::ranges::for_each(request.fetches, place_of);
  if (request.summaries) {
    for (const auto& [name, var] : train.scalars) place_of(var);
    for (const auto& [name, var] : train.histograms) place_of(var);
  }
  SCULL_ASSIGN_OR_RETURN(const auto fetched, impl_->Step(batch, fetches));
  StepResult result{fetched.front().At(0)};
  for (const std::string& var : request.fetches) result.fetched[var] = fetched[place_of(var)];
  if (!request.summaries) return result;
  for (const auto& [name, var] : train.scalars) result.scalars[name] = fetched[place_of(var)].At(0);
  for (const auto& [name, var] : train.histograms) result.histograms[name] = fetched[place_of(var)];
  return result;
}

int64_t Trainer::step() const { return impl_->step; }
int64_t Trainer::batches_per_step() const { return impl_->batches_per_step; }
int64_t Trainer::batch_parts() const { return impl_->batch_parts; }

absl::StatusOr<double> Trainer::Forward(const TensorMap& batch) const {
  if (impl_->team.size() > 1) return absl::UnimplementedError("Forward is for one process");
  SCULL_ASSIGN_OR_RETURN(const auto fetched, RunOnBatch(impl_->executor, impl_->forward_only, batch,
                                                        {impl_->Built(Mode::kTrain).fetches[0]},
                                                        std::as_const(impl_->scope)));
  return fetched.front().At(0);
}

absl::StatusOr<Evaluation> Trainer::Evaluate(const Dataset& data, int64_t batch_size) const {
  return impl_->Evaluate(data.fields(), data, batch_size);
}

absl::StatusOr<Evaluation> Trainer::Evaluate(const TensorMap& batch) const {
  std::vector<Field> fields;
  if (impl_->build_evaluation) {
    SCULL_ASSIGN_OR_RETURN(fields, FieldsOf(batch));
  }
  return impl_->Evaluate(fields, batch);
}

absl::StatusOr<Evaluation> Trainer::EvaluateTogether(const Dataset& data,
                                                     int64_t batch_size) const {
  return impl_->Evaluate(data.fields(), data, batch_size, impl_->team);
}

absl::StatusOr<TensorMap> Trainer::Predict(const TensorMap& batch,
                                           const std::string& signature) const {
  SCULL_ASSIGN_OR_RETURN(const SignatureRun* run, impl_->signatures.Find(signature));
  return impl_->WithEvaluationScope(
      [&](const Scope& scope) { return run->Run(impl_->executor, batch, scope); });
}

absl::StatusOr<Tensor> Trainer::GetWeight(const std::string& name) const {
  return impl_->scope.Get(name);
}

absl::StatusOr<TensorMap> Trainer::GetWeights() const {
  SCULL_ASSIGN_OR_RETURN(TensorMap weights, impl_->scope.GetAll());
  std::erase_if(weights, [this](const auto& entry) {
    return !program(Mode::kTrain).FindVar(entry.first)->trainable;
  });
  return weights;
}

absl::Status Trainer::SetWeights(const TensorMap& weights) {
  SCULL_ASSIGN_OR_RETURN(TensorMap state, impl_->scope.GetAll());
  for (const auto& [name, weight] : weights) {
    SCULL_RETURN_IF_ERROR(GetWeight(name).status());
    SCULL_RETURN_IF_ERROR(CheckFinite(name, weight));
    state[name] = weight;
  }
  SCULL_RETURN_IF_ERROR(CheckIsExactState(program(Mode::kTrain), state));
  for (const auto& [name, weight] : weights) {
    impl_->scope.Set(name, impl_->ImportedIfEqual(name, weight));
    const std::string& average = program(Mode::kTrain).FindVar(name)->average;
    if (!average.empty() && !weights.contains(average)) impl_->scope.Set(average, weight);
  }
  return absl::OkStatus();
}

absl::StatusOr<Checkpoint> Trainer::ToCheckpoint() const {
  SCULL_ASSIGN_OR_RETURN(TensorMap state, impl_->scope.GetAll());
  if (impl_->AccumulatesOnlyParts())
    std::erase_if(state, [](const auto& entry) { return IsAccumulator(entry.first); });
  return WithAveragesNoted(program(Mode::kTrain), {step(), std::move(state)});
}

absl::Status Trainer::Restore(const Checkpoint& checkpoint) {
  if (checkpoint.step < 0) return InvalidArgument("the checkpoint's step is ", checkpoint.step);
  TensorMap state = checkpoint.tensors;
  if (impl_->AccumulatesOnlyParts()) {
    SCULL_ASSIGN_OR_RETURN(TensorMap empty, EmptyAccumulators(program(Mode::kTrain)));
    state.merge(empty);
  }
  SCULL_RETURN_IF_ERROR(WithContext(CheckIsExactState(program(Mode::kTrain), state),
                                    "the checkpoint does not fit the model"));
  state = WithoutOtherSources(std::move(state), ImportedWeightsOf(startup_program()));
  for (auto& [name, value] : state) value = impl_->ImportedIfEqual(name, value);
  impl_->scope.Restore(state);
  impl_->step = checkpoint.step;
  return absl::OkStatus();
}

absl::Status Trainer::Save(const std::string& folder, const SaveCheckpointOptions& options,
                           FileSystem& files) const {
  SCULL_ASSIGN_OR_RETURN(const Checkpoint checkpoint, ToCheckpoint());
  return SaveCheckpoint(folder, checkpoint, options, files);
}

absl::Status Trainer::Restore(const std::string& folder, FileSystem& files) {
  SCULL_ASSIGN_OR_RETURN(
      const LatestCheckpoint latest,
      LoadLatestCheckpoint(folder, files, {.imported = ImportedWeightsOf(startup_program())}));
  SCULL_RETURN_IF_ERROR(WithContext(Restore(latest.checkpoint), latest.path));
  impl_->Warn(latest.warnings);
  return absl::OkStatus();
}

absl::StatusOr<InferenceModel> Trainer::ToInferenceModel(ModelInfo info) const {
  SCULL_ASSIGN_OR_RETURN(TensorMap state, impl_->WithEvaluationScope(
                                              [](const Scope& scope) { return scope.GetAll(); }));
  info.step = step();
  return PrepareForInference({program(Mode::kPredict), std::move(state), std::move(info)});
}

absl::Status Trainer::Export(const std::string& folder, ModelInfo info, FileSystem& files) const {
  SCULL_ASSIGN_OR_RETURN(const InferenceModel model, ToInferenceModel(std::move(info)));
  return SaveInferenceModel(folder, model, files);
}

const Program& Trainer::startup_program() const { return impl_->Built(Mode::kTrain).startup; }
const Program& Trainer::program(Mode mode) const { return impl_->Built(mode).main; }
const Program& Trainer::forward_only_program() const { return impl_->forward_only; }
const std::vector<std::string>& Trainer::warnings() const { return impl_->warnings; }
const Executor& Trainer::executor() const { return impl_->executor; }
void Trainer::ReleaseWorkingMemory() { impl_->executor = Executor(impl_->executor_options); }

std::map<std::string, Direction> Trainer::metric_directions() const {
  std::map<std::string, Direction> directions;
  for (const auto& [name, metric] : impl_->Built(Mode::kEval).metrics) {
    if (metric.finish) directions[name] = metric.direction;
  }
  return directions;
}

absl::StatusOr<PlanSummary> Trainer::Compile(const TensorMap& batch, Mode mode) const {
  SCULL_ASSIGN_OR_RETURN(const Impl::Run run, impl_->RunOf(mode));
  SCULL_ASSIGN_OR_RETURN(TensorMap feeds, ToFeeds(*run.program, batch));
  FeedRowOffset(*run.program, 0, feeds);
  return impl_->executor.Compile(*run.program, feeds, *run.fetches);
}

absl::StatusOr<PlanSummary> Trainer::Profile(const TensorMap& batch, int repeats, Mode mode) const {
  SCULL_ASSIGN_OR_RETURN(const Impl::Run run, impl_->RunOf(mode));
  SCULL_ASSIGN_OR_RETURN(TensorMap feeds, ToFeeds(*run.program, batch));
  FeedRowOffset(*run.program, 0, feeds);
  Scope copy = impl_->scope;
  return impl_->executor.Profile(*run.program, feeds, *run.fetches, copy, repeats);
}

}  // namespace scull
