// An Odometer walks a strided view in row-major order. It keeps a digit for each axis and carries
// from one to the next, so that a step needs no division.
#pragma once

#include <cstdint>

#include "scull/executor/cpu/kernels/support/specs.h"

namespace scull::cpu {

// A position in the first `rank` axes of an extent, and the offset that some strides give it.
// `dims` and `strides` must outlive it, and no dimension may be 0.
class Odometer {
 public:
  Odometer(int rank, const int64_t* dims, const int64_t* strides, int64_t position)
      : rank_(rank), dims_(dims), strides_(strides) {
    for (int axis = rank - 1; axis >= 0; --axis) {
      const bool carries = position >= dims[axis];
      digits_[axis] = carries ? position % dims[axis] : position;
      position = carries ? position / dims[axis] : 0;
      offset_ += digits_[axis] * strides[axis];
    }
  }

  int64_t offset() const { return offset_; }
  int64_t digit(int axis) const { return digits_[axis]; }

  // Moves `steps` along the last axis, at most to the start of its next round.
  void Advance(int64_t steps = 1) {
    for (int axis = rank_ - 1; axis >= 0; --axis) {
      offset_ += steps * strides_[axis];
      digits_[axis] += steps;
      if (digits_[axis] < dims_[axis]) return;
      offset_ -= dims_[axis] * strides_[axis];
      digits_[axis] = 0;
      steps = 1;
    }
  }

 private:
  int rank_;
  const int64_t* dims_;
  const int64_t* strides_;
  int64_t digits_[kMaxRank];
  int64_t offset_ = 0;
};

}  // namespace scull::cpu
