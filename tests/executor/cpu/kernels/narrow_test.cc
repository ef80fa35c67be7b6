// A kernel that reads and writes bfloat16 must give what it gives on the same numbers in float32,
// rounded once. The float32 kernels are compared with their decompositions elsewhere.

#include <functional>
#include <vector>

#include "gtest/gtest.h"
#include "scull/executor/cpu/kernels/attention/attention.h"
#include "scull/executor/cpu/kernels/channels/normalization.h"
#include "scull/executor/cpu/kernels/rows/reduce.h"
#include "scull/executor/cpu/kernels/rows/rms_norm.h"
#include "scull/executor/cpu/kernels/rows/row_kernels.h"
#include "scull/executor/cpu/kernels/windows/pool.h"
#include "scull/tests/executor/cpu/kernels/dense_checks.h"

namespace scull::cpu {
namespace {

// Runs a kernel with all its activations in one type. It writes `count` of them to `result`, and
// may write float32 values to `exact`.
using Kernel =
    std::function<void(bool narrow, MutableReals result, float* exact, const Workspace& work)>;

void ExpectRoundedOnce(int64_t count, const Kernel& kernel) {
  constexpr size_t kScratchBytes = 1 << 20, kExactCount = 4096;
  ForEachTarget([&] {
    Numbers result(count, 9);
    std::vector<float> exact(kExactCount), exact_from_narrow(kExactCount);
    kernel(false, result.As(false), exact.data(), TestWorkspace(kScratchBytes, 1).get());
    kernel(true, result.As(true), exact_from_narrow.data(), TestWorkspace(kScratchBytes, 3).get());
    EXPECT_TRUE(exact == exact_from_narrow);
    for (int64_t i = 0; i < count; ++i)
      ASSERT_EQ(result.narrow[i], BFloat16(result.wide[i])) << "at " << i;
  });
}

// Rows and width.
constexpr int64_t kShapes[][2] = {{1, 1}, {3, 7}, {9, 16}, {6, 45}, {130, 96}, {900, 3}};

TEST(NarrowKernels, NormsAndActivations) {
  for (const auto& [rows, width] : kShapes) {
    SCOPED_TRACE(testing::Message() << rows << "x" << width);
    Numbers x(rows * width, 1), dy(rows * width, 2);
    const std::vector<float> a = RandomFloats(rows + width, 3), b = RandomFloats(rows + width, 4);
    const std::vector<float> ones(rows + width, 1);
    const auto check = [&](const Kernel& kernel) { ExpectRoundedOnce(rows * width, kernel); };
    check([&](bool narrow, MutableReals y, float* exact, const Workspace& work) {
      LayerNorm({rows, width, 1e-5F}, x.As(narrow), a.data(), b.data(), y, exact, exact + rows,
                work);
    });
    check([&](bool narrow, MutableReals y, float* exact, const Workspace& work) {
      RmsNorm({rows, width, 1e-5F}, x.As(narrow), a.data(), b.data(), y, exact, exact + rows, work);
    });
    check([&](bool narrow, MutableReals dx, float* exact, const Workspace& work) {
      LayerNormGrad({rows, width, 1e-5F}, x.As(narrow), a.data(), b.data(), ones.data(),
                    dy.As(narrow), dx, exact, exact + width, work);
    });
    check([&](bool narrow, MutableReals dx, float* exact, const Workspace& work) {
      RmsNormGrad({rows, width, 1e-5F}, x.As(narrow), a.data(), b.data(), ones.data(),
                  dy.As(narrow), dx, exact, exact + width, work);
    });
    for (const Activation activation : {Activation::kNone, Activation::kRelu, Activation::kSwish}) {
      const NormalizeSpec spec{rows, width, activation, 1e-5F};
      check([&](bool narrow, MutableReals y, float* exact, const Workspace& work) {
        Moments({rows, width}, x.As(narrow), exact, exact + width, work);
        Normalize(spec, x.As(narrow), a.data(), b.data(), a.data(), dy.As(narrow), y, work);
      });
      check([&](bool narrow, MutableReals dx, float* exact, const Workspace& work) {
        NormalizeGrad(spec, x.As(narrow), a.data(), b.data(), ones.data(), dy.As(narrow), a.data(),
                      dx, exact, exact + width, work);
      });
      check([&](bool narrow, MutableReals dx, float*, const Workspace& work) {
        Activate({rows * width, activation}, x.As(narrow), dy.As(narrow), dx, work);
      });
    }
  }
}

TEST(NarrowKernels, Sums) {
  // Outer, length and inner.
  constexpr int64_t kSums[][3] = {
      {5, 37, 1}, {1, 70001, 1}, {2, 333, 5}, {1, 1100, 70}, {3, 9, 600}};
  for (const auto& [outer, length, inner] : kSums) {
    Numbers x(outer * length * inner, 1);
    ExpectRoundedOnce(0, [&](bool narrow, MutableReals, float* sums, const Workspace& work) {
      Reduce({Scalar::kAdd, DType::kFloat32, outer, length, inner, {narrow}}, x.As(narrow).data,
             sums, work);
    });
  }
}

TEST(NarrowKernels, MaxPooling) {
  for (const WindowAxis& axis : {SlidingAxis(8, 2, 2), SlidingAxis(9, 3, 2, 1)}) {
    for (const int64_t channels : {3, 16, 21}) {
      const PoolSpec spec{2, channels, axis, axis};
      Numbers x(2 * channels * axis.input * axis.input, 1);
      Numbers dy(2 * channels * axis.output * axis.output, 2);
      // Where windows overlap, sums of so few bits are still exact.
      for (size_t i = 0; i < dy.wide.size(); ++i)
        dy.wide[i] = dy.narrow[i] = BFloat16(std::round(dy.wide[i] * 30));
      std::vector<uint8_t> taps(dy.wide.size());
      ExpectRoundedOnce(std::ssize(taps),
                        [&](bool narrow, MutableReals y, float*, const Workspace& work) {
                          MaxPool(spec, x.As(narrow), y, taps.data(), work);
                        });
      ExpectRoundedOnce(std::ssize(x.wide),
                        [&](bool narrow, MutableReals dx, float*, const Workspace& work) {
                          MaxPoolGrad(spec, dy.As(narrow), taps.data(), dx, work);
                        });
    }
  }
}

// Two heads of self-attention with dropout. The result holds y and then the three gradients.
struct SelfAttention {
  SelfAttention(int64_t length, int64_t features, bool causal)
      : size(2 * length * features), operands(4 * size, 1), row_sums(RandomFloats(2 * length, 2)) {
    const Matrices dense{{{length * features}}, features};
    spec = {{1, {2}}, length, length, features, features,  0.5F,
            causal,   dense,  dense,  dense,    {},        dense,
            dense,    dense,  dense,  0.25F,    1 / 0.75F, length * length};
  }

