// Each fast kernel and fusion against the ops' decompositions in float64, over sweeps of shapes, on
// every vector target and at several thread counts.
#include <cmath>
#include <random>

#include "scull/executor/cpu/kernels/support/targets.h"
#include "scull/framework/transforms.h"
#include "scull/operators/operators.h"
#include "scull/tests/support/matchers.h"
#include "scull/tests/support/programs.h"

namespace scull {
namespace {

using testing::Contains;
using testing::IsSupersetOf;
using testing::Not;
using Names = std::vector<std::string>;

// Hands a model its operands, in one float type.
class Operands {
 public:
  explicit Operands(DType dtype) : dtype_(dtype) {}

  Var Fed(const Ints& dims, double offset = 0) {
    const std::string name = Text("x", feeds.size());
    feeds[name] = Next(dims, offset);
    return floats.emplace_back(builder.Input(name, dtype_, ToShape(dims)));
  }

  Var Weight(const Ints& dims, double offset = 0) {
    return floats.emplace_back(
        builder.Parameter(Text("w", floats.size()), dims, TensorInit(Next(dims, offset)), dtype_));
  }

  Var Normalized(const Var& x) {
    const Ints channels = {x.dim(1).value()};
    const Var weight = Weight(channels, 1.5), bias = Weight(channels);
    const Var mean =
        builder.State(Text("mean", ++seed_), channels, TensorInit(Next(channels, 0)), dtype_);
    const Var variance =
        builder.State(Text("variance", seed_), channels, TensorInit(Next(channels, 2)), dtype_);
    return builder.Op("batch_norm", {x, weight, bias, mean, variance});
  }

  Var Conv(const Var& x, int64_t channels, int64_t kernel, int64_t stride = 1, int64_t groups = 1,
           int64_t pad = -1) {
    // Before batch norm, a lone weight's gradient is only rounding error over that weight, so it
    // stays away from 0.
    const int64_t inputs = x.dim(1).value() / groups;
    const Var filter = Weight({channels, inputs, kernel, kernel}, inputs * kernel == 1 ? 3 : 0);
    return builder.Op("conv", {x, filter},
                      {{"stride", Ints(2, stride)},
                       {"pads", Ints(4, pad < 0 ? kernel / 2 : pad)},
                       {"groups", groups}});
  }

  // Random, and so exact in both types.
  Tensor Next(const Ints& dims, double offset) {
    Tensor values = RandomTensor(dims, ++seed_);
    for (float& value : values.mutable_data<float>()) value += static_cast<float>(offset);
    return *values.Cast(dtype_);
  }

  Builder builder{StandardOps()};
  TensorMap feeds;
  Vars floats;

 private:
  DType dtype_;
  uint32_t seed_ = 0;
};

using Model = std::function<Var(Operands&)>;
enum class Phase : uint8_t { kTraining, kInference };

// The model's result and, in training, its gradients for all the floats.
struct Case {
  Case(const Model& model, DType dtype, Phase phase) : operands(dtype) {
    const Var y = model(operands);
    fetches = {y.name()};
    if (phase == Phase::kTraining && y.ok()) {
      const Var seed = operands.builder.Constant(operands.Next(ToInts(y.shape()), 0));
      for (const Var& gradient : Pullback(operands.builder, {y}, {seed}, operands.floats))
        fetches.push_back(gradient.name());
    }
    const absl::StatusOr<ProgramPair> programs = operands.builder.Build();
    EXPECT_OK(programs);
    program = phase == Phase::kTraining ? programs->main : *CloneForTest(programs->main);
    EXPECT_OK(Executor({.threads = 1}).Run(programs->startup, {}, {}, scope));
  }

  std::vector<Tensor> Run(const ExecutorOptions& options) const {
    Scope own = scope;  // Dropout counts its runs.
    const auto results = Executor(options).Run(program, operands.feeds, fetches, own);
    EXPECT_OK(results);
    return results.value_or(std::vector<Tensor>());
  }

  Names Kernels(const PassOptions& passes = {}) const {
    const absl::StatusOr<PlanSummary> plan =
        Executor({.passes = passes}).Compile(program, operands.feeds, fetches);
    Names names;
    for (const StepSummary& step : plan->steps) names.push_back(step.kernel);
    return names;
  }

