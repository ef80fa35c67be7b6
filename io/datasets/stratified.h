// Holds out a share of each class, in one pass over rows whose classes have been counted.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <map>

#include "scull/framework/status.h"
#include "scull/io/datasets/shuffle.h"

namespace scull {

inline absl::Status CheckHeldOutFraction(double fraction) {
  if (fraction > 0 && fraction < 1) return {};
  return InvalidArgument("the fraction to hold out is ", fraction, "; expected between 0 and 1");
}

template <typename Class>
class StratifiedSampler {
 public:
  // What one class rounds off goes to the next. Each keeps a row, and at least one is taken in all.
  static absl::StatusOr<StratifiedSampler> Create(const std::map<Class, int64_t>& counts,
                                                  double fraction, uint64_t seed) {
    SCULL_RETURN_IF_ERROR(CheckHeldOutFraction(fraction));
    StratifiedSampler sampler(seed);
    int64_t rows = 0, taken = 0;
    for (const auto& [name, count] : counts) {
      const int64_t due = std::llround(fraction * static_cast<double>(rows += count));
      const auto share = static_cast<int64_t>(std::ceil(fraction * static_cast<double>(count)));
      const int64_t wanted =
          std::clamp<int64_t>(std::max<int64_t>(due, 1) - taken, 0, std::min(share, count - 1));
      sampler.classes_[name] = {count, wanted};
      taken += wanted;
    }
    if (taken > 0) return sampler;
    return InvalidArgument(rows == 1 ? "the data has" : "each class has",
                           " one row, which cannot be split");
  }

  // For each row in turn.
  bool Takes(const Class& name) {
    auto& [left, wanted] = classes_[name];
    const bool takes = left > 0 && static_cast<int64_t>(random_.Next() % left--) < wanted;
    wanted -= takes;
    return takes;
  }

 private:
  struct Quota {
    int64_t left = 0;
    int64_t wanted = 0;
  };

  explicit StratifiedSampler(uint64_t seed) : random_(seed, kSplitStream) {}

  SeededRandom random_;
  std::map<Class, Quota> classes_;
};

}  // namespace scull
