// Programs that hold bfloat16 and float16.
#include <limits>

#include "scull/operators/operators.h"
#include "scull/tests/support/programs.h"

namespace scull {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::Field;

constexpr DType kHalves[] = {DType::kBFloat16, DType::kFloat16};

// Each finite value is worked out from its fields. It must be kept, and numbers between it and the
// next must go to the nearer one, or in a tie to the even one.
template <typename Half>
void ExpectEveryRounding(int fraction_bits, int least_exponent) {
  const auto value_of = [&](int bits) {
    const int exponent = bits >> fraction_bits, fraction = bits % (1 << fraction_bits);
    const int significand = exponent == 0 ? fraction : fraction + (1 << fraction_bits);
    return std::ldexp(significand, least_exponent + std::max(exponent - 1, 0) - fraction_bits);
  };
  for (int bits = 0; bits < Half::kInfinity; ++bits) {
    const double value = value_of(bits), tie = (value + value_of(bits + 1)) / 2;
    ASSERT_EQ(static_cast<float>(Half::FromBits(bits)), value);
    ASSERT_EQ(Half(-value).bits, bits | Half::kSign);
    ASSERT_EQ(Half(std::nextafter(tie, 0)).bits, bits);
    ASSERT_EQ(Half(tie).bits, bits + bits % 2);
    ASSERT_EQ(Half(std::nextafter(tie, INFINITY)).bits, bits + 1);
  }
  EXPECT_EQ(static_cast<float>(Half(1e300)), INFINITY);
  EXPECT_TRUE(std::isnan(static_cast<float>(Half(NAN))));
}

TEST(HalfTest, RoundsToTheNearestAndTiesToEven) {
  ExpectEveryRounding<BFloat16>(7, -126);
  ExpectEveryRounding<Float16>(10, -14);
}

TEST(HalfTest, ASumIsRoundedOnlyAtItsEnd) {
  for (const DType dtype : kHalves) {
    for (const auto& [name, passes] : PassVariants()) {
      Builder builder(StandardOps());
      const Var ones = builder.Input("ones", dtype, {1, 4096});
      const Tensor fed = *Floats({1, 4096}, std::vector<float>(4096, 1)).Cast(dtype);
      ASSERT_OK_AND_ASSIGN(const std::vector<Tensor> sums,
                           RunOnce({ReduceSum(ones), Matmul(ones, Transpose(ones, {1, 0}))},
                                   {{"ones", fed}}, {.threads = 1, .passes = passes}));
      for (const Tensor& sum : sums) {
        EXPECT_EQ(sum.dtype(), dtype) << name;
        EXPECT_THAT(ValuesOf(sum), ElementsAre(4096)) << name;
      }
    }
  }
}

TEST(HalfTest, EachOpRoundsItsResultEvenWhenFused) {
  Builder builder(StandardOps());
  const Var x = builder.Input("x", DType::kBFloat16, {2});
  const Tensor fed = *Floats({2}, {1, 3}).Cast(DType::kBFloat16);
  ASSERT_OK_AND_ASSIGN(const auto y, RunOnce({x + 256 - 256}, {{"x", fed}}));
  EXPECT_THAT(ValuesOf(y[0]), ElementsAre(0, 4));  // Above 256, only even numbers remain.
}

TEST(HalfTest, FastKernelsRunOpsOnThemAndLookupsCastNoTable) {
  Builder builder(StandardOps());
  const Var table = builder.Input("table", DType::kFloat16, {10000, 8});
  const Var rows = GatherAlong(table, builder.Input("ids", DType::kInt64, {3, 1}), 0);
  const Var y = Softmax(rows);
  const TensorMap feeds = {{"table", *Tensor::Zeros(DType::kFloat16, {10000, 8})},
                           {"ids", *Tensor::Zeros(DType::kInt64, {3, 1})}};
  ASSERT_OK_AND_ASSIGN(const PlanSummary plan,
                       Executor({.threads = 1}).Compile(builder.Build()->main, feeds, {y.name()}));
  EXPECT_THAT(plan.steps, Contains(Field(&StepSummary::kernel, "softmax")));
  EXPECT_LT(plan.arena_bytes, feeds.at("table").byte_size());
}

TEST(HalfTest, ConstantsKeepTheirBitsInBothStoredForms) {
  for (const DType dtype : kHalves) {
    const std::vector<Tensor> constants = {*Floats({3}, {-0.1, 3e-7, -INFINITY}).Cast(dtype),
                                           *RandomTensor({40}, 1).Cast(dtype)};
    Builder builder(StandardOps());
    const Vars vars = {builder.Constant(constants[0]), builder.Constant(constants[1])};
    for (const ProgramFormat format : {ProgramFormat::kText, ProgramFormat::kBinary}) {
      const std::string bytes = SerializeProgram(builder.Build()->main, format);
      ASSERT_OK_AND_ASSIGN(const Program read, ParseProgram(bytes, StandardOps()));
      ASSERT_OK_AND_ASSIGN(const std::vector<Tensor> fetched,
                           Executor({.threads = 1}).Run(read, {}, NamesOf(vars), Scope()));
      EXPECT_TRUE(fetched == constants);
    }
  }
}

TEST(HalfTest, AParameterOfSixteenBitsIsNotTrained) {
  Builder builder(StandardOps());
  const Var x = builder.Input("x", DType::kBFloat16, {2, 3});
  Minimize(ReduceSum(Linear("fc", x, {.units = 2})), Sgd({.learning_rate = 0.1}));
  EXPECT_ERROR(builder.Build(), "'fc.", "bfloat16", "float32");
}

}  // namespace
}  // namespace scull