  Operands operands;
  Names fetches;
  Program program;
  Scope scope;
};

// The largest error, over the largest value or else 1.
double ErrorOf(const Tensor& actual, const Tensor& expected) {
  double error = 0, scale = 1;
  for (int64_t i = 0; i < expected.size(); ++i) {
    error = std::isnan(actual.At(i)) ? INFINITY
                                     : std::max(error, std::abs(actual.At(i) - expected.At(i)));
    scale = std::max(scale, std::abs(expected.At(i)));
  }
  return error / scale;
}

// The error of all the results together, over their size, both as root mean squares.
double RelativeErrorOf(const std::vector<Tensor>& actual, const std::vector<Tensor>& expected) {
  double error = 0, size = 0;
  for (size_t result = 0; result < std::min(actual.size(), expected.size()); ++result) {
    for (int64_t i = 0; i < expected[result].size(); ++i) {
      error += std::pow(actual[result].At(i) - expected[result].At(i), 2);
      size += std::pow(expected[result].At(i), 2);
    }
  }
  return error == 0 ? 0 : std::sqrt(error / size);
}

// Each rounding to bfloat16 is off by up to 0.4%. That also moves some values across a ReLU's bend,
// and the share of them goes with the square of the error that they cause in a gradient.
void CheckInBFloat16(const Case& fast, const std::vector<Tensor>& expected, Phase phase) {
  const double tolerance = phase == Phase::kInference ? 0.01 : 0.1;
  for (const bool instruction : {false, true}) {
    ExecutorOptions options{.threads = 1,
                            .passes = {.bfloat16_instruction = instruction},
                            .precision = RunPrecision::kBFloat16};
    const std::vector<Tensor> alone = fast.Run(options);
    EXPECT_LE(RelativeErrorOf(alone, expected), tolerance);
    options.threads = 7;
    EXPECT_TRUE(fast.Run(options) == alone) << "the bits of bfloat16 differ on 7 threads";
  }
}

// Returns the kernels that ran.
Names Check(const Model& model, Phase phase = Phase::kTraining) {
  constexpr double kTolerance = 2e-5;
  const std::vector<Tensor> expected =
      Case(model, DType::kFloat64, phase).Run({.passes = {.fast_kernels = false}});
  const Case fast(model, DType::kFloat32, phase);
  for (const cpu::VectorTarget& target : cpu::VectorTargets()) {
    cpu::UseVectorTarget(target.id);
    const std::vector<Tensor> actual = fast.Run({.threads = 1});
    for (size_t i = 0; i < std::min(actual.size(), expected.size()); ++i)
      EXPECT_LE(ErrorOf(actual[i], expected[i]), kTolerance)
          << "result " << i << " on " << target.name;
  }
  cpu::UseVectorTarget(0);
  const std::vector<Tensor> alone = fast.Run({.threads = 1});
  for (const int threads : {2, 7})
    EXPECT_TRUE(fast.Run({.threads = threads}) == alone)
        << "the bits differ on " << threads << " threads";
  CheckInBFloat16(fast, expected, phase);
  return fast.Kernels();
}

// Whether the convolution is Winograd's, which rounds differently.
bool UsesWinograd(const Model& model, Phase phase) {
  const Case fast(model, DType::kFloat32, phase);
  return fast.Run({}) != fast.Run({.passes = {.winograd = false}});
}

TEST(FastKernels, WinogradInAllThreeDirections) {
  // Batch, height, width, inputs, outputs and padding.
  constexpr int64_t kShapes[][6] = {{2, 12, 12, 32, 32, 1}, {3, 11, 18, 37, 43, 1},
                                    {5, 14, 9, 24, 70, 0},  {2, 10, 10, 48, 33, 2},
                                    {4, 8, 7, 140, 35, 1},  {4, 7, 8, 33, 150, 1},
                                    {9, 27, 28, 17, 32, 1}, {1, 12, 12, 40, 40, 4}};
  for (const auto& s : kShapes) {
    SCOPED_TRACE(testing::PrintToString(s));
    const Model model = [&](Operands& in) {
      return in.Conv(in.Fed({s[0], s[3], s[1], s[2]}), s[4], 3, 1, 1, s[5]);
    };
    EXPECT_TRUE(UsesWinograd(model, Phase::kInference));
    Check(model);
  }
}

TEST(FastKernels, ConvolutionsWithBatchNormOnBothSides) {
  // Size, channels, and the middle convolution's kernel, stride and groups.
  constexpr int64_t kShapes[][5] = {{12, 32, 3, 1, 1},  {11, 37, 3, 1, 1},  {9, 40, 1, 1, 1},
                                    {5, 270, 1, 1, 1},  {13, 24, 3, 2, 1},  {9, 20, 5, 1, 1},
                                    {16, 32, 3, 1, 32}, {15, 21, 3, 2, 21}, {9, 136, 5, 2, 136},
                                    {8, 32, 3, 1, 2}};
  for (const auto& s : kShapes) {
    SCOPED_TRACE(testing::PrintToString(s));
    const Model model = [&](Operands& in) {
      const Var x = Relu(in.Normalized(in.Conv(in.Fed({3, 5, s[0], s[0]}), s[1], 3)));
      return in.Normalized(in.Conv(x, s[1], s[2], s[3], s[4]));
    };
    const Names training = Check(model);
    EXPECT_THAT(training, testing::AllOf(Not(Contains("moments")), Not(Contains("normalize"))));
    // The two maps change the layout, in and out.
    EXPECT_THAT(Check(model, Phase::kInference),
                testing::ElementsAre("map", "conv", "conv", "map"));
  }
}

TEST(FastKernels, ResidualBlocks) {
  for (const int64_t kernel : {1, 3, 5}) {
    for (const int64_t groups : {1, 36}) {
      SCOPED_TRACE(Text(kernel, " in ", groups));
      const Model model = [&](Operands& in) {
        const Var x = Relu(in.Normalized(in.Conv(in.Fed({2, 3, 12, 11}), 36, 3)));
        const Var inner = Relu(in.Normalized(in.Conv(x, 36, kernel, 1, groups)));
        return Relu(in.Normalized(in.Conv(inner, 36, kernel, 1, groups)) + x);
      };
      Check(model);
      EXPECT_THAT(Check(model, Phase::kInference), Not(Contains("normalize")));
    }
  }
}

TEST(FastKernels, BatchNormAlone) {
  for (const Ints& dims : {Ints{2, 1},
                           {7, 3},
                           {33, 16},
                           {5, 19, 3},
                           {3, 8, 5, 7},
                           {2, 4, 3, 2, 3},
                           {9000, 5},
                           {300, 130}}) {
    SCOPED_TRACE(ToString(dims));
    EXPECT_THAT(Check([&](Operands& in) { return Relu(in.Normalized(in.Fed(dims))); }),
                IsSupersetOf({"moments", "normalize_grad"}));
    Check([&](Operands& in) { return Swish(in.Normalized(in.Fed(dims, 10))); });
  }
}

TEST(FastKernels, MomentsOfAConvolutionStayAccurateUnderALargeMean) {
  Operands in(DType::kFloat32);
  const Var image = in.builder.Op(
      "conv", {in.Fed({4, 8, 40, 40}), in.Weight({20, 8, 1, 1}), in.Weight({20}, 10000)});
  const Var ones = BroadcastTo(in.builder.Scalar(1), {20});
  const Var variance = in.builder.OpOutputs("batch_norm", {image, ones, ones, ones, ones})[2];
  const Var exact = Square(ReduceStd(Cast(image, DType::kFloat64), {.axes = {0, 2, 3}}));
  ASSERT_OK_AND_ASSIGN(const std::vector<Tensor> results, RunOnce({variance, exact}, in.feeds));
  EXPECT_LT(ErrorOf(results[0], results[1]), 1e-5);
}

// Such as a feature that is nearly always 0.
TEST(FastKernels, MomentsStayAccurateWhenTheFirstRowsLieFarOut) {
  for (const int64_t far_rows : {1, 20}) {
    for (const int64_t groups : {0, 1, 3}) {
      SCOPED_TRACE(Text(far_rows, " rows, and a convolution of ", groups, " groups"));
      Operands in(DType::kFloat32);
      Var x = Where(Iota(in.builder, {4000}, 0) < far_rows, in.Fed({3, 4000}, 100), 0);
      x = Reshape(x, {1, 3, 40, 100});
      if (groups > 0) x = in.Conv(x, 3, 1, 1, groups);
      const Var ones = BroadcastTo(in.builder.Scalar(1), {3});
      const Var variance = in.builder.OpOutputs("batch_norm", {x, ones, ones, ones, ones})[2];
      const Var exact = Square(ReduceStd(Cast(x, DType::kFloat64), {.axes = {0, 2, 3}}));
      ASSERT_OK_AND_ASSIGN(const std::vector<Tensor> results, RunOnce({variance, exact}, in.feeds));
      EXPECT_LT(ErrorOf(results[0], results[1]), 1e-4);
    }
  }
}

TEST(FastKernels, ProductsWithBiasResidualAndRelu) {
  constexpr int64_t kShapes[][3] = {{1, 10, 84},   {1, 70, 300},   {2, 33, 5},   {7, 16, 16},
                                    {64, 10, 128}, {13, 300, 270}, {200, 3, 40}, {800, 40, 30},
                                    {5, 7, 4200},  {790, 40, 530}};
  for (const auto& s : kShapes) {
    for (const bool transposed : {false, true}) {
      SCOPED_TRACE(Text(testing::PrintToString(s), transposed ? " transposed" : ""));
      const Model model = [&](Operands& in) {
        const Var x = in.Fed({s[0], s[2]}),
                  weight = in.Weight(transposed ? Ints{s[1], s[2]} : Ints{s[2], s[1]});
        const Var y = Matmul(x, weight, {.transpose_b = transposed}) + in.Weight({s[1]});
        return Relu(y + in.Fed({s[0], s[1]}));
      };
      Check(model);
      EXPECT_THAT(Check(model, Phase::kInference), testing::ElementsAre("matmul"));
    }
  }
}

TEST(FastKernels, RowKernels) {
  for (const Ints& dims : {Ints{1, 8}, {3, 9}, {70, 16}, {5, 77}, {130, 300}, {2, 2500}}) {
    SCOPED_TRACE(ToString(dims));
    for (const bool centered : {false, true}) {
      const Names kernels = Check([&](Operands& in) {
        const Var rows = Transpose(in.Fed({2, dims[0], dims[1]}, 3), {1, 0, 2});
        return in.builder.Op("layer_norm", {rows, in.Weight({dims[1]}), in.Weight({dims[1]})},
                             {{"centered", centered}});
      });
      for (const char* kernel : {"layer_norm", "layer_norm_grad"})
        EXPECT_EQ(std::ranges::count(kernels, kernel), centered ? 1 : 0);
    }
    EXPECT_THAT(Check([&](Operands& in) { return Softmax(in.Fed(dims) * 9); }),
                Contains("softmax"));
    for (const char* form : {"none", "tanh"})
      EXPECT_THAT(Check([&](Operands& in) { return Gelu(in.Fed(dims) * 7, {form}); }),
                  Contains("gelu"));
    EXPECT_THAT(Check([&](Operands& in) {
                  const Var labels =
                      Remainder(Iota(in.builder, {dims[0]}, 0) * 5 + 3, dims[1] + 1) -
                      1;  // Some are ignored.
                  return in.builder.Op("softmax_cross_entropy", {in.Fed(dims) * 9, labels});
                }),
                IsSupersetOf({"cross_entropy", "cross_entropy_grad"}));
  }
}

TEST(FastKernels, AttentionWithEveryMaskAndDropout) {
  // Heads, queries, keys, features, and the values' features.
  constexpr int64_t kShapes[][5] = {{1, 1, 1, 1, 1},      {2, 5, 9, 3, 7},     {3, 16, 16, 16, 32},
                                    {1, 140, 77, 20, 20}, {2, 70, 150, 40, 8}, {1, 1100, 20, 4, 4}};
  for (const auto& s : kShapes) {
    for (int variant = 0; variant < 6; ++variant) {
      SCOPED_TRACE(Text(testing::PrintToString(s), " variant ", variant));
      EXPECT_THAT(
          Check([&](Operands& in) {
            const auto heads = [&](int64_t length, int64_t width) {
              return Transpose(in.Fed({2, length, s[0], width}), {0, 2, 1, 3});
            };
            const Var query = heads(s[1], s[3]), key = heads(s[2], s[3]), value = heads(s[2], s[4]);
            AttentionOptions options{.causal = variant % 2 == 1};
            options.dropout = variant >= 4 ? 0.3 : 0;
            // Either some keys are hidden, or all the keys of some queries.
            if (variant >= 2 && variant <= 4)
              options.mask = in.builder.Constant(in.Next(
                                 variant % 2 == 0 ? Ints{2, 1, 1, s[2]} : Ints{s[1], 1}, 0)) > -0.5;
            return ScaledDotProductAttention(query, key, value, options);
          }),
          IsSupersetOf({"attention", "attention_grad"}));
    }
  }
}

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

TEST(FastKernels, ANanReachesTheResultThroughEveryFusedRelu) {
  for (const Phase phase : {Phase::kTraining, Phase::kInference}) {
    for (const int64_t groups : {1, 32}) {
      Case net(
          [&](Operands& in) {
            return Relu(in.Conv(Relu(in.Normalized(in.Conv(in.Fed({2, 4, 12, 12}), 32, 1))), 32, 3,
                                1, groups));
          },
          DType::kFloat32, phase);
      net.operands.feeds["x0"].mutable_data<float>()[0] = NAN;
      EXPECT_TRUE(std::isnan(net.Run({})[0].At(0)));
    }
  }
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
