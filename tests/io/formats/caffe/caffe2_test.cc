#include <map>

#include "google/protobuf/text_format.h"
#include "scull/io/formats/caffe/caffe2.pb.h"
#include "scull/tests/io/formats/caffe/caffe_nets.h"

namespace scull::caffe_nets {
namespace {

using testing::ElementsAre;

std::string Op(const std::string& type, const std::string& inputs, const std::string& rest = "",
               const std::string& output = "y") {
  return Text("op { type: '", type, "' input: [", inputs, "] output: '", output, "' ", rest,
              " }\n");
}

std::string Arg(const std::string& name, const std::string& value) {
  return Text("arg { name: '", name, "' ", value, " } ");
}

std::string Fill(const std::string& type, const std::string& blob, const Ints& dims,
                 const std::string& rest = "") {
  return Op(type, "", Arg("shape", Text("ints: ", dims)) + rest, blob);
}

std::string Given(const std::string& blob, const Ints& dims, const Values& values) {
  return Fill("GivenTensorFill", blob, dims, Arg("values", "floats: " + ListOf(values)));
}

// As most do, the init net holds a placeholder for the input.
void ExpectOps(const std::string& ops, const std::string& fills, const Tensor& x, const Tensor& y) {
  SCOPED_TRACE(ops);
  ExpectGives(Load(ops, Fill("ConstantFill", "x", {1}) + fills), x, y);
}

TEST(Caffe2, OperatorsWithWeights) {
  const Tensor x = Floats({1, 2, 1, 2}, {1, -2, 3, -4});
  const std::string vectors = Given("a", {2}, {2, 3}) + Given("b", {2}, {10, 20});
  ExpectOps(Op("Conv", "'x', 'w', 'b'", Arg("group", "i: 2") + Arg("pads", "ints: [0, 1, 0, 0]")) +
                Op("Relu", "'y'"),
            vectors + Given("w", {2, 1, 1, 2}, {1, 2, 3, 8}), x, Floats(x.dims(), {12, 7, 44, 0}));
  ExpectOps(Op("ConvTranspose", "'x', 'w'", Arg("stride", "i: 2") + Arg("adjs", "ints: [0, 1]")),
            Given("w", {2, 1, 1, 1}, {1, 10}), x, Floats({1, 1, 1, 4}, {31, 0, -42, 0}));
  ExpectOps(Op("FC", "'x', 'w', 'b'"), vectors + Given("w", {2, 2, 1, 2}, {1, 2, 3, 4, 0, 0, 0, 1}),
            x, Floats({1, 2}, {0, 16}));
  ExpectOps(
      Op("SpatialBN", "'x', 'a', 'b', 'm', 'v'", Arg("epsilon", "f: 1") + Arg("is_test", "i: 1")),
      vectors + Given("m", {2}, {1, 0}) + Fill("ConstantFill", "v", {2}, Arg("value", "f: 3")), x,
      Floats(x.dims(), {10, 7, 24.5, 14}));
  ExpectOps(Op("Mul", "'x', 'a'", Arg("broadcast", "i: 1") + Arg("axis", "i: 1")) +
                Op("Add", "'y', 'b'", Arg("broadcast", "i: 1")),
            vectors, x, Floats(x.dims(), {12, 16, 19, 8}));
  ExpectOps(Op("PRelu", "'x', 'a'"), vectors, x, Floats(x.dims(), {1, -4, 3, -12}));
}

TEST(Caffe2, WeightsThatAreDrawnAtRandomDoNotPredict) {
  const std::string init = Fill("XavierFill", "w", {1, 1, 1, 1});
  EXPECT_ERROR(Outputs(Load(Op("Conv", "'x', 'w'"), init), Noise({1, 1, 2, 2})),
               "no trained values are stored for 'w'");
}

TEST(Caffe2, PoolingRoundsDownUnlessItIsCaffes) {
  const Tensor x = Floats({1, 1, 1, 4}, {1, 2, 3, 4});
  const std::string window = Arg("kernel_h", "i: 1") + Arg("kernel_w", "i: 3") +
                             Arg("stride", "i: 2") + Arg("pads", "ints: [0, 1, 0, 1]");
  ExpectOps(Op("MaxPool", "'x'", window), "", x, Floats({1, 1, 1, 2}, {2, 4}));
  ExpectOps(Op("AveragePool", "'x'", window), "", x, Floats({1, 1, 1, 2}, {1.5, 3}));
  ExpectOps(Op("AveragePool", "'x'", window + Arg("legacy_pad", "i: 3")), "", x,
            Floats({1, 1, 1, 3}, {1.5, 3, 4}));
  ExpectOps(Op("AveragePool", "'x'", Arg("global_pooling", "i: 1")), "", x,
            Floats({1, 1, 1, 1}, {2.5}));
}

TEST(Caffe2, OtherOperators) {
  const Tensor x = Floats({1, 4, 1, 1}, {1, 2, 3, 4});
  ExpectOps(Op("ChannelShuffle", "'x'", Arg("group", "i: 2")), "", x,
            Floats(x.dims(), {1, 3, 2, 4}));
  ExpectOps(Op("Split", "'x'", "output: 'b' " + Arg("split", "ints: [1, 3]"), "a") +
                Op("Concat", "'b', 'a'", "output: 'sizes'"),
            "", x, Floats(x.dims(), {2, 3, 4, 1}));
  ExpectOps(Op("Reshape", "'x'", "output: 'old' " + Arg("shape", "ints: [0, 2, -1]")) +
                Op("Transpose", "'y'", Arg("axes", "ints: [0, 2, 1]")),
            "", x, Floats({1, 2, 2}, {1, 3, 2, 4}));
  ExpectOps(
      Op("Squeeze", "'x'", Arg("dims", "ints: [2, 3]")) + Op("Clip", "'y'", Arg("max", "f: 2")), "",
      x, Floats({1, 4}, {1, 2, 2, 2}));
  ExpectOps(Op("Softmax", "'x'"), "", Floats({1, 2, 2}, {1, 1, 1, 1}),
            Floats({1, 2, 2}, {0.25, 0.25, 0.25, 0.25}));
}

std::string BinaryFill(const std::string& blob, const Ints& dims, const Values& values) {
  std::string shape = Bytes(1, "shape");
  for (const int64_t size : dims) shape += Number(6, size);
  return Bytes(2, Bytes(2, blob) + Bytes(4, "GivenTensorFill") + Bytes(5, shape) +
                      Bytes(5, Bytes(1, "values") + Packed(5, values)));
}

TEST(Caffe2, ReadsBinaryNetsAndRefusesTruncatedOnes) {
  const std::string net =
      Bytes(1, "net") +
      Bytes(2, Bytes(1, "x") + Bytes(1, "w") + Bytes(1, "b") + Bytes(2, "y") + Bytes(4, "FC")) +
      Bytes(7, "x") + Bytes(8, "y");
  const std::string init = BinaryFill("w", {1, 2}, {3, 4}) + BinaryFill("b", {1}, {5});
  ExpectGives(Load(net, init), Floats({2, 2}, {1, 2, 0, 1}), Floats({2, 1}, {16, 9}));
  for (size_t size = 0; size < init.size(); ++size)
    EXPECT_FALSE(Load(net, init.substr(0, size)).ok());
  EXPECT_ERROR(Load(net.substr(0, net.size() - 1), init), "truncated");
  EXPECT_ERROR(Load(net), "init net");
  EXPECT_ERROR(Load(init, net), "this is an init net");
}

TEST(Caffe2, RefusesWhatItCannotHonourByName) {
  const std::string init = Given("w", {1, 1, 1, 1}, {1});
  EXPECT_ERROR(Load(Op("RoIAlign", "'x'") + Op("Relu", "'y'") + Op("Int8Conv", "'y'"), init),
               "caffe2.RoIAlign", "caffe2.Int8Conv");
  EXPECT_ERROR(Load(Op("Conv", "'x', 'w'", Arg("order", "s: 'NHWC'")), init), "operator 'y' (Conv)",
               "NHWC");
  EXPECT_ERROR(Load(Op("Concat", "'x'", Arg("add_axis", "i: 1")), init), "'add_axis'");
  EXPECT_ERROR(Load(Op("Conv", "'x', 'w'", Arg("pad", "f: 1")), init), "'pad' is not an integer");
  EXPECT_ERROR(Load(Op("Conv", "'x', 'w', 'b'"), init), "does not fill 'b'");
  EXPECT_ERROR(Load(Op("Conv", "'x', 'w'"), Given("w", {1, 1, 1000000, 1000000}, {1})),
               "operator 'w' (GivenTensorFill)", "1 values");
  EXPECT_ERROR(Load(Op("Dropout", "'x'", "output: 'mask'") + Op("Relu", "'mask'"), init), "'mask'");
  EXPECT_ERROR(Load(Op("Relu", "'x'") + "external_output: 'z'", init), "'z'");
}

// Random weights for a predict net, given the output channels of each Conv and FC by its output.
std::string InitNetFor(const std::string& text,
                       const std::function<int64_t(const std::string&)>& outputs_of,
                       int64_t pixels_before_fc) {
  caffe2::Net net;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &net));
  std::map<std::string, int64_t> channels = {{net.op(0).input(0), 3}};
  std::string init;
  for (const caffe2::Operator& op : net.op()) {
    std::map<std::string, int64_t> args = {{"group", 1}};
    for (const caffe2::Argument& argument : op.arg()) args[argument.name()] = argument.i();
    const int64_t inputs = channels[op.input(0)];
    const bool is_conv = op.type() == "Conv", is_product = is_conv || op.type() == "FC";
    const int64_t outputs = channels[op.output(0)] = is_product ? outputs_of(op.output(0)) : inputs;
    if (is_product) {
      init += Fill("XavierFill", op.input(1),
                   is_conv ? Ints{outputs, inputs / args["group"], args["kernel"], args["kernel"]}
                           : Ints{outputs, inputs * std::exchange(pixels_before_fc, 1)});
    }
    for (int i = is_product ? 2 : 1;
         (is_product || op.type() == "SpatialBN") && i < op.input_size(); ++i) {
      init += Fill("ConstantFill", op.input(i), {outputs},
                   Arg("value", i == 1 || i == 4 ? "f: 1" : "f: 0"));
    }
  }
  return init;
}

