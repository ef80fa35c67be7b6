// ONNX's Loop, where the number of turns depends on data.
#include <limits>

#include "scull/tests/io/formats/onnx_runs.h"

namespace scull {
namespace {

using namespace onnx_runs;  // NOLINT(google-build-using-namespace)

// Multiplies x by w while it is below 100, and then adds the number of the last turn. `trips` and
// `starts` name the Loop's first two inputs, or are "-".
OnnxFile GrowingLoop(const std::string& trips, const std::string& starts, bool stacks = false) {
  OnnxFile file = OnnxFile()
                      .Input("x", {1, 1})
                      .Input("fed", {}, DType::kInt64)
                      .Weight("w", Filled({1, 1}, 2))
                      .Constant("limit", Filled({1, 1}, 100))
                      .Constant("none", Tensor::Scalar(-1.0F))
                      .Constant("three", Tensor::Scalar(int64_t{3}))
                      .Constant("endless", Tensor::Scalar(std::numeric_limits<int64_t>::max()))
                      .Constant("yes", Tensor::Scalar(true))
                      .Node("is_small = Less x limit")
                      .Node(Text("grown last ", stacks ? "all " : "", "= Loop ", trips, " ", starts,
                                 " x none"));
  std::vector<std::string> outputs = {"goes_on", "next", "number"};
  if (stacks) outputs.emplace_back("next");
  onnx::Graph& body = AddBody(file, "body", {"turn", "goes", "value", "earlier"},
                              {"next = MatMul value w", "goes_on = Less next limit"}, outputs);
  AddNode(*body.mutable_node(), "number = Cast turn", CastTo(1));
  return file.Node(stacks ? "y = Neg all" : "y = Add grown last");
}

absl::StatusOr<double> ValueOf(const OnnxFile& file, float x, int64_t fed = 0) {
  SCULL_ASSIGN_OR_RETURN(const ImportedModel imported, Load(file));
  SCULL_ASSIGN_OR_RETURN(
      const Tensor y, OutputOf(imported, {{"x", Filled({1, 1}, x)}, {"fed", Tensor::Scalar(fed)}}));
  return y.At(0);
}

TEST(ALoop, EndsOnItsConditionOrItsTripCountWhicheverComesFirst) {
  for (const char* trips : {"-", "endless"}) {
    EXPECT_EQ(ValueOf(GrowingLoop(trips, "is_small"), 1).value(), 128 + 6);
    EXPECT_EQ(ValueOf(GrowingLoop(trips, "is_small"), 300).value(), 300 - 1);
    EXPECT_EQ(ValueOf(GrowingLoop(trips, "yes"), 300).value(), 600 + 0);
  }
  for (const char* starts : {"yes", "is_small"}) {
    EXPECT_EQ(ValueOf(GrowingLoop("three", starts), 1).value(), 8 + 2);
    EXPECT_EQ(ValueOf(GrowingLoop("three", starts), 30).value(), 120 + 1);
    EXPECT_EQ(ValueOf(GrowingLoop("fed", starts), 1, 5).value(), 32 + 4);
    EXPECT_EQ(ValueOf(GrowingLoop("fed", starts), 1, -2).value(), 1 - 1);
  }
  // With no first condition, ONNX ignores the body's.
  EXPECT_EQ(ValueOf(GrowingLoop("fed", "-"), 1, 9).value(), 512 + 8);
  EXPECT_THAT(TrainedWeights(Load(GrowingLoop("three", "yes")).value()), testing::ElementsAre("w"));
}

// The loop has only constants, and an If reads its result. Running it would take minutes.
TEST(ALoop, OfManyTurnsIsNotRunToSettleABranch) {
  OnnxFile file = OnnxFile()
                      .Input("x", {})
                      .Constant("one", Filled({1}, 1))
                      .Constant("many", Tensor::Scalar(int64_t{2'000'000'000}))
                      .Constant("yes", Tensor::Scalar(true))
                      .Node("sum = Loop many yes one");
  AddBody(file, "body", {"turn", "goes", "value"}, {"next = Sin value", "goes_on = Less next one"},
          {"goes_on", "next"});
  file.Node("is_small = Less sum one").Node("y = If is_small");
  AddBody(file, "then_branch", {}, {"same = Identity x"}, {"same"});
  AddBody(file, "else_branch", {}, {"negated = Neg x"}, {"negated"});
  ASSERT_OK_AND_ASSIGN(const ImportedModel imported, Load(file));
  ASSERT_OK_AND_ASSIGN(const InferenceModel model, imported.ToInferenceModel());
  EXPECT_EQ(std::ranges::count(model.program.ops(), "while", &OpDesc::type), 1);
}

TEST(ALoop, IsRefusedIfItNeverEndsOrItsRowsDependOnData) {
  EXPECT_ERROR(ValueOf(GrowingLoop("-", "yes"), 0), "still holds after 65536 turns");
  EXPECT_ERROR(ValueOf(GrowingLoop("-", "-"), 1), "no trip count and no condition");
  for (const char* trips : {"three", "endless"})
    EXPECT_ERROR(ValueOf(GrowingLoop(trips, "yes", true), 1), "Loop", "would depend on data");
}

}  // namespace
}  // namespace scull
