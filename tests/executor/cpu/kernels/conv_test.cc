#include "scull/executor/cpu/kernels/conv/conv.h"

#include <cstdint>
#include <random>
#include <vector>

#include "gtest/gtest.h"
#include "scull/tests/executor/cpu/kernels/dense_checks.h"

namespace scull::cpu {
namespace {

// Checks the convolution and both gradients against the definition.
void CheckConv(const ConvSpec& spec, bool has_bias = true) {
  SCOPED_TRACE(testing::Message() << spec.batch << " images of " << spec.height.input << "x"
                                  << spec.width.input << ", " << spec.in_channels << " to "
                                  << spec.out_channels << " channels in " << spec.groups);
  const int64_t inputs = spec.in_channels / spec.groups, outputs = spec.out_channels / spec.groups;
  const int64_t taps = spec.height.kernel * spec.width.kernel;
  const auto x =
      RandomFloats(spec.batch * spec.height.input * spec.width.input * spec.in_channels, 1);
  const auto dy =
      RandomFloats(spec.batch * spec.height.output * spec.width.output * spec.out_channels, 2);
  const auto filter = RandomFloats(spec.out_channels * inputs * taps, 3);
  const auto bias = RandomFloats(spec.out_channels, 4);

  std::vector<ExactSum> y(dy.size()), dx(x.size()), dfilter(filter.size());
  for (size_t i = 0; has_bias && i < y.size(); ++i) y[i].Add(bias[i % bias.size()]);
  ForEachTap(spec.batch, spec.height, spec.width, [&](int64_t to, int64_t tap, int64_t from) {
    for (int64_t output = 0; output < spec.out_channels; ++output) {
      const int64_t at = to * spec.out_channels + output;
      for (int64_t input = 0; input < inputs; ++input) {
        const int64_t source = from * spec.in_channels + output / outputs * inputs + input;
        const int64_t weight = (output * inputs + input) * taps + tap;
        y[at].Add(double{x[source]} * filter[weight]);
        dx[source].Add(double{dy[at]} * filter[weight]);
        dfilter[weight].Add(double{dy[at]} * x[source]);
      }
    }
  });

  ExpectSums(
      y, [&](int workers) { return ConvScratchBytes(spec, workers); },
      [&](float* result, const Workspace& work) {
        Conv(spec, {x.data(), filter.data(), result, has_bias ? bias.data() : nullptr}, work);
      });
  SCOPED_TRACE("gradients");
  ExpectSums(
      dx, [&](int workers) { return ConvInputGradScratchBytes(spec, workers); },
      [&](float* result, const Workspace& work) {
        ConvInputGrad(spec, {dy.data(), filter.data(), result}, work);
      });
  SCOPED_TRACE("of the filter");
  ExpectSums(
      dfilter, [&](int workers) { return ConvFilterGradScratchBytes(spec, workers); },
      [&](float* result, const Workspace& work) {
        ConvFilterGrad(spec, {x.data(), dy.data(), result}, work);
      });
}

void CheckSquare(int64_t batch, int64_t in, int64_t out, int64_t groups, const WindowAxis& axis) {
  CheckConv({batch, in, out, groups, axis, axis});
}

TEST(ConvTest, AnyGeometryWithEveryAlgorithm) {
  // Batch, input channels, output channels and groups.
  constexpr int64_t kSizes[][4] = {{1, 3, 5, 1},  {2, 5, 17, 1}, {2, 4, 18, 2}, {2, 19, 19, 19},
                                   {29, 2, 3, 1}, {15, 2, 4, 2}, {16, 2, 2, 2}, {1, 1, 1, 1}};
  std::mt19937 random(1);
  for (int round = 0; round < 160; ++round) {
    SCOPED_TRACE(round);
    const auto [batch, in, out, groups] = kSizes[round % 8];
    CheckConv({batch, in, out, groups, RandomAxis(random), RandomAxis(random)}, round % 3 != 0);
  }
}

TEST(ConvTest, FewChannels) {
  CheckSquare(18, 1, 6, 1, SlidingAxis(28, 5, 1, 2));
  CheckSquare(16, 6, 16, 1, SlidingAxis(11, 5));
  CheckConv({31, 4, 6, 2, {11, 4, 5, 2, 2, 3, 1}, {9, 8, 5, 1, 2, 2, 5}});
  CheckConv({31, 1, 3, 1, SlidingAxis(6, 5), {12, 5, 5, 3, 1, -1, 4}});
  CheckSquare(530, 1, 2, 1, SlidingAxis(4, 3));  // More bands than partial sums.
  CheckSquare(1, 3, 16, 1, SlidingAxis(45, 7, 2, 3));
}

TEST(ConvTest, ManyChannels) {
  CheckSquare(1, 128, 20, 1, SlidingAxis(4, 3, 1, 1));
  CheckSquare(2, 25, 100, 1, SlidingAxis(4, 3, 1, 1));
  CheckSquare(2, 64, 70, 1, SlidingAxis(5, 1, 2));
  CheckSquare(1, 160, 10, 2, SlidingAxis(5, 3, 2, 1));
  CheckSquare(3, 30, 70, 1, SlidingAxis(6, 1));
  CheckSquare(2, 1, 80, 1, SlidingAxis(57, 1));  // Blocks of several panels.
}

TEST(ConvTest, ManyBands) {
  CheckSquare(3, 8, 32, 1, SlidingAxis(27, 3, 1, 1));
  CheckConv({1, 2, 16, 1, SlidingAxis(2, 2), SlidingAxis(450, 3, 1, 1)});
}

TEST(ConvTest, Depthwise) {
  CheckSquare(2, 32, 32, 32, SlidingAxis(34, 3, 1, 1));
  CheckSquare(2, 150, 150, 150, SlidingAxis(9, 3, 2, 1));
  CheckSquare(9, 16, 16, 16, SlidingAxis(5, 3, 1, 1));
  CheckSquare(1, 256, 256, 256, SlidingAxis(6, 5, 1, 2));
}

TEST(ConvTest, DepthwiseOfEveryWidthAndStride) {
  for (const int64_t kernel : {1, 2, 3, 4, 5, 7}) {
    for (const int64_t stride : {1, 2, 3}) {
      for (const int64_t size : {2, 9, 16, 23})
        CheckConv({1, 21, 21, 21, SlidingAxis(5, std::min<int64_t>(kernel, 3), stride, 1),
                   SlidingAxis(size, kernel, stride, (kernel + 1) / 2)});
    }
  }
}

TEST(ConvTest, PointwiseWithLongSumsAndWideRows) {
  CheckSquare(3, 24, 20, 1, SlidingAxis(40, 1));  // The filter's gradient is summed in parts.
  CheckSquare(1, 270, 140, 1, SlidingAxis(13, 1));
}

TEST(ConvTest, EmptySizes) {
  CheckSquare(0, 3, 4, 1, SlidingAxis(5, 3));
  CheckSquare(2, 0, 4, 1, SlidingAxis(5, 3));
  CheckSquare(2, 3, 0, 1, SlidingAxis(5, 3));
  CheckSquare(2, 3, 4, 1, SlidingAxis(2, 3));
  CheckSquare(2, 3, 4, 1, SlidingAxis(0, 1, 1, 1));
}

}  // namespace
}  // namespace scull::cpu
