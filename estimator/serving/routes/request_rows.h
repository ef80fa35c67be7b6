// Turns the rows of a request into a batch for the model, by the preprocessing that it was trained
// with. An image comes as its contents, so nothing that a request says can make the server open a
// file.
#pragma once

#include <string>
#include <vector>

#include "scull/estimator/serving/routes/call.h"

namespace scull::serving {

// The body is {"instances": [...]}, or one image if the model takes nothing else.
absl::StatusOr<std::vector<RawRow>> ReadRows(const Call& call, const Preprocessing& preprocessing);

// The column that a lone value fills; null unless the model reads just one.
const Column* LoneColumn(const Preprocessing& preprocessing);

// `notes` gets what `scull predict` would warn of, such as a category that training never saw.
absl::StatusOr<Batch> EncodeRequest(const Predictor& predictor, const std::vector<RawRow>& rows,
                                    std::vector<std::string>& notes);

}  // namespace scull::serving
