#include "scull/executor/cpu/kernels/gemm/matmul.h"

#include <algorithm>
#include <cstdint>
#include <vector>

#include "gtest/gtest.h"
#include "scull/tests/executor/cpu/kernels/dense_checks.h"

namespace scull::cpu {
namespace {

enum class Layout { kRowMajor, kColumnMajor, kReversedWithGaps, kOneRow };

// Random matrices in memory of exactly their size, so that a sanitizer sees a read outside.
struct Operand {
  Operand(Layout layout, int64_t count, int64_t rows, int64_t columns, uint32_t seed,
          const Mixed& mixed)
      : row_stride(columns), size(rows * columns) {
    if (layout == Layout::kColumnMajor) {
      row_stride = 1;
      column_stride = rows;
    } else if (layout == Layout::kReversedWithGaps) {
      row_stride = -2 * columns;
      column_stride = 2;
      first = (rows - 1) * 2 * columns;
      size *= 2;
    } else if (layout == Layout::kOneRow) {
      row_stride = 0;
      size = columns;
    }
    values = Numbers(count * size, seed, mixed.any());
  }

  int64_t row_stride, column_stride = 1, first = 0, size;
  Numbers values{0, 0};
};

// Multiplies each of `a_count` matrices by each of `b_count`, as a batch of rank 2.
void CheckProductIn(const Mixed& mixed, int64_t m, int64_t n, int64_t k, Layout a_layout,
                    Layout b_layout, int64_t a_count, int64_t b_count) {
  SCOPED_TRACE(testing::Message() << "narrow " << +mixed.narrow_inputs << ", pairs "
                                  << mixed.pairs);
  SCOPED_TRACE(testing::Message() << m << "x" << n << "x" << k << " in layouts "
                                  << static_cast<int>(a_layout) << static_cast<int>(b_layout));
  Operand a(a_layout, a_count, m, k, 1, mixed), b(b_layout, b_count, k, n, 2, mixed);
  const MatmulSpec spec{
      DType::kFloat32, {2, {a_count, b_count}}, {{a.size, 0}}, {{0, b.size}},   m,  n,    k,
      a.row_stride,    a.column_stride,         b.row_stride,  b.column_stride, {}, mixed};
  const Reals a_data = a.values.As(mixed.is_narrow_input(0)) + a.first;
  const Reals b_data = b.values.As(mixed.is_narrow_input(1)) + b.first;
  std::vector<ExactSum> expected(a_count * b_count * m * n);
  for (int64_t i = 0; i < std::ssize(expected); ++i) {
    const int64_t row = i / (b_count * m * n) * a.size + i / n % m * a.row_stride;
    const int64_t column = i / (m * n) % b_count * b.size + i % n * b.column_stride;
    ExactSum& sum = expected[i];
    for (int64_t j = 0; j < k; ++j) {
      sum.Add(double{a_data[row + j * a.column_stride]} * b_data[column + j * b.row_stride]);
    }
  }
  ExpectSums(
      expected, mixed.is_narrow_output(0),
      [&](int workers) { return MatmulScratchBytes(spec, workers); },
      [&](MutableReals c, const Workspace& work) { Matmul(spec, {a_data, b_data, c}, work); });
}

void CheckProduct(int64_t m, int64_t n, int64_t k, Layout a_layout, Layout b_layout,
                  int64_t a_count = 1, int64_t b_count = 1) {
  for (const Mixed& mixed : kPrecisions) {
    if (k > 0 || !mixed.any()) CheckProductIn(mixed, m, n, k, a_layout, b_layout, a_count, b_count);
  }
}

TEST(MatmulTest, EveryTileSizeAndTail) {
  for (int64_t m = 1; m <= 13; ++m) {
    for (const int64_t n : {1, 7, 16, 17, 32, 41, 48, 63, 64, 83}) {
      CheckProduct(m, n, 5, Layout::kRowMajor, Layout::kRowMajor);
    }
  }
}

TEST(MatmulTest, ThinProductsOfLongRows) {
  for (int64_t m = 1; m <= 5; ++m) {
    for (int64_t n = 1; n <= 7; ++n) {
      CheckProduct(m, n, 200 + 4 * m + n, Layout::kRowMajor, Layout::kColumnMajor);
    }
  }
  CheckProduct(1, 300, 784, Layout::kRowMajor, Layout::kColumnMajor);
  CheckProduct(400, 1, 600, Layout::kRowMajor, Layout::kColumnMajor);
}

TEST(MatmulTest, EveryPairOfLayouts) {
  constexpr Layout kLayouts[] = {Layout::kRowMajor, Layout::kColumnMajor, Layout::kReversedWithGaps,
                                 Layout::kOneRow};
  for (const Layout a : kLayouts) {
    for (const Layout b : kLayouts) {
      CheckProduct(1, 1, 1, a, b);
      CheckProduct(35, 3, 18, a, b);
      CheckProduct(18, 70, 33, a, b);
      CheckProduct(5, 19, 4, a, b, 3, 2);
    }
  }
}

TEST(MatmulTest, ProductsOfSeveralBlocksAndPasses) {
  CheckProduct(32, 100, 530, Layout::kRowMajor, Layout::kColumnMajor);
  CheckProduct(390, 270, 13, Layout::kColumnMajor, Layout::kRowMajor);
  CheckProduct(30, 400, 110, Layout::kRowMajor, Layout::kColumnMajor);
  CheckProduct(300, 10, 450, Layout::kColumnMajor, Layout::kRowMajor);
  CheckProduct(40, 128, 260, Layout::kRowMajor, Layout::kRowMajor);
  CheckProduct(3100, 18, 21, Layout::kRowMajor, Layout::kColumnMajor);  // b is packed once.
  CheckProduct(18, 20, 9001, Layout::kColumnMajor, Layout::kRowMajor);  // k is cut into parts.
  CheckProduct(20, 33, 40, Layout::kRowMajor, Layout::kRowMajor, 10, 5);
}

TEST(MatmulTest, EmptySizes) {
  CheckProduct(0, 3, 4, Layout::kRowMajor, Layout::kRowMajor);
  CheckProduct(3, 0, 4, Layout::kRowMajor, Layout::kRowMajor);
  CheckProduct(3, 4, 0, Layout::kRowMajor, Layout::kRowMajor);
  CheckProduct(3, 4, 5, Layout::kRowMajor, Layout::kRowMajor, 0, 2);
}

// A row-major 2x2 matrix times a column-major one.
template <typename T>
std::vector<T> TwoByTwo(const std::vector<T>& a, const std::vector<T>& b) {
  const MatmulSpec spec{DTypeOf<T>(), {}, {}, {}, 2, 2, 2, 2, 1, 1, 2};
  std::vector<T> c(4, 99);
  Matmul(spec,
         {reinterpret_cast<const float*>(a.data()), reinterpret_cast<const float*>(b.data()),
          reinterpret_cast<float*>(c.data())},
         TestWorkspace(MatmulScratchBytes(spec, 2), 2).get());
  return c;
}

TEST(MatmulTest, OtherTypesAreExactAndIntegersWrap) {
  EXPECT_EQ(TwoByTwo<double>({1, 0x1p-40, 3, 4}, {5, 1, 7, 8}),
            (std::vector<double>{5 + 0x1p-40, 7 + 0x1p-37, 19, 53}));
  EXPECT_EQ(TwoByTwo<int8_t>({100, 100, -3, 4}, {1, 1, 7, -8}),
            (std::vector<int8_t>{-56, -100, 1, -53}));
  EXPECT_EQ(TwoByTwo<uint16_t>({65535, 0, 1, 2}, {65535, 1, 2, 3}),
            (std::vector<uint16_t>{1, 65534, 1, 8}));
  EXPECT_EQ(TwoByTwo<int32_t>({INT32_MAX, 1, -1, 2}, {1, 1, 2, 0}),
            (std::vector<int32_t>{INT32_MIN, -2, 1, -2}));
  EXPECT_EQ(TwoByTwo<int64_t>({INT64_MAX, 1, -1, 2}, {1, 1, 2, 0}),
            (std::vector<int64_t>{INT64_MIN, -2, 1, -2}));
}

}  // namespace
}  // namespace scull::cpu
