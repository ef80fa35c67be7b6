// Mismatched shapes, bad labels and options, ties and infinities.
#include <cmath>

#include "scull/operators/catalogue.h"
#include "scull/operators/operators.h"
#include "scull/tests/operators/harness.h"
#include "scull/tests/support/matchers.h"

namespace scull {
namespace {

using enum DType;
using testing::Each;
using testing::ElementsAre;
using Values = std::vector<double>;

constexpr double kInf = INFINITY;

// Builds and runs small expressions, each in a program of its own.
class Expression {
 public:
  Var Feed(const Ints& dims, const Values& values, DType dtype = kFloat32) {
    const std::string name = Text("x", feeds_.size());
    feeds_[name] = TensorOf(dims, values, dtype);
    return builder_.Input(name, dtype, ToShape(dims));
  }
  Var Ones(const Ints& dims) { return Feed(dims, Values(ElementCount(dims), 1)); }

  // The value of `y`, and the gradient of its sum for the first feed.
  std::pair<Values, Values> ValueAndGradient(const Var& y) {
    AddResults(builder_, {y, Gradients(ReduceSum(y), {builder_.Find("x0")})[0]});
    const TensorMap results = Results(builder_, feeds_).value();
    return {ValuesOf(results.at("y0")), ValuesOf(results.at("y1"))};
  }
  Values Value(const Var& y) { return ValueAndGradient(y).first; }
  Values Gradient(const Var& y) { return ValueAndGradient(y).second; }

  // Takes a training step that must fail, and expects it to change no state.
  absl::Status RefusedStep(const Var& loss) {
    Minimize(loss, Adam());
    Scope scope(FirstState(builder_).value());
    const TensorMap before = *scope.GetAll();
    const absl::Status status =
        FastExecutor().Run(builder_.Build()->main, feeds_, {}, scope).status();
    EXPECT_TRUE(scope.GetAll().value() == before);
    return status;
  }

  Builder builder() const { return builder_; }

