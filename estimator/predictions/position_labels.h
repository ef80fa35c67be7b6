// Turns the outputs of a model that labels each word or each pixel into labelled words
// and masks.
#pragma once

#include <string>
#include <vector>

#include "scull/estimator/predictor.h"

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

// The mask of one image of the batch as a PNG, at that image's size and with the values that the
// training masks had. `label` is the model's column of masks.
absl::StatusOr<std::string> PredictedMask(const Batch& batch, const TensorMap& outputs, int64_t row,
                                          const Column& label);

}  // namespace scull
