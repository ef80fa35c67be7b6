// Putting matrices into blocks of 8 and 4 bits.
#include "scull/io/tensors/blocks.h"

#include <numeric>

#include "scull/operators/quantization/weight_blocks.h"
#include "scull/operators/standard_ops.h"
#include "scull/tests/support/programs.h"

namespace scull {
namespace {

// Roughly normal, as weights are.
Tensor Weights(const Ints& dims) {
  Tensor sum = RandomTensor(dims, 0);
  for (const uint32_t seed : {1, 2, 3}) {
    const Tensor term = RandomTensor(dims, seed);
    for (int64_t i = 0; i < sum.size(); ++i) sum.mutable_data<float>()[i] += term.data<float>()[i];
  }
  return sum;
}

// The squared error if each block's scale were its greatest magnitude over the highest level.
double PlainError(const Tensor& matrix, const std::vector<double>& levels) {
  double total = 0;
  for (int64_t first = 0; first < matrix.size(); first += kBlockSize) {
    const std::span<const float> block = matrix.data<float>().subspan(first, kBlockSize);
    const double scale =
        std::max(std::ranges::max(block), -std::ranges::min(block)) / levels.back();
    for (const float value : block) {
      double least = INFINITY;
      for (const double level : levels) least = std::min(least, std::abs(value - level * scale));
      total += least * least;
    }
  }
  return total;
}

class BlocksTest : public testing::TestWithParam<int> {
 protected:
  absl::StatusOr<Blocks> BlocksOf(const Tensor& matrix) {
    return ToBlocks(matrix, GetParam(), store_, nullptr);
  }

  WeightStore store_;
};

TEST_P(BlocksTest, TheyAreCloserThanThePlainScaleWouldMakeThem) {
  const Tensor matrix = Weights({64, 256});
  const Tensor expanded = Expanded(BlocksOf(matrix).value()).value();
  double error = 0;
  for (int64_t i = 0; i < matrix.size(); ++i) error += std::pow(matrix.At(i) - expanded.At(i), 2);
  std::vector<double> levels(kNormalFloatLevels.begin(), kNormalFloatLevels.end());
  if (GetParam() == 8) {
    levels.resize(255);
    std::iota(levels.begin(), levels.end(), -127);
  }
  EXPECT_LT(error, 0.87 * PlainError(matrix, levels));
}

TEST_P(BlocksTest, TheOpExpandsThemAsTheFunctionDoes) {
  ASSERT_OK_AND_ASSIGN(const Blocks blocks, BlocksOf(Weights({5, 96})));
  const Var matrix = DeclareBlocks(Builder(StandardOps()), "weight", blocks);
  for (const auto& [name, passes] : PassVariants())
    EXPECT_EQ(RunOnce({matrix}, {}, {.threads = 1, .passes = passes})->at(0), *Expanded(blocks))
        << name;
}

TEST_P(BlocksTest, TheyDependOnlyOnTheValuesOfTheirOwnRows) {
  const Tensor narrow = *Weights({1100, 1024}).Cast(DType::kBFloat16);  // It takes two pieces.
  ASSERT_OK_AND_ASSIGN(const Blocks whole, BlocksOf(narrow));
  ASSERT_OK_AND_ASSIGN(const Blocks part,
                       BlocksOf(*narrow.Rows(1020, 1030)->Cast(DType::kFloat32)));
  EXPECT_EQ(*whole.codes.Rows(1020, 1030), part.codes);
  EXPECT_EQ(*whole.scales.Rows(1020, 1030), part.scales);
}

TEST_P(BlocksTest, ExtremeValuesAreKeptOrRefused) {
  const auto with = [&](float value) -> absl::StatusOr<Tensor> {
    std::vector<float> values(kBlockSize);
    values[20] = value;
    SCULL_ASSIGN_OR_RETURN(const Blocks blocks, BlocksOf(Floats({1, kBlockSize}, values)));
    return Expanded(blocks);
  };
  for (const float value : {0.0F, 1e-40F}) EXPECT_THAT(ValuesOf(*with(value)), testing::Each(0));
  for (const float value : {-1e-29F, 3.0F, -1e29F}) {
    EXPECT_NEAR(with(value)->At(20) / value, 1, 0.005);
    EXPECT_EQ(with(value)->At(4), 0);
  }
  EXPECT_ERROR(with(NAN), "which blocks cannot");
  EXPECT_ERROR(with(-INFINITY), "which blocks cannot");
  EXPECT_ERROR(BlocksOf(Weights({2, 48})), "cannot be held in blocks");
}

INSTANTIATE_TEST_SUITE_P(Bits, BlocksTest, testing::Values(8, 4),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace scull
