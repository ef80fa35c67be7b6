#include "scull/framework/ir/rewriter.h"

#include "gmock/gmock.h"
#include "scull/executor/executor.h"
#include "scull/operators/operators.h"

namespace scull {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::HasSubstr;
using ::testing::Not;

// y = relu(x * w), for x of [batch, 2] and a state w of [2].
Graph ScaleAndRelu() {
  Builder builder(StandardOps());
  const Var x = builder.Input("x", DType::kFloat32, {"batch", 2});
  builder.Name("y", Relu(x * builder.Parameter("w", {2}, ConstantInit(1))));
  return *Graph::FromBlock(builder.Build()->main.desc().block, StandardOps());
}

std::vector<float> RunOnOneRow(const Graph& graph, TensorMap state = {}) {
  state["w"] = *Tensor::FromValues<float>({2}, {2, 3});
  Scope scope(state);
  const auto y = Executor().Run(*Verify({graph.ToBlock()}, graph.registry),
                                {{"x", *Tensor::FromValues<float>({1, 2}, {-1, 1})}}, {"y"}, scope);
  const std::span<const float> values = y.value()[0].data<float>();
  return {values.begin(), values.end()};
}

TEST(Rewriter, LaterNodesReadAReplacementThatHasStateOfItsOwn) {
  const Graph source = ScaleAndRelu();
  Rewriter rewriter(source);
  const Var offset = rewriter.Declare({"offset", {DType::kFloat32, {2}}, VarKind::kState});
  for (const Node& node : source.nodes) {
    rewriter.Copy(node);
    if (node.op.type == "mul")
      rewriter.Replace(node.outputs[0], rewriter.Mapped(node.outputs[0]) + offset);
  }
  const Rewritten result = rewriter.Finish({source.Find("y")}).value();
  EXPECT_EQ(result.graph.values[result.values[0]].name, "y");
  EXPECT_THAT(RunOnOneRow(result.graph, {{"offset", *Tensor::FromValues<float>({2}, {10, -20})}}),
              ElementsAre(8, 0));
}

TEST(Rewriter, DecomposesTheOpsThatItIsToldTo) {
  const Graph source = ScaleAndRelu();
  Rewriter rewriter(source, {.decomposes = [](const Graph&, const Node&) { return true; }});
  for (const Node& node : source.nodes) rewriter.Copy(node);
  const Rewritten result = rewriter.Finish({source.Find("y")}).value();
  std::vector<bool> roots(result.graph.nodes.size());
  roots[result.graph.values[result.values[0]].producer] = true;
  const Block needed = result.graph.ToBlock(result.graph.Needed(roots));
  EXPECT_THAT(needed.ops, Contains(Field(&OpDesc::type, "maximum")));
  EXPECT_THAT(needed.ops, Not(Contains(Field(&OpDesc::type, "relu"))));
  EXPECT_THAT(RunOnOneRow(result.graph), ElementsAre(0, 3));
}

TEST(Editor, FindsAProducerBehindItsNames) {
  Builder builder(StandardOps());
  const Var x = builder.Input("x", DType::kFloat32, {2});
  const Var named = builder.Name("y", Relu(x));
  EXPECT_EQ(ProducerOf(named, "relu")->inputs[0], Editor(builder).IdOf(x));
  EXPECT_EQ(ProducerOf(named, "add"), nullptr);
  EXPECT_EQ(builder.InputsOf(named, "identity").size(), 1);
}

TEST(Rewriter, ANodeWhoseInputWasLeftOutIsAnError) {
  const Graph source = ScaleAndRelu();
  Rewriter rewriter(source);
  rewriter.Copy(source.nodes.back());
  EXPECT_THAT(std::string(rewriter.Finish().status().message()), HasSubstr("absent"));
}

}  // namespace
}  // namespace scull
