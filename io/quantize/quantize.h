// Turns a float32 model into one whose convolutions and products run on 8-bit integers.
// docs/reference/int8.md describes the whole workflow.
#pragma once

#include <string>
#include <vector>

#include "scull/io/quantize/profile.h"

namespace scull {

// The key of ModelInfo::metadata that marks a result of QuantizeModel. Its value is the fingerprint
// of the float program.
inline constexpr char kQuantizedKey[] = "scull.quantized";

struct QuantizeOptions {
  RangeOptions ranges = {};
  // Layers to leave alone: patterns (see MatchesPattern) for their names, scopes or weights' names.
  std::vector<std::string> keep_float = {};
};

struct QuantizedLayer {
  std::string name;
  ValueRange input;
  bool was_trained = false;  // The range is a fake quantisation's, not the profile's.
  // The root mean square of the change in this layer's output when it alone is rounded, divided by
  // that of the output. It is 0 unless there were batches to measure it on.
  double error = 0;
};

struct QuantizedModel {
  InferenceModel model;
  std::vector<QuantizedLayer> layers;  // In the order that they run.
  std::vector<std::string> float_layers;
};

// A layer is a convolution in one or two dimensions, or a product, of data by stored weights. Its
// weights become int8 with a scale for each output channel, after any batch norm is folded in, and
// its input uint8. Everything else stays in float, as do the model's inputs and outputs.
//
// A layer that was trained through 8-bit fake quantisation keeps those levels. The others need
// `profile`, and stay in float if it is empty. It is an error if no layer is left.
absl::StatusOr<QuantizedModel> QuantizeModel(const InferenceModel& model,
                                             const QuantizationProfile& profile,
                                             const QuantizeOptions& options = {},
                                             const std::vector<TensorMap>& batches = {},
                                             const ExecutorOptions& executor = {});

}  // namespace scull
