// A Predictor runs an exported or imported model. It takes tensors, or raw rows and images if the
// model carries the preprocessing that it was trained with.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "scull/executor/executor.h"
#include "scull/io/data/preprocessing.h"
#include "scull/io/dataset.h"
#include "scull/io/inference_model.h"

namespace scull {

struct PredictorOptions {
  ExecutorOptions executor = {};
  OpRegistry ops = StandardOps();  // For Load.
  // For raw data. Whether a column that has plainly changed since training, as one that is all
  // empty or all unknown has, is only noted, and not refused.
  bool allow_changed_columns = false;
  // If set, gets a phrase for each column that has more empty or unknown cells than in training, or
  // texts that are cut. It is called on the thread that predicts.
  std::function<void(const std::string& note)> on_note = {};
  // Whether each call runs whole and at its own shape. Otherwise calls are padded, cut and joined
  // where that provably changes only the rounding, so that few plans serve all shapes, and the
  // cache has room for those beside ExecutorOptions::plan_cache_size others. See
  // docs/reference/shapes.md.
  bool exact_shapes = false;
};

// What one signature needs and gives.
struct SignatureTypes {
  std::map<std::string, Type> inputs;
  std::map<std::string, Type> outputs;
};

// The calls that Predictor::Warm prepares for.
struct WarmOptions {
  int64_t most_rows = 128;
  // The most positions on a free axis other than the rows, such as a text's tokens. Lengths that
  // the model refuses are skipped.
  int64_t longest = 512;
  // Warming ends early, and without an error, once it has taken this long or `should_stop` gives
  // true. Both are checked between plans.
  double most_seconds = 60;
  std::function<bool()> should_stop = {};
  // Only for a model with free sizes that cannot be padded, such as an image's height and width:
  // inputs with the sizes that calls will have. Without them, such a model gets one plan.
  TensorMap example = {};
};

// Gets each batch, in the data's order, with its outputs. An error ends the prediction.
using PredictionSink = std::function<absl::Status(const Batch& batch, const TensorMap& outputs)>;

// Immutable, cheap to copy and thread-safe.
class Predictor {
 public:
  static absl::StatusOr<Predictor> Load(const std::string& folder,
                                        const PredictorOptions& options = {},
                                        FileSystem& files = FileSystem::Default());
  // Applies PrepareForInference.
  static absl::StatusOr<Predictor> Create(const InferenceModel& model,
                                          const PredictorOptions& options = {});

  // Inputs that the signature does not need are ignored. Element types are converted as a
  // Trainer converts them. An empty `signature` is kDefaultSignature, or else the only one.
  absl::StatusOr<TensorMap> Predict(const TensorMap& inputs,
                                    const std::string& signature = "") const;
  // The batches of a dataset have few shapes, so they run at their own.
  absl::Status Predict(const Dataset& data, int64_t batch_size, const PredictionSink& sink,
                       const std::string& signature = "") const;

  // Gives each request what Predict would, within rounding. If rows are independent, requests share
  // runs, which is faster. A bad request fails only itself, with the error that it would get alone.
  std::vector<absl::StatusOr<TensorMap>> PredictTogether(const std::vector<TensorMap>& requests,
                                                         const std::string& signature = "") const;
  // Whether the program proves that each row of each output follows from that row of the inputs
  // alone. False for an unknown signature.
  bool HasIndependentRows(const std::string& signature = "") const;
  // Compiles the plans that calls within these limits use, smallest first, and packs their weights,
  // so that no such call waits for that. Other threads may predict meanwhile.
  absl::Status Warm(const WarmOptions& options = {}, const std::string& signature = "") const;

  // These apply the preprocessing that the model was trained with; an error if it has none. Only
  // the columns that the signature needs must be there. A forecast takes the history of its series,
  // and its output has a row for each; Batch::kept names them and the times (see forecast.h).

  absl::Status Predict(const RawData& data, int64_t batch_size, const PredictionSink& sink,
                       const std::string& signature = "") const;
  absl::StatusOr<TensorMap> PredictRows(const std::vector<RawRow>& rows,
                                        const std::string& signature = "") const;
  // Each image is the content of a PNG, JPEG or WebP file.
  absl::StatusOr<TensorMap> PredictImages(std::vector<std::string> images,
                                          const std::string& signature = "") const;
  // The batch that PredictRows would run, for the signature SignatureForRawData(signature). If
  // `notes` is set, it gets the phrases that PredictorOptions::on_note otherwise would.
  absl::StatusOr<Batch> EncodeRows(const RawData& data, const std::string& signature = "",
                                   std::vector<std::string>* notes = nullptr) const;
  // The signature that raw data goes to, if the caller names this one.
  std::string SignatureForRawData(const std::string& signature = "") const;
  // Null if the model has none.
  const Preprocessing* preprocessing() const;

  // In alphabetical order.
  std::vector<std::string> signatures() const;
  absl::StatusOr<SignatureTypes> Types(const std::string& signature = "") const;
  const InferenceModel& model() const;
  const Executor& executor() const;

  // These are Executor::Compile and Profile for the signature's program, at the inputs' own shape.
  absl::StatusOr<PlanSummary> Compile(const TensorMap& inputs,
                                      const std::string& signature = "") const;
  absl::StatusOr<PlanSummary> Profile(const TensorMap& inputs, int repeats,
                                      const std::string& signature = "") const;

 private:
  struct Impl;
  explicit Predictor(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}
  absl::StatusOr<std::shared_ptr<const Dataset>> Encode(const RawData& data,
                                                        const std::string& signature,
                                                        std::vector<std::string>* notes) const;
  absl::StatusOr<TensorMap> PredictAtOnce(const RawData& data, const std::string& signature) const;

  std::shared_ptr<const Impl> impl_;
};

}  // namespace scull
