#include "scull/estimator/predictor.h"

#include <chrono>
#include <limits>

#include "scull/estimator/loop/model_layout.h"
#include "scull/estimator/preprocessed.h"
#include "scull/estimator/settings/precision.h"
#include "scull/estimator/shapes/shaped_run.h"
#include "scull/estimator/shapes/warm_up.h"
#include "scull/estimator/step/feeds.h"
#include "scull/estimator/step/signature_run.h"

namespace scull {

namespace {

using ShapePolicies = std::map<const SignatureRun*, ShapePolicy>;

ShapePolicies PoliciesOf(const SignatureRuns& signatures, const PredictorOptions& options) {
  // Ranks must make the same runs, whatever the shapes of their own inputs.
  const bool is_exact = options.exact_shapes || options.executor.ranks != nullptr;
  ShapePolicies policies;
  for (const std::string& name : signatures.Names()) {
    const SignatureRun* run = *signatures.Find(name);
    policies.try_emplace(run, *run, is_exact, options.executor.device != "cpu");
  }
  return policies;
}

// A size that the executor refuses stays as it is, so that the error names it.
ExecutorOptions WithRoomFor(const ShapePolicies& policies, ExecutorOptions options) {
  int& size = options.plan_cache_size;
  for (const auto& [run, policy] : policies) {
    if (size > 0) size += std::min(policy.plans_to_keep(), std::numeric_limits<int>::max() - size);
  }
  return options;
}

}  // namespace

struct Predictor::Impl {
  absl::StatusOr<const ShapePolicy*> PolicyOf(const std::string& signature) const {
    SCULL_ASSIGN_OR_RETURN(const SignatureRun* run, signatures.Find(signature));
    return &policies.at(run);
  }

