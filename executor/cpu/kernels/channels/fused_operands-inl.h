// VectorNormalization applies a Normalization to one vector of channels. Every kernel uses this one
// formula, so that a value that is computed again, such as the mask of a ReLU, has the same bits.
#if defined(SCULL_KERNELS_FUSED_OPERANDS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef SCULL_KERNELS_FUSED_OPERANDS_INL_H_
#undef SCULL_KERNELS_FUSED_OPERANDS_INL_H_
#else
#define SCULL_KERNELS_FUSED_OPERANDS_INL_H_
#endif

#include "scull/executor/cpu/kernels/channels/fused_operands.h"
#include "scull/executor/cpu/kernels/gemm/partial-inl.h"

HWY_BEFORE_NAMESPACE();
namespace scull::cpu::dense::HWY_NAMESPACE {

struct VectorNormalization {
  HWY_INLINE VectorNormalization(const Normalization& all, int64_t channel, int64_t count)
      : mean(LoadUpTo(d, all.mean + channel, count)),
        scale(LoadUpTo(d, all.scale + channel, count)),
        shift(LoadUpTo(d, all.shift + channel, count)) {}

  // The caller applies any activation.
  HWY_INLINE Vector operator()(Vector x) const {
    return hn::MulAdd(hn::Sub(x, mean), scale, shift);
  }

  Vector mean, scale, shift;
};

}  // namespace scull::cpu::dense::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
