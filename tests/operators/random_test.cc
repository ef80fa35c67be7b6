// Random layers and initializers. Chance alone would break a bound about once in a million seeds.
#include <cmath>

#include "scull/framework/transforms.h"
#include "scull/operators/catalogue.h"
#include "scull/operators/operators.h"
#include "scull/tests/operators/harness.h"
#include "scull/tests/support/matchers.h"

namespace scull {
namespace {

using Values = std::vector<double>;

// Kolmogorov and Smirnov's test, at a level of about one in a million.
void ExpectDistribution(Values values, const std::function<double(double)>& share_below) {
  std::ranges::sort(values);
  const auto count = static_cast<double>(values.size());
  double distance = 0, seen = 0;
  for (const double x : values)
    distance = std::max(distance, std::abs(share_below(x) - ++seen / count));
  EXPECT_LT(distance, 2.7 / std::sqrt(count));
}

void ExpectUniform(const Values& values, double low, double high) {
  EXPECT_GE(std::ranges::min(values), static_cast<float>(low));
  EXPECT_LE(std::ranges::max(values), static_cast<float>(high));
  ExpectDistribution(values, [&](double x) { return (x - low) / (high - low); });
}

void ExpectNormal(const Values& values, double mean, double stddev) {
  ExpectDistribution(values,
                     [&](double x) { return std::erfc((mean - x) / stddev / std::sqrt(2)) / 2; });
}

// A filter with a fan-in of 50 * 6 and a fan-out of 200 * 6.
Values Draw(const Initializer& initializer, int64_t seed = 0) {
  Builder builder(StandardOps(), {.seed = seed});
  builder.Parameter("w", {200, 50, 2, 3}, initializer);
  return DoublesOf(FirstState(builder).value().at("w"));
}

TEST(ConstantInitStatistics, EveryElementHasTheValue) {
  EXPECT_THAT(Draw(ConstantInit(-1.5)), testing::Each(-1.5));
}

TEST(UniformInitStatistics, FillsItsRangeEvenly) { ExpectUniform(Draw(UniformInit({2, 5})), 2, 5); }

TEST(NormalInitStatistics, HasItsMeanAndSpread) { ExpectNormal(Draw(NormalInit({3, 2})), 3, 2); }

TEST(XavierInitStatistics, ScalesByBothFans) {
  const double bound = std::sqrt(6.0 / 1500);
  ExpectUniform(Draw(XavierInit()), -bound, bound);
  ExpectNormal(Draw(XavierInit({.gain = 3, .normal = true})), 0, 3 * std::sqrt(2.0 / 1500));
}

TEST(KaimingInitStatistics, ScalesByOneFan) {
  const double bound = std::sqrt(6.0 / 300);
  ExpectUniform(Draw(KaimingInit()), -bound, bound);
  ExpectNormal(Draw(KaimingInit({.normal = true, .fan_out = true})), 0, std::sqrt(2.0 / 1200));
}

TEST(InitializerTest, LayersStartUniformWithinOneOverRootFanIn) {
  Builder builder(StandardOps());
  Linear("fc", builder.Input("x", DType::kFloat32, {"n", 16}), {.units = 3000});
  Conv2D("conv", builder.Input("image", DType::kFloat32, {"n", 8, 5, 5}),
         {.channels = 3000, .kernel = 2, .groups = 2});
  ASSERT_OK_AND_ASSIGN(const TensorMap state, FirstState(builder));
  for (const char* name : {"fc.weight", "fc.bias", "conv.weight", "conv.bias"}) {
    ExpectUniform(DoublesOf(state.at(name)), -0.25, 0.25);
  }
}

TEST(InitializerTest, ValuesDependOnlyOnTheSeedAndTheName) {
  const Values alone = Draw(NormalInit(), 7);
  EXPECT_NE(alone, Draw(NormalInit(), 8));
  Builder builder(StandardOps(), {.seed = 7});
  for (const char* name : {"earlier", "w"}) builder.Parameter(name, {200, 50, 2, 3}, NormalInit());
  ASSERT_OK_AND_ASSIGN(const TensorMap state, FirstState(builder));
  EXPECT_EQ(alone, DoublesOf(state.at("w")));
  EXPECT_NE(alone, DoublesOf(state.at("earlier")));
}

void ExpectShare(const Values& values, double value, double probability) {
  const auto count = static_cast<double>(values.size());
  EXPECT_NEAR(static_cast<double>(std::ranges::count(values, value)) / count, probability,
              5 * std::sqrt(probability * (1 - probability) / count));
}

// `layer` of inputs that hold 0, 1, 2... in every element. Expects each element's gradient to go
// to the input that it came from, and returns the elements of all the runs.
Values Mixed(const std::function<Var(const Vars&)>& layer, int inputs, int64_t size, int runs) {
  Builder builder(StandardOps());
  Vars in;
  NamedVars sources;
  TensorMap values = {{"dy0", TensorOf({size}, Values(size, 1))}};
  for (int i = 0; i < inputs; ++i) {
    sources[Text("x", i)] = in.emplace_back(builder.Input(Text("x", i), DType::kFloat32, {"n"}));
    values[Text("x", i)] = TensorOf({size}, Values(size, i));
  }
  AddResults(builder, {layer(in)}, sources);
  values.merge(FirstState(builder).value());
  const Program program = builder.Build()->main;
  Values all;
  for (int run = 0; run < runs; ++run) {
    const TensorMap results = Results(FastExecutor(), program, values).value();
    const Values y = DoublesOf(results.at("y0"));
    for (int i = 0; i < inputs; ++i) {
      Values chosen;
      for (const double source : y) chosen.push_back(source == i);
      EXPECT_EQ(DoublesOf(results.at(Text("d.x", i))), chosen);
    }
    all.insert(all.end(), y.begin(), y.end());
    for (const auto& [name, value] : results) {
      if (name.starts_with("next.")) values[name.substr(name.find('.') + 1)] = value;
    }
  }
  return all;
}

TEST(RandomChoiceStatistics, DrawsOneWholeInputByWeightAndTrainsOnlyIt) {
  const Values pairs =
      Mixed([](const Vars& in) { return RandomChoice(in, {{1, 0, 6, 3}}); }, 4, 2, 1000);
  Values draws;
  for (size_t i = 0; i < pairs.size(); i += 2)
    ASSERT_EQ(draws.emplace_back(pairs[i]), pairs[i + 1]);
  ExpectShare(draws, 0, 0.1);
  ExpectShare(draws, 1, 0);
  ExpectShare(draws, 2, 0.6);
}

TEST(RandomSelectStatistics, DrawsEachElementAndTrainsOnlyItsSource) {
  const auto layer = [](const Vars& in) { return RandomSelect(in[0], in[1], {0.3}); };
  ExpectShare(Mixed(layer, 2, 10'000, 1), 0, 0.3);
}

TEST(RandomTensorStatistics, HasItsDistributionAndARowForEachRowInBothModes) {
  Builder builder(StandardOps());
  const Var x = builder.Input("x", DType::kInt64, {"n", 100});
  AddResults(builder, {RandomTensor(x, {.mean = 3, .stddev = 2}),
                       RandomTensor(x, {.shape = {5, 30}, .distribution = "uniform", .low = -1})});
  TensorMap values = FirstState(builder).value();
  values["x"] = *Tensor::Zeros(DType::kInt64, {200, 100});
  for (const Program& program : {builder.Build()->main, *CloneForTest(builder.Build()->main)}) {
    ASSERT_OK_AND_ASSIGN(const TensorMap results, Results(FastExecutor(), program, values));
    EXPECT_EQ(results.at("y0").dims(), Ints({200, 100}));
    EXPECT_EQ(results.at("y1").dims(), Ints({200, 5, 30}));
    ExpectNormal(DoublesOf(results.at("y0")), 3, 2);
    ExpectUniform(DoublesOf(results.at("y1")), -1, 1);
  }
}

constexpr double kRate = 0.2;

// Two dropouts of ones. The first follows a pooling, which a device may store channels last.
class DropoutStatistics : public testing::Test {
 protected:
  static TensorMap Run(const ExecutorOptions& options = {}, int64_t seed = 0, int runs = 1) {
    Builder builder(StandardOps(), {.seed = seed});
    const Var x = builder.Input("x", DType::kFloat32, {"n", 20, 25, 25});
    AddResults(builder, {Dropout(MaxPool2D(x, {.kernel = 1}), kRate), Dropout(x, kRate)},
               {{"x", x}});
    const Tensor ones = TensorOf({8, 20, 25, 25}, Values(100'000, 1));
    TensorMap values = FirstState(builder).value(), results;
    values.insert({{"x", ones}, {"dy0", ones}, {"dy1", ones}});
    for (int run = 0; run < runs; ++run) {
      results = Results(Executor(options), builder.Build()->main, values).value();
      for (auto& [name, value] : values) {
        if (results.contains("next." + name)) value = results.at("next." + name);
      }
    }
    return results;
  }

  static void ExpectBothZero(const Tensor& a, const Tensor& b, double probability) {
    const auto count = static_cast<double>(a.size());
    double zeros = 0;
    for (int64_t i = 0; i < a.size(); ++i) zeros += a.At(i) == 0 && b.At(i) == 0;
    EXPECT_NEAR(zeros / count, probability, 5 * std::sqrt(probability * (1 - probability) / count));
  }
};

TEST_F(DropoutStatistics, ZeroesItsShareAndScalesTheRest) {
  const Tensor y = Run().at("y0");
  ExpectBothZero(y, y, kRate);
  EXPECT_TRUE(std::ranges::all_of(DoublesOf(y), [](double x) { return x == 0 || x == 1.25; }));
}

TEST_F(DropoutStatistics, MasksOfOtherRunsSeedsLayersAndRowsAreIndependent) {
  const TensorMap first = Run();
  const Tensor& y = first.at("y0");
  ExpectBothZero(y, Run({}, 0, 2).at("y0"), kRate * kRate);
  ExpectBothZero(y, Run({}, 1).at("y0"), kRate * kRate);
  ExpectBothZero(y, first.at("y1"), kRate * kRate);
  ExpectBothZero(*y.Rows(0, 4), *y.Rows(4, 8), kRate * kRate);
}

TEST_F(DropoutStatistics, BackwardUsesTheForwardMask) {
  const TensorMap results = Run();
  Values both = DoublesOf(results.at("y0"));
  for (int64_t i = 0; i < std::ssize(both); ++i) both[i] += results.at("y1").At(i);
  EXPECT_EQ(DoublesOf(results.at("d.x")), both);
}

TEST_F(DropoutStatistics, MaskIgnoresLayoutFusionAndThreads) {
  const TensorMap plain = Run({.threads = 1, .passes = {.channels_last = false, .fuse = false}});
  for (const int threads : {1, 2, 8}) EXPECT_TRUE(Run({.threads = threads}) == plain) << threads;
}

}  // namespace
}  // namespace scull
