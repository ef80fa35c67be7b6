// Preprocessing has two parts. An Encoder (io/data/preprocessing.h) turns cells and image files
// into tensors. This header builds the rest, such as standardising and embedding, as ops inside the
// model, so that it also goes into the model's ONNX export.
#pragma once

#include <string>

#include "scull/estimator/model_spec.h"
#include "scull/io/data/preprocessing.h"
#include "scull/io/inference_model.h"

namespace scull {

// The place of each of kNumbersField's values among its training values, from 0 to 1. It rises in
// equal steps from one knot to the next (see KnotsOf), whatever the scale or the skew.
inline constexpr char kRanksField[] = "number_ranks";
// Where several labels are all numbers, or all yes or no, they are also this field, in their order.
inline constexpr char kLabelsField[] = "label";

// `in`, with numbers and number labels transformed, a missing number at 0, images normalised and
// laid out as float32, and the fields above. Numbers that are not to be standardised stay as they
// are, and only kFeaturesField fills their empty cells, with the mean.
Features Preprocessed(const Features& in, const Preprocessing& preprocessing);

// A prediction of a standardised label field, in the data's own units. For any other field, itself.
// It is float64 for a label whose differences float32 would lose.
Var Restored(const Arg& prediction, const Preprocessing& preprocessing, const std::string& field);

// For a forecast, `in` also gets kWindowField and kFutureField (io/data/forecast/forecast.h), which
// kFeaturesField includes, and the label is the change from the window's last value in the window's
// scale. A loss compares the prediction with this form of that label, in which a step with no value
// adds nothing and a wild one is limited.
Var ForecastTarget(const Arg& prediction, const Arg& label);

// The tag that each value of a label field stands for. Those of yes-or-no labels are the labels'
// names. Empty if the field holds classes or numbers.
std::vector<std::string> TagNames(const Preprocessing& preprocessing, const std::string& field);

// What makes an export take raw rows: the preprocessing, and the names of its classes or tags.
ModelInfo WithPreprocessing(ModelInfo info, const Preprocessing& preprocessing);
// Reads that preprocessing back. No value if the model has none.
absl::StatusOr<std::optional<Preprocessing>> StoredPreprocessing(const ModelInfo& info);

}  // namespace scull
