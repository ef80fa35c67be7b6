// Predicts a large request a few rows at a time. Each piece goes to the back of the queue, so other
// requests get their turns, a client that leaves stops its work, and the memory stays that of one
// piece.
#pragma once

#include <cstdint>

#include "scull/estimator/serving/models/batcher.h"

namespace scull::serving {

// Adds the prediction to the batcher, whole unless its rows are independent and over `most_rows`.
//
// `has_padded_texts` says that the inputs come from the model's preprocessing, which has padded
// each text to the longest. Pieces then hold texts of about one length, without that padding.
absl::Status AddInPieces(Prediction prediction, int64_t most_rows, bool has_padded_texts,
                         Batcher& batcher);

}  // namespace scull::serving
