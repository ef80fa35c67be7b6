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
#include "scull/executor/cpu/kernels/support/reals.h"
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

// The precisions that products and convolutions are tested in: float32, and then each way of using
// bfloat16. A test clears the bits of the operands that its kernel cannot have narrow.
inline constexpr Mixed kPrecisions[] = {{}, {3, 1, false}, {3, 1, true}, {0, 0, true}};

// Random numbers in both types. With `fit_bfloat16` they are the same in both, so that a kernel
// loses nothing by rounding them and must give float32's accuracy.
struct Numbers {
  Numbers(int64_t count, uint32_t seed, bool fit_bfloat16 = true)
      : wide(RandomFloats(count, seed)) {
    for (float& value : wide) {
      narrow.emplace_back(value);
      if (fit_bfloat16) value = narrow.back();
    }
  }
  MutableReals As(bool is_narrow) { return is_narrow ? MutableReals(narrow.data()) : wide.data(); }
  double operator[](int64_t index) const { return wide[index]; }

  std::vector<float> wide;
  std::vector<BFloat16> narrow;
};

// The error of the result, over its size, both as root mean squares.
inline double RelativeError(const Numbers& actual, const Numbers& expected) {
  double error = 0, size = 0;
  for (int64_t i = 0; i < std::ssize(expected.wide); ++i) {
    error += std::pow(actual[i] - expected[i], 2);
    size += std::pow(expected[i], 2);
  }
  return std::sqrt(error / size);
}

// Expects `kernel` to write `expected` on every target, with the same bits for any worker count. A
// narrow result may be off by its one rounding too.
inline void ExpectSums(const std::vector<ExactSum>& expected, bool is_narrow,
                       const std::function<size_t(int workers)>& scratch_bytes,
                       const std::function<void(MutableReals, const Workspace&)>& kernel) {
  const size_t count = expected.size();
  const auto run = [&](int workers) {
    std::vector<float> result(count, std::numeric_limits<float>::quiet_NaN());
    std::vector<BFloat16> narrow(count, std::numeric_limits<BFloat16>::quiet_NaN());
    kernel(is_narrow ? MutableReals(narrow.data()) : result.data(),
           TestWorkspace(scratch_bytes(workers), workers).get());
    if (is_narrow) result.assign(narrow.begin(), narrow.end());
    return result;
  };
  ForEachTarget([&] {
    const std::vector<float> result = run(1);
    for (size_t i = 0; i < count; ++i) {
      const double rounding = is_narrow ? 0x1p-8 * std::abs(expected[i].value) : 0;
      if (std::abs(result[i] - expected[i].value) <= 1e-6 * expected[i].magnitude + rounding)
        continue;
      FAIL() << "element " << i << " is " << result[i] << ", not " << expected[i].value;
    }
    for (const int workers : {2, 64}) {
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
