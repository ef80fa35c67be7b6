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
    return {DoublesOf(results.at("y0")), DoublesOf(results.at("y1"))};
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

TEST(IndexTest, EveryLayerThatReadsIndicesChecksThem) {
  using Layer = Var (*)(const Var& x, const Var& index);
  for (const Layer layer :
       std::vector<Layer>{[](const Var& x, const Var& index) { return GatherElements(x, index); },
                          [](const Var& x, const Var& index) { return Scatter(x, index, x); },
                          [](const Var& x, const Var& index) { return x * OneHot(index, {2}); }}) {
    Expression e;
    const Var y = layer(e.builder().Parameter("x", {2}, NormalInit()), e.Feed({2}, {1, 2}));
    EXPECT_ERROR(e.RefusedStep(ReduceSum(y)), " 2 is not", "[0, 2)", "row 1");
  }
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

TEST(LossTest, NoLossBroadcasts) {
  for (const auto& [name, entry] : StandardCatalogue().losses.entries()) {
    // These take embeddings; retrieval_losses_test.cc tries their shapes.
    if (name == "cosine" || name == "in_batch" || name == "triplet") continue;
    const auto loss = entry.instantiate().call;
    if (name == "ctc") {  // Its logits have a length too.
      EXPECT_REFUSED(loss({e.Ones({3, 5, 4}), e.Ones({1, 4})}), name, "[1, 4]", "expected [3,");
      continue;
    }
    EXPECT_REFUSED(loss({e.Ones({3, 4}), e.Ones({1, 4}), {}, e.Feed({3}, {0, 0, 0}, kInt64)}), name,
                   "[3, 4]", "[1, 4]");
  }
}

TEST(LossTest, LabelsAndProbabilitiesOutOfRangeAreRefusedWithTheirRow) {
  struct Case {
    const char* loss;
    Values predictions, labels;
    const char* message;
  };
  for (const Case& bad :
       {Case{"nll", {0, 0, 0, 0}, {0, 2}, "label 2 "},
        Case{"cross_entropy", {1, 0, 1, 0}, {0, -1}, "label -1 "},
        Case{"cross_entropy", {1, 0, -3, 4}, {0, 0}, "probability -3 "},
        Case{"softmax_cross_entropy", {0, 0, 0, 0}, {0, 1, -1, 2}, "label -1 "},
        Case{"kl_divergence", {0, 0, 0, 0}, {0, 1, -1, 2}, "probability -1 "},
        Case{"sigmoid_cross_entropy", {0, 0, 0, 0}, {0, 1, 2, 1}, "label 2 "},
        Case{"binary_cross_entropy", {0, 0, 0, 0}, {0, 1, NAN, 1}, "label nan "},
        Case{"binary_cross_entropy", {0, 1, 3, 0}, {0, 1, 1, 0}, "probability 3 "}}) {
    Expression e;
    const Var x = e.builder().Parameter("x", {2, 2}, TensorInit(TensorOf({2, 2}, bad.predictions)));
    const Var labels = e.Feed({2, std::ssize(bad.labels) / 2}, bad.labels);
    const Var loss = StandardCatalogue().losses.Instantiate(bad.loss)->call({x, labels});
    EXPECT_ERROR(e.RefusedStep(loss), bad.message, "row 1");
  }
}

TEST(LossTest, CertaintyAndIgnoredInfinitiesCostNothing) {
  struct Case {
    const char* loss;
    Values predictions, labels, gradient;
  };
  for (const Case& row :
       {Case{"nll", {-kInf, 0}, {0, 1}, {0, -1}}, Case{"nll", {-kInf, -kInf}, {-100}, {0, 0}},
        Case{"cross_entropy", {0, 1}, {0, 1}, {0, -1}},
        Case{"cross_entropy", {-kInf, NAN}, {-100}, {0, 0}},
        Case{"kl_divergence", {-kInf, 0}, {0, 1}, {0, -0.5}},
        Case{"sigmoid_cross_entropy", {-kInf, kInf}, {0, 1}, {0, 0}},
        Case{"sigmoid_cross_entropy", {-kInf, NAN}, {-100, -100}, {0, 0}},
        Case{"binary_cross_entropy", {0, 1}, {0, 1}, {0.5, -0.5}},
        Case{"binary_cross_entropy", {-kInf, 1}, {-100, 1}, {0, -1}}}) {
    SCOPED_TRACE(row.loss);
    Expression e;
    const Var x = e.Feed({1, 2}, row.predictions);
    const Var labels = e.Feed({1, std::ssize(row.labels)}, row.labels);
    const auto [loss, dx] =
        e.ValueAndGradient(StandardCatalogue().losses.Instantiate(row.loss)->call({x, labels}));
    EXPECT_THAT(loss, ElementsAre(0));
    EXPECT_EQ(dx, row.gradient);
  }
}

TEST(LossTest, AProbabilityOfZeroForTheAnswerCostsAHundredAndIsStillTrained) {
  Expression e;
  const Var x = e.Feed({2}, {0, 1}, kFloat64);
  const auto [loss, dx] = e.ValueAndGradient(BinaryCrossEntropy(x, e.Feed({2}, {1, 0}), {"none"}));
  EXPECT_THAT(loss, Each(100));
  EXPECT_THAT(dx, ElementsAre(-1e12, 1e12));
}

TEST(FakeQuantTest, TheFirstBatchSetsTheRangeAndUntilThenNothingIsRounded) {
  for (const bool frozen : {false, true}) {
    Builder builder(StandardOps());
    if (frozen) builder.Freeze({"q.*"});
    AddResults(builder, {FakeQuant("q", builder.Input("x", kFloat32, {"n"}), {.bits = 2})});
    ASSERT_OK_AND_ASSIGN(const TensorMap results,
                         Results(builder, {{"x", TensorOf({3}, {-1, 0.75, 2})}}));
    EXPECT_THAT(DoublesOf(results.at("y0")), ElementsAre(-1, frozen ? 0.75 : 1, 2));
    EXPECT_EQ(results.at("next.q.max").At(0), frozen ? 0 : 2);
  }
}

TEST(SliceTest, ShiftedRangesOfASymbolicAxisHaveOneShape) {
  Builder builder(StandardOps());
  const Var x = builder.Input("x", kFloat32, {"n", "t"});
  EXPECT_EQ(Slice(x, {.start = 1}).shape(), Slice(x, {.end = -1}).shape());
  AddResults(builder, {Slice(x, {.end = 3})});
  EXPECT_ERROR(Results(builder, {{"x", TensorOf({1, 2}, {1, 2})}}), "3 positions", "size is 2");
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
  EXPECT_THAT(DoublesOf(Results(builder, {{"x", x}}).value().at("y0")), ElementsAre(1, 2, 0));
}

TEST(ReductionTest, StdOfAnAllZeroRowOrOfOneValueIsZeroWithAZeroGradient) {
  Expression e, single;
  const auto [y, dx] =
      e.ValueAndGradient(ReduceStd(e.Feed({2, 3}, {0, 0, 0, 1, 2, 3}), {.axes = {1}}));
  EXPECT_THAT(y, ElementsAre(0, 1));
  EXPECT_THAT(dx, ElementsAre(0, 0, 0, -0.5, 0, 0.5));
  EXPECT_EQ(single.ValueAndGradient(ReduceStd(single.Feed({1}, {5}))),
            std::pair(Values{0}, Values{0}));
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

TEST(BadOptionTest, SmallLayersNameTheValueAndWhatWasExpected) {
  const Ints dims = {2, 3};
  EXPECT_REFUSED(Gelu(e.Ones(dims), {"fast"}), "'fast'", "none or tanh");
  EXPECT_REFUSED(Clamp(e.Ones(dims), {2, 1}), "max is 1", "no less than min");
  EXPECT_REFUSED(Scale(e.Feed({1}, {1}, kUInt8), {0.5}), "0.5", "uint8");
  EXPECT_REFUSED(Compare(e.Ones(dims), {}, {"gt", 0}), "relation is gt", "greater");
  EXPECT_REFUSED(IndexFill(e.Ones(dims), {.indices = {3}}), "index is 3", "size 3");
  EXPECT_REFUSED(MaskedFill(e.Ones({3}), e.Ones(dims)), "[2, 3]", "[3]");
  EXPECT_REFUSED(GatherElements(e.Ones(dims), e.Ones({2, 4})), "[2, 4]", "[2, 3]");
  EXPECT_REFUSED(TopK(e.Ones(dims), {4}), "k is 4", "1 to 3");
  EXPECT_REFUSED(Pad(e.Ones(dims), {.padding = 3, .mode = "reflect"}), "padding is 3",
                 "less than 3");
  EXPECT_REFUSED(Roll(e.Ones(dims), {{1, 2}}), "shifts is [1, 2]", "one for each");
  EXPECT_REFUSED(RandomChoice({e.Ones(dims)}, {{0.0}}), "weights is 0", "more than 0");
  EXPECT_REFUSED(FakeQuant("q", e.Ones(dims), {.bits = 1}), "'q'", "bits is 1", "2 to 16");
  EXPECT_REFUSED(TensorLayer("t", e.builder(), {dims, {1, 2}}), "'t'", "values is 2", "[2, 3]");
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
  EXPECT_REFUSED(train(e, RProp({.eta_plus = 1})), "eta_plus is 1", "more than 1");
  EXPECT_REFUSED(train(e, Ranger({.k = 0})), "k is 0", "1 or more");
  EXPECT_REFUSED(train(e, Sgd({Warmup({-1, 5})})), "rate is -1", "0 or more");
  EXPECT_REFUSED(train(e, Sgd({ExponentialDecay({})})), "gamma is 0", "more than 0");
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
