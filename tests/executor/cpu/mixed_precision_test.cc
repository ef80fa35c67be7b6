// Which values a plan in bfloat16 narrows.
#include "scull/tests/executor/cpu/kernel_checks.h"

namespace scull {
namespace {

TEST(MixedPrecision, NarrowsWhatLiesBetweenProductsButNotRawInputsOrResults) {
  const auto arena_and_error = [](RunPrecision precision) {
    // Years differ by less than bfloat16 can tell, and the outputs from their mean too.
    const Model model = [](Operands& in) {
      Var x = in.Normalized(in.Fed({512, 64}, 2000));
      for (int layer = 0; layer < 6; ++layer) x = Tanh(Matmul(x, in.Weight({64, 64}) * 0.2));
      return Matmul(x, in.Weight({64, 64})) + in.Weight({64}, 5000);
    };
    const Case net(model, DType::kFloat32, Phase::kTraining);
    const Tensor y = net.Run({.precision = precision})[0], exact = net.Run({})[0];
    double error = 0;
    for (int64_t i = 0; i < y.size(); ++i) error = std::max(error, std::abs(y.At(i) - exact.At(i)));
    const Executor executor({.threads = 1, .precision = precision});
    return std::pair(executor.Compile(net.program, net.operands.feeds, net.fetches)->arena_bytes,
                     error);
  };
  const auto [arena, error] = arena_and_error(RunPrecision::kBFloat16);
  EXPECT_LT(arena, arena_and_error(RunPrecision::kFloat32).first * 0.8);
  EXPECT_GT(error, 0);
  EXPECT_LT(error, 0.2);
}

TEST(MixedPrecision, KeepsThePositionsAndAnglesOfAnOuterProduct) {
  // In bfloat16, numbers near 1000 lie 4 apart, which is most of a sine's period.
  const Model model = [](Operands& in) {
    const Var positions = Abs(in.Fed({2048, 1}, 1000)), rates = in.Weight({1, 32});
    return Matmul(Sin(Matmul(positions, rates)), in.Weight({32, 32}));
  };
  const Case net(model, DType::kFloat32, Phase::kInference);
  EXPECT_LT(RelativeErrorOf(net.Run({.precision = RunPrecision::kBFloat16}), net.Run({})), 0.01);
}

TEST(MixedPrecision, ProductsReadBFloat16WeightsWithoutACopy) {
  Operands in(DType::kFloat32);
  const Tensor stored = *in.Next({40, 70}, 0).Cast(DType::kBFloat16);
  in.feeds["w"] = stored;
  const Var x = in.Fed({33, 40}), weight = in.builder.Input("w", DType::kBFloat16, {40, 70});
  const Names fetches = {Matmul(x, Cast(weight, DType::kFloat32)).name(),
                         Matmul(x, in.builder.Constant(*stored.Cast(DType::kFloat32))).name()};
  const Program program = in.builder.Build()->main;
  ASSERT_OK_AND_ASSIGN(const auto results, Executor().Run(program, in.feeds, fetches, Scope()));
  EXPECT_LT(ErrorOf(results[0], results[1]), 1e-6);
  EXPECT_EQ(Executor().Compile(program, in.feeds, {fetches[0]})->steps.size(), 1);
}

}  // namespace
}  // namespace scull
