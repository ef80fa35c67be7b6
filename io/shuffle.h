// Internal. Seeded orders that are the same on every platform and in every release, because a
// resumed run depends on them.
#pragma once

#include <cstdint>
#include <numeric>
#include <utility>
#include <vector>

namespace scull {

// A permutation of [0, count): Fisher-Yates on SplitMix64. Each `stream` of a seed gives its own.
inline std::vector<int64_t> ShuffledOrder(int64_t count, uint64_t seed, uint64_t stream) {
  uint64_t state = seed;
  const auto next = [&state] {
    uint64_t bits = state += 0x9e3779b97f4a7c15;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
  };
  state = next() ^ stream;
  state = next();
  std::vector<int64_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  for (int64_t left = count; left > 1; --left) {
    std::swap(order[left - 1], order[next() % static_cast<uint64_t>(left)]);
  }
  return order;
}

}  // namespace scull
