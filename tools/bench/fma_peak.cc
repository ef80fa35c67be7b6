// Prints the machine's float32 multiply-add rate, as JSON: fma_peak THREADS.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "scull/tools/bench/fma_peak.cc"
#include "hwy/foreach_target.h"  // Before highway.h.
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace scull::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// Returns the operations done. Twelve independent chains hide the instruction's latency, and still
// fit in sixteen registers.
double MultiplyAdd(int rounds) {
  constexpr int kChains = 12;
  const hn::ScalableTag<float> d;
  volatile float opaque = 0.5F;
  const auto factor = hn::Set(d, opaque);
  hn::Vec<decltype(d)> chains[kChains];
  for (auto& chain : chains) chain = hn::Set(d, opaque);
  for (int round = 0; round < rounds; ++round) {
#pragma GCC unroll 12
    for (auto& chain : chains) chain = hn::MulAdd(chain, factor, factor);
  }
  for (const auto& chain : chains) opaque = hn::GetLane(chain);
  return 2.0 * kChains * static_cast<double>(hn::Lanes(d)) * rounds;
}

}  // namespace scull::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace scull {
HWY_EXPORT(MultiplyAdd);

double OperationsPerSecond(int threads) {
  constexpr int kRounds = 20'000'000;
  double operations = 0;
  const auto start = std::chrono::steady_clock::now();
  {
    std::vector<std::jthread> others(threads - 1);
    for (std::jthread& thread : others)
      thread = std::jthread([] { HWY_DYNAMIC_DISPATCH(MultiplyAdd)(kRounds); });
    operations = threads * HWY_DYNAMIC_DISPATCH(MultiplyAdd)(kRounds);
  }
  return operations /
         std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace scull

int main(int argc, char** argv) {
  const int threads = argc == 2 ? std::atoi(argv[1]) : 0;
  if (threads < 1) {
    std::fputs("usage: fma_peak THREADS\n", stderr);
    return 2;
  }
  double best = 0;
  for (int repeat = 0; repeat < 5; ++repeat)
    best = std::max(best, scull::OperationsPerSecond(threads));
  std::printf("{\"gflops\": %.1f}\n", best / 1e9);
  return 0;
}
#endif
