// An inference model is a trained program with its weights, ready to predict. It is what training
// exports, and what a Predictor, the quantiser and the ONNX and bundle writers take. On disk it is
// a folder with program.pb and weights.safetensors.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "scull/framework/file_system.h"
#include "scull/framework/program.h"
#include "scull/framework/tensor.h"
#include "scull/operators/standard_ops.h"

namespace scull {

// The signature that holds a model function's predictions.
inline constexpr char kDefaultSignature[] = "predict";

// A model whose own inputs are not what its preprocessing gives also has this signature, which a
// Predictor uses for raw rows and images.
inline constexpr char kRawSignature[] = "from_raw";

struct Score {
  std::string metric;
  double value = 0;

  friend bool operator==(const Score&, const Score&) = default;
};

// What travels with a model. All text is UTF-8.
struct ModelInfo {
  // How many updates it was trained for.
  std::optional<int64_t> step;
  // The metric by which training chose it, and its value.
  std::optional<Score> score;
  std::vector<std::string> class_names;
  // Further text, under keys such as "scull.preprocessing".
  std::map<std::string, std::string> metadata;

  friend bool operator==(const ModelInfo&, const ModelInfo&) = default;
};

struct InferenceModel {
  // Its desc().signatures name the outputs; there must be at least one.
  Program program;
  TensorMap weights;
  ModelInfo info;
};

// `program` with these signatures in place of its own.
absl::StatusOr<Program> WithSignatures(const Program& program, std::vector<Signature> signatures);

// The signature of that name. An empty name means the only signature, or else kDefaultSignature.
absl::StatusOr<Signature> ChooseSignature(const Program& program, const std::string& name);

// The model as it is saved: CloneForTest, pruned to the signatures' outputs, with only the weights
// that they need. Refuses weights that are missing, misshapen or not finite.
absl::StatusOr<InferenceModel> PrepareForInference(const InferenceModel& model);

// An error unless `folder` is missing, is empty or holds a model's files and nothing else.
absl::Status CheckModelDestination(const std::string& folder,
                                   FileSystem& files = FileSystem::Default());

// Applies PrepareForInference and CheckModelDestination, then replaces `folder` atomically. A
// folder has one writer at a time.
absl::Status SaveInferenceModel(const std::string& folder, const InferenceModel& model,
                                FileSystem& files = FileSystem::Default());

// Gives one whole model even while another is being saved there. NotFound if there is no such
// folder; DataLoss if a file is damaged or missing, or the two do not belong together.
absl::StatusOr<InferenceModel> LoadInferenceModel(const std::string& folder,
                                                  const OpRegistry& ops = StandardOps(),
                                                  FileSystem& files = FileSystem::Default());

}  // namespace scull
