// Threefry is the hash behind every random value; see Scalar::kHash. Maps and attention's dropout
// both use this copy, so that they draw the same numbers.
#if defined(SCULL_KERNELS_THREEFRY_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef SCULL_KERNELS_THREEFRY_INL_H_
#undef SCULL_KERNELS_THREEFRY_INL_H_
#else
#define SCULL_KERNELS_THREEFRY_INL_H_
#endif

#include "scull/executor/cpu/kernels/support/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace scull::cpu::HWY_NAMESPACE {

using WordTag = hn::RebindToUnsigned<FloatTag>;
using Words = hn::Vec<WordTag>;

// The halves of a vector's worth of int64 values.
struct WordPair {
  // g++ compiles an implicit constructor outside the target, where NEON's vectors cannot be made.
  HWY_INLINE WordPair() {}  // NOLINT(modernize-use-equals-default)
  HWY_INLINE WordPair(Words low_half, Words high_half) : low(low_half), high(high_half) {}

  Words low, high;
};

template <int kLeftRotation>
HWY_INLINE WordPair Mix(WordPair x) {
  const Words sum = x.low + x.high;
  return {sum, hn::Xor(hn::RotateRight<32 - kLeftRotation>(x.high), sum)};
}

// Adds the words of the key schedule that follow `group` groups of four rounds.
HWY_INLINE WordPair InjectKey(WordPair x, WordPair key, uint32_t group) {
  const WordTag d;
  const Words words[3] = {key.low, key.high,
                          hn::Xor(hn::Xor(key.low, key.high), hn::Set(d, 0x1BD11BDA))};
  return {x.low + words[group % 3], x.high + (words[(group + 1) % 3] + hn::Set(d, group))};
}

// A number in [0, 1), as Scalar::kUniform makes it of a hash.
HWY_INLINE Floats UniformOf(WordPair bits) {
  const auto top = hn::BitCast(IntTag(), hn::ShiftRight<8>(bits.low));
  return hn::ConvertTo(FloatTag(), top) * Splat(0x1p-24F);
}

// Each round waits for the last, so this many vectors advance together.
inline constexpr int kHashVectors = 4;
inline constexpr int64_t kHashBatch = kHashVectors * kFloatLanes;

// Threefry-2x32-20, from Salmon et al., "Parallel random numbers: as easy as 1, 2, 3" (2011). It
// replaces each counter in `x` by its hash.
HWY_INLINE void Threefry(const WordPair (&keys)[kHashVectors], WordPair (&x)[kHashVectors]) {
  HWY_UNROLL(4) for (int i = 0; i < kHashVectors; ++i) x[i] = InjectKey(x[i], keys[i], 0);
  HWY_UNROLL(5) for (uint32_t group = 1; group <= 5; ++group) {
    const bool odd = group % 2 == 1;
    HWY_UNROLL(4) for (WordPair& pair : x) pair = odd ? Mix<13>(pair) : Mix<17>(pair);
    HWY_UNROLL(4) for (WordPair& pair : x) pair = odd ? Mix<15>(pair) : Mix<29>(pair);
    HWY_UNROLL(4) for (WordPair& pair : x) pair = odd ? Mix<26>(pair) : Mix<16>(pair);
    HWY_UNROLL(4) for (WordPair& pair : x) pair = odd ? Mix<6>(pair) : Mix<24>(pair);
    HWY_UNROLL(4) for (int i = 0; i < kHashVectors; ++i) x[i] = InjectKey(x[i], keys[i], group);
  }
}

}  // namespace scull::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
