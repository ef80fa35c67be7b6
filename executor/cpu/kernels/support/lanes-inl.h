// This is the base of every kernel that uses vectors: the vector types, loads and stores of part of
// a vector, and the call that picks an instruction set.
//
// Such a kernel's source defines HWY_TARGET_INCLUDE as its own path and includes foreach_target.h,
// which compiles the file once for each target (instruction set), each time in a different
// HWY_NAMESPACE. Headers named -inl.h are compiled as often. The part under `#if HWY_ONCE` is
// compiled once, and calls into the others with SCULL_DISPATCH.
#if defined(SCULL_KERNELS_LANES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef SCULL_KERNELS_LANES_INL_H_
#undef SCULL_KERNELS_LANES_INL_H_
#else
#define SCULL_KERNELS_LANES_INL_H_
#endif

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "hwy/highway.h"

// The copy of `Function` that was compiled for the best target that this machine runs.
// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a name.
#define SCULL_DISPATCH(Function)           \
  [] {                                     \
    HWY_EXPORT(Function);                  \
    return HWY_DYNAMIC_DISPATCH(Function); \
  }()

HWY_BEFORE_NAMESPACE();
namespace scull::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using FloatTag = hn::ScalableTag<float>;
using Floats = hn::Vec<FloatTag>;

// Scull builds only for targets whose vectors have a fixed size.
template <typename D>
inline constexpr int64_t kLanesOf = hn::MaxLanes(D());
inline constexpr int64_t kFloatLanes = kLanesOf<FloatTag>;

HWY_INLINE Floats Splat(float value) { return hn::Set(FloatTag(), value); }

// Loads the first `count` lanes, at most a vector, and zeros after them. Touches no other memory.
template <typename D>
HWY_INLINE hn::Vec<D> LoadFirst(D d, const hn::TFromD<D>* from, int64_t count) {
#if HWY_MEM_OPS_MIGHT_FAULT
#if HWY_TARGET == HWY_AVX2 && !HWY_IS_ASAN && !HWY_IS_MSAN
  // AVX2 has masked loads of words, and a lane that is masked off can fault only on another page.
  if (sizeof(*from) >= 4 && count > 0 && reinterpret_cast<uintptr_t>(from) % 4096 <= 4096 - 32)
    return hn::MaskedLoad(hn::FirstN(d, static_cast<size_t>(count)), d, from);
#endif
  HWY_ALIGN hn::TFromD<D> lanes[kLanesOf<D>] = {};
  for (int64_t i = 0; i < kLanesOf<D>; ++i) {
    if (i < count) std::memcpy(lanes + i, from + i, sizeof(*from));
  }
  return hn::Load(d, lanes);
#else
  return hn::MaskedLoad(hn::FirstN(d, static_cast<size_t>(count)), d, from);
#endif
}

// Stores the first `count` lanes, at most a vector. Touches no other memory.
template <typename D>
HWY_INLINE void StoreFirst(hn::Vec<D> v, D d, hn::TFromD<D>* to, int64_t count) {
#if HWY_MEM_OPS_MIGHT_FAULT
  HWY_ALIGN hn::TFromD<D> lanes[kLanesOf<D>];
  hn::Store(v, d, lanes);
  count = std::min(count, kLanesOf<D>);
  int64_t done = 0;
  HWY_UNROLL(8) for (int64_t piece = kLanesOf<D>; piece > 0; piece /= 2) {
    if ((count & piece) == 0) continue;
    std::memcpy(to + done, lanes + done, piece * sizeof(*to));
    done += piece;
  }
#else
  hn::BlendedStore(v, hn::FirstN(d, static_cast<size_t>(count)), d, to);
#endif
}

// NaN if either operand is, which Highway's Max and Min do not promise.
HWY_INLINE Floats Maximum(Floats a, Floats b) {
  return hn::IfThenElse(hn::Or(hn::Gt(a, b), hn::IsNaN(a)), a, b);
}
HWY_INLINE Floats Minimum(Floats a, Floats b) {
  return hn::IfThenElse(hn::Or(hn::Lt(a, b), hn::IsNaN(a)), a, b);
}

}  // namespace scull::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
