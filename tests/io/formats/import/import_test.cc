// Reading ONNX files and running them.
#include <filesystem>

#include "scull/estimator/predictor.h"
#include "scull/io/formats/imported_model.h"
#include "scull/tests/io/formats/onnx_file.h"

namespace scull {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::FloatNear;
using testing::HasSubstr;
using testing::Pointwise;

std::vector<float> Values(const Tensor& tensor) {
  return {tensor.data<float>().begin(), tensor.data<float>().end()};
}

class ImportTest : public testing::Test {
 protected:
  absl::StatusOr<ImportedModel> Load(const OnnxFile& file) {
    return ImportedModel::Load(dir_.Write("model.onnx", file.Bytes()));
  }

  // The first output. The model is not shown the inputs beforehand.
  absl::StatusOr<Tensor> Run(const OnnxFile& file, const TensorMap& inputs) {
    SCULL_ASSIGN_OR_RETURN(const ImportedModel imported, Load(file));
    SCULL_ASSIGN_OR_RETURN(model_, imported.ToInferenceModel());
    SCULL_ASSIGN_OR_RETURN(const Predictor predictor, Predictor::Create(model_));
    SCULL_ASSIGN_OR_RETURN(const TensorMap outputs, predictor.Predict(inputs));
    return outputs.at(imported.outputs()[0]);
  }

  int64_t CountOf(const std::string& type) const {
    return std::ranges::count(model_.program.ops(), type, &OpDesc::type);
  }

