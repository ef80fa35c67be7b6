#include "scull/tools/bench/programs/machine.h"

#include <algorithm>
#include <chrono>
#include <functional>
#include <numeric>
#include <thread>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "scull/executor/cpu/kernels/support/targets.h"

#define HWY_TARGET_INCLUDE "scull/tools/bench/programs/machine.cc"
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

// Returns the bytes read and written.
double Increment(float* values, size_t count) {
  const hn::ScalableTag<float> d;
  for (size_t i = 0; i + hn::Lanes(d) <= count; i += hn::Lanes(d))
    hn::StoreU(hn::Add(hn::LoadU(d, values + i), hn::Set(d, 1)), d, values + i);
  return 2.0 * sizeof(float) * static_cast<double>(count);
}

// Returns the bytes read. Several streams at once keep more loads under way than one does.
double AddUp(const float* values, size_t count) {
  constexpr size_t kStreams = 4;
  const hn::ScalableTag<float> d;
  const size_t length = count / kStreams;
  hn::Vec<decltype(d)> sums[kStreams];
  for (auto& sum : sums) sum = hn::Zero(d);
  for (size_t i = 0; i + hn::Lanes(d) <= length; i += hn::Lanes(d)) {
#pragma GCC unroll 4
    for (size_t stream = 0; stream < kStreams; ++stream)
      sums[stream] = hn::Add(sums[stream], hn::LoadU(d, values + stream * length + i));
  }
  [[maybe_unused]] volatile float opaque = 0;
  for (const auto& sum : sums) opaque = hn::GetLane(sum);
  return sizeof(float) * static_cast<double>(count);
}

}  // namespace scull::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace scull {
HWY_EXPORT(MultiplyAdd);
HWY_EXPORT(Increment);
HWY_EXPORT(AddUp);

namespace {

constexpr size_t kFloats = size_t{64} << 20;  // Too many for the caches.

// Billions a second of what `work(thread)` returns, with every thread calling it over and over.
// It is the best of a few short tries, since whatever else runs can only slow one down.
double BestRate(int threads, const std::function<double(int)>& work) {
  using Clock = std::chrono::steady_clock;
  constexpr int kTries = 5;
  constexpr std::chrono::milliseconds kTryTime(25);
  double best = 0;
  for (int attempt = 0; attempt < kTries; ++attempt) {
    std::vector<double> done(threads);
    const Clock::time_point start = Clock::now();
    const auto repeat = [&](int thread) {
      do {
        done[thread] += work(thread);
      } while (Clock::now() < start + kTryTime);
    };
    {
      std::vector<std::jthread> others;
      for (int thread = 1; thread < threads; ++thread) others.emplace_back(repeat, thread);
      repeat(0);
    }
    const std::chrono::duration<double, std::nano> time = Clock::now() - start;
    best = std::max(best, std::reduce(done.begin(), done.end()) / time.count());
  }
  return best;
}

std::string NameOf(const cpu::VectorTarget& target) {
  const std::string name = absl::AsciiStrToLower(target.name);
  return name == "avx3" ? "avx512" : name == "emu128" || name == "scalar" ? "portable" : name;
}

}  // namespace

absl::StatusOr<std::string> UseInstructionSet(const std::string& name) {
  std::vector<std::string> names;
  for (const cpu::VectorTarget& target : cpu::VectorTargets()) {
    names.push_back(NameOf(target));
    if (name != "best" && absl::AsciiStrToLower(name) != names.back()) continue;
    cpu::UseVectorTarget(target.id);
    return names.back();
  }
  return InvalidArgument("there is no instruction set '", name, "' here; there are ",
                         absl::StrJoin(names, ", "));
}

double MeasurePeakGflops(int threads) {
  constexpr int kRounds = 100'000;
  return BestRate(threads, [](int) { return HWY_DYNAMIC_DISPATCH(MultiplyAdd)(kRounds); });
}

double MeasurePeakGbPerSecond(int threads) {
  std::vector<float> values(kFloats);
  const size_t share = kFloats / threads;
  return BestRate(threads, [&](int thread) {
    return HWY_DYNAMIC_DISPATCH(Increment)(values.data() + thread * share, share);
  });
}

double MeasureReadGbPerSecond(int threads) {
  const std::vector<float> values(kFloats, 1);
  const size_t share = kFloats / threads;
  return BestRate(threads, [&](int thread) {
    return HWY_DYNAMIC_DISPATCH(AddUp)(values.data() + thread * share, share);
  });
}

}  // namespace scull
#endif
