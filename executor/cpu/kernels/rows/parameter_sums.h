// A norm's weight and bias have gradients that are sums over all the rows. ParameterSums cuts the
// rows into parts, by their shape alone, lets each part sum by itself, and adds up the parts in
// order.
#pragma once

#include "scull/executor/cpu/kernels/gemm/blocking.h"
#include "scull/executor/cpu/kernels/gemm/packing.h"

namespace scull::cpu::dense {

class ParameterSums {
 public:
  ParameterSums(int64_t rows, int64_t width) : rows_(rows), width_(width) {}

  size_t ScratchBytes() const { return parts_ * 2 * stride_ * sizeof(float); }

  // `add(rows, sums)` adds those rows' share of the weight's gradient to `sums`, and that of the
  // bias's a whole number of strips after it.
  template <typename F>
  void Run(int64_t element_work, float* dweight, float* dbias, const Workspace& work,
           const F& add) const {
    auto* sums = static_cast<float*>(work.scratch);
    ForItems(work.parallel, parts_, rows_ * width_ * element_work, [&](int64_t part, int) {
      float* own = sums + 2 * part * stride_;
      std::fill_n(own, 2 * stride_, 0.0F);
      add(Piece(rows_, parts_, part), own);
    });
    SumParts(sums, 2 * stride_, parts_, 2 * stride_);
    std::copy_n(sums, width_, dweight);
    std::copy_n(sums + stride_, width_, dbias);
  }

 private:
  static constexpr int64_t kLeastRows = 16, kMostRows = 1024;

  int64_t rows_, width_;
  int64_t parts_ = SummedParts(rows_, width_, kLeastRows, kMostRows),
          stride_ = RoundUp(width_, kStrip);
};

}  // namespace scull::cpu::dense
