// Internal. The vectors of the dense kernels, and loads and stores that are usually whole.
#if defined(SCULL_KERNELS_PARTIAL_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef SCULL_KERNELS_PARTIAL_INL_H_
#undef SCULL_KERNELS_PARTIAL_INL_H_
#else
#define SCULL_KERNELS_PARTIAL_INL_H_
#endif

#include <cstdint>

#include "hwy/highway.h"
#include "scull/executor/cpu/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace scull::cpu::dense::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::CappedTag<float, 16>;
using Vector = hn::Vec<Floats>;
inline constexpr int64_t kLanes = hn::MaxLanes(Floats());

// Without masks these are long, and unrolled tiles would hold dozens of copies.
#undef SCULL_INLINE_IF_MASKED
#if HWY_MEM_OPS_MIGHT_FAULT
#define SCULL_INLINE_IF_MASKED HWY_NOINLINE
#else
#define SCULL_INLINE_IF_MASKED HWY_INLINE
#endif

template <class D>
SCULL_INLINE_IF_MASKED hn::Vec<D> LoadFew(D d, const hn::TFromD<D>* from, int64_t count) {
  return cpu::HWY_NAMESPACE::LoadFirst(d, from, count);
}

template <class D>
SCULL_INLINE_IF_MASKED void StoreFew(hn::Vec<D> value, D d, hn::TFromD<D>* to, int64_t count) {
  cpu::HWY_NAMESPACE::StoreFirst(value, d, to, count);
}

// The first `count` elements, then zeros. `count` is positive, and may exceed the lanes.
template <class D>
HWY_INLINE hn::Vec<D> LoadUpTo(D d, const hn::TFromD<D>* from, int64_t count) {
  if (HWY_LIKELY(count >= static_cast<int64_t>(hn::MaxLanes(d)))) return hn::LoadU(d, from);
  return LoadFew(d, from, count);
}

template <class D>
HWY_INLINE void StoreUpTo(hn::Vec<D> value, D d, hn::TFromD<D>* to, int64_t count) {
  if (HWY_LIKELY(count >= static_cast<int64_t>(hn::MaxLanes(d)))) return hn::StoreU(value, d, to);
  StoreFew(value, d, to, count);
}

}  // namespace scull::cpu::dense::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
