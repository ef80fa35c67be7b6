// Which ops the passes fuse or fold, and that the results stay right.
#include "scull/tests/executor/cpu/kernel_checks.h"

namespace scull {
namespace {

using testing::Contains;
using testing::Not;

// Each is written as a model would write it.
const std::vector<std::function<Var(const Var&)>> kActivations = {
    [](const Var& x) { return Clamp(x, {0, 6}); }, [](const Var& x) { return HardSwish(x); },
    [](const Var& x) { return Sigmoid(x) * x; }, [](const Var& x) { return Gelu(x); },
    [](const Var& x) {
      const Var half = 0.5 * x;
      return half * (1 + Tanh(std::sqrt(2 / M_PI) * (x + 0.044715 * Pow(x, PowOptions{3}))));
    }};

size_t CountActivations(const Names& kernels) {
  return std::ranges::count(kernels, "activation") + std::ranges::count(kernels, "gelu");
}

TEST(FastKernels, ActivationsJoinTheirNorm) {
  // Channels, and the kernel and groups of the convolution that reads the activation.
  constexpr int64_t kShapes[][3] = {{32, 1, 1}, {21, 3, 21}, {40, 5, 1}, {32, 3, 1}};
  for (size_t i = 0; i < kActivations.size(); ++i) {
    for (const auto& s : kShapes) {
      SCOPED_TRACE(Text("activation ", i, " before ", testing::PrintToString(s)));
      const Model model = [&](Operands& in) {
        const Var x = kActivations[i](in.Normalized(in.Conv(in.Fed({2, 5, 12, 12}), s[0], 1)));
        return in.Conv(x, s[0], s[1], 1, s[2]);
      };
      const Names training = Check(model);
      EXPECT_EQ(CountActivations(training), 0);
      // Only Winograd's algorithm has the activation stored for it.
      EXPECT_EQ(std::ranges::count(training, "normalize"), s[1] == 3 && s[2] == 1 ? 1 : 0);
      EXPECT_THAT(Check(model, Phase::kInference),
                  testing::ElementsAre("map", "conv", "conv", "map"));
    }
  }
}

TEST(FastKernels, ActivationsJoinTheirProducts) {
  for (size_t i = 0; i < kActivations.size(); ++i) {
    for (const int64_t width : {3, 70}) {
      SCOPED_TRACE(Text("activation ", i, " of width ", width));
      const Model model = [&](Operands& in) {
        const Var hidden = Matmul(in.Fed({50, 40}), in.Weight({40, width})) + in.Weight({width});
        return Matmul(kActivations[i](hidden), in.Weight({width, 33}));
      };
      // Training keeps the activation's input, so only its gradient can join a product.
      EXPECT_EQ(CountActivations(Check(model)), 1);
      EXPECT_THAT(Check(model, Phase::kInference), testing::ElementsAre("matmul", "matmul"));
    }
  }
}

TEST(Fusions, AFormulaThatIsOnlyLikeAnActivationStaysAsItIs) {
  const Names kernels = Check([](Operands& in) {
    const Var x = in.Fed({9, 30}) * 9;
    return Clamp(x, {0, 5}) + x * Sigmoid(in.Fed({9, 30})) + x * HardSigmoid(x, {.alpha = 0.2});
  });
  EXPECT_EQ(CountActivations(kernels), 0);
}

TEST(Fusions, TheGradientOfATransposedWeightIsWrittenInItsLayout) {
  const Model model = [](Operands& in) {
    const Var turned = Transpose(in.Weight({70, 20}), {1, 0});
    return Matmul(in.Fed({9, 20}), turned) + Matmul(in.Fed({9, 20}), turned);
  };
  // A copy would be a further step, beside those of the same model with an upright weight.
  const Model upright = [](Operands& in) {
    const Var weight = in.Weight({20, 70});
    return Matmul(in.Fed({9, 20}), weight) + Matmul(in.Fed({9, 20}), weight);
  };
  EXPECT_EQ(Check(model), Check(upright));
}

TEST(Fusions, ATiedTablesGradientIsScatteredOntoItsOtherTerms) {
  const Names kernels = Check([](Operands& in) {
    const Var table = in.Weight({70, 20}), ids = Remainder(Iota(in.builder, {9}, 0) * 21, 63);
    const Var rows = Tanh(Gather(table, ids)) * Gather(table, ids + 1);
    return Matmul(rows, Transpose(table, {1, 0}));
  });
  EXPECT_THAT(kernels, testing::AllOf(Contains("scatter_onto").Times(2), Not(Contains("scatter"))));
}

// Batch norm's formula along the last axis, which the passes recognise however it is written.
Var Rescaled(Operands& in, const Var& x) {
  const Ints width = {x.dim(-1).value()};
  const Var mean = in.Weight(width), scale = in.Weight(width), shift = in.Weight(width);
  return (x - mean) * scale + shift;
}

TEST(Fusions, AConvolutionMayReadANormalizedValueFromAnyOffset) {
  for (const int64_t offset : {0, 5, 20}) {
    SCOPED_TRACE(offset);
    const Names kernels = Check(
        [&](Operands& in) {
          const Var flat = Reshape(Relu(Rescaled(in, in.Fed({40, 20}))), {800});
          const Var image = Reshape(Slice(flat, 0, offset, 720), {1, 6, 6, 20});
          return in.Conv(Transpose(image, {0, 3, 1, 2}), 20, 3);
        },
        Phase::kInference);
    EXPECT_EQ(std::ranges::count(kernels, "normalize"), offset % 20 == 0 ? 0 : 1);
  }
}

TEST(Fusions, FoldingKeepsTheStepsThatMakeItsOperands) {
  Check(
      [](Operands& in) {
        const Var x = in.Fed({2, 4, 6, 6}), filter = Rescaled(in, in.Weight({20, 4, 3, 3}));
        return in.Normalized(in.builder.Op("conv", {x, filter}));
      },
      Phase::kInference);
  // Here the mean is a part of the very result that would be folded away.
  Check(
      [](Operands& in) {
        const Var y =
            Reshape(Transpose(in.Conv(in.Weight({1, 4, 6, 6}), 20, 3), {0, 2, 3, 1}), {36, 20});
        const Var scale = in.Weight({20}), shift = in.Weight({20});
        return Tanh((y - Slice(y, 0, 0, 1)) * scale + shift) * in.Fed({36, 20});
      },
      Phase::kInference);
}

TEST(Fusions, BatchNormsGradientTakesOnlyItsOwnRelusMask) {
  const auto gradient = [](DType dtype) {
    Operands in(dtype);
    const Var x = in.Fed({30, 20}), weight = in.Weight({20}), other = in.Weight({20});
    const Vars norm = in.builder.OpOutputs("batch_norm", {x, weight, weight, weight, weight});
    const Var gate = Relu((x - StopGradient(norm[1])) * other + weight);
    const Var dy = Where(gate > 0, in.Fed({30, 20}), 0);
    return RunOnce(Pullback(in.builder, {norm[0]}, {dy}, {x}), in.feeds).value()[0];
  };
  EXPECT_LT(ErrorOf(gradient(DType::kFloat32), gradient(DType::kFloat64)), 2e-5);

  // Its own mask costs no step.
  const auto steps = [](bool relu) {
    const Model model = [relu](Operands& in) {
      const Var y = in.Normalized(in.Fed({30, 20})), weight = in.Weight({20, 7});
      return Matmul(relu ? Relu(y) : y, weight);
    };
    return Case(model, DType::kFloat32, Phase::kTraining).Kernels().size();
  };
  EXPECT_EQ(steps(true), steps(false));
}

TEST(DerivedValues, FollowEveryChangeOfTheirStateInAnyScope) {
  Case net([](Operands& in) { return in.Normalized(in.Conv(in.Fed({1, 3, 6, 6}), 20, 3)); },
           DType::kFloat32, Phase::kInference);
  const Executor executor;
  const auto run = [&](const Scope& scope) {
    return executor.Run(net.program, net.operands.feeds, net.fetches, scope).value();
  };
  const Scope original = net.scope;
  const std::vector<Tensor> first = run(original);
  for (const VarDesc& state : net.program.VarsOfKind(VarKind::kState)) {
    net.scope = original;
    net.scope.Set(state.name, net.operands.Next(ToInts(state.type.shape), 2));
    EXPECT_EQ(run(net.scope), net.Run({})) << state.name;
    EXPECT_NE(run(net.scope), first) << state.name;
    EXPECT_EQ(run(original), first) << state.name;
  }
  EXPECT_EQ(executor.compilations(), 1);
  EXPECT_ERROR(executor.Run(net.program, net.operands.feeds, net.fetches, Scope()),
               "is not in the scope");
}

}  // namespace
}  // namespace scull
