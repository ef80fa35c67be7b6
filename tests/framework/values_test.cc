// Tensors, symbolic sizes and scopes.
#include <limits>

#include "scull/tests/support/programs.h"

namespace scull {
namespace {

using testing::ElementsAre;

TEST(Tensor, AWriteNeverShowsInACopyOrInBorrowedMemory) {
  const float memory[] = {1, 2, 3, 4};
  ASSERT_OK_AND_ASSIGN(Tensor borrowed, Tensor::Borrow({2, 2}, memory));
  EXPECT_EQ(borrowed.data<float>().data(), memory);
  borrowed.mutable_data<float>()[0] = 9;
  ASSERT_OK_AND_ASSIGN(Tensor row, borrowed.Rows(1, 2));
  row.mutable_data<float>()[0] = 7;
  EXPECT_THAT(memory, ElementsAre(1, 2, 3, 4));
  EXPECT_THAT(ValuesOf(borrowed), ElementsAre(9, 2, 3, 4));
  EXPECT_THAT(ValuesOf(row), ElementsAre(7, 4));
}

TEST(Tensor, RefusesImpossibleShapesBeforeAllocating) {
  EXPECT_ERROR(Tensor::Zeros(DType::kFloat32, {2, -1}), "negative");
  EXPECT_ERROR(Tensor::Zeros(DType::kFloat32, {1LL << 40, 1LL << 40, 0}), "too large");
  EXPECT_ERROR(Tensor::Zeros(DType::kFloat32, {1LL << 44}), "not enough memory");
  EXPECT_ERROR(Tensor::FromValues<float>({2, 2}, {1, 2, 3}), "3 values", "[2, 2]");
  EXPECT_ERROR(Tensor::Borrow<float>({1}, nullptr), "null");
  EXPECT_ERROR(Floats({2}, {1, 2}).Rows(1, 3), "[1, 3)");
}

TEST(Tensor, CastsFloatsToIntegersBySaturating) {
  const Tensor values =
      Floats({5}, {-1e30F, -2.7F, 2.7F, 1e30F, std::numeric_limits<float>::quiet_NaN()});
  EXPECT_THAT(ValuesOf(values.Cast(DType::kInt8).value()), ElementsAre(-128, -2, 2, 127, 0));
}

TEST(Dim, EqualExpressionsCompareEqual) {
  const Dim n = "n", m = "m";
  EXPECT_EQ(n + n, 2 * n);
  EXPECT_EQ((n + 1) * (n - 1), n * n - 1);
  EXPECT_EQ(n * m * 6 / (2 * m), 3 * n);
  EXPECT_EQ((4 * n + 5) / 2, 2 * n + 2);
  EXPECT_EQ(Min(n, n + 1), n);
  EXPECT_EQ(Max(n, m), Max(m, n));
  EXPECT_NE(n / 2 * 2, n);
  EXPECT_EQ(n.symbol(), "n");
  EXPECT_EQ((n + 1).symbol(), "");
}

TEST(Dim, RandomExpressionsAgreeWithIntegerArithmeticAndSurviveText) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 300; ++trial) {
    const int64_t n = random() % 20, m = random() % 20;
    std::vector<std::pair<Dim, int64_t>> pool = {{"n", n}, {"m", m}, {2, 2}, {3, 3}, {-5, -5}};
    for (int i = 0; i < 5; ++i) {
      const auto [a, x] = pool[random() % pool.size()];
      const auto [b, y] = pool[random() % pool.size()];
      const auto quotient = static_cast<int64_t>(
          std::floor(static_cast<double>(x) / static_cast<double>(y == 0 ? 1 : y)));
      const std::pair<Dim, int64_t> results[] = {{a + b, x + y},
                                                 {a - b, x - y},
                                                 {a * b, x * y},
                                                 {y == 0 ? a : a / b, quotient},
                                                 {Min(a, b), std::min(x, y)},
                                                 {Max(a, b), std::max(x, y)}};
      pool.push_back(results[random() % std::size(results)]);
    }
    const auto& [dim, value] = pool.back();
    EXPECT_EQ(ToString(dim.Substitute({{"n", n}, {"m", m}})), Text(value)) << ToString(dim);
    EXPECT_EQ(ToString(Dim::Parse(ToString(dim)).value()), ToString(dim));
  }
}

TEST(Dim, BadTextAndOverflowAreInvalid) {
  for (const char* text : {"", "2x", "n+", "(n", "min(n)", "n/0", "1.5", "99999999999999999999"}) {
    EXPECT_ERROR(Dim::Parse(text), "is not a size") << text;
  }
  EXPECT_FALSE(Dim::Parse(std::string(100000, '(')).ok());
  EXPECT_FALSE((Dim(1LL << 62) * 4 + 1).is_valid());
}

TEST(Scope, KeepsItsOwnCopyAndCountsVersions) {
  float memory = 1;
  Scope scope;
  scope.Set("weight", Tensor::Borrow({}, &memory).value());
  const uint64_t version = scope.Version("weight");
  memory = 2;
  EXPECT_EQ(scope.Get("weight")->At(0), 1);
  scope.Set("weight", Tensor::Scalar(3.0F));
  EXPECT_GT(scope.Version("weight"), version);
  EXPECT_ERROR(scope.Get("wieght"), "'wieght'", "'weight'");
}

}  // namespace
}  // namespace scull
