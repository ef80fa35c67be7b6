// A MaskWriter is a PredictionSink that writes each image's predicted mask into a folder.
#pragma once

#include <set>
#include <string>

#include "scull/estimator/predictor.h"

namespace scull {

// Each file is named after its image, or else after its row.
class MaskWriter {
 public:
  // The folder must be new or empty, so that no mask of the user's is replaced.
  static absl::StatusOr<MaskWriter> Open(const std::string& folder, const Column& label);

  absl::Status operator()(const Batch& batch, const TensorMap& outputs);

 private:
  MaskWriter(std::string folder, Column label)
      : folder_(std::move(folder)), label_(std::move(label)) {}

  std::string NameFor(const Batch& batch, int64_t row);

  std::string folder_;
  Column label_;
  std::set<std::string> names_;  // Those that have been written.
};

}  // namespace scull
