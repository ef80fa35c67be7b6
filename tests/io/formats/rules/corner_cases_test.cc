// Parts of ONNX's specification that its backend cases miss, mostly for lack of symbolic sizes.
#include <cmath>
#include <limits>

#include "scull/framework/backward.h"
#include "scull/framework/primitives.h"
#include "scull/tests/io/formats/onnx_runs.h"

namespace scull::onnx_runs {
namespace {

using testing::ElementsAre;

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr int kFloat = 1, kInt64 = 7;

TEST(SqueezeWithoutAxes, DropsASymbolicSizeOfOneOrRefusesIt) {
  const auto model = Load(OnnxFile()
                              .Input("x", {"n", 2})
                              .Node("s = Squeeze x")
                              .Node("y = Softmax s", Attribute("axis", "i: 0")));
  const TensorMap one_row = {{"x", Filled({1, 2}, 3)}};
  EXPECT_EQ(OutputOf(model, one_row, one_row).value(), Filled({2}, 0.5));
  EXPECT_ERROR(OutputOf(model, one_row), "Squeeze drops axis 0");
  EXPECT_EQ(OutputOf(model, {{"x", Filled({4, 2}, 3)}}).value(), Filled({4, 2}, 0.25));
}

TEST(SqueezeWithoutAxes, ServesOneRowWhereNoNumberCanChange) {
  const auto model = Load(OnnxFile().Input("x", {"n", 1}).Node("s = Squeeze x").Node("y = Neg s"));
  EXPECT_EQ(OutputOf(model, {{"x", Filled({1, 1}, 3)}}).value(), Filled({1}, -3));
}

TEST(SymbolicSizes, AreFittedToAnExampleThatBroadcastsOrSlicesNothing) {
  const TensorMap pair = {{"x", Floats({2}, {1, 2})}, {"k", Floats({1}, {5})}};
  const auto sum = Load(OnnxFile().Input("x", {"a"}).Input("k", {"b"}).Node("y = Add x k"));
  EXPECT_EQ(OutputOf(sum, pair, pair).value(), Floats({2}, {6, 7}));

  const TensorMap short_rows = {{"x", Wavy({2, 1})}};
  const auto inner = Load(OnnxFile()
                              .Input("x", {"rows", "n"})
                              .Constant("one", List({1}))
                              .Constant("last", List({-1}))
                              .Node("y = Slice x one last one"));
  EXPECT_THAT(OutputOf(inner, short_rows, short_rows).value().dims(), ElementsAre(2, 0));
}

TEST(SymbolicSizes, TakeARemainder) {
  const auto padded = Load(OnnxFile()
                               .Input("x", {"n"})
                               .Constant("four", List({4}))
                               .Constant("zero", List({0}))
                               .Node("n = Shape x")
                               .Node("over = Mod n four")
                               .Node("missing = Sub four over")
                               .Node("after = Mod missing four")
                               .Node("pads = Concat zero after", Attribute("axis", "i: 0"))
                               .Node("y = Pad x pads"));
  for (int n = 1; n <= 9; ++n)
    EXPECT_EQ(OutputOf(padded, {{"x", Wavy({n})}}).value().size(), n + (4 - n % 4) % 4) << n;
}

TEST(SymbolicSizes, AreScaledAndRounded) {
  const auto length = [](const std::string& scaling, float number, const std::string& rounding,
                         int n) -> absl::StatusOr<int64_t> {
    const auto model = Load(OnnxFile()
                                .Input("x", {"n"})
                                .Constant("number", Tensor::Scalar(number))
                                .Node("n = Shape x")
                                .Node("real = Cast n", CastTo(kFloat))
                                .Node(Text("scaled = ", scaling, " real number"))
                                .Node(Text("whole = ", rounding, " scaled"))
                                .Node("size = Cast whole", CastTo(kInt64))
                                .Node("y = ConstantOfShape size"));
    SCULL_ASSIGN_OR_RETURN(const Tensor y, OutputOf(model, {{"x", Wavy({n})}}));
    return y.size();
  };
  for (int n = 4; n <= 7; ++n) {
    EXPECT_EQ(length("Mul", 0.5, "Floor", n).value(), n / 2);
    EXPECT_EQ(length("Mul", 1.25, "Identity", n).value(), n * 5 / 4);
    EXPECT_EQ(length("Div", 3, "Ceil", n).value(), (n + 2) / 3);
  }
  // No fraction gives what float32 makes of this product for every n.
  EXPECT_ERROR(length("Mul", 0.7F, "Floor", 10), "depends on data");
}

TEST(AnInputWithADefault, TakesTheValueThatIsFed) {
  const OnnxFile file =
      OnnxFile().Input("x", {2}).Input("k", {1}).Weight("k", Filled({1}, 2)).Node("y = Mul x k");
  const TensorMap both = {{"x", Floats({2}, {1, 2})}, {"k", Filled({1}, 5)}};
  EXPECT_EQ(OutputOf(Load(file), {{"x", both.at("x")}}).value(), Floats({2}, {2, 4}));
  EXPECT_EQ(OutputOf(Load(file, {.fed = {"x", "k"}}), both).value(), Floats({2}, {5, 10}));
  EXPECT_ERROR(OutputOf(Load(file), both, both), "'k' has a stored default", "ImportOptions::fed");
}

// Every float16 from 0 up, by its bits. The last is 65536, which stands for infinity.
std::vector<float> AllFloat16() {
  std::vector<float> values;
  for (int bits = 0; bits <= 0x7C00; ++bits) {
    const int exponent = bits >> 10, fraction = bits & 0x3FF;
    values.push_back(exponent == 0
                         ? std::ldexp(static_cast<float>(fraction), -24)
                         : std::ldexp(static_cast<float>(1024 + fraction), exponent - 25));
  }
  return values;
}

TEST(ACastToFloat16, RoundsToTheNearestAndTiesToEven) {
  const std::vector<float> halves = AllFloat16();
  std::vector<float> given, expected;
  for (size_t bits = 0; bits + 1 < halves.size(); ++bits) {
    const float below = halves[bits], tie = (below + halves[bits + 1]) / 2;
    const float above = bits + 2 == halves.size() ? kInfinity : halves[bits + 1];
    given.insert(given.end(),
                 {below, std::nextafter(tie, 0.0F), tie, -std::nextafter(tie, kInfinity)});
    expected.insert(expected.end(), {below, below, bits % 2 == 0 ? below : above, -above});
  }
  const auto model = Load(OnnxFile().Input("x", {"n"}).Node("y = Cast x", CastTo(onnx::kFloat16)));
  ASSERT_OK_AND_ASSIGN(const Tensor y,
                       OutputOf(model, {{"x", Floats({std::ssize(given)}, given)}}));
  for (int64_t i = 0; i < y.size(); ++i) ASSERT_EQ(y.At(i), expected[i]) << "from " << given[i];
}

TEST(ACastToSixteenBits, RoundsThroughCastLikeAndPassesTheGradient) {
  for (const auto& [type, third] :
       {std::pair{onnx::kFloat16, 0x1.554p-2F}, {onnx::kBFloat16, 0x1.56p-2F}}) {
    ASSERT_OK_AND_ASSIGN(const ImportedModel model, Load(OnnxFile()
                                                             .Input("x", {1})
                                                             .Node("narrow = Cast x", CastTo(type))
                                                             .Node("like = Relu narrow")
                                                             .Node("y = CastLike x like")));
    Builder builder(StandardOps());
    const Var x = builder.Input("x", DType::kFloat32, {1}), y = model(x);
    ASSERT_OK_AND_ASSIGN(
        const std::vector<Tensor> results,
        RunOnce({y, Gradients(ReduceSum(y * 0.1), {x})[0]}, {{"x", Filled({1}, 1.0F / 3)}}));
    EXPECT_THAT(results, ElementsAre(Filled({1}, third), Filled({1}, 0.1F)));
  }
}

TEST(AnIf, RunsTheBranchThatFitsAndRefusesTheOther) {
  const auto file_for = [](const Dim& width) {
    OnnxFile file = OnnxFile()
                        .Input("x", {"n", width})
                        .Input("is_wide", {}, DType::kBool)
                        .Weight("four", Filled({4, 1}, 1))
                        .Weight("two", Filled({2, 1}, 1))
                        .Node("y = If is_wide");
    AddBody(file, "then_branch", {}, {"wide = MatMul x four"}, {"wide"});
    AddBody(file, "else_branch", {}, {"narrow = MatMul x two"}, {"narrow"});
    return file;
  };
  TensorMap inputs = {{"x", Filled({1, 4}, 1)}, {"is_wide", Tensor::Scalar(true)}};
  EXPECT_EQ(OutputOf(Load(file_for(4)), inputs).value(), Filled({1, 1}, 4));
  EXPECT_EQ(OutputOf(Load(file_for("width")), inputs, inputs).value(), Filled({1, 1}, 4));
  inputs["is_wide"] = Tensor::Scalar(false);
  EXPECT_ERROR(OutputOf(Load(file_for(4)), inputs), "does not fit", "'narrow_node'");
  EXPECT_ERROR(OutputOf(Load(file_for(3)), inputs), "'wide_node'");
}

TEST(AnIf, WithResultsOfTwoShapesFollowsTheExample) {
  OnnxFile file = OnnxFile().Input("x", {2, 3}).Input("turn", {}, DType::kBool).Node("y = If turn");
  AddBody(file, "then_branch", {}, {"turned = Transpose x"}, {"turned"});
  AddBody(file, "else_branch", {}, {"same = Identity x"}, {"same"});
  const TensorMap inputs = {{"x", Wavy({2, 3})}, {"turn", Tensor::Scalar(true)}};
  EXPECT_THAT(OutputOf(Load(file), inputs, inputs).value().dims(), ElementsAre(3, 2));
  EXPECT_ERROR(OutputOf(Load(file), inputs), "different shapes");
}

TEST(WhatIsNotSupported, IsRefusedOnlyIfItIsNeeded) {
  OnnxFile file = OnnxFile()
                      .Input("x", {"n", 2})
                      .Node("features = Neg x")
                      .Node("scores = Softmax features", Attribute("newer", "i: 1"))
                      .Node("name = Gather names x")
                      .Node("y = NonZero scores");
  EXPECT_TRUE(google::protobuf::TextFormat::MergeFromString(
      "name: 'names' dims: 1 data_type: 8 string_data: 'cat'", file.graph().add_initializer()));
  ASSERT_OK_AND_ASSIGN(const ImportedModel model, Load(file));
  const auto build = [&](const std::string& value) {
    Builder builder(StandardOps());
    model(builder.Input("x", DType::kFloat32, {"n", 2}), value);
    return builder.status();
  };
  EXPECT_OK(build("features"));
  EXPECT_ERROR(build("scores"), "'scores_node'", "'newer'");
  EXPECT_ERROR(build("name"), "weight 'names'", "string");
  EXPECT_ERROR(build("y"), "NonZero in 'y_node'", "model.head.from");
  EXPECT_TRUE(absl::IsUnimplemented(model.ToInferenceModel().status()));
}

}  // namespace
}  // namespace scull::onnx_runs
