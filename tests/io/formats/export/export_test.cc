// What an ONNX export holds, and how it is written.
#include <limits>

#include "scull/estimator/predictor.h"
#include "scull/framework/backward.h"
#include "scull/framework/op_def.h"
#include "scull/framework/transforms.h"
#include "scull/io/formats/imported_model.h"
#include "scull/io/formats/onnx/onnx.pb.h"
#include "scull/io/formats/onnx/wire.h"
#include "scull/operators/operators.h"
#include "scull/tests/io/formats/export/round_trip.h"
#include "scull/tests/support/programs.h"
#include "scull/tests/support/temp_dir.h"

namespace scull {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;
using testing::UnorderedElementsAre;
using Strings = std::vector<std::string>;

InferenceModel ModelFor(const Vars& outputs) {
  Builder builder = outputs[0].builder();
  for (size_t i = 0; i < outputs.size(); ++i) builder.Name(Text("y", i), outputs[i]);
  return ModelOf(builder).value();
}

InferenceModel ConvNet() {
  Builder builder(StandardOps());
  Var x = builder.Input("image", DType::kFloat32, {"batch", 2, 8, 8});
  x = Relu(BatchNorm("bn", Conv2D("conv", x, {.channels = 4, .kernel = 3, .bias = false})));
  x = GlobalAvgPool(Clamp(MaxPool2D(x, {.kernel = 2}), {0, 6}));
  InferenceModel model = ModelFor({Softmax(Linear("head", x, {.units = 3}))});
  for (const char* name : {"bn.weight", "bn.bias", "bn.running_mean"}) {
    model.weights[name] = RandomTensor({4}, std::string(name).size());
  }
  model.weights["bn.running_var"] = Floats({4}, {0.5, 2, 3, 0.1});
  return model;
}

template <typename Messages>
Strings NamesIn(const Messages& messages) {
  Strings names;
  for (const auto& message : messages) names.push_back(message.name());
  return names;
}

Strings OpsOf(const onnx::Model& file) {
  Strings types;
  for (const onnx::Node& node : file.graph().node()) {
    if (node.op_type() != "Constant") types.push_back(node.op_type());
  }
  return types;
}

class ExportTest : public testing::Test {
 protected:
  onnx::Model Exported(const InferenceModel& model, const OnnxExportOptions& options = {}) const {
    EXPECT_OK(ExportOnnx(path_, model, options));
    onnx::Model file;
    EXPECT_TRUE(file.ParseFromString(FileContents(path_)));
    return file;
  }
  std::string Refusal(const InferenceModel& model, const OnnxExportOptions& options = {}) const {
    return Text(ExportOnnx(path_, model, options).message());
  }

