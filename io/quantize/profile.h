// A profile records the values that a model's layers read when it runs on real inputs.
// QuantizeModel (quantize.h) chooses each layer's int8 levels from it.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "scull/executor/executor.h"
#include "scull/io/inference_model.h"

namespace scull {

struct ValueRange {
  double min = 0, max = 0;
};

struct ValueProfile {
  ValueRange range;  // Widened to hold 0.
  // Counts in equal bins over the range. Exact zeros are left out, since they are never rounded.
  std::vector<int64_t> histogram;
};

struct QuantizationProfile {
  std::string weights_checksum;  // Tells whether the profile belongs to a model.
  int64_t rows = 0;
  // The profile of the input of each layer that can run in int8, by the layer's name.
  std::map<std::string, ValueProfile> layers;
};

// Runs the model twice over `batches`: for the ranges, and then for the histograms. Tensors that
// are no input are ignored. Refuses a layer's input that is not finite.
absl::StatusOr<QuantizationProfile> ProfileModel(const InferenceModel& model,
                                                 const std::vector<TensorMap>& batches,
                                                 const ExecutorOptions& options = {});

// Writes the profile as JSON, and replaces the file atomically.
absl::Status SaveProfile(const std::string& path, const QuantizationProfile& profile,
                         FileSystem& files = FileSystem::Default());
absl::StatusOr<QuantizationProfile> LoadProfile(const std::string& path,
                                                FileSystem& files = FileSystem::Default());

enum class RangeMethod : uint8_t {
  kMinMax,      // All that was seen.
  kPercentile,  // That share of the values; the rest, the largest in magnitude, saturate.
  kKl,          // The range in which 256 levels lose least information about the histogram.
};

struct RangeOptions {
  RangeMethod method = RangeMethod::kPercentile;
  double percentile = 99.999;  // Above 50, up to 100.
};

// The range that the levels should cover. It always includes 0.
ValueRange ChooseRange(const ValueProfile& profile, const RangeOptions& options = {});

}  // namespace scull
