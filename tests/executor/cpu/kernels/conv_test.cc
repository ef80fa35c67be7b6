#include "scull/executor/cpu/kernels/conv/conv.h"

#include <cstdint>
#include <random>
#include <vector>

#include "gtest/gtest.h"
#include "scull/tests/executor/cpu/kernels/dense_checks.h"

namespace scull::cpu {
namespace {

// Checks the convolution and both gradients against the definition.
void CheckConv(const ConvSpec& spec, bool has_bias, const Mixed& mixed) {
  SCOPED_TRACE(testing::Message() << "narrow " << +mixed.narrow_inputs << ", pairs "
                                  << mixed.pairs);
  SCOPED_TRACE(testing::Message() << spec.batch << " images of " << spec.height.input << "x"
                                  << spec.width.input << ", " << spec.in_channels << " to "
                                  << spec.out_channels << " channels in " << spec.groups);
  const int64_t inputs = spec.in_channels / spec.groups, outputs = spec.out_channels / spec.groups;
  const int64_t taps = spec.height.kernel * spec.width.kernel;
  Numbers x(spec.batch * spec.height.input * spec.width.input * spec.in_channels, 1, mixed.any());
  Numbers dy(spec.batch * spec.height.output * spec.width.output * spec.out_channels, 2,
             mixed.any());
  Numbers filter(spec.out_channels * inputs * taps, 3, mixed.any());
  const auto bias = RandomFloats(spec.out_channels, 4);

  std::vector<ExactSum> y(dy.wide.size()), dx(x.wide.size()), dfilter(filter.wide.size());
  for (size_t i = 0; has_bias && i < y.size(); ++i) y[i].Add(bias[i % bias.size()]);
  ForEachTap(spec.batch, spec.height, spec.width, [&](int64_t to, int64_t tap, int64_t from) {
    for (int64_t output = 0; output < spec.out_channels; ++output) {
      const int64_t at = to * spec.out_channels + output;
      for (int64_t input = 0; input < inputs; ++input) {
        const int64_t source = from * spec.in_channels + output / outputs * inputs + input;
        const int64_t weight = (output * inputs + input) * taps + tap;
        y[at].Add(x[source] * filter[weight]);
        dx[source].Add(dy[at] * filter[weight]);
        dfilter[weight].Add(dy[at] * x[source]);
      }
    }
  });

  const bool narrow = mixed.is_narrow_input(0);
  ConvSpec of_images = spec, of_filter = spec;
  of_images.mixed = {narrow, narrow, mixed.pairs};
  of_filter.mixed = {mixed.narrow_inputs, 0, mixed.pairs};
  if (ConvSupports(of_images)) {
    ExpectSums(
        y, narrow, [&](int workers) { return ConvScratchBytes(of_images, workers); },
        [&](MutableReals result, const Workspace& work) {
          Conv(of_images,
               {x.As(narrow), filter.As(false), result, has_bias ? bias.data() : nullptr}, work);
        });
  }
  SCOPED_TRACE("gradients");
  if (ConvInputGradSupports(of_images)) {
    ExpectSums(
        dx, narrow, [&](int workers) { return ConvInputGradScratchBytes(of_images, workers); },
        [&](MutableReals result, const Workspace& work) {
          ConvInputGrad(of_images, {dy.As(narrow), filter.As(false), result}, work);
        });
  }
  SCOPED_TRACE("of the filter");
  if (ConvFilterGradSupports(of_filter)) {
    ExpectSums(
        dfilter, false, [&](int workers) { return ConvFilterGradScratchBytes(of_filter, workers); },
        [&](MutableReals result, const Workspace& work) {
          ConvFilterGrad(of_filter, {x.As(narrow), dy.As(narrow), result}, work);
        });
  }
}

void CheckConv(const ConvSpec& spec, bool has_bias = true) {
  EXPECT_TRUE(ConvSupports(spec) && ConvInputGradSupports(spec) && ConvFilterGradSupports(spec));
  for (const Mixed& mixed : kPrecisions) CheckConv(spec, has_bias, mixed);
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

TEST(ConvTest, OrdinaryLayersTakeBFloat16InEveryDirection) {
  for (const WindowAxis& axis : {SlidingAxis(14, 1), SlidingAxis(14, 3, 2, 1)}) {
    const ConvSpec spec{3, 33, 40, 1, axis, axis, {}, false, {1, 0, true}};
    EXPECT_TRUE(ConvSupports(spec) && ConvInputGradSupports(spec) && ConvFilterGradSupports(spec));
    CheckConv(spec);
  }
}

// Rounding the transformed operands leaves an error of 1.1% on uncorrelated numbers.
TEST(ConvTest, WinogradsGradientsInPairs) {
  // Batch, size, inputs and outputs.
  constexpr int64_t kShapes[][4] = {{3, 11, 37, 43}, {5, 28, 32, 33}, {4, 8, 140, 70}};
  for (const auto& [batch, size, in, out] : kShapes) {
    const WindowAxis axis = SlidingAxis(size, 3, 1, 1);
    Numbers x(batch * size * size * in, 1), dy(batch * size * size * out, 2),
        filter(out * in * 9, 3);
    const auto gradients = [&](const ConvSpec& spec, int workers) {
      const bool narrow = spec.mixed.is_narrow_input(0);
      std::pair results(x, filter);
      ConvInputGrad(spec, {dy.As(narrow), filter.As(false), results.first.As(false)},
                    TestWorkspace(ConvInputGradScratchBytes(spec, workers), workers).get());
      ConvFilterGrad(spec, {x.As(narrow), dy.As(narrow), results.second.As(false)},
                     TestWorkspace(ConvFilterGradScratchBytes(spec, workers), workers).get());
      return results;
    };
    const ConvSpec paired{batch, in, out, 1, axis, axis, {}, true, {3, 0, true}};
    const auto [dx, dfilter] = gradients({batch, in, out, 1, axis, axis}, 1);
    ForEachTarget([&] {
      const auto alone = gradients(paired, 1), shared = gradients(paired, 64);
      for (const double error :
           {RelativeError(alone.first, dx), RelativeError(alone.second, dfilter)}) {
        EXPECT_GT(error, 0.001);
        EXPECT_LT(error, 0.015);
      }
      EXPECT_TRUE(alone.first.wide == shared.first.wide && alone.second.wide == shared.second.wide);
    });
  }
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
