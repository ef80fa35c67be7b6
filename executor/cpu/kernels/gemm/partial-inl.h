// The dense kernels compute with the vector type defined here, which is never wider than a strip.
// They load and store through LoadUpTo and StoreUpTo, so that one loop body serves both whole
// vectors and the last part of a row.
#if defined(SCULL_KERNELS_PARTIAL_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef SCULL_KERNELS_PARTIAL_INL_H_
#undef SCULL_KERNELS_PARTIAL_INL_H_
#else
#define SCULL_KERNELS_PARTIAL_INL_H_
#endif

#include <cstdint>

#include "scull/executor/cpu/kernels/support/lanes-inl.h"

#undef SCULL_INLINE_LAMBDA
#define SCULL_INLINE_LAMBDA HWY_ATTR __attribute__((always_inline))
// Arrays of vectors stay in registers only if every loop over them is unrolled.
#define SCULL_UNROLLED HWY_UNROLL(24)

HWY_BEFORE_NAMESPACE();
namespace scull::cpu::dense::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using VectorTag = hn::CappedTag<float, 16>;
using Vector = hn::Vec<VectorTag>;
// Highway's functions take this tag to learn the vector type, and by its custom it is called d.
inline constexpr VectorTag d;
inline constexpr int64_t kLanes = hn::MaxLanes(VectorTag());

// On a target without masked loads and stores, LoadFew and StoreFew are long, and unrolled tiles
// would hold dozens of copies.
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

// Loads the first `count` elements, and then zeros. `count` is positive, and may exceed the lanes.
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

// Calls `visit(first, count)` for each vector of `size` elements. Inlined, the whole vectors'
// loads and stores need no test.
template <typename F>
HWY_INLINE void ForVectors(int64_t size, const F& visit) {
  int64_t first = 0;
  for (; first + kLanes <= size; first += kLanes) visit(first, kLanes);
  if (first < size) visit(first, size - first);
}

// Hides where a value came from. Otherwise g++ splits a pointer into a base and an offset that need
// two registers, and loads a vector again for each use.
template <typename T>
HWY_INLINE T* InRegister(T* pointer) {
  asm("" : "+r"(pointer));
  return pointer;
}

HWY_INLINE Vector InRegister(Vector vector) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  asm("" : "+v"(vector.raw));
#endif
  return vector;
}

// A NaN stays NaN.
HWY_INLINE Vector Relu(Vector x) { return hn::IfThenZeroElse(hn::Le(x, hn::Zero(d)), x); }

}  // namespace scull::cpu::dense::HWY_NAMESPACE

// Lets a kernel in scull::cpu name a function of the namespace above in SCULL_DISPATCH.
namespace scull::cpu::HWY_NAMESPACE {
using namespace dense::HWY_NAMESPACE;  // NOLINT(google-build-using-namespace)
}
HWY_AFTER_NAMESPACE();

#endif