  TempDir dir_;
  InferenceModel model_;
};

TEST_F(ImportTest, SoftmaxWithNoAxisFollowsItsOpset) {
  for (const auto& [opset, share] : {std::pair{11, 1.0F / 12}, {13, 1.0F / 4}}) {
    ASSERT_OK_AND_ASSIGN(const Tensor y,
                         Run(OnnxFile(opset).Input("x", {2, 3, 4}).Node("y = Softmax x"),
                             {{"x", Filled({2, 3, 4}, 5)}}));
    EXPECT_THAT(Values(y), Pointwise(FloatNear(1e-7), Values(Filled({2, 3, 4}, share))));
  }
}

TEST_F(ImportTest, AnUnknownAttributeOrOneOfTheWrongKindIsRefused) {
  EXPECT_ERROR(
      Load(OnnxFile().Input("x", {2}).Node("y = Softmax x", "attribute {name: 'dim' i: 0}")),
      "node 'y_node' (Softmax)", "'dim'");
  EXPECT_ERROR(
      Run(OnnxFile().Input("x", {2}).Node("y = Softmax x", "attribute {name: 'axis' f: 0}"), {}),
      "node 'y_node'", "'axis'");
}

TEST_F(ImportTest, OneMessageListsEveryUnsupportedOp) {
  const auto model = Load(OnnxFile()
                              .Input("x", {2})
                              .Node("a = NonZero x")
                              .Node("b = Relu a")
                              .Node("c = Unique b")
                              .Node("d = Magic c", "domain: 'acme'"));
  EXPECT_TRUE(absl::IsUnimplemented(model.status()));
  EXPECT_ERROR(model, "NonZero in 'a_node'", "Unique", "acme.Magic");
}

TEST_F(ImportTest, EveryTruncationIsRefused) {
  const std::string bytes =
      OnnxFile().Input("x", {1, 2}).Weight("w", Wavy({2, 2})).Node("y = MatMul x w").Bytes();
  ASSERT_OK(ImportedModel::Load(dir_.Write("whole.onnx", bytes)));
  for (size_t size = 0; size < bytes.size(); ++size)
    EXPECT_ERROR(ImportedModel::Load(dir_.Write("cut.onnx", bytes.substr(0, size))), "cut.onnx")
        << size;
}

TEST_F(ImportTest, CyclesAndInconsistenciesNameTheNode) {
  EXPECT_ERROR(Load(OnnxFile().Input("x", {2}).Node("a = Add x b").Node("b = Relu a")), "_node' (",
               "cycle");
  EXPECT_ERROR(
      Run(OnnxFile().Input("x", {"n", 3}).Weight("w", Wavy({2, 2})).Node("y = MatMul x w"), {}),
      "node 'y_node' (MatMul)", "3");
  EXPECT_ERROR(Load(OnnxFile().Input("x", {2}).Node("y = Add x")), "node 'y_node' (Add)",
               "1 inputs");
  OnnxFile huge = OnnxFile().Input("x", {2}).Weight("w", Wavy({2})).Node("y = Add x w");
  huge.graph().mutable_initializer(0)->set_dims(0, int64_t{1} << 38);
  EXPECT_ERROR(Load(huge), "weight 'w'", "8 bytes");
}

TEST_F(ImportTest, ExternalWeightsAreFoundBesideTheModelAndNowhereElse) {
  const auto stored_in = [](const std::string& location) {
    OnnxFile file = OnnxFile().Input("x", {2}).Weight("w", Wavy({2})).Node("y = Add x w");
    onnx::Tensor& weight = *file.graph().mutable_initializer(0);
    weight.clear_raw_data();
    EXPECT_TRUE(google::protobuf::TextFormat::MergeFromString(
        Text("data_location: 1 external_data {key: 'location' value: '", location,
             "'} external_data {key: 'offset' value: '4'}"),
        &weight));
    return file;
  };
  const std::string data("skip\0\0\x80\x3f\0\0\0\x40", 12);
  const std::string whole = dir_.Write("w.data", data);
  ASSERT_NE(std::filesystem::current_path(), dir_.path());
  ASSERT_OK_AND_ASSIGN(const Tensor y, Run(stored_in("w.data"), {{"x", Filled({2}, 10)}}));
  EXPECT_THAT(Values(y), ElementsAre(11, 12));
  dir_.Write("short.data", data.substr(0, 11));
  EXPECT_ERROR(Load(stored_in("short.data")), "weight 'w'", "short.data", "too short");
  EXPECT_ERROR(Load(stored_in("missing.data")), "weight 'w'", "missing.data");
  EXPECT_ERROR(Load(stored_in(whole)), whole, "outside the model's folder");
  EXPECT_ERROR(Load(stored_in("../" + BaseName(dir_.path()) + "/w.data")),
               "outside the model's folder");
}

TEST_F(ImportTest, Float16WeightsAreWidened) {
  OnnxFile file = OnnxFile()
                      .Input("x", {2})
                      .Node("wide = Cast w", "attribute {name: 'to' i: 1}")
                      .Node("y = Mul x wide");
  EXPECT_TRUE(google::protobuf::TextFormat::MergeFromString(
      "name: 'w' dims: 2 data_type: 10 int32_data: [15872, 49152]",
      file.graph().add_initializer()));
  ASSERT_OK_AND_ASSIGN(const Tensor y, Run(file, {{"x", Filled({2}, 2)}}));
  EXPECT_THAT(Values(y), ElementsAre(3, -4));
}

TEST_F(ImportTest, FunctionsTakeArgumentsAndDefaultsAndMayNotRecurse) {
  OnnxFile file = OnnxFile()
                      .Input("x", {1})
                      .Node("a = Leak x", "domain: 'my' attribute {name: 'slope' f: 0.5}")
                      .Node("y = Leak a", "domain: 'my'");
  onnx::Function& function = *file.model.add_functions();
  EXPECT_TRUE(google::protobuf::TextFormat::MergeFromString(
      "name: 'Leak' domain: 'my' input: 'p' output: 'q' attribute_proto {name: 'slope' f: 0.25}",
      &function));
  AddNode(*function.mutable_node(), "a = LeakyRelu p",
          "attribute {name: 'alpha' ref_attr_name: 'slope'}");
  AddNode(*function.mutable_node(), "q = Identity a");
  ASSERT_OK_AND_ASSIGN(const Tensor y, Run(file, {{"x", Filled({1}, -8)}}));
  EXPECT_THAT(Values(y), ElementsAre(-1));
  AddNode(*function.mutable_node(), "r = Leak q", "domain: 'my'");
  EXPECT_ERROR(Load(file), "'Leak' calls itself");
}

TEST_F(ImportTest, ShapeArithmeticKeepsSizesSymbolicAndLeavesTheProgram) {
  // x.reshape(x.shape[0] * x.shape[1], -1)[: x.shape[1]]
  const OnnxFile file = OnnxFile()
                            .Input("x", {"n", "length", 2})
                            .Constant("zero", List({0}))
                            .Constant("one", List({1}))
                            .Constant("open", List({-1}))
                            .Node("shape = Shape x")
                            .Node("n = Gather shape zero")
                            .Node("length = Gather shape one")
                            .Node("rows = Mul n length")
                            .Node("target = Concat rows open", "attribute {name: 'axis' i: 0}")
                            .Node("flat = Reshape x target")
                            .Node("y = Slice flat zero length");
  const Tensor x = Wavy({2, 3, 2});
  ASSERT_OK_AND_ASSIGN(const Tensor y, Run(file, {{"x", x}}));
  EXPECT_EQ(y, *x.Rows(0, 1)->Reshape({3, 2}));
  EXPECT_EQ(CountOf("dim") + CountOf("concat"), 0);
}

TEST_F(ImportTest, AnInputThatDecidesAShapeNeedsAnExampleAndMayNotChange) {
  ASSERT_OK_AND_ASSIGN(const ImportedModel imported, Load(OnnxFile()
                                                              .Input("x", {6})
                                                              .Input("shape", {2}, DType::kInt64)
                                                              .Node("y = Reshape x shape")));
  EXPECT_ERROR(imported.ToInferenceModel(), "node 'y_node' (Reshape)", "depends on data");
  TensorMap inputs = {{"x", Wavy({6})}, {"shape", List({2, 3})}};
  ASSERT_OK_AND_ASSIGN(const InferenceModel model, imported.ToInferenceModel(inputs));
  ASSERT_OK_AND_ASSIGN(const Predictor predictor, Predictor::Create(model));
  EXPECT_EQ(predictor.Predict(inputs)->at("y").dims(), (Ints{2, 3}));
  inputs["shape"] = List({3, 2});
  EXPECT_ERROR(predictor.Predict(inputs), "'shape' decides a shape");
}

TEST_F(ImportTest, AFixedBatchIsFreedThroughMergedAxesAndRepeatedConstants) {
  // Sequence first, with the batch merged into the heads, and a token joined in front.
  const OnnxFile file =
      OnnxFile()
          .Input("x", {1, 3, 4})
          .Weight("token", Wavy({1, 1, 4}))
          .Constant("heads", List({4, 2, 2}))
          .Constant("back", List({4, 1, 4}))
          .Node("joined = Concat token x", "attribute {name: 'axis' i: 1}")
          .Node("t = Transpose joined", "attribute {name: 'perm' ints: [1, 0, 2]}")
          .Node("split = Reshape t heads")
          .Node("soft = Softmax split", "attribute {name: 'axis' i: 0}")
          .Node("whole = Reshape soft back")
          .Node("y = Transpose whole", "attribute {name: 'perm' ints: [1, 0, 2]}");
  const Tensor x = Wavy({5, 3, 4});
  ASSERT_OK_AND_ASSIGN(const Tensor y, Run(file, {{"x", x}}));
  for (int row = 0; row < 5; ++row) {
    const TensorMap one = {{"x", *x.Rows(row, row + 1)}};
    const Tensor alone =
        Predictor::Create(*Load(file)->ToInferenceModel(one))->Predict(one)->at("y");
    EXPECT_THAT(Values(*y.Rows(row, row + 1)), Pointwise(FloatNear(1e-6), Values(alone)));
  }
}

TEST_F(ImportTest, AFixedBatchIsFreedThroughWindowsAndAChangeOfStrides) {
  const OnnxFile file = OnnxFile()
                            .Input("x", {1, 8, 4})
                            .Constant("windows", List({2, 4, 4}))
                            .Constant("heads", List({2, 4, 2, -1}))
                            .Constant("flat", List({-1}))
                            .Constant("zero", Tensor::Scalar(int64_t{0}))
                            .Constant("one", Tensor::Scalar(int64_t{1}))
                            .Constant("count", Tensor::Scalar(int64_t{32}))
                            .Constant("row", List({1, 32}))
                            .Node("a = Reshape x windows")
                            .Node("b = Reshape a heads")
                            .Node("c = Softmax b")
                            .Node("d = Reshape c flat")
                            .Node("all = Range zero count one")
                            .Node("places = Reshape all row")
                            .Node("y = Gather d places");
  const Tensor x = Wavy({3, 8, 4});
  ASSERT_OK_AND_ASSIGN(const Tensor y, Run(file, {{"x", x}}));
  ASSERT_EQ(y.dims(), (Ints{3, 32}));
  for (int i = 0; i < y.size(); ++i)
    EXPECT_NEAR(y.At(i), 1 / (1 + std::exp(x.At(i ^ 1) - x.At(i))), 1e-6) << i;
}

TEST_F(ImportTest, ABatchThatCannotBeFreedIsRefusedByNodeAndStillRunsAsItIs) {
  const OnnxFile file = OnnxFile()
                            .Input("x", {1, 3})
                            .Node("a = Relu x")
                            .Node("b = Softmax a", "attribute {name: 'axis' i: 0}")
                            .Node("y = Add a b");
  EXPECT_OK(Run(file, {{"x", Wavy({1, 3})}}));
  EXPECT_ERROR(Load(file)->ToInferenceModel({{"x", Wavy({4, 3})}}), "batch size at 1",
               "node 'b_node' (Softmax)");
}

TEST_F(ImportTest, AnImageOfAnotherSizeIsNamedAsTheCauseAndTheBatchIsNot) {
  ASSERT_OK_AND_ASSIGN(
      const ImportedModel model,
      Load(OnnxFile().Input("x", {1, 1, 2, 2}).Weight("w", Wavy({2, 2})).Node("y = Add x w")));
  for (const Dim& rows : {Dim(1), Dim("n")}) {
    Builder builder(StandardOps());
    model(builder.Input("x", DType::kFloat32, {rows, 1, 3, 3}));
    EXPECT_ERROR(builder.status(), "where the file has [1, 1, 2, 2]", "node 'y_node'");
    EXPECT_THAT(Text(builder.status().message()), testing::Not(HasSubstr("batch size")));
  }
}

TEST_F(ImportTest, ABatchOfAnyFixedSizeCanBeGiven) {
  ASSERT_OK_AND_ASSIGN(const ImportedModel model, Load(OnnxFile()
                                                           .Input("x", {1, 2, 2})
                                                           .Constant("flat", List({1, 4}))
                                                           .Node("y = Reshape x flat")));
  Builder builder(StandardOps());
  EXPECT_EQ(model(builder.Input("x", DType::kFloat32, {7, 2, 2})).shape(), (Shape{7, 4}));
  EXPECT_OK(builder.Build());
}

TEST_F(ImportTest, SpelledOutOpsRunWholeAndGiveTheSameValues) {
  // With `spoiled`, a node in each group hides it from the importer.
  const auto block = [](bool spoiled) {
    const std::string last = "attribute {name: 'axes' ints: -1}";
    OnnxFile file;
    file.Input("x", {"n", 3, 4})
        .Input("mask", {"n", 1, 3})
        .Weight("g", Wavy({4}, 1))
        .Weight("b", Wavy({4}, 2));
    for (const auto& [name, value] :
         {std::pair{"half", 0.5F}, {"one", 1}, {"two", 2}, {"root", 1.4142135F}, {"eps", 1e-3F}})
      file.Constant(name, Tensor::Scalar(value));
    const auto hidden = [&](const std::string& name) {
      if (spoiled) file.Node(Text(name, "_ = Identity ", name));
      return spoiled ? name + "_" : name;
    };
    file.Node("mean = ReduceMean x", last)
        .Node("c = Sub x mean")
        .Node("sq = Pow c two")
        .Node("var = ReduceMean sq", last)
        .Node("ve = Add var eps")
        .Node("dev = Sqrt ve");
    file.Node("r = Div c " + hidden("dev")).Node("s = Mul r g").Node("norm = Add s b");
    file.Node("keys = Transpose x", "attribute {name: 'perm' ints: [0, 2, 1]}")
        .Node("qk = MatMul norm keys")
        .Node("scaled = Div qk two")
        .Node("scores = Add scaled mask")
        .Node("p = Softmax scores");
    file.Node("h = MatMul " + hidden("p") + " x").Node("u = Div h root").Node("e = Erf u");
    file.Node("gate = Add " + hidden("e") + " one")
        .Node("twice = Mul h gate")
        .Node("y = Mul twice half");
    return file;
  };
  const TensorMap inputs = {{"x", Wavy({2, 3, 4})}, {"mask", Wavy({2, 1, 3}, 5)}};
  ASSERT_OK_AND_ASSIGN(const Tensor expected, Run(block(true), inputs));
  EXPECT_EQ(CountOf("layer_norm") + CountOf("attention") + CountOf("gelu"), 0);
  ASSERT_OK_AND_ASSIGN(const Tensor actual, Run(block(false), inputs));
  EXPECT_THAT(
      (Ints{CountOf("layer_norm"), CountOf("attention"), CountOf("gelu"), CountOf("matmul")}),
      ElementsAre(1, 1, 1, 0));
  EXPECT_THAT(Values(actual), Pointwise(FloatNear(1e-5), Values(expected)));
}

TEST_F(ImportTest, ADropoutThatNamesItsMaskCostsInferenceNothing) {
  const auto ops_with = [&](const std::string& outputs) {
    const Tensor x = Wavy({2, 3});
    const OnnxFile file = OnnxFile().Input("x", {"n", 3}).Node(outputs + " = Dropout x");
    EXPECT_EQ(Run(file, {{"x", x}}).value_or(Tensor()), x);
    return model_.program.ops().size();
  };
  EXPECT_EQ(ops_with("y mask"), ops_with("y"));
}

TEST_F(ImportTest, TheReportSaysThatBatchNormIsMissing) {
  OnnxFile file = OnnxFile().Input("x0", {"n", 1, 2});
  for (int i = 0; i < 8; ++i)
    file.Weight(Text("w", i), Wavy({1, 1, 1}, i)).Node(Text("x", i + 1, " = Conv x", i, " w", i));
  EXPECT_THAT(Summary(Load(file)->report()), Contains(HasSubstr("folded")));
}

}  // namespace
}  // namespace scull
