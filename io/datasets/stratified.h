// Chooses rows to hold out so that each class gives its share. The classes are counted first, and
// the choice then takes one pass over the rows, in memory that does not grow with them.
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
  // Sets each class's quota. What one class loses to rounding is made up by the next. Each class
  // keeps at least one row, and at least one row is taken in all.
  static absl::StatusOr<StratifiedSampler> Create(const std::map<Class, int64_t>& counts,
                                                  double fraction, uint64_t seed) {
    SCULL_RETURN_IF_ERROR(CheckHeldOutFraction(fraction));
    StratifiedSampler sampler(seed);
    int64_t rows = 0, taken = 0;
    for (const auto& [name, count] : counts) {
      rows += count;
      const int64_t due = std::llround(fraction * static_cast<double>(rows));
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

  // Call this for each row in turn, with its class. It says whether the row is held out.
  bool Takes(const Class& name) {
    auto& [left, wanted] = classes_[name];
    if (left <= 0) return false;
    const bool takes = static_cast<int64_t>(random_.Next() % left) < wanted;
    --left;
    if (takes) --wanted;
    return takes;
  }

 private:
  struct Quota {
    int64_t left = 0;    // Rows of the class that have not been offered yet.
    int64_t wanted = 0;  // How many of those are still to be taken.
  };

  explicit StratifiedSampler(uint64_t seed) : random_(seed, kSplitStream) {}

  SeededRandom random_;
  std::map<Class, Quota> classes_;
};

}  // namespace scull
