// Internal. Loads and stores of the first lanes of a vector that touch no other memory.
#if defined(SCULL_KERNELS_PARTIAL_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef SCULL_KERNELS_PARTIAL_INL_H_
#undef SCULL_KERNELS_PARTIAL_INL_H_
#else
#define SCULL_KERNELS_PARTIAL_INL_H_
#endif

#include <cstdint>
#include <cstring>

#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace scull::cpu::dense::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::CappedTag<float, 16>;
using Vector = hn::Vec<Floats>;
inline constexpr int64_t kLanes = hn::MaxLanes(Floats());

#if HWY_MEM_OPS_MIGHT_FAULT

// Out of line, because unrolled tiles would hold dozens of copies.
template <class D>
HWY_NOINLINE hn::Vec<D> LoadFew(D d, const hn::TFromD<D>* from, int64_t count) {
  hn::TFromD<D> lanes[hn::MaxLanes(D())] = {};
  std::memcpy(lanes, from, count * sizeof(*from));
  return hn::LoadU(d, lanes);
}

template <class D>
HWY_NOINLINE void StoreFew(hn::Vec<D> value, D d, hn::TFromD<D>* to, int64_t count) {
  hn::TFromD<D> lanes[hn::MaxLanes(D())];
  hn::StoreU(value, d, lanes);
  std::memcpy(to, lanes, count * sizeof(*to));
}

#else

template <class D>
HWY_INLINE hn::Vec<D> LoadFew(D d, const hn::TFromD<D>* from, int64_t count) {
  return hn::MaskedLoad(hn::FirstN(d, count), d, from);
}

template <class D>
HWY_INLINE void StoreFew(hn::Vec<D> value, D d, hn::TFromD<D>* to, int64_t count) {
  hn::BlendedStore(value, hn::FirstN(d, count), d, to);
}

#endif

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
