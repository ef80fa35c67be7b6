// Makes a profile by running the float model and fetching the input of each layer.
#include "scull/io/quantize/profile.h"

#include <algorithm>
#include <cmath>

#include "scull/io/quantize/layers.h"

namespace scull {
namespace {

constexpr int64_t kBins = 2048;

// Widens the profile's range to hold the values. Returns whether all of them are finite.
bool Widen(std::span<const float> values, ValueProfile& profile) {
  float low = 0, high = 0;
  bool is_finite = true;
  for (const float value : values) {
    low = std::min(low, value);
    high = std::max(high, value);
    is_finite &= std::isfinite(value);
  }
  profile.range = {std::min<double>(profile.range.min, low),
                   std::max<double>(profile.range.max, high)};
  return is_finite;
}

void Count(std::span<const float> values, ValueProfile& profile) {
  profile.histogram.resize(kBins);
  const auto [low, high] = profile.range;
  if (low == high) return;
  const double bins_per_unit = kBins / (high - low);
  for (const float value : values) {
    const auto bin = static_cast<int64_t>((value - low) * bins_per_unit);
    profile.histogram[std::clamp<int64_t>(bin, 0, kBins - 1)] += value != 0 ? 1 : 0;
  }
}

}  // namespace

absl::StatusOr<QuantizationProfile> ProfileModel(const InferenceModel& model,
                                                 const std::vector<TensorMap>& batches,
                                                 const ExecutorOptions& options) {
  SCULL_ASSIGN_OR_RETURN(quantizing::FloatModel own, quantizing::FloatModel::Of(model, options));
  QuantizationProfile profile{.weights_checksum = own.WeightsChecksum()};
  for (const TensorMap& batch : batches) {
    const auto input = std::ranges::find_if(
        batch, [&](const auto& entry) { return own.graph().Find(entry.first) >= 0; });
    const bool has_rows = input != batch.end() && input->second.rank() > 0;
    profile.rows += has_rows ? input->second.dims()[0] : 1;
  }
  if (profile.rows == 0) return InvalidArgument("the calibration data has no rows");
  std::vector<std::string> fetches;
  for (const quantizing::Layer& layer : own.layers())
    fetches.push_back(own.graph().values[layer.input].name);
  for (const bool knows_ranges : {false, true}) {
    for (const TensorMap& batch : batches) {
      SCULL_ASSIGN_OR_RETURN(const std::vector<Tensor> inputs,
                             own.Run(own.model().program, batch, fetches));
      for (size_t i = 0; i < inputs.size(); ++i) {
        const std::string& name = own.layers()[i].name;
        if (knows_ranges) {
          Count(inputs[i].data<float>(), profile.layers[name]);
        } else if (!Widen(inputs[i].data<float>(), profile.layers[name])) {
          return InvalidArgument("the calibration data gives layer '", name,
                                 "' an infinity or a NaN");
        }
      }
    }
  }
  return profile;
}

}  // namespace scull
