// Random numbers and orders for shuffling and splitting data. They are the same on every platform
// and in every release, because a resumed run depends on them.
#pragma once

#include <cstdint>
#include <numeric>
#include <utility>
#include <vector>

namespace scull {

// The stream that chooses held-out rows. Each epoch's shuffle uses the epoch's number as its
// stream.
inline constexpr uint64_t kSplitStream = ~uint64_t{0};

// The SplitMix64 generator. Each `stream` of a seed gives its own numbers.
class SeededRandom {
 public:
  SeededRandom(uint64_t seed, uint64_t stream) : state_(seed) {
    state_ = Next() ^ stream;
    state_ = Next();
  }

  uint64_t Next() {
    state_ += 0x9e3779b97f4a7c15;
    uint64_t bits = state_;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
  }
  // In [0, 1).
  double Fraction() { return static_cast<double>(Next() >> 11) * 0x1p-53; }

 private:
  uint64_t state_;
};

// A permutation of [0, count), by Fisher-Yates.
inline std::vector<int64_t> ShuffledOrder(int64_t count, uint64_t seed, uint64_t stream) {
  SeededRandom random(seed, stream);
  std::vector<int64_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  for (int64_t left = count; left > 1; --left) {
    std::swap(order[left - 1], order[random.Next() % static_cast<uint64_t>(left)]);
  }
  return order;
}

}  // namespace scull
