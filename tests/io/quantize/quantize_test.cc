#include "scull/io/quantize/quantize.h"

#include <algorithm>
#include <numeric>

#include "scull/estimator/estimator.h"
#include "scull/estimator/trainer.h"
#include "scull/io/in_memory_dataset.h"
#include "scull/operators/operators.h"
#include "scull/operators/simulate_int8.h"
#include "scull/tests/support/programs.h"
#include "scull/tests/support/temp_dir.h"

namespace scull {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

// A stem, a residual block, a depthwise layer with ReLU6, and two products on sequences.
Var Network(Var x) {
  x = Conv2D("stem", x, {.channels = 16, .kernel = 3, .padding = 1});
  x = MaxPool2D(Relu(BatchNorm("stem.norm", x)), {.kernel = 2});
  const Var inner = Conv2D("block", x, {.channels = 16, .kernel = 3, .padding = 1, .bias = false});
  x = Relu(BatchNorm("block.norm", inner) + x);
  x = Clamp(DepthwiseConv2D("depthwise", x, {.kernel = 3, .padding = 1}), {0, 6});
  x = Relu(Linear("mix", Reshape(x, {x.dim(0), 16, 16}), {.units = 8}));
  return Linear("head", Flatten(x), {.units = 3});
}

ModelFunction Classifier(const std::optional<SimulateInt8Options>& simulation = {}) {
  return [simulation](const Features& in, Mode mode) {
    const auto simulated = [&] {
      const auto guard = SimulateInt8(in.builder(), *simulation);
      return Network(in["x"]);
    };
    const Var logits = simulation ? simulated() : Network(in["x"]);
    ModelSpec spec{.predictions = {{"logits", logits}}};
    if (mode == Mode::kPredict) return spec;
    spec.loss = SoftmaxCrossEntropy(logits, in["label"]);
    if (mode == Mode::kTrain) Minimize(spec.loss, Adam({.learning_rate = 0.003}));
    return spec;
  };
}

// The label is the channel that is brighter than the others.
TensorMap Rows(int64_t count, uint32_t seed) {
  Tensor x = RandomTensor({count, 3, 8, 8}, seed);
  Ints labels(count);
  for (int64_t row = 0; row < count; ++row) {
    labels[row] = row % 3;
    for (float& value : x.mutable_data<float>().subspan((row * 3 + row % 3) * 64, 64))
      value += 0.5F;
  }
  return {{"x", x}, {"label", *Tensor::FromValues({count}, labels)}};
}

absl::StatusOr<InferenceModel> Trained(const ModelFunction& model) {
  SCULL_ASSIGN_OR_RETURN(Trainer trainer, Trainer::Create(model, Rows(12, 0)));
  for (uint32_t step = 0; step < 40; ++step)
    SCULL_RETURN_IF_ERROR(trainer.Step(Rows(12, step)).status());
  return trainer.ToInferenceModel();
}

Tensor Logits(const InferenceModel& model, const TensorMap& rows,
              const ExecutorOptions& options = {}) {
  return Predictor::Create(model, {options})->Predict(rows).value().at("logits");
}

double RelativeError(const Tensor& got, const Tensor& exact) {
  double error = 0, size = 0;
  for (int64_t i = 0; i < exact.size(); ++i) {
    error += std::pow(got.At(i) - exact.At(i), 2);
    size += std::pow(exact.At(i), 2);
  }
  return std::sqrt(error / size);
}

std::vector<std::string> Kernels(const InferenceModel& model, const TensorMap& rows) {
  std::vector<std::string> kernels;
  const PlanSummary plan = Predictor::Create(model)->Compile(rows).value();
  for (const StepSummary& step : plan.steps) kernels.push_back(step.kernel);
  return kernels;
}

class QuantizeTest : public testing::Test {
 protected:
  const InferenceModel model_ = Trained(Classifier()).value();
  const std::vector<TensorMap> batches_ = {Rows(20, 100), Rows(7, 101)};
  const QuantizationProfile profile_ = ProfileModel(model_, batches_).value();
  const TensorMap rows_ = Rows(30, 200);
};

TEST_F(QuantizeTest, EveryMethodStaysCloseToTheFloatModel) {
  for (const RangeMethod method :
       {RangeMethod::kMinMax, RangeMethod::kPercentile, RangeMethod::kKl}) {
    ASSERT_OK_AND_ASSIGN(const QuantizedModel int8, QuantizeModel(model_, profile_, {{method}}));
    const double error = RelativeError(Logits(int8.model, rows_), Logits(model_, rows_));
    EXPECT_LT(error, 0.02);
    EXPECT_GT(error, 1e-4);
    for (const auto& [name, weight] : int8.model.weights)
      EXPECT_TRUE(weight.dtype() == DType::kInt8 || weight.rank() == 1) << name;
  }
}

TEST_F(QuantizeTest, ANanInTheInputIsRefusedInsteadOfRounded) {
  ASSERT_OK_AND_ASSIGN(const QuantizedModel int8, QuantizeModel(model_, profile_));
  TensorMap rows = Rows(3, 1);
  rows.at("x").mutable_data<float>().back() = NAN;
  EXPECT_ERROR(Predictor::Create(int8.model)->Predict(rows), "'x' holds a NaN", "int8");
  EXPECT_OK(Predictor::Create(model_)->Predict(rows));
}

TEST_F(QuantizeTest, BytesGoFromKernelToKernel) {
  ASSERT_OK_AND_ASSIGN(const QuantizedModel int8, QuantizeModel(model_, profile_));
  // The first map rounds the input, and the second lays the images out as sequences.
  EXPECT_THAT(Kernels(int8.model, rows_),
              ElementsAre("map", "int8_conv", "int8_max_pool", "int8_conv", "int8_conv", "map",
                          "int8_conv", "int8_conv"));
}

// A value that lies at a half may round either way, so a few levels differ by one.
TEST_F(QuantizeTest, TheKernelsAgreeWithTheOpsInFloatAndRepeatOnAnyThreadsOrBatch) {
  ASSERT_OK_AND_ASSIGN(const QuantizedModel int8, QuantizeModel(model_, profile_));
  const Tensor logits = Logits(int8.model, rows_, {.threads = 1});
  for (const auto& [name, passes] : PassVariants())
    EXPECT_LT(RelativeError(Logits(int8.model, rows_, {.passes = passes}), logits), 5e-4) << name;
  EXPECT_EQ(Logits(int8.model, rows_, {.threads = 5}), logits);
  EXPECT_EQ(Logits(int8.model, {{"x", *rows_.at("x").Rows(3, 4)}}), *logits.Rows(3, 4));
  EXPECT_EQ(Logits(int8.model, {{"x", *rows_.at("x").Rows(0, 0)}}).dims(), (Ints{0, 3}));
}

TEST_F(QuantizeTest, TheProfileHoldsTheInputsRangeAndHistogram) {
  std::vector<double> x = ValuesOf(batches_[0].at("x"));
  std::ranges::copy(ValuesOf(batches_[1].at("x")), std::back_inserter(x));
  const ValueProfile& stem = profile_.layers.at("stem");
  EXPECT_EQ(profile_.rows, 27);
  EXPECT_EQ(stem.range.min, std::ranges::min(x));
  EXPECT_EQ(stem.range.max, std::ranges::max(x));
  const double middle = (stem.range.min + stem.range.max) / 2;
  EXPECT_EQ(std::accumulate(stem.histogram.begin(), stem.histogram.begin() + 1024, int64_t{0}),
            std::ranges::count_if(x, [&](double value) { return value < middle; }));
}

TEST_F(QuantizeTest, ASavedProfileGivesTheSameModelAndADamagedOneIsRefused) {
  const TempDir dir;
  ASSERT_OK(SaveProfile(dir.Path("p.json"), profile_));
  ASSERT_OK_AND_ASSIGN(const QuantizationProfile read, LoadProfile(dir.Path("p.json")));
  EXPECT_EQ(QuantizeModel(model_, read)->model.program.fingerprint(),
            QuantizeModel(model_, profile_)->model.program.fingerprint());
  const std::string text = FileContents(dir.Path("p.json"));
  const auto changed = [&](const std::string& from, const std::string& to) {
    return LoadProfile(
        dir.Write("bad.json", std::string(text).replace(text.find(from), from.size(), to)));
  };
  EXPECT_ERROR(LoadProfile(dir.Write("bad.json", text.substr(0, 500))), "bad.json",
               "not valid JSON");
  EXPECT_ERROR(LoadProfile(dir.Write("bad.json", "[]")), "not a quantisation profile");
  EXPECT_ERROR(changed("\"version\":1", "\"version\":2"), "version 1");
  EXPECT_ERROR(changed("\"max\":", "\"max\":-"), "layer 'block'", "must hold 0");
  EXPECT_ERROR(changed("\"histogram\":[", "\"histogram\":[-1,"), "counts");
}

TEST_F(QuantizeTest, TheLayerWithAnOutlierHasTheMostErrorAndCanStayInFloat) {
  QuantizationProfile spoilt = profile_;
  spoilt.layers.at("mix").range.max *= 40;
  ASSERT_OK_AND_ASSIGN(const QuantizedModel all, QuantizeModel(model_, spoilt, {}, batches_));
  EXPECT_EQ(std::ranges::max(all.layers, {}, &QuantizedLayer::error).name, "mix");
  ASSERT_OK_AND_ASSIGN(const QuantizedModel most,
                       QuantizeModel(model_, spoilt, {.keep_float = {"mi*"}}));
  EXPECT_THAT(most.float_layers, ElementsAre("mix"));
  EXPECT_EQ(most.model.weights.at("mix.weight"), model_.weights.at("mix.weight"));
  const Tensor exact = Logits(model_, rows_);
  EXPECT_LT(RelativeError(Logits(most.model, rows_), exact),
            RelativeError(Logits(all.model, rows_), exact) / 3);
}

TEST_F(QuantizeTest, ADeadChannelsBiasStillFitsAnInt32) {
  InferenceModel dead = model_;
  dead.weights.at("stem.norm.weight").mutable_data<float>()[0] = 1e-9F;
  dead.weights.at("stem.norm.bias").mutable_data<float>()[0] = 0.5F;
  ASSERT_OK_AND_ASSIGN(const QuantizedModel int8,
                       QuantizeModel(dead, *ProfileModel(dead, batches_)));
  const double input_step = (int8.layers[0].input.max - int8.layers[0].input.min) / 255;
  EXPECT_LT(int8.model.weights.at("stem.int8.bias").At(0) / input_step /
                int8.model.weights.at("stem.int8.scale").At(0),
            INT32_MAX);
  EXPECT_LT(RelativeError(Logits(int8.model, rows_), Logits(dead, rows_)), 0.02);
}

TEST_F(QuantizeTest, BadRequestsAreRefusedByName) {
  EXPECT_ERROR(QuantizeModel(model_, {}), "needs calibration data");
  EXPECT_ERROR(QuantizeModel(model_, profile_, {.keep_float = {"haed"}}), "'haed'", "'head'");
  EXPECT_ERROR(QuantizeModel(model_, profile_, {.keep_float = {"*"}}), "every layer");
  EXPECT_ERROR(QuantizeModel(model_, profile_, {{.percentile = 0}}), "percentile");
  EXPECT_ERROR(QuantizeModel(QuantizeModel(model_, profile_)->model, profile_), "in int8 already");
  InferenceModel other = model_;
  other.weights.at("head.bias").mutable_data<float>()[0] += 1;
  EXPECT_ERROR(QuantizeModel(other, profile_), "another model");
  EXPECT_ERROR(ProfileModel(model_, {}), "no rows");
  TensorMap broken = rows_;
  broken.at("x").mutable_data<float>()[5] = NAN;
  EXPECT_ERROR(ProfileModel(model_, {broken}), "'stem'", "NaN");
}

TEST_F(QuantizeTest, TheEstimatorEvaluatesTheInt8ModelItself) {
  ASSERT_OK_AND_ASSIGN(const QuantizedModel int8, QuantizeModel(model_, profile_));
  ASSERT_OK_AND_ASSIGN(const auto data, InMemoryDataset::FromTensors(rows_));
  const Estimator estimator(Classifier(), {});
  ASSERT_OK_AND_ASSIGN(const Evaluation evaluation, estimator.Evaluate(*data, int8.model));
  const Tensor logits = Logits(int8.model, rows_);
  double loss = 0;
  for (int64_t row = 0; row < 30; ++row) {
    const auto odds = [&](int64_t label) { return std::exp(logits.At(3 * row + label)); };
    loss += std::log((odds(0) + odds(1) + odds(2)) / odds(row % 3)) / 30;
  }
  EXPECT_NEAR(evaluation.metrics.at("loss"), loss, 1e-6);
  EXPECT_GT(std::abs(estimator.Evaluate(*data, model_)->metrics.at("loss") - loss), 1e-5);
}

TEST(SimulateInt8Test, TrainingEndsInAnInt8ModelWithTheSameOutputs) {
  ASSERT_OK_AND_ASSIGN(const InferenceModel model, Trained(Classifier(SimulateInt8Options())));
  ASSERT_OK_AND_ASSIGN(const QuantizedModel int8, QuantizeModel(model, {}));
  EXPECT_THAT(int8.float_layers, IsEmpty());
  EXPECT_EQ(std::ranges::count(int8.layers, true, &QuantizedLayer::was_trained), 5);
  const TensorMap rows = Rows(30, 200);
  const Tensor logits = Logits(int8.model, rows);
  EXPECT_LT(RelativeError(logits, Logits(model, rows)), 5e-4);
  for (int64_t row = 0; row < 30; ++row)
    EXPECT_GT(logits.At(3 * row + row % 3), logits.At(3 * row + (row + 1) % 3));

  ASSERT_OK_AND_ASSIGN(const InferenceModel plain, Trained(Classifier()));
  EXPECT_EQ(Kernels(int8.model, rows),
            Kernels(QuantizeModel(plain, *ProfileModel(plain, {rows}))->model, rows));
}

TEST(SimulateInt8Test, ChosenLayersStayInFloat) {
  ASSERT_OK_AND_ASSIGN(const InferenceModel model,
                       Trained(Classifier(SimulateInt8Options{{"stem"}})));
  EXPECT_THAT(QuantizeModel(model, {})->float_layers, ElementsAre("stem"));
  EXPECT_ERROR(Trained(Classifier(SimulateInt8Options{{"stme"}})), "'stme' matches no layer");
}

// Its three projections are parts of one weight.
TEST(SimulateInt8Test, AttentionsProjectionsAreRoundedAndRunOnBytes) {
  const ModelFunction attends = [](const Features& in, Mode mode) {
    const auto rounding = SimulateInt8(in.builder());
    const Var x = Reshape(in["x"], {in["x"].dim(0), 24, 8});
    const Var logits =
        Linear("head", Flatten(MultiHeadAttention("attention", x, {.heads = 2})), {.units = 3});
    if (mode == Mode::kTrain) Minimize(SoftmaxCrossEntropy(logits, in["label"]), Adam());
    return ModelSpec{{{"logits", logits}},
                     mode == Mode::kPredict ? Var() : SoftmaxCrossEntropy(logits, in["label"])};
  };
  ASSERT_OK_AND_ASSIGN(const InferenceModel model, Trained(attends));
  EXPECT_EQ(std::ranges::count(Kernels(QuantizeModel(model, {})->model, Rows(2, 0)), "int8_conv"),
            5);
  EXPECT_EQ(
      QuantizeModel(model, {}, {.keep_float = {"attention.in_proj_weight"}})->float_layers.size(),
      3);
}

// As ONNX's MatMul of sequences is built.
TEST(JoinInt8Test, AViewMayStandBetweenDequantisingAndTheProduct) {
  Builder builder(StandardOps());
  const Var levels = builder.Input("x", DType::kUInt8, {2, 1, 2});
  const Var x = builder.Op("dequantize", {levels, builder.Scalar(0.5)}, {{"zero_point", 1}});
  const Var weights = builder.Op(
      "dequantize",
      {builder.Constant(*Tensor::FromValues<int8_t>({2, 1}, {3, -4})), builder.Scalar(2)});
  const Var y = Matmul(Reshape(x, {2, 2}), weights);
  const TensorMap feeds = {{"x", *Tensor::FromValues<uint8_t>({2, 1, 2}, {2, 3, 0, 1})}};
  EXPECT_EQ(RunOnce({y}, feeds)->at(0), Floats({2, 1}, {-5, -3}));
  EXPECT_EQ(Executor().Compile(builder.Build()->main, feeds, {y.name()})->steps.back().kernel,
            "int8_conv");
}

TEST(ChooseRangeTest, PercentileAndKlCutOffAnOutlier) {
  // A bell that is 100 bins wide around 0, and one value far above it.
  ValueProfile profile{{-512, 1536}, Ints(2048)};
  for (int bin = 0; bin < 1024; ++bin)
    profile.histogram[bin] = std::llround(1e5 * std::exp(-std::pow((bin - 511.5) / 100, 2) / 2));
  profile.histogram.back() = 1;
  EXPECT_EQ(ChooseRange(profile, {RangeMethod::kMinMax}).max, 1536);
  EXPECT_EQ(ChooseRange(profile, {RangeMethod::kPercentile, 100}).max, 1536);
  const ValueRange most =
      ChooseRange(profile, {RangeMethod::kPercentile, 95.45});  // Two deviations.
  EXPECT_NEAR(most.min, -200, 1.5);
  EXPECT_NEAR(most.max, 200, 1.5);
  const ValueRange kl = ChooseRange(profile, {RangeMethod::kKl});
  EXPECT_THAT(kl.max, testing::AllOf(testing::Gt(300), testing::Lt(520)));
  EXPECT_THAT(kl.min, testing::Lt(-300));
}

}  // namespace
}  // namespace scull