// The nets hold no sizes, so they can be narrower than the published weights are.
TEST(Caffe2Models, ResNet50Trains) {
  SKIP_WITHOUT_SHARED_MODELS();
  const std::string net = FileContents(SharedModel("caffe2/resnet50_predict_net.pbtxt"));
  const auto outputs_of = [](const std::string& blob) -> int64_t {
    if (!blob.starts_with("gpu_0/res")) return 16;
    const int64_t width = 8 << (blob[9] - '2');
    return blob.ends_with("2a") || blob.ends_with("2b") ? width : 4 * width;
  };
  ASSERT_OK_AND_ASSIGN(const ImportedModel model, Load(net, InitNetFor(net, outputs_of, 1)));
  EXPECT_THAT(model.inputs(), ElementsAre("gpu_0/data"));
  EXPECT_THAT(model.outputs(), ElementsAre("gpu_0/softmax"));
  ExpectLossHalves(model, LabelledNoise({2, 3, 224, 224}), 0.01, 8);
}

TEST(Caffe2Models, AlexNetRuns) {
  SKIP_WITHOUT_SHARED_MODELS();
  const std::string net = FileContents(SharedModel("caffe2/alexnet_predict_net.pbtxt"));
  const std::string init = InitNetFor(net, [](const std::string&) { return 32; }, 36);
  const TempDir folder;
  const auto model = ImportedModel::Load(
      folder.Write("net", net), {.weights = folder.Write("init", init), .allow_untrained = true});
  ASSERT_OK_AND_ASSIGN(const TensorMap outputs, Outputs(model, Noise({2, 3, 224, 224})));
  const Tensor& probabilities = outputs.at("prob");
  ASSERT_EQ(probabilities.dims(), (Ints{2, 32}));
  const auto row = probabilities.data<float>().first(32);
  EXPECT_NEAR(std::accumulate(row.begin(), row.end(), 0.0), 1, 1e-5);
  EXPECT_NE(probabilities.At(0), probabilities.At(32));
}

}  // namespace
}  // namespace scull::caffe_nets