  void Run(bool narrow, MutableReals result, float* log_sums, const Workspace& work) {
    const Reals in = operands.As(narrow);
    const int64_t key = 7, offset = 3;
    Attention(spec, in, in + size, in + 2 * size, nullptr, &key, &offset, result, log_sums, work);
    AttentionGrad(spec, in, in + size, in + 2 * size, log_sums, row_sums.data(), in + 3 * size,
                  nullptr, &key, &offset, result + size, result + 2 * size, result + 3 * size,
                  work);
  }

  int64_t size;
  Numbers operands;
  std::vector<float> row_sums;
  AttentionSpec spec;
};

TEST(NarrowKernels, Attention) {
  for (const auto& [length, features] : {std::pair{1, 1}, {9, 7}, {32, 16}, {141, 35}}) {
    for (const bool causal : {false, true}) {
      SCOPED_TRACE(testing::Message() << length << "x" << features << ", causal " << causal);
      SelfAttention attention(length, features, causal);
      ExpectRoundedOnce(4 * attention.size, std::bind_front(&SelfAttention::Run, &attention));

      // Pairs also round the weights and the scores' gradients, each by at most 2^-8.
      Numbers plain(4 * attention.size, 0), paired = plain;
      std::vector<float> log_sums(2 * length);
      const auto run = [&](Numbers& result) {
        attention.Run(true, result.As(false), log_sums.data(),
                      TestWorkspace(AttentionGradScratchBytes(attention.spec, 2), 2).get());
      };
      run(plain);
      attention.spec.mixed.pairs = true;
      ForEachTarget([&] {
        run(paired);
        EXPECT_LT(RelativeError(paired, plain), 0x1p-8);
      });
    }
  }
}

}  // namespace
}  // namespace scull::cpu
