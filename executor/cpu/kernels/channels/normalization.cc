#include "scull/executor/cpu/kernels/channels/normalization.h"

#include <algorithm>
#include <cmath>

#include "scull/executor/cpu/kernels/channels/epilogue.h"

namespace scull::cpu {
namespace {

using dense::Piece, dense::Range, dense::RoundUp, dense::kStrip;

// What one element costs in a pass that sums, and in Normalize.
constexpr int64_t kElementWork = 16;
constexpr double kElementNanoseconds = 0.2;

// The number of parts that the rows are summed in. It decides the bits.
int64_t PartsOf(int64_t rows, int64_t width) {
  constexpr int64_t kLeastRows = 32, kMostRows = 4096;
  return dense::SummedParts(rows, width, kLeastRows, kMostRows);
}

dense::Rows Part(Reals x, Range rows, int64_t width) {
  return {x + rows.begin * width, rows.size(), width, width};
}

}  // namespace

size_t MomentsScratchBytes(const MomentsSpec& spec, int workers) {
  dense::ScratchLayout layout;
  const dense::MomentParts moments(PartsOf(spec.rows, spec.width), spec.width, layout);
  return layout.Bytes(workers);
}

void Moments(const MomentsSpec& spec, Reals x, float* mean, float* variance,
             const Workspace& work) {
  const int64_t parts = PartsOf(spec.rows, spec.width);
  dense::ScratchLayout layout;
  const dense::MomentParts moments(parts, spec.width, layout);
  moments.Clear(work);
  dense::ForItems(work.parallel, parts, spec.rows * spec.width * kElementWork,
                  [&](int64_t part, int) {
                    moments.Add(part, 0, Part(x, Piece(spec.rows, parts, part), spec.width), work);
                  });
  moments.Finish(mean, variance, work);
}

void Normalize(const NormalizeSpec& spec, Reals x, const float* mean, const float* scale,
               const float* shift, Reals addend, MutableReals y, const Workspace& work) {
  ForRanges(work.parallel, spec.rows, kElementNanoseconds * static_cast<double>(spec.width),
            [&](int64_t begin, int64_t end, int) {
              const int64_t first = begin * spec.width;
              dense::CopyRows(Part(x, {begin, end}, spec.width),
                              {mean, scale, shift, spec.activation}, y + first, spec.width,
                              addend ? addend + first : addend);
            });
}

void Activate(const ActivationSpec& spec, Reals x, Reals dy, MutableReals result,
              const Workspace& work) {
  constexpr int64_t kRun = 256;
  constexpr double kRunNanoseconds = 0.5 * kRun;
  ForRanges(work.parallel, dense::DivideUp(spec.count, kRun), kRunNanoseconds,
            [&](int64_t begin, int64_t end, int) {
              const int64_t first = begin * kRun, size = std::min(spec.count, end * kRun) - first;
              if (dy) {
                dense::PullBackRows({dy + first, 1, size, size}, spec.activation, x + first,
                                    result + first, size);
              } else {
                dense::CopyRows({x + first, 1, size, size}, {.activation = spec.activation},
                                result + first, size);
              }
            });
}

size_t NormalizeGradScratchBytes(const NormalizeSpec& spec, int /*workers*/) {
  return 2 * PartsOf(spec.rows, spec.width) * RoundUp(spec.width, kStrip) * sizeof(float);
}

void NormalizeGrad(const NormalizeSpec& spec, Reals x, const float* mean, const float* scale,
                   const float* variance, Reals dy, const float* shift, MutableReals dx,
                   float* dweight, float* dbias, const Workspace& work) {
  const Normalization normalization{mean, scale, shift, spec.activation};
  const int64_t width = spec.width, stride = RoundUp(width, kStrip),
                parts = PartsOf(spec.rows, width);
  const int64_t cost = spec.rows * width * kElementWork;
  auto* sums = static_cast<float*>(work.scratch);
  dense::ForItems(work.parallel, parts, cost, [&](int64_t part, int) {
    const Range rows = Piece(spec.rows, parts, part);
    float* own = sums + 2 * part * stride;
    std::fill_n(own, 2 * stride, 0.0F);
    dense::SumGradientRows(Part(x, rows, width), dy + rows.begin * width, normalization, own,
                           stride);
  });

  // Each channel's offset and slope take the place of the first part's sums.
  float *offset = sums, *slope = sums + stride;
  constexpr double kPartNanoseconds = 8;  // For one strip of channels.
  const double strip_nanoseconds = kPartNanoseconds * static_cast<double>(parts);
  ForEach(work.parallel, stride / kStrip, strip_nanoseconds, [&](int64_t strip, int) {
    const int64_t first = strip * kStrip;
    double plain[kStrip] = {}, centered[kStrip] = {};
    for (int64_t part = 0; part < parts; ++part) {
      for (int64_t i = 0; i < kStrip; ++i) {
        plain[i] += sums[2 * part * stride + first + i];
        centered[i] += sums[(2 * part + 1) * stride + first + i];
      }
    }
    for (int64_t i = 0; i < std::min(kStrip, width - first); ++i) {
      const int64_t channel = first + i;
      const double spread = variance[channel] + spec.epsilon,
                   share = scale[channel] / static_cast<double>(spec.rows);
      dbias[channel] = static_cast<float>(plain[i]);
      dweight[channel] = static_cast<float>(centered[i] / std::sqrt(spread));
      offset[channel] = static_cast<float>(plain[i] * share);
      slope[channel] = static_cast<float>(centered[i] * share / spread);
    }
  });
  // Each worker goes back through its parts, since the last are still in its cache.
  const int64_t part_cost = cost / parts;
  ForRanges(work.parallel, parts, static_cast<double>(part_cost) / dense::kWorkPerNanosecond,
            [&](int64_t begin, int64_t end, int) {
              for (int64_t part = end - 1; part >= begin; --part) {
                const Range rows = Piece(spec.rows, parts, part);
                dense::GradientRows(Part(x, rows, width), dy + rows.begin * width, normalization,
                                    slope, offset, dx + rows.begin * width);
              }
            });
}

}  // namespace scull::cpu
