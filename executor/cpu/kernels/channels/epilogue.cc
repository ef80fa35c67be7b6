#include "scull/executor/cpu/kernels/channels/epilogue.h"

#include <algorithm>

namespace scull::cpu::dense {

void MomentParts::Clear(const Workspace& work) const {
  std::fill_n(ScratchLayout().Get(work, sums_), parts_ * kSums * stride_, 0.0F);
}

void MomentParts::Add(int64_t part, int64_t first_channel, const Rows& rows,
                      const Workspace& work) const {
  float* sums = ScratchLayout().Get(work, sums_) + part * kSums * stride_ + first_channel;
  AddMoments(rows, sums, stride_);
}

// In float64, every part's sums move to the first part's origin without loss.
void MomentParts::Finish(float* mean, float* variance, const Workspace& work) const {
  const float* sums = ScratchLayout().Get(work, sums_);
  constexpr double kPartNanoseconds = 15;  // For one strip of channels.
  const double nanoseconds = kPartNanoseconds * static_cast<double>(parts_);
  ForEach(work.parallel, stride_ / kStrip, nanoseconds, [&](int64_t strip, int) {
    const int64_t first = strip * kStrip;
    double total[kStrip] = {}, plain[kStrip] = {}, squares[kStrip] = {};
    const float* origin = sums + stride_ + first;
    for (int64_t part = 0; part < parts_; ++part) {
      const float* own = sums + part * kSums * stride_ + first;
      for (int64_t i = 0; i < kStrip; ++i) {
        const double count = own[i], moved = double{own[stride_ + i]} - origin[i],
                     sum = own[2 * stride_ + i];
        total[i] += count;
        plain[i] += sum + count * moved;
        squares[i] += own[3 * stride_ + i] + moved * (2 * sum + count * moved);
      }
    }
    for (int64_t i = 0; i < std::min(kStrip, channels_ - first); ++i) {
      const double offset = plain[i] / total[i];
      mean[first + i] = static_cast<float>(origin[i] + offset);
      variance[first + i] =
          static_cast<float>(std::max(squares[i] / total[i] - offset * offset, 0.0));
    }
  });
}

void Epilogue::Store(const Rows& sums, int64_t first_pixel, int64_t first_channel,
                     int64_t part) const {
  const MutableReals result = ResultAt(first_pixel, first_channel);
  const Reals addend = AddendAt(first_pixel, first_channel);
  if (fusion_.pulls_back) {
    PullBackRows(sums, fusion_.activation, addend, result, channels_);
  } else if (addend || fusion_.activation != Activation::kNone || sums.data.data != result.data) {
    CopyRows(sums, {.activation = fusion_.activation}, result, channels_, addend);
  }
  // The moments are those of the stored values, since those are what will be normalized.
  if (fusion_.moments)
    moments_.Add(part, first_channel, {result, sums.count, sums.width, channels_}, work_);
}

void Epilogue::Apply(Range pixels, Range channels, int64_t part) const {
  const Reals block = ResultAt(pixels.begin, channels.begin);
  Store({block, pixels.size(), channels.size(), channels_}, pixels.begin, channels.begin, part);
}

}  // namespace scull::cpu::dense
