// Turns the outputs of a model that labels each word or each pixel into what `scull predict`
// writes.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "scull/estimator/predictor.h"
#include "scull/io/data/images/mask.h"

namespace scull {

// Null if the model has no such label, or no preprocessing.
const Column* LabelOfType(ColumnType type, const Preprocessing* preprocessing);

struct LabelledWord {
  std::string word;
  int64_t label = -1;  // It is -1 for a word that the model did not see, as the text was cut.
  float probability = 0;
};
// The words of one row of the batch, each with the likeliest class of its first token.
absl::StatusOr<std::vector<LabelledWord>> LabelWords(const Batch& batch, const TensorMap& outputs,
                                                     int64_t row);

// A PredictionSink that writes a PNG for each image, at that image's size and with the values that
// the training masks had. Each is named after its image, or else after its row.
class MaskWriter {
 public:
  // The folder must be new or empty, so that no mask of the user's is replaced.
  static absl::StatusOr<MaskWriter> Open(const std::string& folder, const Column& label);

  absl::Status operator()(const Batch& batch, const TensorMap& outputs);

 private:
  MaskWriter(std::string folder, std::vector<MaskValue> values)
      : folder_(std::move(folder)), values_(std::move(values)) {}

  std::string NameFor(const Batch& batch, int64_t row);

  std::string folder_;
  std::vector<MaskValue> values_;  // Of each class.
  std::set<std::string> names_;    // Those that have been written.
};

}  // namespace scull
