// Unfold copies out the sliding windows of an image, and Fold sums them back. They take any element
// type and up to three axes, so the convolutions and poolings that have no fast kernel are built
// from them. Neither needs scratch.
#pragma once

#include "scull/executor/cpu/kernels/support/entry.h"

namespace scull::cpu {

inline constexpr int kMaxWindowRank = 3;

// Unfold copies dense [planes, input...] to [planes, kernel..., output...], with the value whose
// bytes start `fill_bits` outside the input. Fold is its transpose: it sums back into the input.
struct UnfoldSpec {
  DType dtype;
  int32_t rank;
  int64_t planes;
  WindowAxis axes[kMaxWindowRank];
  int64_t fill_bits;
};

void Unfold(const UnfoldSpec& spec, const void* x, void* windows, const Workspace& work);
SCULL_KERNEL_ENTRY(Unfold)
void Fold(const UnfoldSpec& spec, const void* windows, void* x, const Workspace& work);
SCULL_KERNEL_ENTRY(Fold)

}  // namespace scull::cpu
