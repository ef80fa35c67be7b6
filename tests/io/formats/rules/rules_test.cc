// What ONNX's backend cases leave out: gradients, freed sizes and malformed nodes.
#include <algorithm>
#include <cmath>

#include "google/protobuf/text_format.h"
#include "scull/framework/backward.h"
#include "scull/framework/primitives.h"
#include "scull/io/formats/imported_model.h"
#include "scull/io/formats/onnx/onnx.pb.h"
#include "scull/io/formats/onnx/wire.h"
#include "scull/tests/support/programs.h"
#include "scull/tests/support/temp_dir.h"

namespace scull {
namespace {

// An input of the node: fed, stored in the file, or with neither left out.
struct Port {
  std::optional<Tensor> value;
  bool stored = false;
};

Port Fed(const Tensor& value) { return {value.Cast(DType::kFloat64).value()}; }
Port Real(const Ints& dims) {
  static uint32_t seed = 0;
  return Fed(RandomTensor(dims, ++seed));
}
Port Whole(const Ints& dims, const Ints& values) {
  return {Tensor::FromValues(dims, values).value(), true};
}
Port List(const Ints& values) { return Whole({std::ssize(values)}, values); }

std::string Int(const char* name, int value) {
  return Text("attribute { name: '", name, "' type: 2 i: ", value, " }");
}
std::string Word(const char* name, const char* value) {
  return Text("attribute { name: '", name, "' type: 3 s: '", value, "' }");
}

struct OneNode {
  std::string type;
  std::vector<Port> ports;
  std::string attributes;
};

absl::StatusOr<ImportedModel> Load(const OneNode& one) {
  onnx::Model model;
  model.set_ir_version(10);
  model.add_opset_import()->set_version(26);
  onnx::Graph& graph = *model.mutable_graph();
  onnx::Node& node = *graph.add_node();
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(
      Text("name: 'it' op_type: '", one.type, "' output: 'y' ", one.attributes), &node));
  graph.add_output()->set_name("y");
  for (const Port& port : one.ports) {
    const std::string name = Text("x", node.input_size());
    node.add_input(port.value ? name : "");
    if (!port.value) continue;
    const int type = ToOnnxType(port.value->dtype());
    if (port.stored) {
      onnx::Tensor& tensor = *graph.add_initializer();
      tensor.set_name(name);
      tensor.set_data_type(type);
      for (const int64_t size : port.value->dims()) tensor.add_dims(size);
      tensor.set_raw_data(port.value->bytes(), port.value->byte_size());
    } else {
      onnx::ValueInfo& input = *graph.add_input();
      input.set_name(name);
      onnx::TensorType& declared = *input.mutable_type()->mutable_tensor_type();
      declared.set_elem_type(type);
      onnx::TensorShape& shape = *declared.mutable_shape();
      for (const int64_t size : port.value->dims()) shape.add_dim()->set_dim_value(size);
    }
  }
  const TempDir folder;
  return ImportedModel::Load(folder.Write("model.onnx", model.SerializeAsString()));
}

// The node, built on inputs that have the fed ports' shapes.
struct Built {
  explicit Built(const OneNode& one) {
    const absl::StatusOr<ImportedModel> model = Load(one);
    std::map<std::string, Var> named;
    for (size_t i = 0; i < one.ports.size(); ++i) {
      const auto& [value, stored] = one.ports[i];
      if (!value || stored) continue;
      const std::string name = Text("x", i);
      feeds[name] = *value;
      inputs.push_back(named[name] = builder.Input(name, value->dtype(), ToShape(value->dims())));
    }
    y = model.ok() ? model->Build(named)["y"] : builder.Fail(model.status());
  }

