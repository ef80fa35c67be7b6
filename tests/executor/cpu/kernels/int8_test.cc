#include "scull/executor/cpu/kernels/int8/int8.h"

#include <algorithm>

#include "scull/executor/cpu/kernels/int8/vnni.h"
#include "scull/tests/executor/cpu/kernels/dense_checks.h"

namespace scull::cpu {
namespace {

using enum DType;
using Bytes = std::vector<uint8_t>;

constexpr float kUnbounded = std::numeric_limits<float>::infinity();

Bytes RandomBytes(int64_t count, uint32_t seed) {
  std::mt19937 random(seed);
  Bytes bytes(count);
  for (uint8_t& byte : bytes) byte = random();
  return bytes;
}

int LevelOf(uint8_t byte, DType dtype) { return dtype == kInt8 && byte > 127 ? byte - 256 : byte; }

Int8ConvSpec SpecOf(int64_t batch, int64_t inputs, int64_t outputs, int64_t groups,
                    const WindowAxis& height, const WindowAxis& width, bool planar = false) {
  const int64_t area = height.input * width.input;
  return {batch,
          inputs,
          outputs,
          groups,
          height,
          width,
          area * inputs,
          planar ? area : 1,
          width.input * (planar ? 1 : inputs),
          planar ? 1 : inputs,
          {kUInt8, 0, 1},
          {},
          {},
          -kUnbounded,
          kUnbounded};
}

// The sums of (level - zero) * weight.
std::vector<int64_t> ExactSums(const Int8ConvSpec& spec, const Bytes& x, const Bytes& filter) {
  const int64_t inputs = spec.in_channels / spec.groups, outputs = spec.out_channels / spec.groups;
  const int64_t taps = spec.height.kernel * spec.width.kernel,
                area = spec.height.input * spec.width.input;
  std::vector<int64_t> sums(spec.batch * spec.height.output * spec.width.output *
                            spec.out_channels);
  ForEachTap(spec.batch, spec.height, spec.width, [&](int64_t to, int64_t tap, int64_t from) {
    const uint8_t* pixel = x.data() + from / area * spec.image_stride +
                           from % area / spec.width.input * spec.row_stride +
                           from % spec.width.input * spec.column_stride;
    const uint8_t* weights = filter.data();
    for (int64_t out = 0; out < spec.out_channels; ++out) {
      int64_t sum = 0;
      for (int64_t in = 0; in < inputs; ++in) {
        const int64_t level =
            LevelOf(pixel[(out / outputs * inputs + in) * spec.channel_stride], spec.x.dtype);
        sum += (level - spec.x.zero) * LevelOf(weights[(out * inputs + in) * taps + tap], kInt8);
      }
      sums[to * spec.out_channels + out] += sum;
    }
  });
  return sums;
}

// On every target, with and without VNNI. A float result with unit scales must be exact.
void CheckInt8Conv(const Int8ConvSpec& spec, bool scaled, bool has_addend = false, Bytes x = {},
                   Bytes filter = {}) {
  ASSERT_TRUE(Int8ConvSupports(spec));
  const int64_t channels = spec.out_channels;
  const int64_t depth = spec.in_channels / spec.groups * spec.height.kernel * spec.width.kernel;
  if (x.empty()) x = RandomBytes(spec.batch * spec.image_stride, 1);
  if (filter.empty()) filter = RandomBytes(channels * depth, 2);
  const std::vector<int64_t> sums = ExactSums(spec, x, filter);
  const int64_t count = std::ssize(sums);
  std::vector<float> scales(channels, 1), bias(channels);
  if (scaled) {
    bias = RandomFloats(channels, 3);
    scales = RandomFloats(channels, 4);
    for (float& scale : scales) scale = (1.5F + scale) / 128 / std::sqrt(static_cast<float>(depth));
  }
  const std::vector<float> float_addend = RandomFloats(count, 5);
  const Bytes byte_addend = RandomBytes(count, 6);
  const bool adds_floats = spec.addend.dtype == kFloat32, rounds = spec.y.dtype != kFloat32;
  const void* addend =
      adds_floats ? static_cast<const void*>(float_addend.data()) : byte_addend.data();
  std::vector<double> expected(count);
  for (int64_t i = 0; i < count; ++i) {
    double y =
        static_cast<double>(sums[i]) * spec.x.scale * scales[i % channels] + bias[i % channels];
    if (has_addend)
      y += adds_floats ? float_addend[i]
                       : (LevelOf(byte_addend[i], spec.addend.dtype) - spec.addend.zero) *
                             static_cast<double>(spec.addend.scale);
    y = std::clamp<double>(y, spec.low, spec.high);
    const double lowest = spec.y.dtype == kInt8 ? -128 : 0;
    expected[i] = rounds ? std::clamp(y / spec.y.scale + spec.y.zero, lowest, lowest + 255)
                         : static_cast<float>(y);
  }

  const Int8PackSpec packing = Int8Packing(spec);
  std::vector<int8_t> packed(PackedBytes(packing), 99);
  Int8Pack(packing, reinterpret_cast<const int8_t*>(filter.data()), packed.data(),
           TestWorkspace(0, 2).get());
  const auto run = [&](int workers) {
    Bytes y(count * SizeOf(spec.y.dtype), 99);
    Int8Conv(spec, x.data(), packed.data(), scales.data(), bias.data(),
             has_addend ? addend : nullptr, y.data(),
             TestWorkspace(Int8ConvScratchBytes(spec, workers), workers).get());
    return y;
  };
  const double tolerance = rounds ? 0.501 : scaled ? 1e-5 : 0;
  ForEachTarget([&] {
    const Bytes y = run(1);
    for (int64_t i = 0; i < count; ++i) {
      const double got = rounds ? LevelOf(y[i], spec.y.dtype)
                                : static_cast<double>(reinterpret_cast<const float*>(y.data())[i]);
      if (!(std::abs(got - expected[i]) <= tolerance))
        FAIL() << "element " << i << " is " << got << ", not " << expected[i];
    }
    EXPECT_EQ(run(3), y);
    AllowVnni(false);
    EXPECT_EQ(run(8), y);
    AllowVnni(true);
  });
}

TEST(Int8ConvTest, SumsAreExactForAnyWindowGroupsAndLayout) {
  std::mt19937 random(7);
  const auto pick = [&](std::initializer_list<int64_t> values) {
    return values.begin()[random() % values.size()];
  };
  for (int trial = 0; trial < 150 && !HasFailure(); ++trial) {
    SCOPED_TRACE(trial);
    const bool depthwise = trial % 5 == 0;
    const int64_t groups = depthwise ? pick({2, 17, 70}) : pick({1, 1, 1, 2, 3});
    const int64_t batch = pick({1, 2, 7}), inputs = depthwise ? 1 : pick({1, 3, 4, 6, 8});
    const int64_t outputs = depthwise ? 1 : pick({1, 2, 9, 16, 20, 33, 67});
    const WindowAxis height = RandomAxis(random), width = RandomAxis(random);
    Int8ConvSpec spec =
        SpecOf(batch, groups * inputs, groups * outputs, groups, height, width, trial % 3 == 0);
    spec.x = {trial % 4 == 3 ? kInt8 : kUInt8, static_cast<int32_t>(pick({0, 0, 77})), 1};
    CheckInt8Conv(spec, false);
  }
}

TEST(Int8ConvTest, SumsAreExactOverSeveralBandsAndInPlace) {
  const WindowAxis one = SlidingAxis(1, 1);
  CheckInt8Conv(SpecOf(2, 3, 8, 1, SlidingAxis(60, 7, 2, 3), SlidingAxis(50, 7, 2, 3), true),
                false);
  CheckInt8Conv(SpecOf(1, 8, 8, 1, SlidingAxis(70, 1, 2), SlidingAxis(40, 1, 2)), false);
  CheckInt8Conv(SpecOf(1, 4, 5, 1, SlidingAxis(40, 3), SlidingAxis(30, 3)), false);
  CheckInt8Conv(SpecOf(140, 8, 17, 1, SlidingAxis(2, 3, 1, 1), SlidingAxis(2, 3, 1, 1)), false);
  CheckInt8Conv(SpecOf(600, 12, 10, 1, one, one), false);
  CheckInt8Conv(SpecOf(1, 512, 130, 1, one, one), false);
}

// The widths include those that no number of joined pixels divides.
TEST(Int8ConvTest, SumsAreExactWhereFewChannelsJoinAdjacentPixels) {
  int trial = 0, joined = 0;
  for (const int64_t inputs : {1, 3, 4}) {
    for (const int64_t outputs : {1, 6, 16}) {
      for (const int64_t width : {7, 13, 28}) {
        for (const int64_t stride : {1, 2}) {
          SCOPED_TRACE(testing::Message()
                       << inputs << " " << outputs << " " << width << " " << stride);
          ++trial;
          const int64_t kernel = 1 + trial % 5, padding = trial % 3 == 0 ? 0 : kernel / 2;
          Int8ConvSpec spec =
              SpecOf(trial % 4 == 0 ? 7 : 1, inputs, outputs, 1, SlidingAxis(5, kernel, 1, padding),
                     SlidingAxis(width, kernel, stride, padding), trial % 7 == 0);
          spec.x.zero = trial % 11 < 4 ? 77 : 0;
          joined += Int8Packing(spec).joined_pixels > 1 ? 1 : 0;
          CheckInt8Conv(spec, false);
        }
      }
    }
  }
  EXPECT_GT(joined, trial / 2);
}

// An instruction that adds pairs in 16 bits would saturate here.
TEST(Int8ConvTest, TheLargestSumsDoNotSaturate) {
  constexpr int64_t kDeepest = 65793;
  const WindowAxis one = SlidingAxis(1, 1);
  CheckInt8Conv(SpecOf(1, kDeepest, 1, 1, one, one), false, false, Bytes(kDeepest, 255),
                Bytes(kDeepest, 0x80));
  EXPECT_FALSE(Int8ConvSupports(SpecOf(1, kDeepest + 1, 1, 1, one, one)));
  EXPECT_FALSE(Int8ConvSupports(SpecOf(0, 4, 4, 1, one, one)));
}

TEST(Int8ConvTest, ResultsAreScaledSummedClampedAndRounded) {
  const Levels kinds[] = {{}, {kUInt8, 90, 0.02F}, {kInt8, -20, 0.03F}};
  // The last has so few channels that its pixels are joined.
  for (const auto& [channels, groups] : {std::pair{21, 1}, {21, 21}, {3, 1}}) {
    for (const Levels& y : kinds) {
      for (int addend = -1; addend < 3; ++addend) {
        SCOPED_TRACE(testing::Message() << groups << " " << DTypeName(y.dtype) << " " << addend);
        Int8ConvSpec spec =
            SpecOf(1, channels, channels, groups, SlidingAxis(4, 3, 1, 1), SlidingAxis(5, 3, 1, 1));
        spec.x = {kUInt8, 120, 0.02F};
        spec.y = y;
        if (addend >= 0) spec.addend = kinds[addend];
        if (addend % 2 != 0) spec.low = 0;
        if (addend == 1) spec.high = 1.5F;
        CheckInt8Conv(spec, true, addend >= 0);
      }
    }
  }
}

TEST(Int8MaxPoolTest, TakesTheLargestLevelInsideEachWindow) {
  std::mt19937 random(3);
  for (const int64_t channels : {1, 3, 6, 8, 16, 17, 33, 64, 130}) {
    for (int trial = 0; trial < 6; ++trial) {
      const DType dtype = trial % 2 == 0 ? kUInt8 : kInt8;
      // With few channels, a vector holds several windows of a long row.
      const WindowAxis long_rows[] = {SlidingAxis(28, 2, 2), SlidingAxis(75, 3, 2, 1),
                                      SlidingAxis(37, 3, 1, 1)};
      const PoolSpec pool{2, channels, trial == 0 ? long_rows[0] : RandomAxis(random),
                          trial < 3 ? long_rows[trial] : RandomAxis(random)};
      const Bytes x = RandomBytes(2 * pool.height.input * pool.width.input * channels, 1);
      Bytes expected(2 * pool.height.output * pool.width.output * channels,
                     dtype == kInt8 ? 0x80 : 0);
      ForEachTap(2, pool.height, pool.width, [&](int64_t to, int64_t, int64_t from) {
        for (int64_t c = 0; c < channels; ++c) {
          uint8_t& largest = expected[to * channels + c];
          if (LevelOf(x[from * channels + c], dtype) > LevelOf(largest, dtype))
            largest = x[from * channels + c];
        }
      });
      ForEachTarget([&] {
        Bytes y(expected.size(), 99);
        Int8MaxPool({pool, dtype}, x.data(), y.data(), TestWorkspace(0, 2).get());
        EXPECT_EQ(y, expected) << channels;
      });
    }
  }
}

}  // namespace
}  // namespace scull::cpu
