// What the tests of products, convolutions and pooling share.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <functional>
#include <limits>
#include <random>
#include <vector>

#include "gtest/gtest.h"
#include "scull/executor/cpu/kernels/support/specs.h"
#include "scull/tests/executor/cpu/kernels/harness.h"

namespace scull::cpu {

// A float64 sum, and the size of its terms, which bounds the rounding error of a float32 one.
struct ExactSum {
  void Add(double term) {
    value += term;
    magnitude += term < 0 ? -term : term;
  }
  double value = 0;
  double magnitude = 0;
};

// Expects `kernel` to write `expected` on every target, with the same bits for any worker count.
inline void ExpectSums(const std::vector<ExactSum>& expected,
                       const std::function<size_t(int workers)>& scratch_bytes,
                       const std::function<void(float*, const Workspace&)>& kernel) {
  const size_t count = expected.size();
  const auto run = [&](int workers) {
    std::vector<float> result(count, std::numeric_limits<float>::quiet_NaN());
    kernel(result.data(), TestWorkspace(scratch_bytes(workers), workers).get());
    return result;
  };
  ForEachTarget([&] {
    const std::vector<float> result = run(1);
    for (size_t i = 0; i < count; ++i) {
      if (std::abs(result[i] - expected[i].value) <= 1e-6 * expected[i].magnitude) continue;
      FAIL() << "element " << i << " is " << result[i] << ", not " << expected[i].value;
    }
    for (const int workers : {2, 8}) {
      const std::vector<float> shared = run(workers);
      EXPECT_TRUE(count == 0 || std::memcmp(shared.data(), result.data(), count * 4) == 0)
          << "the bits differ with " << workers << " workers";
    }
  });
}

inline WindowAxis SlidingAxis(int64_t input, int64_t kernel, int64_t stride = 1, int64_t pad = 0) {
  return {input, (input + 2 * pad - kernel) / stride + 1, kernel, stride, 1, pad, pad};
}

// Any small axis: windows may skip inputs, lie wholly in the padding, or run past it.
inline WindowAxis RandomAxis(std::mt19937& random) {
  const auto pick = [&](int64_t least, int64_t most) {
    return least + static_cast<int64_t>(random() % (most - least + 1));
  };
  WindowAxis axis{pick(1, 9), 0, pick(1, 3), pick(1, 3), pick(1, 2), pick(-1, 3), pick(-1, 2)};
  const int64_t room =
      axis.input + axis.pad_before + axis.pad_after - (axis.kernel - 1) * axis.dilation - 1;
  axis.output = (room < 0 ? 0 : room / axis.stride) + pick(1, 2);
  return axis;
}

// The input that a tap reads, or -1 if it is outside.
inline int64_t TapInput(const WindowAxis& axis, int64_t output, int64_t tap) {
  const int64_t input = output * axis.stride + tap * axis.dilation - axis.pad_before;
  return input >= 0 && input < axis.input ? input : -1;
}

// Calls `visit(output pixel, tap, input pixel)` for each tap inside the input, in row-major order.
// Pixels are counted through all images.
inline void ForEachTap(int64_t batch, const WindowAxis& height, const WindowAxis& width,
                       const std::function<void(int64_t, int64_t, int64_t)>& visit) {
  for (int64_t pixel = 0; pixel < batch * height.output * width.output; ++pixel) {
    const int64_t image = pixel / width.output / height.output;
    for (int64_t tap = 0; tap < height.kernel * width.kernel; ++tap) {
      const int64_t y = TapInput(height, pixel / width.output % height.output, tap / width.kernel);
      const int64_t x = TapInput(width, pixel % width.output, tap % width.kernel);
      if (y >= 0 && x >= 0) visit(pixel, tap, (image * height.input + y) * width.input + x);
    }
  }
}

}  // namespace scull::cpu