 private:
  Builder builder_{StandardOps()};
  TensorMap feeds_;
};

absl::Status BuildStatus(const std::function<void(Expression&)>& build) {
  Expression e;
  build(e);
  return e.builder().status();
}
#define EXPECT_REFUSED(expression, ...) \
  EXPECT_TRUE(IsErrorWith(BuildStatus([&](Expression& e) { expression; }), {__VA_ARGS__}))

TEST(LossShapeTest, ATrailingOneIsDroppedAndNotBroadcast) {
  for (const auto& [predicted, wanted] : {std::pair<Ints, Ints>{{3, 1}, {3}}, {{3}, {3, 1}}}) {
    Expression e;
    const Var x = e.Feed(predicted, {1, 2, 3});
    EXPECT_THAT(e.Value(MeanSquaredError(x, e.Feed(wanted, {1, 2, 6}))), ElementsAre(3));
  }
}

TEST(LossShapeTest, OtherMismatchesAreRefusedWithBothShapes) {
  EXPECT_REFUSED(MeanSquaredError(e.Ones({3, 3}), e.Ones({3})), "[3, 3]", "[3]");
  EXPECT_REFUSED(MeanSquaredError(e.Ones({3, 2}), e.Ones({3, 1})), "[3, 2]", "[3, 1]");
  EXPECT_REFUSED(MeanSquaredError(e.Ones({3, 1}), e.Ones({1, 3})), "[3, 1]", "[1, 3]");
  EXPECT_REFUSED(SoftmaxCrossEntropy(e.Ones({3, 4}), e.Ones({4})), "[3, 4]", "[4]");
}

TEST(LossShapeTest, SampleWeightsMustFitTheRowsOrTheElements) {
  for (const Ints& dims : {Ints{3}, Ints{3, 2}, Ints{6}, Ints{1, 2}}) {
    EXPECT_REFUSED(MeanSquaredError(e.Ones({2, 3}), e.Ones({2, 3}), {}, e.Ones(dims)),
                   "sample weights are " + Text(dims), "[2, 3]");
  }
  for (const Ints& dims : {Ints{2}, Ints{2, 1}}) {
    Expression e;
    const Var x = e.Feed({2, 2}, {2, 2, 3, 3});
    EXPECT_THAT(e.Value(MeanSquaredError(x, e.Ones({2, 2}), {}, e.Feed(dims, {2, 1}))),
                ElementsAre(2));
  }
}

TEST(IndexTest, ABadLabelNamesItsValueRangeAndRowAndChangesNoWeight) {
  struct Case {
    Values labels;
    DType dtype;
    const char* value;
    int64_t row;
  };
  for (const Case& bad :
       {Case{{1, 2, 3, 4, 5, 6, 7, 8, 9, 10}, kUInt8, "label 10 ", 9},
        Case{{0, -1, 3}, kInt64, "label -1 ", 1}, Case{{0, 1, 2.5}, kFloat32, "label 2.5 ", 2},
        Case{{NAN, 1}, kFloat64, "label nan ", 0}}) {
    Expression e;
    const int64_t rows = std::ssize(bad.labels);
    const Var logits = Linear("fc", e.Ones({rows, 2}), {.units = 10});
    const absl::Status status =
        e.RefusedStep(SoftmaxCrossEntropy(logits, e.Feed({rows}, bad.labels, bad.dtype)));
    EXPECT_ERROR(status, bad.value, "[0, 10)", Text("row ", bad.row));
    EXPECT_EQ(BatchRowOf(status), bad.row);
  }
}

TEST(IndexTest, AnIndexEqualToTheTableSizeIsRefused) {
  Expression e;
  const Var table = e.builder().Parameter("table", {5, 2}, NormalInit());
  const Var rows = Gather(table, e.Feed({3, 2}, {0, 4, 1, 5, 2, 3}, kInt32));
  EXPECT_ERROR(e.RefusedStep(ReduceSum(rows)), "index 5 ", "[0, 5)", "row 1");
}

TEST(IndexTest, GatherPicksWholeSlicesAndSumsTheGradientsOfRepeats) {
  Expression e;
  const Var table = e.Feed({2, 3}, {1, 2, 3, 4, 5, 6});
  const auto [y, dx] = e.ValueAndGradient(Gather(table, e.Feed({3}, {2, 0, 2}), {.axis = -1}));
  EXPECT_THAT(y, ElementsAre(3, 1, 3, 6, 4, 6));
  EXPECT_THAT(dx, ElementsAre(1, 0, 2, 1, 0, 2));
}

TEST(TieTest, GradientsOverTiesSumToTheIncomingOne) {
  Expression reduced, paired;
  EXPECT_THAT(reduced.Gradient(ReduceMax(reduced.Feed({3}, {2, 2, 1}))), ElementsAre(0.5, 0.5, 0));
  const Var x = paired.Feed({2}, {3, -1});
  EXPECT_THAT(paired.Gradient(Maximum(x, x)), ElementsAre(1, 1));
  for (const DType dtype : {kFloat32, kFloat64}) {
    Expression e;
    EXPECT_THAT(e.Gradient(MaxPool2D(e.Feed({1, 1, 2, 4}, Values(8, 7), dtype), {.kernel = 2})),
                ElementsAre(1, 0, 1, 0, 0, 0, 0, 0));
  }
}

TEST(CrossEntropyTest, AnImpossibleClassWithNoShareCostsNothing) {
  for (const bool soft : {true, false}) {
    Expression e;
    const Var logits = e.Feed({1, 2}, {-kInf, 0});
    const auto [loss, dx] = e.ValueAndGradient(
        SoftmaxCrossEntropy(logits, soft ? e.Feed({1, 2}, {0, 1}) : e.Feed({1}, {1}, kInt64)));
    EXPECT_THAT(loss, ElementsAre(0));
    EXPECT_THAT(dx, ElementsAre(0, 0));
  }
}

TEST(CrossEntropyTest, AnIgnoredRowOfInfinitiesGetsExactlyZero) {
  for (const double smoothing : {0.0, 0.5}) {
    Expression e;
    const Var logits = e.Feed({2, 2}, {-kInf, -kInf, 3, 3});
    const auto [loss, dx] = e.ValueAndGradient(SoftmaxCrossEntropy(
        logits, e.Feed({2}, {-100, 1}, kInt64), {.label_smoothing = smoothing}));
    EXPECT_NEAR(loss[0], std::log(2), 1e-6);
    const double error = (1 - smoothing) / 2;
    EXPECT_THAT(
        dx, ElementsAre(0, 0, testing::DoubleNear(error, 1e-6), testing::DoubleNear(-error, 1e-6)));
  }
}

TEST(CrossEntropyTest, AWeightOfZeroRemovesAnInfiniteLoss) {
  Expression e;
  const Var logits = e.Feed({2, 2}, {-kInf, 0, 3, 3});
  const auto [loss, dx] = e.ValueAndGradient(
      SoftmaxCrossEntropy(logits, e.Feed({2}, {0, 1}, kInt64), {.class_weights = {0, 1}}));
  EXPECT_NEAR(loss[0], std::log(2), 1e-6);
  EXPECT_THAT(dx, ElementsAre(0, 0, 0.5, -0.5));
}

TEST(CrossEntropyTest, WithEveryRowIgnoredTheLossAndGradientAreZero) {
  Expression e;
  const Var logits = e.Feed({2, 2}, {1, 2, -kInf, -kInf});
  const auto [loss, dx] =
      e.ValueAndGradient(SoftmaxCrossEntropy(logits, e.Feed({2}, {-100, -100}, kInt64),
                                             {.class_weights = {1, 2}, .label_smoothing = 0.1}));
  EXPECT_THAT(loss, ElementsAre(0));
  EXPECT_THAT(dx, Each(0));
}

TEST(WindowTest, CeilModeDropsAWindowThatStartsInThePadding) {
  Expression e;
  const Var row = e.Feed({1, 1, 1, 5}, {1, 2, 3, 4, 5});
  EXPECT_THAT(e.Value(MaxPool2D(row, {.kernel = {1, 2}, .padding = {0, 1}, .ceil_mode = true})),
              ElementsAre(1, 3, 5));
}

TEST(WindowTest, CeilModeKeepsAFirstWindowThatOverhangs) {
  Expression e;
  const Var row = e.Feed({1, 1, 1, 2}, {1, 2});
  EXPECT_THAT(e.Value(MaxPool2D(row, {.kernel = {1, 3}, .stride = 2, .ceil_mode = true})),
              ElementsAre(2));
}

TEST(WindowTest, SamePaddingPutsTheOddPadAtTheEndItNames) {
  for (const auto& [mode, sums] : {std::pair<std::string, Values>{"same", {111, 1100}},
                                   {"same_upper", {111, 1100}},
                                   {"same_lower", {11, 1110}}}) {
    Expression e;
    const ConvOptions options = {.channels = 1,
                                 .kernel = {1, 3},
                                 .stride = 2,
                                 .pad_mode = mode,
                                 .bias = false,
                                 .weight_init = ConstantInit(1)};
    EXPECT_EQ(e.Value(Conv2D("conv", e.Feed({1, 1, 1, 4}, {1, 10, 100, 1000}), options)), sums);
  }
}

TEST(ReductionTest, ArgMaxTakesTheFirstNanOrElseTheFirstLargest) {
  Builder builder(StandardOps());
  const Tensor x = TensorOf({3, 3}, {1, 5, 5, kInf, 0, NAN, -kInf, -kInf, -kInf});
  AddResults(builder, {ArgMax(builder.Input("x", kFloat32, {"n", 3}))});
  EXPECT_THAT(ValuesOf(Results(builder, {{"x", x}}).value().at("y0")), ElementsAre(1, 2, 0));
}

TEST(ReductionTest, MeanDividesByTheReducedSizes) {
  Expression whole, rows;
  EXPECT_THAT(whole.Value(ReduceMean(whole.Feed({2, 2}, {1, 3, 5, 7}))), ElementsAre(4));
  EXPECT_THAT(rows.Value(ReduceMean(rows.Feed({3, 2}, {1, 3, 5, 7, 0, 0}), {-1})),
              ElementsAre(2, 6, 0));
}

TEST(BadOptionTest, LayersNameThemselvesTheValueAndWhatWasExpected) {
  const Ints image = {1, 4, 5, 5};
  EXPECT_REFUSED(Linear("fc", e.Ones({2, 3}), {.units = -2}), "fc", "units is -2", "1 or more");
  EXPECT_REFUSED(Linear("fc", e.Feed({1}, {1}, kUInt8), {.units = 2}), "fc", "uint8", "floats");
  EXPECT_REFUSED(Conv2D("c1", e.Ones(image), {.kernel = 3}), "c1", "channels is 0", "1 or more");
  EXPECT_REFUSED(Conv2D("c1", e.Ones(image), {2, {1, 2, 3}}), "c1", "[1, 2, 3]", "one size or 2");
  EXPECT_REFUSED(Conv2D("c1", e.Ones(image), {2, 3, 0}), "c1", "stride [0, 0]", "from 1");
  EXPECT_REFUSED(Conv2D("c1", e.Ones(image), {2, 7}), "c1", "window of 7", "[1, 4, 5, 5]");
  EXPECT_REFUSED(Conv2D("c1", e.Ones({4, 5}), {2, 3}), "c1", "[4, 5]", "height, width");
  EXPECT_REFUSED(Conv2D("c1", e.Ones(image), {.channels = 3, .kernel = 3, .groups = 3}), "c1",
                 "groups is 3", "divisor of 4");
  EXPECT_REFUSED(MaxPool2D(e.Ones(image), {.kernel = 2, .pad_mode = "full"}), "max_pool", "'full'",
                 "same_upper");
  EXPECT_REFUSED(Dropout(e.Ones({2}), 1.5), "dropout", "rate is 1.5", "0 to 1");
  EXPECT_REFUSED(Softmax(e.Ones({2, 3}), {.axis = 2}), "softmax", "axis 2", "rank 2");
}

TEST(BadOptionTest, LossesNameTheValueAndWhatWasExpected) {
  EXPECT_REFUSED(MeanSquaredError(e.Ones({2}), e.Ones({2}), {"avg"}), "mse", "avg", "mean, sum");
  EXPECT_REFUSED(SoftmaxCrossEntropy(e.Ones({2, 3}), e.Ones({2}), {.class_weights = {1, 2}}),
                 "softmax_cross_entropy", "class_weights is 2", "expected 3");
  EXPECT_REFUSED(SoftmaxCrossEntropy(e.Ones({2, 3}), e.Ones({2}), {.label_smoothing = 2}),
                 "softmax_cross_entropy", "label_smoothing is 2", "0 to 1");
}

TEST(BadOptionTest, OptimizersAndSchedulesNameTheValueAndWhatWasExpected) {
  const auto train = [](Expression& e, const Optimizer& optimizer) {
    Minimize(e.builder().Parameter("w", {}, ConstantInit(1)), optimizer);
  };
  EXPECT_REFUSED(train(e, Sgd({-1})), "learning_rate is -1", "0 or more");
  EXPECT_REFUSED(train(e, Adam({.beta2 = 1})), "beta2 is 1", "below 1");
  EXPECT_REFUSED(train(e, Sgd({CosineDecay({})})), "total_steps is 0", "1 or more");
  EXPECT_REFUSED(train(e, Sgd({CosineDecay({kInf, 5})})), "rate is inf", "0 or more");
}

TEST(BadOptionTest, InitializersNameTheParameterTheValueAndWhatWasExpected) {
  const auto make = [](Expression& e, const Initializer& initializer) {
    Linear("fc", e.Ones({2, 3}), {.units = 2, .weight_init = initializer});
  };
  EXPECT_REFUSED(make(e, UniformInit({2, 1})), "fc.weight", "high is 1", "no less than low");
  EXPECT_REFUSED(make(e, NormalInit({0, kInf})), "fc.weight", "stddev is inf", "0 or more");
  EXPECT_REFUSED(make(e, NormalInit({NAN, 1})), "fc.weight", "mean is nan", "finite");
  EXPECT_REFUSED(make(e, XavierInit({-1})), "fc.weight", "gain is -1", "0 or more");
  EXPECT_REFUSED(make(e, KaimingInit({-1})), "fc.weight", "gain is -1", "0 or more");
}

// Whatever a config may say, a layer is built or refused under its own name.
TEST(BadOptionTest, NoLayerCrashesOnAnyInputsOrSizes) {
  for (const auto& [type, entry] : StandardCatalogue().layers.entries()) {
    for (const int64_t size : Ints{-1, 0, 2, INT64_MAX, INT64_MIN}) {
      const auto layer = entry.instantiate();
      for (const OptionField& field : layer.fields) {
        if (auto* const* number = std::get_if<int64_t*>(&field.value)) **number = size;
        if (auto* const* sizes = std::get_if<Sizes*>(&field.value)) **sizes = size;
        if (auto* const* list = std::get_if<Ints*>(&field.value)) **list = {size, size};
      }
      for (int inputs = 0; inputs < 4; ++inputs) {
        for (int rank = 0; rank < 6; ++rank) {
          SCOPED_TRACE(Text(type, " with sizes ", size, " on ", inputs, " inputs of rank ", rank));
          Expression e;
          const Vars outputs =
              layer.call({e.builder(), "mine", Vars(inputs, e.Ones(Ints(rank, 4)))});
          ASSERT_FALSE(outputs.empty());
          if (!outputs[0].ok()) {
            EXPECT_ERROR(e.builder().status(), "mine");
          }
        }
      }
    }
  }
}

}  // namespace
}  // namespace scull