  TempDir folder_;
  std::string path_ = folder_.Path("model.onnx");
};

TEST_F(ExportTest, WritesLayersAsTheirOwnOpsAndWeightsUnderTheirOwnNames) {
  const onnx::Model file = Exported(ConvNet());
  EXPECT_THAT(OpsOf(file), ElementsAre("Conv", "BatchNormalization", "Relu", "MaxPool", "Clip",
                                       "GlobalAveragePool", "Reshape", "Gemm", "Softmax"));
  EXPECT_THAT(NamesIn(file.graph().initializer()),
              UnorderedElementsAre("conv.weight", "bn.weight", "bn.bias", "bn.running_mean",
                                   "bn.running_var", "head.weight", "head.bias"));
  EXPECT_EQ(file.graph().input(0).type().tensor_type().shape().dim(0).dim_param(), "batch");
  EXPECT_EQ(file.opset_import(0).version(), 17);
  EXPECT_EQ(file.ir_version(), 8);
  ExpectRoundTrip(
      "model-conv_net", ConvNet(),
      {{{"image", RandomTensor({1, 2, 8, 8}, 1)}}, {{"image", RandomTensor({3, 2, 8, 8}, 2)}}});
}

TEST_F(ExportTest, WritesRecurrentLayersAsOnnxsOwnAndReadsThemBackAsWholeOps) {
  Builder builder(StandardOps());
  const Var x = builder.Input("x", DType::kFloat32, {"batch", "length", 2});
  const Var lengths = builder.Input("lengths", DType::kInt64, {"batch"});
  const Var first = builder.Input("first", DType::kFloat32, {"batch", 6});
  const RecurrentOptions options = {.units = 3, .bidirectional = true};
  const RecurrentOutputs lstm = Lstm("lstm", x, options, {first, -first, lengths});
  const RecurrentOutputs gru = Gru("gru", x, options, {.hidden = first, .lengths = lengths});
  const Var deep = Gru("deep", x, {.units = 2, .bias = false, .layers = 2, .dropout = 0.5}).hidden;
  InferenceModel model =
      ModelFor({lstm.sequence, lstm.hidden, lstm.cell, gru.sequence, gru.hidden, deep});
  model.program = CloneForTest(model.program).value();
  const Strings written = OpsOf(Exported(model));
  EXPECT_THAT(written, Contains("LSTM").Times(2));
  EXPECT_THAT(written, Contains("GRU").Times(4));
  EXPECT_THAT(written, Contains("MatMul").Times(0));

  ASSERT_OK_AND_ASSIGN(const ImportedModel file, ImportedModel::Load(path_));
  ASSERT_OK_AND_ASSIGN(const InferenceModel imported, file.ToInferenceModel());
  EXPECT_EQ(std::ranges::count(imported.program.ops(), "lstm", &OpDesc::type), 2);
  EXPECT_EQ(std::ranges::count(imported.program.ops(), "gru", &OpDesc::type), 4);
  // The second row is empty, so it keeps its first state.
  ExpectRoundTrip("model-recurrent", model,
                  {{{"x", RandomTensor({3, 4, 2}, 1)},
                    {"first", RandomTensor({3, 6}, 2)},
                    {"lengths", *Tensor::FromValues({3}, Ints{2, 0, 4})}}});
}

TEST_F(ExportTest, DecomposesWhatTheOpsetLacks) {
  Builder builder(StandardOps());
  const Var ids = builder.Input("ids", DType::kInt64, {"batch", 3});
  const InferenceModel model =
      ModelFor({Gelu(LayerNorm("norm", Embedding("table", ids, {.rows = 5, .units = 4})))});
  EXPECT_THAT(OpsOf(Exported(model, {.opset = 20})),
              ElementsAre("Reshape", "Reshape", "Reshape", "Gather", "Reshape",
                          "LayerNormalization", "Gelu"));
  const Strings old = OpsOf(Exported(model, {.opset = 16}));
  EXPECT_THAT(old, Contains("Erf"));
  EXPECT_THAT(old, testing::Not(Contains("LayerNormalization")));
  EXPECT_THAT(Refusal(model, {.opset = 12}), HasSubstr("expected 13 to 23"));
}

TEST_F(ExportTest, DecomposesAUsersOp) {
  OpRegistry ops = StandardOps();
  ASSERT_OK(ops.Add(OpDef("cube").Infers(SameAsInput).Decomposes([](const OpContext& op) -> Vars {
    return {op.x() * Square(op.x())};
  })));
  ASSERT_OK(ops.Add(OpDef("loop").Infers(SameAsInput).Decomposes([](const OpContext& op) -> Vars {
    return {op.builder().Op("loop", op.inputs())};
  })));
  const auto model_with = [&](const char* type) {
    Builder builder(ops);
    return ModelFor({builder.Op(type, {builder.Input("x0", DType::kFloat32, {"n"})})});
  };
  ExpectRoundTrip("model-users_op", model_with("cube"), {{{"x0", Floats({2}, {2, -3})}}});
  EXPECT_THAT(Refusal(model_with("loop")), HasSubstr("leads back to itself"));
}

TEST_F(ExportTest, WritesAWhileAsALoopThatRefusesToEndUnfinished) {
  Builder builder(StandardOps());
  const Var x = builder.Input("x0", DType::kFloat32, {"n", 2});
  const auto grown = [&](const WhileOptions& options) {
    return While(
        {x}, [](const Vars& now) { return ReduceSum(Abs(now[0])) < 50; },
        [](const Vars& now) {
          return ScanValues{{2 * now[0] + 0.1 * Linear("fc", now[0], {.units = 2, .bias = false})},
                            now};
        },
        options);
  };
  const auto round_trip = [&](const char* name, const Vars& outputs) {
    InferenceModel model = ModelOf(builder).value();
    Signature signature{kDefaultSignature};
    for (const Var& y : outputs)
      signature.outputs.emplace_back(Text("y", signature.outputs.size()), y.name());
    model.program = WithSignatures(model.program, {signature}).value();
    ExpectRoundTrip(name, model,
                    {{{"x0", RandomTensor({3, 2}, 1)}}, {{"x0", Floats({1, 2}, {60, 1})}}});
    return model;
  };
  const WhileResult strict = grown({.most_turns = 12});
  const WhileResult lenient = grown({.most_turns = "n", .may_stop_unfinished = true});
  const Var slope = Gradients(ReduceSum(Sin(strict.carried[0] * 0.1)), {x})[0];
  builder.Name("y0", x);
  round_trip("model-while_lenient", {lenient.carried[0], lenient.turns, lenient.finished});
  round_trip("model-while_stacked", {lenient.outputs[0], lenient.turns});
  round_trip("model-while_derivative", {slope, strict.outputs[0]});

  const InferenceModel model = round_trip("model-while", {strict.carried[0], strict.turns});
  EXPECT_THAT(OpsOf(Exported(model)), Contains("Loop"));
  ASSERT_OK_AND_ASSIGN(const ImportedModel imported, ImportedModel::Load(path_));
  ASSERT_OK_AND_ASSIGN(const Predictor again, Predictor::Create(*imported.ToInferenceModel()));
  EXPECT_ERROR(again.Predict({{"x0", Floats({1, 2}, {0, 0})}}), "Gather", "index 1");
}

TEST_F(ExportTest, ComputesSizesFromSeveralSymbols) {
  Builder builder(StandardOps());
  const Var x = builder.Input("x0", DType::kFloat32, {"n", 2, "h", "w"});
  const Dim h = "h", w = "w";
  const Var conv = Conv2D("conv", x, {.channels = 3, .kernel = 3, .stride = 2, .padding = 1});
  const InferenceModel model = ModelFor({
      Flatten(conv),
      GlobalAvgPool(MaxPool2D(x, {.kernel = 3, .stride = 2, .ceil_mode = true})),
      Reshape(Transpose(x, {2, 3, 0, 1}), {h * w, "n", 2}),
      Slice(x, 2, h / 2, h / 2, -1),
      DimValue(builder, Min((3 - h) / 2, w) * Max(w - 6, Dim(1))),
  });
  ExpectRoundTrip(
      "model-symbols", model,
      {{{"x0", RandomTensor({1, 2, 6, 9}, 1)}}, {{"x0", RandomTensor({3, 2, 7, 4}, 2)}}});
}

TEST_F(ExportTest, KeepsTheEdgeCasesOfIntegers) {
  constexpr int64_t kLeast = std::numeric_limits<int64_t>::min(), kLarge = (int64_t{1} << 60) + 1;
  constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
  Builder builder(StandardOps());
  const Var a = builder.Input("x0", DType::kInt64, {"n"});
  const Var b = builder.Input("x1", DType::kInt64, {"n"});
  const Var x = builder.Input("x2", DType::kFloat32, {"n"});
  const Var unsigned_less = Cast(a, DType::kUInt64) < Cast(b, DType::kUInt64);
  ExpectRoundTrip("model-integers",
                  ModelFor({a / b, Remainder(a, b), Cast(a ^ b, DType::kInt32), unsigned_less,
                            Cast(x, DType::kInt8), Cast(x, DType::kInt64), GatherAlong(a, b, 0)}),
                  {{{"x0", *Tensor::FromValues<int64_t>({4}, {7, kLeast, -7, kLarge})},
                    {"x1", *Tensor::FromValues<int64_t>({4}, {0, -1, 2, 4})},
                    {"x2", Floats({4}, {kNan, 1e30F, -300, -2.7F})}}});
}

TEST_F(ExportTest, KeepsRandomValues) {
  Builder builder(StandardOps());
  const Var x = builder.Input("x0", DType::kFloat32, {"n", 3});
  ExpectRoundTrip("layer-random_tensor-0", ModelFor({RandomTensor(x, RandomTensorOptions{})}),
                  {{{"x0", RandomTensor({2, 3}, 1)}}, {{"x0", RandomTensor({5, 3}, 1)}}});
}

TEST_F(ExportTest, TrimsAPoolingWindowThatIsLargerThanTheImage) {
  Builder builder(StandardOps());
  const Var x = builder.Input("x0", DType::kFloat32, {"n", 2, 4, 5});
  const InferenceModel model =
      ModelFor({AvgPool2D(x, {.kernel = 50, .ceil_mode = true}),
                AvgPool2D(x, {.kernel = 40, .padding = 1, .ceil_mode = true}),
                MaxPool2D(x, {.kernel = {30, 2}, .ceil_mode = true})});
  EXPECT_THAT(OpsOf(Exported(model)), ElementsAre("AveragePool", "AveragePool", "MaxPool"));
  ExpectRoundTrip("model-large_windows", model, {{{"x0", RandomTensor({3, 2, 4, 5}, 1)}}});
}

// Without VNNI, ONNX Runtime adds pairs of unsigned by signed bytes in 16 bits, which saturate.
TEST_F(ExportTest, StoresInt8WeightsUnsigned) {
  Builder builder(StandardOps());
  const Tensor levels = *Tensor::FromValues<int8_t>({2, 2}, {127, -127, 127, -3});
  const Var step = builder.Scalar(1.0 / 255);
  const Var bytes = builder.Op("quantize", {builder.Input("x0", DType::kFloat32, {"n", 2}), step});
  const Var x = builder.Op("dequantize", {bytes, step});
  const auto times = [&](const Var& weights) {
    return Matmul(x, builder.Op("dequantize", {weights, builder.Scalar(0.5)}));
  };
  const Var stored = times(builder.State("w", {2, 2}, TensorInit(levels), DType::kInt8));
  const InferenceModel model = ModelFor({stored, times(builder.Constant(levels))});

  const onnx::Model file = Exported(model);
  ASSERT_EQ(file.graph().initializer_size(), 1);
  EXPECT_EQ(*FromOnnxTensor(file.graph().initializer(0)),
            *Tensor::FromValues<uint8_t>({2, 2}, {255, 1, 255, 125}));
  for (const onnx::Node& node : file.graph().node()) {
    if (node.op_type() != "Constant") continue;
    EXPECT_NE(node.attribute(0).t().data_type(), ToOnnxType(DType::kInt8)) << node.name();
  }
  ExpectRoundTrip("model-int8", model, {{{"x0", Floats({2, 2}, {1, 1, 0.2, 0.8})}}});
}

TEST_F(ExportTest, StoresTheModelsInfo) {
  InferenceModel model = ConvNet();
  model.info = {12, Score{"accuracy", 0.5}, {"cat", "a \"dog\""}, {{"preprocessing", "none"}}};
  const onnx::Model file = Exported(model);
  std::map<std::string, std::string> props;
  for (const onnx::Entry& entry : file.metadata_props()) props[entry.key()] = entry.value();
  EXPECT_THAT(props, UnorderedElementsAre(Pair("preprocessing", "none"), Pair("scull.step", "12"),
                                          Pair("scull.score", "0.5"),
                                          Pair("scull.score_metric", "accuracy"),
                                          Pair("scull.class_names", R"(["cat","a \"dog\""])")));
}

TEST_F(ExportTest, GivesAnImportedModelItsPortsBack) {
  Builder builder(StandardOps());
  const Var extra = builder.Input("extra", DType::kFloat32, {"n"});
  const Var a = builder.Input("a", DType::kFloat32, {"n"});
  builder.Input("unread", DType::kInt64, {"n"});
  InferenceModel model = ModelFor({a + extra, -a, Exp(a)});
  model.info.metadata = {{kImportedInputsKey, "unread\tmask\na\tinput.1\n"},
                         {kImportedOutputsKey, "y2\tfirst\ny0\tsecond\n"}};
  const onnx::Model file = Exported(model);
  EXPECT_THAT(NamesIn(file.graph().input()), ElementsAre("mask", "input.1", "extra"));
  EXPECT_THAT(NamesIn(file.graph().output()), ElementsAre("first", "second"));
  EXPECT_THAT(OpsOf(file), ElementsAre("Exp", "Add"));
  EXPECT_EQ(file.metadata_props_size(), 0);

  model.info.metadata[kImportedOutputsKey] = "y0\textra";
  EXPECT_THAT(Refusal(model), HasSubstr("'extra' has the name of another"));
}

TEST_F(ExportTest, WritesTheChosenSignature) {
  Builder builder(StandardOps());
  const Var a = builder.Input("a", DType::kFloat32, {"n"});
  InferenceModel model = ModelFor({-a, Exp(builder.Input("b", DType::kFloat32, {"m"}))});
  model.program = *WithSignatures(
      model.program,
      {{"one", {{"minus", "y0"}, {"again", "y0"}, {"a", "a"}}}, {"two", {{"e", "y1"}}}});
  EXPECT_THAT(Refusal(model), HasSubstr("no signature 'predict'"));
  const onnx::Model file = Exported(model, {.signature = "one"});
  EXPECT_THAT(NamesIn(file.graph().input()), ElementsAre("a"));
  EXPECT_THAT(NamesIn(file.graph().output()), ElementsAre("minus", "again", "a"));
  EXPECT_THAT(OpsOf(file), ElementsAre("Neg", "Identity"));
}

TEST_F(ExportTest, PutsTheWeightsOfALargeFileBesideIt) {
  const onnx::Model file = Exported(ConvNet(), {.largest_file_bytes = 100});
  for (const onnx::Tensor& weight : file.graph().initializer()) EXPECT_FALSE(weight.has_raw_data());
  EXPECT_THAT(*FileSystem::Default().List(folder_.path()),
              UnorderedElementsAre("model.onnx", testing::EndsWith(".data")));
  ASSERT_OK_AND_ASSIGN(const ImportedModel imported, ImportedModel::Load(path_));
  ASSERT_OK_AND_ASSIGN(const InferenceModel model, imported.ToInferenceModel());
  EXPECT_EQ(model.weights, ConvNet().weights);
}

TEST_F(ExportTest, ReplacesOnlyAModelAndAlwaysWritesTheSameBytes) {
  ASSERT_OK(ExportOnnx(path_, ConvNet()));
  const std::string first = FileContents(path_);
  ASSERT_OK(ExportOnnx(path_, ConvNet()));
  EXPECT_EQ(FileContents(path_), first);

  SetFileContents(path_, "my notes");
  EXPECT_THAT(Refusal(ConvNet()), HasSubstr("not an ONNX model"));
  EXPECT_EQ(FileContents(path_), "my notes");
}

TEST_F(ExportTest, OpsOnSixteenBitFloatsComputeInFloat32BetweenCasts) {
  for (const DType half : {DType::kBFloat16, DType::kFloat16}) {
    Builder builder(StandardOps());
    const Var x = Cast(builder.Input("x", DType::kFloat32, {"batch", 4}), half);
    const Var y = Softmax(Relu(Linear("fc", x, {.units = 3})));
    ExpectRoundTrip(Text("inner_", half),
                    ModelFor({Cast(y, DType::kFloat32), Cast(x * 100, DType::kInt32)}),
                    {{{"x", RandomTensor({5, 4}, 1)}}});

    Builder narrow(StandardOps());
    const onnx::Model file = Exported(ModelFor({Tanh(narrow.Input("x", half, {2}))}));
    EXPECT_THAT(OpsOf(file), ElementsAre("Cast", "Tanh", "Cast"));
    EXPECT_EQ(file.graph().input(0).type().tensor_type().elem_type(), ToOnnxType(half));
    EXPECT_EQ(file.graph().output(0).type().tensor_type().elem_type(), ToOnnxType(half));
  }
}

TEST_F(ExportTest, HoldsTheDerivativesThatAModelAsksFor) {
  Builder builder(StandardOps());
  const Var x = builder.Input("x", DType::kFloat32, {"batch", 3});
  const Var hidden = BatchNorm("norm", Dropout(Linear("fc", x, {.units = 4}), 0.5));
  const Var first = Gradients(ReduceSum(Square(Softmax(LayerNorm("layer", hidden)))), {x})[0];
  builder.Name("y0", first);
  builder.Name("y1", Gradients(ReduceSum(Square(first)), {x})[0]);
  ASSERT_OK_AND_ASSIGN(const InferenceModel model, ModelOf(builder));
  ExpectRoundTrip("derivatives", model, {{{"x", RandomTensor({2, 3}, 1)}}});
}

}  // namespace
}  // namespace scull