  InferenceModel model;
  SignatureRuns signatures;
  ShapePolicies policies;  // They refer to the runs in `signatures`, which a move leaves in place.
  int plan_cache_size;     // As it was given.
  Scope scope;
  Executor executor;
  std::optional<Encoder> encoder;
  std::function<void(const std::string&)> on_note;
};

absl::StatusOr<Predictor> Predictor::Load(const std::string& folder,
                                          const PredictorOptions& options, FileSystem& files) {
  const absl::StatusOr<InferenceModel> model = LoadInferenceModel(folder, options.ops, files);
  if (model.ok()) return Create(*model, options);
  for (const char* exported : {kBestExportFolder, kFinalExportFolder}) {
    if (const std::string path = JoinPath(folder, exported); files.Stat(path).ok())
      return InvalidArgument(folder, " is the directory of a run, not a model; load ", path);
  }
  if (files.Stat(JoinPath(folder, kCheckpointsFolder)).ok()) {
    return InvalidArgument(folder, " is the directory of a run that has exported no model yet; ",
                           "finish the run, and load ", JoinPath(folder, kFinalExportFolder));
  }
  return model.status();
}

absl::StatusOr<Predictor> Predictor::Create(const InferenceModel& model,
                                            const PredictorOptions& options) {
  SCULL_RETURN_IF_ERROR(CheckPrecision(options.executor));
  SCULL_ASSIGN_OR_RETURN(InferenceModel prepared, PrepareForInference(model));
  SCULL_ASSIGN_OR_RETURN(SignatureRuns signatures, SignatureRuns::Of(prepared.program));
  Scope scope(prepared.weights);
  SCULL_ASSIGN_OR_RETURN(prepared.weights, scope.GetAll());  // These borrow no memory.
  std::optional<Encoder> encoder;
  SCULL_ASSIGN_OR_RETURN(const auto preprocessing, StoredPreprocessing(prepared.info));
  if (preprocessing) {
    SCULL_ASSIGN_OR_RETURN(
        encoder, Encoder::Create(*preprocessing, options.executor.threads,
                                 {.allow_changed_columns = options.allow_changed_columns}));
  }
  ShapePolicies policies = PoliciesOf(signatures, options);
  Executor executor(WithRoomFor(policies, options.executor));
  return Predictor(std::make_shared<const Impl>(
      Impl{std::move(prepared), std::move(signatures), std::move(policies),
           options.executor.plan_cache_size, std::move(scope), std::move(executor),
           std::move(encoder), options.on_note}));
}

absl::StatusOr<TensorMap> Predictor::Predict(const TensorMap& inputs,
                                             const std::string& signature) const {
  SCULL_ASSIGN_OR_RETURN(const ShapePolicy* policy, impl_->PolicyOf(signature));
  return ShapedRun(*policy, impl_->executor, impl_->scope).Run(inputs);
}

std::vector<absl::StatusOr<TensorMap>> Predictor::PredictTogether(
    const std::vector<TensorMap>& requests, const std::string& signature) const {
  const absl::StatusOr<const ShapePolicy*> policy = impl_->PolicyOf(signature);
  if (!policy.ok()) return {requests.size(), policy.status()};
  return ShapedRun(**policy, impl_->executor, impl_->scope).RunTogether(requests);
}

bool Predictor::HasIndependentRows(const std::string& signature) const {
  const absl::StatusOr<const ShapePolicy*> policy = impl_->PolicyOf(signature);
  return policy.ok() && (*policy)->HasIndependentRows();
}

absl::Status Predictor::Warm(const WarmOptions& options, const std::string& signature) const {
  if (options.most_rows < 1)
    return InvalidArgument("most_rows is ", options.most_rows, ", expected 1 or more");
  if (options.longest < 1)
    return InvalidArgument("longest is ", options.longest, ", expected 1 or more");
  if (!(options.most_seconds >= 0))
    return InvalidArgument("most_seconds is ", options.most_seconds, ", expected 0 or more");
  SCULL_ASSIGN_OR_RETURN(const ShapePolicy* policy, impl_->PolicyOf(signature));
  const auto start = std::chrono::steady_clock::now();
  const auto should_stop = [&] {
    const std::chrono::duration<double> spent = std::chrono::steady_clock::now() - start;
    return spent.count() >= options.most_seconds || (options.should_stop && options.should_stop());
  };
  const int64_t most_plans = std::max({policy->plans_to_keep(), impl_->plan_cache_size, 1});
  return WarmUp(*policy, {options.most_rows, options.longest, most_plans, should_stop},
                options.example, impl_->executor, impl_->scope);
}

absl::Status Predictor::Predict(const Dataset& data, int64_t batch_size, const PredictionSink& sink,
                                const std::string& signature) const {
  if (!sink) return InvalidArgument("the prediction sink is empty");
  return ForEachBatch(data, batch_size, [&](const Batch& batch) -> absl::Status {
    SCULL_ASSIGN_OR_RETURN(const SignatureRun* run, impl_->signatures.Find(signature));
    SCULL_ASSIGN_OR_RETURN(const TensorMap outputs,
                           run->Run(impl_->executor, batch.tensors, impl_->scope));
    return sink(batch, outputs);
  });
}

absl::StatusOr<std::shared_ptr<const Dataset>> Predictor::Encode(
    const RawData& data, const std::string& signature, std::vector<std::string>* notes) const {
  const auto& metadata = impl_->model.info.metadata;
  if (const auto reason = metadata.find(kNoRawDataKey); reason != metadata.end())
    return InvalidArgument(reason->second);
  if (!impl_->encoder)
    return InvalidArgument(
        "the model was not trained on a table or on images, so it takes tensors");
  SCULL_ASSIGN_OR_RETURN(const SignatureRun* run,
                         impl_->signatures.Find(SignatureForRawData(signature)));
  std::vector<std::string> found;
  auto dataset = impl_->encoder->Encode(data, DataUse::kPrediction, run->inputs, &found);
  if (!dataset.ok()) return dataset;
  if (notes != nullptr) {
    notes->insert(notes->end(), found.begin(), found.end());
  } else if (impl_->on_note) {
    std::ranges::for_each(found, impl_->on_note);
  }
  return dataset;
}

absl::Status Predictor::Predict(const RawData& data, int64_t batch_size, const PredictionSink& sink,
                                const std::string& signature) const {
  SCULL_ASSIGN_OR_RETURN(const auto dataset, Encode(data, signature, nullptr));
  return Predict(*dataset, batch_size, sink, SignatureForRawData(signature));
}

absl::StatusOr<Batch> Predictor::EncodeRows(const RawData& data, const std::string& signature,
                                            std::vector<std::string>* notes) const {
  SCULL_ASSIGN_OR_RETURN(const auto dataset, Encode(data, signature, notes));
  SCULL_ASSIGN_OR_RETURN(const auto batches, dataset->Open({.batch_size = data.row_count()}));
  SCULL_ASSIGN_OR_RETURN(std::optional<Batch> batch, batches->Next());
  return std::move(batch).value_or(Batch());
}

absl::StatusOr<TensorMap> Predictor::PredictAtOnce(const RawData& data,
                                                   const std::string& signature) const {
  SCULL_ASSIGN_OR_RETURN(const Batch batch, EncodeRows(data, signature));
  return Predict(batch.tensors, SignatureForRawData(signature));
}

std::string Predictor::SignatureForRawData(const std::string& signature) const {
  return signature.empty() && impl_->signatures.Has(kRawSignature) ? kRawSignature : signature;
}

absl::StatusOr<TensorMap> Predictor::PredictRows(const std::vector<RawRow>& rows,
                                                 const std::string& signature) const {
  return PredictAtOnce(RawData::FromRows(rows), signature);
}

absl::StatusOr<TensorMap> Predictor::PredictImages(std::vector<std::string> images,
                                                   const std::string& signature) const {
  return PredictAtOnce(RawData::FromImages(std::move(images)), signature);
}

const Preprocessing* Predictor::preprocessing() const {
  return impl_->encoder ? &impl_->encoder->preprocessing() : nullptr;
}

std::vector<std::string> Predictor::signatures() const { return impl_->signatures.Names(); }

absl::StatusOr<SignatureTypes> Predictor::Types(const std::string& signature) const {
  SCULL_ASSIGN_OR_RETURN(const SignatureRun* run, impl_->signatures.Find(signature));
  SignatureTypes types;
  for (const VarDesc& input : run->program.VarsOfKind(VarKind::kInput)) {
    types.inputs[input.name] = input.type;
  }
  for (size_t i = 0; i < run->outputs.size(); ++i) {
    types.outputs[run->outputs[i]] = run->program.FindVar(run->fetches[i])->type;
  }
  return types;
}

const InferenceModel& Predictor::model() const { return impl_->model; }
const Executor& Predictor::executor() const { return impl_->executor; }

absl::StatusOr<PlanSummary> Predictor::Compile(const TensorMap& inputs,
                                               const std::string& signature) const {
  SCULL_ASSIGN_OR_RETURN(const SignatureRun* run, impl_->signatures.Find(signature));
  SCULL_ASSIGN_OR_RETURN(const TensorMap feeds, ToFeeds(run->program, inputs));
  return impl_->executor.Compile(run->program, feeds, run->fetches);
}

absl::StatusOr<PlanSummary> Predictor::Profile(const TensorMap& inputs, int repeats,
                                               const std::string& signature) const {
  SCULL_ASSIGN_OR_RETURN(const SignatureRun* run, impl_->signatures.Find(signature));
  SCULL_ASSIGN_OR_RETURN(const TensorMap feeds, ToFeeds(run->program, inputs));
  Scope copy = impl_->scope;
  return impl_->executor.Profile(run->program, feeds, run->fetches, copy, repeats);
}

}  // namespace scull
