// These functions load and store vectors of float32 through Reals, and make the pairs of bfloat16
// that the tiles multiply.
#if defined(SCULL_KERNELS_REALS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef SCULL_KERNELS_REALS_INL_H_
#undef SCULL_KERNELS_REALS_INL_H_
#else
#define SCULL_KERNELS_REALS_INL_H_
#endif

#include "scull/executor/cpu/kernels/gemm/partial-inl.h"
#include "scull/executor/cpu/kernels/support/reals.h"
#include "scull/executor/cpu/kernels/support/targets.h"

HWY_BEFORE_NAMESPACE();
namespace scull::cpu::dense::HWY_NAMESPACE {

using BitsTag = hn::Rebind<uint32_t, VectorTag>;
using HalvesTag = hn::Rebind<uint16_t, VectorTag>;
using Halves = hn::Vec<HalvesTag>;

// The bits of the nearest bfloat16, in the low half of each lane. They are those of BFloat16(x).
HWY_INLINE hn::Vec<BitsTag> RoundedBits(Vector x) {
  const BitsTag bits_tag;
  const auto bits = hn::BitCast(bits_tag, x), upper = hn::ShiftRight<16>(bits);
  const auto odd = hn::And(upper, hn::Set(bits_tag, 1));
  const auto rounded = hn::ShiftRight<16>(hn::Add(hn::Add(bits, hn::Set(bits_tag, 0x7fff)), odd));
  const auto nan = hn::Or(hn::And(upper, hn::Set(bits_tag, BFloat16::kSign)),
                          hn::Set(bits_tag, BFloat16::kQuietNan));
  return hn::IfThenElse(hn::RebindMask(bits_tag, hn::IsNaN(x)), nan, rounded);
}

#if HWY_TARGET == HWY_AVX3
// The CPU must have AVX512-BF16.
HWY_INLINE Halves ToHalvesAtOnce(Vector x) {
  Halves halves;
  asm volatile("vcvtneps2bf16 %1, %0" : "=v"(halves.raw) : "v"(x.raw));
  return halves;
}
#endif

// Rounds to bfloat16. Where the CPU has an instruction for that, a denormal becomes 0.
HWY_INLINE Halves ToHalves(Vector x) {
#if HWY_TARGET == HWY_AVX3
  if (HWY_LIKELY(kCpuHasBFloat16)) return ToHalvesAtOnce(x);
#endif
  return hn::TruncateTo(HalvesTag(), RoundedBits(x));
}

// Each lane holds the bfloat16 of `even` and, after it in memory, that of `odd`.
HWY_INLINE Vector Paired(Vector even, Vector odd) {
#if HWY_TARGET == HWY_AVX3
  if (HWY_LIKELY(kCpuHasBFloat16)) {
    alignas(64) static constexpr uint16_t kInterleaved[] = {
        0, 16, 1, 17, 2,  18, 3,  19, 4,  20, 5,  21, 6,  22, 7,  23,
        8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31};
    __m512i both;
    asm volatile("vcvtne2ps2bf16 %1, %2, %0" : "=v"(both) : "v"(even.raw), "v"(odd.raw));
    return Vector{
        _mm512_castsi512_ps(_mm512_permutexvar_epi16(_mm512_load_si512(kInterleaved), both))};
  }
#endif
  return hn::BitCast(d, hn::Or(RoundedBits(even), hn::ShiftLeft<16>(RoundedBits(odd))));
}

// These do what LoadUpTo and StoreUpTo do for floats.
HWY_INLINE Vector LoadUpTo(VectorTag, const BFloat16* from, int64_t count) {
  const Halves halves = LoadUpTo(HalvesTag(), reinterpret_cast<const uint16_t*>(from), count);
  return hn::BitCast(d, hn::ShiftLeft<16>(hn::PromoteTo(BitsTag(), halves)));
}

HWY_INLINE Vector LoadUpTo(VectorTag, Reals from, int64_t count) {
  return from.narrow ? LoadUpTo(d, from.halves(), count) : LoadUpTo(d, from.floats(), count);
}

HWY_INLINE void StoreUpTo(Vector value, VectorTag, BFloat16* to, int64_t count) {
  StoreUpTo(ToHalves(value), HalvesTag(), reinterpret_cast<uint16_t*>(to), count);
}

HWY_INLINE void StoreUpTo(Vector value, VectorTag, MutableReals to, int64_t count) {
  to.narrow ? StoreUpTo(value, d, to.halves(), count) : StoreUpTo(value, d, to.floats(), count);
}

// Calls `body` with a pointer of the real type, so that its loops need not ask at each vector.
template <typename Void, typename F>
HWY_INLINE void WithType(BasicReals<Void> reals, const F& body) {
  reals.narrow ? body(reals.halves()) : body(reals.floats());
}

template <typename T, typename F>
HWY_INLINE void WithType(T* typed, const F& body) {
  body(typed);
}

// Calls `body` with pointers to float if none is narrow, and otherwise with the Reals themselves.
template <typename F, typename... Voids>
HWY_INLINE void WithFloatsIfAll(const F& body, BasicReals<Voids>... reals) {
  (reals.narrow || ...) ? body(reals...) : body(reals.floats()...);
}

}  // namespace scull::cpu::dense::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
