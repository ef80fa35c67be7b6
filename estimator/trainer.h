// A Trainer holds a model's programs and its state, and trains it one step at a time. It is for
// callers who write the loop themselves; an Estimator is such a loop.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "scull/estimator/model_spec.h"
#include "scull/estimator/step/trainer_options.h"
#include "scull/executor/executor.h"
#include "scull/io/checkpoint.h"
#include "scull/io/inference_model.h"

namespace scull {

// What else a step's one run is to compute.
struct StepRequest {
  // Variables of program(Mode::kTrain).
  std::vector<std::string> fetches = {};
  // The model function's scalars and histograms.
  bool summaries = false;
};

// With batch_parts, the loss is that of the whole batch, and all else comes from its last part.
struct StepResult {
  double loss = 0;
  TensorMap fetched;
  std::map<std::string, double> scalars;
  TensorMap histograms;
};

// A model with its state. Only Save, Restore of a folder and Export touch files. Const methods may
// run at once; any other needs the trainer to itself.
//
// A batch holds a tensor for each field that the mode reads, and may hold others. Tensors may be
// borrowed, and are not kept. An element type is converted only where that changes no value,
// except that a float is rounded to a narrower float.
class Trainer {
 public:
  // Builds the three modes' programs and runs the startup program. If eval mode reads a field that
  // is not among these, the trainer keeps `model`, and calls it for the data of each evaluation.
  static absl::StatusOr<Trainer> Create(const ModelFunction& model,
                                        const std::vector<Field>& fields,
                                        const TrainerOptions& options = {});
  static absl::StatusOr<Trainer> Create(const ModelFunction& model, const TensorMap& example_batch,
                                        const TrainerOptions& options = {});
  Trainer(Trainer&&) noexcept;
  Trainer& operator=(Trainer&&) noexcept;
  ~Trainer();

  // Makes one update and returns the batch's loss before it. A refused step changes nothing. With
  // accumulation, only every batches_per_step()-th call updates. With several executor.ranks, each
  // calls it with its own rows of the batch, perhaps none, and gets the whole batch's loss.
  absl::StatusOr<double> Step(const TensorMap& batch);
  absl::StatusOr<StepResult> Step(const TensorMap& batch, const StepRequest& request);
  // Finished updates. If optimizers take turns, those of all the turns.
  int64_t step() const;
  int64_t batches_per_step() const;
  int64_t batch_parts() const;
  // The loss that Step would return, from the forward-only program. Changes nothing.
  absl::StatusOr<double> Forward(const TensorMap& batch) const;

  // These and the exports use averaged weights, where the model keeps them.

  absl::StatusOr<Evaluation> Evaluate(const Dataset& data, int64_t batch_size = 256) const;
  absl::StatusOr<Evaluation> Evaluate(const TensorMap& batch) const;
  // Every rank calls it with the same data, and evaluates its part of each batch.
  absl::StatusOr<Evaluation> EvaluateTogether(const Dataset& data, int64_t batch_size) const;
  absl::StatusOr<TensorMap> Predict(const TensorMap& batch,
                                    const std::string& signature = kDefaultSignature) const;

  // Gives any state by its name, also that of the optimizer.
  absl::StatusOr<Tensor> GetWeight(const std::string& name) const;
  // The trainable state.
  absl::StatusOr<TensorMap> GetWeights() const;
  // Sets all or none. Each must be finite, and have the name, type and shape of some state. A
  // weight's average is set with it.
  absl::Status SetWeights(const TensorMap& weights);

  // All state, the optimizer's included. Later steps do not change it.
  absl::StatusOr<Checkpoint> ToCheckpoint() const;
  // Refuses a checkpoint that does not fit the model, and then changes nothing.
  absl::Status Restore(const Checkpoint& checkpoint);
  absl::Status Save(const std::string& folder, const SaveCheckpointOptions& options = {},
                    FileSystem& files = FileSystem::Default()) const;
  // From the folder's newest good checkpoint; those skipped are added to warnings().
  absl::Status Restore(const std::string& folder, FileSystem& files = FileSystem::Default());

  // Both fill in the info's step.
  absl::StatusOr<InferenceModel> ToInferenceModel(ModelInfo info = {}) const;
  absl::Status Export(const std::string& folder, ModelInfo info = {},
                      FileSystem& files = FileSystem::Default()) const;

  const Program& startup_program() const;
  // Those of kEval and kPredict are cloned for test and pruned.
  const Program& program(Mode mode) const;
  const Program& forward_only_program() const;
  // The names that Evaluation::metrics will hold, and which way each gets better.
  std::map<std::string, Direction> metric_directions() const;
  // One may name a parameter that the loss does not reach. Show them to the user.
  const std::vector<std::string>& warnings() const;
  const Executor& executor() const;
  // Frees the compiled plans and their working memory. Later calls compile them again.
  void ReleaseWorkingMemory();

  // The plan that this mode runs next for such a batch; it is cached for that run.
  absl::StatusOr<PlanSummary> Compile(const TensorMap& batch, Mode mode = Mode::kTrain) const;
  // Gives that plan with each kernel's median time. It runs on a copy of the state.
  absl::StatusOr<PlanSummary> Profile(const TensorMap& batch, int repeats,
                                      Mode mode = Mode::kTrain) const;

 private:
  struct Impl;
  explicit Trainer(std::unique_ptr<Impl> impl);

  std::unique_ptr<Impl> impl_;
};

}  // namespace scull
