// Models as tf2onnx, skl2onnx and ONNX Runtime's optimiser write them.
#include <cmath>

#include "scull/tests/io/formats/onnx_runs.h"

namespace scull::onnx_runs {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;
using testing::Pointwise;
using testing::UnorderedElementsAreArray;
using Names = std::vector<std::string>;

constexpr char kMl[] = "domain: 'ai.onnx.ml' ", kRuntime[] = "domain: 'com.microsoft' ";

// state = state * w + x[time], while time < length. The weight and the length are carried too.
OnnxFile KerasLoop(const Dim& length, const std::string& step = "one") {
  OnnxFile file = OnnxFile()
                      .Input("x", {length, 1, 1})
                      .Weight("w", Filled({1, 1}, 0.5))
                      .Constant("first", Filled({1, 1}, 0))
                      .Constant("zero", Tensor::Scalar(int64_t{0}))
                      .Constant("one", Tensor::Scalar(int64_t{1}))
                      .Constant("two", Tensor::Scalar(int64_t{2}))
                      .Node("length = Size x")
                      .Node("starts = Less zero length")
                      .Node("end last same_length same_w y = Loop - starts zero first length w");
  onnx::Graph& body = AddBody(file, "body", {"turn", "goes", "time", "state", "limit", "factor"},
                              {"now = Gather x time", "kept = MatMul state factor",
                               "next = Add kept now", "later = Add time " + step},
                              {"goes_on", "later", "next", "limit", "factor", "next"});
  AddNode(*body.mutable_node(), "real_time = Cast later", CastTo(1));
  AddNode(*body.mutable_node(), "real_limit = Cast limit", CastTo(1));
  AddNode(*body.mutable_node(), "goes_on = Less real_time real_limit");
  file.graph().add_output()->set_name("y");
  return file;
}

TEST(KerasLoops, RunToTheirCountersLimitAndTrainTheWeightsThatTheyCarry) {
  const TensorMap inputs = {{"x", Floats({3, 1, 1}, {8, 2, 1})}};
  for (const Dim& length : {Dim(3), Dim("length")}) {
    ASSERT_OK_AND_ASSIGN(const ImportedModel model, Load(KerasLoop(length)));
    ASSERT_OK_AND_ASSIGN(const Tensor y, OutputOf(model, inputs, inputs));
    EXPECT_THAT(ValuesOf(y), ElementsAre(8, 6, 4));
    EXPECT_THAT(TrainedWeights(model), ElementsAre("w"));
  }
  EXPECT_EQ(OutputOf(Load(KerasLoop("length")), {{"x", Wavy({5, 1, 1})}}).value().size(), 5);
  EXPECT_ERROR(OutputOf(Load(KerasLoop(3, "two")), inputs, inputs), "nor a counter");
}

// A pipeline that ends in a classifier for two classes. `classes` is protobuf text.
OnnxFile ScikitLearnPipeline(const std::string& classes) {
  OnnxFile file = OnnxFile()
                      .Input("x", {"n", 2})
                      .Weight("w", Floats({2, 1}, {1, -1}))
                      .Weight("unity", Tensor::Scalar(1.0F))
                      .Weight("flat", List({-1}));
  EXPECT_TRUE(google::protobuf::TextFormat::MergeFromString("name: 'classes' dims: 2 " + classes,
                                                            file.graph().add_initializer()));
  file.Node("whole = Imputer x", kMl + Attribute("imputed_value_floats", "floats: [4, 3]") +
                                     Attribute("replaced_value_float", "f: nan"))
      .Node("scaled = Scaler whole",
            kMl + Attribute("offset", "floats: [1, 1]") + Attribute("scale", "floats: [1, 2]"))
      .Node("unit = Normalizer scaled", kMl + Attribute("norm", "s: 'L2'"))
      .Node("logit = MatMul unit w")
      .Node("p = Sigmoid logit")
      .Node("q = Sub unity p")
      .Node("both = Concat q p", Attribute("axis", "i: 1"))
      .Node("best = ArgMax both", Attribute("axis", "i: 1"))
      .Node("probabilities = ZipMap both", kMl)
      .Node("picked = ArrayFeatureExtractor classes best", kMl)
      .Node("label = Reshape picked flat");
  for (const char* name : {"label", "probabilities"}) file.graph().add_output()->set_name(name);
  return file;
}

TEST(ScikitLearnModels, GiveLabelsProbabilitiesAndClassNames) {
  // The rows become [0.6, 0.8] and [1, 0].
  const TensorMap inputs = {{"x", Floats({2, 2}, {NAN, 3, 6, 1})}};
  const double first = 1 / (1 + std::exp(0.2)), second = 1 / (1 + std::exp(-1));
  const std::tuple<std::string, Names, Tensor> cases[] = {
      {"data_type: 7 int64_data: [1, 7]", {"1", "7"}, List({1, 7})},
      {"data_type: 8 string_data: ['no', 'yes']", {"no", "yes"}, List({0, 1})}};
  for (const auto& [classes, names, labels] : cases) {
    ASSERT_OK_AND_ASSIGN(const ImportedModel imported, Load(ScikitLearnPipeline(classes)));
    EXPECT_THAT(TrainedWeights(imported), ElementsAre("w"));
    ASSERT_OK_AND_ASSIGN(const InferenceModel model, imported.ToInferenceModel());
    EXPECT_EQ(model.info.class_names, names);
    ASSERT_OK_AND_ASSIGN(const TensorMap outputs, Predictor::Create(model)->Predict(inputs));
    EXPECT_EQ(outputs.at("label"), labels);
    EXPECT_THAT(ValuesOf(outputs.at("probabilities")),
                Pointwise(DoubleNear(1e-6), {1 - first, first, 1 - second, second}));

    Builder builder(StandardOps());
    const Var logits = LogitsOf(imported(builder.Input("x", DType::kFloat32, {2, 2}), "both"));
    EXPECT_THAT(ValuesOf(RunOnce({logits}, inputs).value()[0]),
                Pointwise(DoubleNear(1e-6), {0.0, -0.2, 0.0, 1.0}));
  }
}

struct FusedCase {
  std::string line, attributes;
  // The first is fed, and the others are weights, all of which must train.
  std::vector<std::pair<std::string, Ints>> operands;
  // The last four elements of what ONNX Runtime 1.32 gives.
  std::vector<double> expected;
};

void ExpectAsInRuntime(OnnxFile file, const TensorMap& inputs, const Names& trained,
                       const std::vector<double>& expected) {
  ASSERT_OK_AND_ASSIGN(const ImportedModel model, Load(file));
  ASSERT_OK_AND_ASSIGN(const Tensor y, OutputOf(model, inputs, inputs));
  const std::vector<double> values = ValuesOf(y);
  EXPECT_THAT(std::vector<double>(values.end() - 4, values.end()),
              Pointwise(DoubleNear(2e-5), expected));
  EXPECT_THAT(TrainedWeights(model), UnorderedElementsAreArray(trained));
}

TEST(FusedOps, GiveWhatOnnxRuntimeGivesAndTrain) {
  const std::string yes = "i: 1";
  const std::vector<FusedCase> cases = {
      {"y = FusedConv x w b x",
       Attribute("activation", "s: 'Clip'") + Attribute("activation_params", "floats: [-1, 0.5]"),
       {{"x", {1, 2, 2, 2}}, {"w", {2, 2, 1, 1}}, {"b", {2}}},
       {0.032093, 0.500000, -0.377938, 0.500000}},
      {"y = FusedGemm x w b",
       Attribute("activation", "s: 'LeakyRelu'") + Attribute("activation_alpha", "f: 0.3") +
           Attribute("transB", yes),
       {{"x", {2, 3}}, {"w", {2, 3}}, {"b", {2}}},
       {2.179029, 0.309118, -0.218256, -0.206984}},
      {"y = FusedMatMul x w",
       Attribute("transA", yes) + Attribute("transB", yes) + Attribute("alpha", "f: 0.5"),
       {{"x", {2, 3, 2}}, {"w", {4, 3}}},
       {-0.336851, -0.284133, 0.241443, 0.777745}},
      {"y = FusedMatMul x x",
       Attribute("transBatchA", yes) + Attribute("transBatchB", yes) + Attribute("transB", yes),
       {{"x", {2, 3, 4}}},
       {2.050309, -0.792424, -0.792424, 1.087244}},
      {"y = FastGelu x", "", {{"x", {4}}}, {0.000000, -0.170037, -0.159538, -0.170040}},
      {"y = QuickGelu x",
       Attribute("alpha", "f: 1.702"),
       {{"x", {4}}},
       {0.000000, -0.163604, -0.154367, -0.163610}},
      {"y = SkipLayerNormalization x x g b",
       Attribute("epsilon", "f: 0.1"),
       {{"x", {1, 2, 4}}, {"g", {4}}, {"b", {4}}},
       {0.854030, -1.026380, 1.006911, 1.037376}},
      {"y = SkipSimplifiedLayerNormalization x x g",
       Attribute("epsilon", "f: 0.1"),
       {{"x", {1, 2, 4}}, {"g", {4}}},
       {0.356041, -1.115963, 0.872744, 0.181158}},
      {"y = Attention x w b",
       Attribute("num_heads", "i: 2") + Attribute("unidirectional", yes),
       {{"x", {1, 3, 4}}, {"w", {4, 12}}, {"b", {12}}},
       {1.377228, -0.427259, -0.646450, 1.006688}},
  };
  for (const FusedCase& one : cases) {
    SCOPED_TRACE(one.line);
    OnnxFile file = OnnxFile().Input("x", ToShape(one.operands[0].second));
    Names weights;
    for (const auto& [name, dims] : std::span(one.operands).subspan(1)) {
      weights.push_back(name);
      file.Weight(name, Wavy(dims, static_cast<int>(weights.size())));
    }
    file.Node(one.line, kRuntime + one.attributes);
    ExpectAsInRuntime(file, {{"x", Wavy(one.operands[0].second)}}, weights, one.expected);
  }
}

TEST(FusedOps, OfABertGiveWhatOnnxRuntimeGivesAndTrain) {
  OnnxFile file = OnnxFile()
                      .Input("ids", {"n", "length"}, DType::kInt32)
                      .Input("mask", {"n", "length"}, DType::kInt32);
  const std::vector<std::pair<std::string, Ints>> shapes = {
      {"words", {5, 4}}, {"places", {6, 4}}, {"types", {2, 4}}, {"g", {4}},
      {"b", {4}},        {"qkv", {4, 12}},   {"qkv_b", {12}},   {"more_b", {12}},
      {"g2", {4}},       {"b2", {4}},        {"skip_b", {4}},   {"gelu_b", {4}}};
  Names weights;
  for (const auto& [name, dims] : shapes) {
    weights.push_back(name);
    file.Weight(name, Wavy(dims, static_cast<int>(weights.size())));
  }
  const std::string heads = kRuntime + Attribute("num_heads", "i: 2");
  const std::string epsilon = kRuntime + Attribute("epsilon", "f: 1e-5");
  file.Node("e lengths = EmbedLayerNormalization ids mask words places types g b mask", epsilon)
      .Node("a = Attention e qkv qkv_b lengths", heads)
      .Node("m = MultiHeadAttention a e e more_b mask", heads)
      .Node("s = SkipLayerNormalization m e g2 b2 skip_b", epsilon)
      .Node("y = BiasGelu s gelu_b", kRuntime);
  const TensorMap inputs = {{"ids", *Tensor::FromValues<int32_t>({2, 3}, {1, 2, 3, 4, 2, 0})},
                            {"mask", *Tensor::FromValues<int32_t>({2, 3}, {1, 1, 1, 1, 1, 0})}};
  ExpectAsInRuntime(file, inputs, weights, {-0.091361, 0.725829, 0.965635, -0.119797});
}

TEST(FusedOps, ThatDependOnTheHardwareAreRefusedWithTheWayOut) {
  EXPECT_ERROR(
      Load(OnnxFile().Input("x", {1}).Node("y = ReorderInput x", "domain: 'com.microsoft.nchwc'")),
      "ReorderInput", "before ONNX Runtime optimised it");
}

}  // namespace
}  // namespace scull::onnx_runs