  Builder builder{StandardOps()};
  TensorMap feeds;
  Vars inputs;
  Var y;
};

void ExpectGradientsMatchDifferences(const OneNode& one) {
  SCOPED_TRACE(one.type + " " + one.attributes);
  Built built(one);
  const Var places = Iota(built.builder, {Product(built.y.shape())}, 0);
  const Var loss = ReduceSum(Reshape(built.y, places.shape()) * Cos(Cast(places, built.y.dtype())));
  const Vars gradients = Gradients(loss, built.inputs);
  ASSERT_OK_AND_ASSIGN(const ProgramPair programs, built.builder.Build());
  const Executor executor({.threads = 1});
  Scope scope;
  ASSERT_OK(executor.Run(programs.startup, {}, {}, scope));
  ASSERT_OK_AND_ASSIGN(const std::vector<Tensor> exact,
                       executor.Run(programs.main, built.feeds, NamesOf(gradients), scope));
  constexpr double kStep = 1e-6;
  for (size_t i = 0; i < exact.size(); ++i) {
    for (int64_t at = 0; at < exact[i].size(); ++at) {
      const auto loss_after = [&](double step) {
        TensorMap moved = built.feeds;
        moved[built.inputs[i].name()].mutable_data<double>()[at] += step;
        return executor.Run(programs.main, moved, {loss.name()}, scope).value()[0].At(0);
      };
      ASSERT_NEAR(exact[i].At(at), (loss_after(kStep) - loss_after(-kStep)) / (2 * kStep), 1e-7)
          << "input " << i << ", element " << at;
    }
  }
}

TEST(ImportedGradients, TheArcTangentHasItsThirdDerivative) {
  Built built({"Atan", {Fed(Floats({3}, {-2, 0, 0.5}))}});
  Var derivative = built.y;
  for (int order = 0; order < 3; ++order)
    derivative = Gradients(ReduceSum(derivative), built.inputs)[0];
  ASSERT_OK_AND_ASSIGN(const ProgramPair programs, built.builder.Build());
  const Tensor third =
      Executor().Run(programs.main, built.feeds, {derivative.name()}, Scope()).value()[0];
  for (int64_t at = 0; at < 3; ++at) {
    const double x = built.feeds.begin()->second.At(at);
    EXPECT_NEAR(third.At(at), (6 * x * x - 2) / std::pow(1 + x * x, 3), 1e-9);
  }
}

TEST(ImportedGradients, OfFunctionsMatchDifferences) {
  const Port with_zero = Fed(Floats({2, 3}, {-0.9, 0, 0.3, 0.5, -0.2, 0.99}));
  for (const char* type : {"Asin", "Acos", "Atan", "Tan", "Sinh", "Cosh", "Asinh", "Atanh", "Mish",
                           "ReduceProd", "ReduceL2", "ReduceLogSumExp"}) {
    ExpectGradientsMatchDifferences({type, {with_zero}});
  }
  ExpectGradientsMatchDifferences({"ReduceL2", {Fed(Floats({2}, {0, 0}))}});
  ExpectGradientsMatchDifferences({"CumProd", {with_zero, Whole({}, {1})}, Int("reverse", 1)});
  ExpectGradientsMatchDifferences({"Celu", {Real({5})}});
  ExpectGradientsMatchDifferences({"PRelu", {Real({2, 3}), Real({3})}});
  ExpectGradientsMatchDifferences({"Mod", {Real({5}), Real({5})}});
}

TEST(ImportedGradients, OfMovesAndProductsMatchDifferences) {
  const Port repeated = Whole({4, 1}, {2, 0, 2, -1});
  for (const OneNode& one : std::vector<OneNode>{
           {"Gather", {Real({3, 2}), repeated}},
           {"GatherND", {Real({3, 2}), repeated}},
           {"ScatterND", {Real({3, 2}), repeated, Real({4, 2})}, Word("reduction", "mul")},
           {"ScatterElements", {Real({3, 2}), repeated, Real({4, 1})}, Word("reduction", "max")},
           {"TopK", {Real({2, 4}), List({2})}},
           {"Pad", {Real({3, 4}), List({2, -1, 1, 2})}, Word("mode", "reflect")},
           {"Einsum", {Real({2, 3, 3}), Real({3, 4})}, Word("equation", "...ii,ij->j...")},
           {"GridSample", {Real({1, 2, 3, 3}), Real({1, 2, 2, 2})}, Word("mode", "cubic")},
           {"DFT", {Real({1, 5, 2})}},
           {"SoftmaxCrossEntropyLoss",
            {Real({3, 2}), List({1, 7, 0}), Fed(Floats({2}, {0.5, 2}))},
            Int("ignore_index", 7)},
       }) {
    ExpectGradientsMatchDifferences(one);
  }
}

// Three steps of two rows, with two features and two units, in both directions.
OneNode Recurrent(const char* type, int gates, const std::string& attributes = "") {
  OneNode one{type,
              {Real({3, 2, 2}), Real({2, 2 * gates, 2}), Real({2, 2 * gates, 2}),
               Real({2, 4 * gates}), List({3, 1}), Real({2, 2, 2})},
              Word("direction", "bidirectional") + attributes};
  if (gates == 4) one.ports.insert(one.ports.end(), {Real({2, 2, 2}), Real({2, 6})});
  return one;
}

TEST(ImportedGradients, OfRecurrentOpsMatchDifferences) {
  ExpectGradientsMatchDifferences(Recurrent("RNN", 1));
  ExpectGradientsMatchDifferences(Recurrent("GRU", 3));
  ExpectGradientsMatchDifferences(Recurrent("GRU", 3, Int("linear_before_reset", 1)));
  ExpectGradientsMatchDifferences(Recurrent("LSTM", 4));
}

TEST(ImportedRecurrentOps, SpreadAStoredFirstStateOverAFreedBatchIfItsRowsAreAlike) {
  const auto stored = [](const Port& port) { return Port{port.value, true}; };
  const Port w = stored(Real({1, 6, 2})), r = stored(Real({1, 6, 2}));
  const auto run = [&](const std::vector<float>& first_state, const Shape& shape,
                       const Tensor& x) -> absl::StatusOr<std::vector<Tensor>> {
    const Port state = stored(Fed(Floats({2, 1, 2}, first_state)));
    SCULL_ASSIGN_OR_RETURN(const ImportedModel model,
                           Load({"GRU", {Real({2, 3, 2}), w, r, {}, {}, state}, Int("layout", 1)}));
    Builder builder(StandardOps());
    return RunOnce({model(builder.Input("x", DType::kFloat64, shape))}, {{"x", x}});
  };
  const Tensor five = *Real({5, 3, 2}).value;
  ASSERT_OK_AND_ASSIGN(const auto freed, run({1, -1, 1, -1}, {"batch", 3, 2}, five));
  ASSERT_OK_AND_ASSIGN(const auto as_written,
                       run({1, -1, 1, -1}, {2, 3, 2}, five.Rows(3, 5).value()));
  EXPECT_TRUE(IsClose(freed[0].Rows(3, 5).value(), as_written[0], 1e-12));
  EXPECT_ERROR(run({1, -1, 0, 0}, {"batch", 3, 2}, five), "'it'");
}

std::string Numbers(const char* name, const Ints& values) {
  return Text("attribute { name: '", name, "' type: 7 ints: ", values, " }");
}

TEST(ImportedGradients, OfLayersMatchDifferences) {
  ExpectGradientsMatchDifferences({"LRN", {Real({1, 4, 2})}, Int("size", 2)});
  ExpectGradientsMatchDifferences(
      {"LpPool", {Real({1, 1, 4})}, Int("p", 3) + Numbers("kernel_shape", {2})});
  ExpectGradientsMatchDifferences(
      {"Resize", {Real({1, 1, 3}), {}, {}, List({1, 1, 5})}, Word("mode", "cubic")});
  ExpectGradientsMatchDifferences({"ConvTranspose",
                                   {Real({1, 2, 2}), Real({2, 1, 2}), Real({1})},
                                   Numbers("output_shape", {5})});
  ExpectGradientsMatchDifferences(
      {"Attention",
       {Real({1, 2, 2, 2}), Real({1, 1, 3, 2}), Real({1, 1, 3, 2}), Real({2, 3})},
       Int("is_causal", 1)});
}

void ExpectValues(const OneNode& one, const std::vector<float>& expected) {
  SCOPED_TRACE(one.type + " " + one.attributes);
  const Built built(one);
  ASSERT_OK_AND_ASSIGN(const ProgramPair programs, built.builder.Build());
  Scope scope;
  ASSERT_OK_AND_ASSIGN(
      const std::vector<Tensor> y,
      Executor({.threads = 1}).Run(programs.main, built.feeds, {built.y.name()}, scope));
  ASSERT_EQ(y[0].size(), std::ssize(expected));
  for (int64_t i = 0; i < y[0].size(); ++i) EXPECT_NEAR(y[0].At(i), expected[i], 1e-4) << i;
}

Port Given(const Ints& dims, const std::vector<float>& values) { return Fed(Floats(dims, values)); }

TEST(ImportedLayers, NormsThatHaveNoBackendCase) {
  ExpectValues({"GroupNormalization",
                {Given({1, 4}, {1, 3, 10, 20}), Given({4}, {1, 2, 3, 4}), Given({4}, {0, 0, 0, 1})},
                Int("num_groups", 2)},
               {-1, 2, -3, 5});
  ExpectValues({"RMSNormalization", {Given({1, 2}, {1, 7}), Given({2}, {1, 10})}}, {0.2, 14});
  ExpectValues({"LpNormalization", {Given({2, 2}, {3, -4, 0, 0})}}, {0.6, -0.8, 0, 0});
  ExpectValues({"LpPool", {Given({1, 1, 3}, {3, -4, 0})}, Numbers("kernel_shape", {2})}, {5, 4});
  ExpectValues({"GlobalLpPool", {Given({1, 1, 3}, {3, -4, 0})}, Int("p", 1)}, {7});
}

TEST(ImportedLayers, ResizeWithAntialiasAndAnAspectRatio) {
  // The weights are 1, 3, 3 and 1 eighths, and the ends repeat.
  ExpectValues({"Resize",
                {Given({4}, {0, 8, 16, 32}), {}, {}, List({2})},
                Word("mode", "linear") + Int("antialias", 1)},
               {5, 23});
  ExpectValues({"Resize",
                {Given({1, 1, 2}, {1, 2}), {}, {}, List({2, 9})},
                Numbers("axes", {1, 2}) + Word("keep_aspect_ratio_policy", "not_larger")},
               {1, 1, 2, 2, 1, 1, 2, 2});
}

TEST(ImportedLayers, AttentionAveragesTheValuesThatItMaySee) {
  const Port zeros = Given({1, 1, 2, 1}, {0, 0}), values = Given({1, 1, 2, 1}, {2, 4});
  ExpectValues({"Attention", {zeros, zeros, values}}, {3, 3});
  ExpectValues({"Attention", {zeros, zeros, values}, Int("is_causal", 1)}, {2, 3});
  ExpectValues({"Attention",
                {zeros, zeros, values, {}, zeros, Given({1, 1, 2, 1}, {5, 5})},
                Int("is_causal", 1)},
               {4, 4});
  // Two heads share the keys, and the second favours the last by 3 to 1.
  ExpectValues(
      {"Attention",
       {Given({1, 1, 2}, {0, std::log(3.0F)}), Given({1, 2, 1}, {0, 1}), Given({1, 2, 1}, {2, 4})},
       Int("q_num_heads", 2) + Int("kv_num_heads", 1)},
      {3, 3.5});
}

TEST(ImportedLayers, RotaryEmbeddingTurnsPairs) {
  const std::vector<Port> ports = {Given({1, 1, 1, 4}, {1, 2, 3, 4}), Given({2, 2}, {1, 1, 0, -1}),
                                   Given({2, 2}, {0, 0, 1, 0}), Whole({1, 1}, {1})};
  ExpectValues({"RotaryEmbedding", ports}, {-3, -2, 1, -4});
  ExpectValues({"RotaryEmbedding", ports, Int("interleaved", 1)}, {-2, 1, -3, -4});
}

TEST(ImportedNodes, ThatAreMalformedAreRefusedByName) {
  const Port matrix = Real({2, 3});
  for (const auto& [one, cause] : std::vector<std::pair<OneNode, std::string>>{
           {{"Add", {matrix, Real({2})}}, "broadcast"},
           {{"Clip", {matrix, matrix}}, "min is [2, 3]"},
           {{"ReduceProd", {matrix, List({2})}}, "axis 2"},
           {{"Gather", {matrix, Whole({}, {-3})}}, "axis 0"},
           {{"GatherND", {matrix, List({0, 0, 0})}}, "more axes"},
           {{"Pad", {matrix, List({1, 1})}}, "two for each"},
           {{"Pad", {matrix, List({1, 1, 1, 1})}, Word("mode", "mirror")}, "'mirror'"},
           {{"DepthToSpace", {Real({1, 4, 1, 1})}}, "blocksize is 0"},
           {{"Einsum", {matrix}, Word("equation", "ijk->i")}, "'ijk'"},
           {{"Einsum", {matrix}, Word("equation", "ij->k")}, "'k'"},
           {{"LSTM", {Real({1, 2, 3}), Real({1, 6, 3}), Real({1, 8, 2})}}, "W is [1, 6, 3]"},
       }) {
    EXPECT_ERROR(Built(one).builder.status(), "'it'", one.type, cause);
  }
}

}  // namespace
}  // namespace scull
