#include "scull/executor/kernel_defs/kernel_spec.h"

#include <algorithm>

#include "gtest/gtest.h"
#include "scull/executor/cpu/kernels/gemm/matmul.h"

namespace scull {
namespace {

TEST(KernelSpec, KeepsTheFieldsAndNothingThatLayBetweenThem) {
#if !__has_builtin(__builtin_clear_padding)
  GTEST_SKIP() << "this compiler cannot clear padding";
#endif
  const auto spec_over = [](int fill) {
    cpu::MatmulSpec spec;
    std::memset(&spec, fill, sizeof(spec));
    spec.dtype = DType::kInt32;
    spec.batch.rank = 1;
    std::ranges::fill(spec.batch.dims, 2);
    spec.a_batch = spec.b_batch = {};
    spec.m = spec.n = spec.k = 3;
    spec.a_row_stride = spec.a_column_stride = spec.b_row_stride = spec.b_column_stride = 4;
    spec.fusion = {.bias = true};
    spec.mixed = {};
    return KernelSpec(spec);
  };
  const KernelSpec clean = spec_over(0), dirty = spec_over(0xff);
  EXPECT_TRUE(std::ranges::equal(clean.bytes(), dirty.bytes()));
  EXPECT_EQ(dirty.As<cpu::MatmulSpec>().dtype, DType::kInt32);
  EXPECT_TRUE(dirty.As<cpu::MatmulSpec>().fusion.bias);
}

}  // namespace
}  // namespace scull
