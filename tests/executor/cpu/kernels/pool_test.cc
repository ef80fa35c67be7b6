#include "scull/executor/cpu/kernels/windows/pool.h"

#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <random>
#include <vector>

#include "gtest/gtest.h"
#include "scull/tests/executor/cpu/kernels/dense_checks.h"

namespace scull::cpu {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

size_t NoScratch(int /*workers*/) { return 0; }

int64_t Inputs(const PoolSpec& spec) {
  return spec.batch * spec.height.input * spec.width.input * spec.channels;
}

int64_t Outputs(const PoolSpec& spec) {
  return spec.batch * spec.height.output * spec.width.output * spec.channels;
}

// Calls `visit(output, tap, input)` for each channel of each tap inside the input.
template <typename F>
void ForEachElement(const PoolSpec& spec, const F& visit) {
  ForEachTap(spec.batch, spec.height, spec.width, [&](int64_t to, int64_t tap, int64_t from) {
    for (int64_t c = 0; c < spec.channels; ++c) {
      visit(to * spec.channels + c, tap, from * spec.channels + c);
    }
  });
}

void CheckMax(const PoolSpec& spec) {
  // Few distinct values, so that ties are common.
  std::vector<float> x = RandomFloats(Inputs(spec), 1);
  for (float& value : x) {
    value = value > 0.9F ? std::nanf("") : (value < -0.7F ? -kInfinity : std::floor(value * 4));
  }
  std::vector<float> y(Outputs(spec), -kInfinity);
  std::vector<uint8_t> taps(y.size(), 0);
  ForEachElement(spec, [&](int64_t to, int64_t tap, int64_t from) {
    if (std::isnan(y[to]) || !(std::isnan(x[from]) || x[from] > y[to])) return;
    y[to] = x[from];
    taps[to] = tap;
  });
  ForEachTarget([&] {
    for (const int workers : {1, 2, 8}) {
      std::vector<float> result(y.size(), 99);
      std::vector<uint8_t> winners(y.size(), 99);
      const bool wants_taps = workers != 2;
      MaxPool(spec, x.data(), result.data(), wants_taps ? winners.data() : nullptr,
              TestWorkspace(0, workers).get());
      EXPECT_TRUE(y.empty() || std::memcmp(result.data(), y.data(), y.size() * 4) == 0);
      EXPECT_TRUE(!wants_taps || winners == taps);
    }
  });

  const std::vector<float> dy = RandomFloats(Outputs(spec), 2);
  std::vector<ExactSum> dx(x.size());
  ForEachElement(spec, [&](int64_t to, int64_t tap, int64_t from) {
    if (taps[to] == tap) dx[from].Add(dy[to]);
  });
  ExpectSums(dx, false, NoScratch, [&](MutableReals result, const Workspace& work) {
    MaxPoolGrad(spec, dy.data(), taps.data(), result, work);
  });
}

void CheckAverage(const PoolSpec& spec) {
  PoolSpec counted = spec;
  if (spec.count_padding) {
    for (WindowAxis* axis : {&counted.height, &counted.width}) {
      axis->input += axis->pad_before + axis->pad_after;
      axis->pad_before = axis->pad_after = 0;
    }
  }
  std::vector<double> divisors(Outputs(spec));
  ForEachElement(counted, [&](int64_t to, int64_t, int64_t) { ++divisors[to]; });

  const std::vector<float> x = RandomFloats(Inputs(spec), 1), dy = RandomFloats(Outputs(spec), 2);
  std::vector<ExactSum> y(dy.size()), dx(x.size());
  ForEachElement(spec, [&](int64_t to, int64_t, int64_t from) {
    if (divisors[to] == 0) return;
    y[to].Add(x[from] / divisors[to]);
    dx[from].Add(dy[to] / divisors[to]);
  });
  ExpectSums(y, false, NoScratch, [&](MutableReals result, const Workspace& work) {
    AvgPool(spec, x.data(), result.floats(), work);
  });
  ExpectSums(dx, false, NoScratch, [&](MutableReals result, const Workspace& work) {
    AvgPoolGrad(spec, dy.data(), result.floats(), work);
  });
}

void CheckPools(const PoolSpec& spec) {
  SCOPED_TRACE(testing::Message() << spec.batch << " images of " << spec.height.input << "x"
                                  << spec.width.input << "x" << spec.channels);
  CheckMax(spec);
  CheckAverage(spec);
}

TEST(PoolTest, AnyGeometry) {
  constexpr int64_t kChannels[] = {1, 3, 6, 8, 9, 16, 21};
  std::mt19937 random(1);
  for (int round = 0; round < 210; ++round) {
    SCOPED_TRACE(round);
    CheckPools({2, kChannels[round % 7], RandomAxis(random), RandomAxis(random), round % 2 == 0});
  }
}

TEST(PoolTest, CommonWindows) {
  for (const int64_t channels : {1, 3, 6, 12, 16, 35}) {
    for (const WindowAxis& axis : {SlidingAxis(12, 2, 2), SlidingAxis(13, 2, 2), SlidingAxis(7, 7),
                                   SlidingAxis(12, 3, 2, 1), SlidingAxis(16, 16)}) {
      CheckPools({2, channels, axis, axis, false});
    }
  }
}

TEST(PoolTest, EnoughWorkToShare) {
  CheckPools({55, 3, SlidingAxis(28, 2, 2), SlidingAxis(28, 2, 2), false});
  CheckPools({15, 2, SlidingAxis(28, 3, 2, 1), SlidingAxis(28, 3, 2, 1), true});
}

TEST(PoolTest, EmptySizes) {
  CheckPools({0, 3, SlidingAxis(4, 2), SlidingAxis(4, 2), false});
  CheckPools({2, 0, SlidingAxis(4, 2), SlidingAxis(4, 2), false});
  CheckPools({2, 3, SlidingAxis(1, 2), SlidingAxis(4, 2), false});
  CheckPools({2, 3, SlidingAxis(4, 2), SlidingAxis(0, 2, 1, 1), true});
}

}  // namespace
}  // namespace scull::cpu
