// Chooses the range that a layer's levels cover, from its histogram. The percentile search and the
// Kullback-Leibler search both shrink the range towards 0, a bin at a time, from the end that is
// further out.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "scull/io/quantize/profile.h"

namespace scull {
namespace {

constexpr int64_t kLevels = 256;

// Some adjacent bins of a histogram. The values outside them would saturate.
class Window {
 public:
  explicit Window(const ValueProfile& profile)
      : profile_(profile), end_(std::ssize(profile.histogram)) {}

  int64_t size() const { return end_ - begin_; }
  ValueRange range() const { return {std::min(Edge(begin_), 0.0), std::max(Edge(end_), 0.0)}; }
  double outside() const { return below_ + above_; }

  void Shrink() {
    if (-Edge(begin_) > Edge(end_)) {
      below_ += Count(begin_++);
    } else {
      above_ += Count(--end_);
    }
  }

  // The Kullback-Leibler divergence of the saturated histogram from what the levels keep of the
  // window: each level's count, spread evenly over those of its bins that are in use.
  double Divergence(double total) const {
    const auto saturated = [this](int64_t bin) {
      return Count(bin) + (bin == begin_ ? below_ : 0) + (bin == end_ - 1 ? above_ : 0);
    };
    constexpr double kLeastCount = 1e-4;  // Keeps an empty level's cost finite.
    const double inside = std::max(total - outside(), kLeastCount);
    double divergence = 0;
    for (int64_t level = 0; level < kLevels; ++level) {
      const int64_t first = begin_ + size() * level / kLevels,
                    last = begin_ + size() * (level + 1) / kLevels;
      double count = 0, used = 0;
      for (int64_t bin = first; bin < last; ++bin) {
        count += Count(bin);
        used += saturated(bin) > 0 ? 1 : 0;
      }
      for (int64_t bin = first; bin < last; ++bin) {
        const double share = saturated(bin) / total;
        if (share > 0)
          divergence += share * std::log(share * inside * used / std::max(count, kLeastCount));
      }
    }
    return divergence;
  }

 private:
  double Count(int64_t bin) const { return static_cast<double>(profile_.histogram[bin]); }
  double Edge(int64_t bin) const {
    return std::lerp(profile_.range.min, profile_.range.max,
                     static_cast<double>(bin) / static_cast<double>(profile_.histogram.size()));
  }

  const ValueProfile& profile_;
  int64_t begin_ = 0, end_;
  double below_ = 0, above_ = 0;
};

}  // namespace

ValueRange ChooseRange(const ValueProfile& profile, const RangeOptions& options) {
  const double total = std::accumulate(profile.histogram.begin(), profile.histogram.end(), 0.0);
  ValueRange best = profile.range;
  if (options.method == RangeMethod::kMinMax || total <= 0) return best;
  Window window(profile);
  if (options.method == RangeMethod::kPercentile) {
    const double spared = total * (1 - options.percentile / 100);
    for (; window.size() > 0 && window.outside() <= spared; window.Shrink()) best = window.range();
    return best;
  }
  // At most 1% of the values may saturate, because a window that holds almost nothing would also
  // differ little from its own saturated form.
  for (double least = HUGE_VAL; window.size() >= kLevels && window.outside() <= total / 100;
       window.Shrink()) {
    if (const double divergence = window.Divergence(total); divergence < least) {
      least = divergence;
      best = window.range();
    }
  }
  return best;
}

}  // namespace scull
