// Which of an imported model's tensors train. The graphs are laid out as PyTorch's exporters write
// them.
#include "scull/estimator/config/job.h"
#include "scull/estimator/predictor.h"
#include "scull/estimator/trainer.h"
#include "scull/io/formats/imported_model.h"
#include "scull/io/safetensors.h"
#include "scull/operators/operators.h"
#include "scull/tests/io/formats/onnx_file.h"

namespace scull {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::UnorderedElementsAre;
using Names = std::vector<std::string>;

constexpr char kToFloat[] = "attribute {name: 'to' i: 1}";

// [positions, 4]: each entry is the sine of an angle, moved on by its column's phase.
Tensor Waves(int64_t positions, const std::vector<double>& phases) {
  std::vector<float> values;
  for (int64_t position = 0; position < positions; ++position) {
    for (size_t column = 0; column < 4; ++column) {
      const double frequency = column < 2 ? 1 : 0.1;
      values.push_back(
          static_cast<float>(std::sin(static_cast<double>(position) * frequency + phases[column])));
    }
  }
  return *Tensor::FromValues({positions, 4}, values);
}
const double kQuarterTurn = std::acos(0.0);

OnnxFile Traced() {
  OnnxFile file;
  file.model.set_producer_name("pytorch");
  return file;
}

// A file from the exporter that lists the model's tensors. Placeholders are their names after "p_".
OnnxFile Recorded(const Names& parameters, const Names& buffers = {}) {
  OnnxFile file = Traced();
  std::string lines = "\n# inputs\n";
  for (const std::string& name : parameters)
    lines += Text("p_", name, ": PARAMETER target='", name, "'\n");
  for (const std::string& name : buffers)
    lines += Text("b_", name, ": BUFFER target='", name, "' persistent=True\n");
  onnx::Entry& entry = *file.graph().add_metadata_props();
  entry.set_key("pkg.torch.export.ExportedProgram.graph_signature");
  entry.set_value(lines);
  return file;
}

std::string CalledIn(const std::string& module, const Names& parameters) {
  std::string arguments = "%x";
  for (const std::string& name : parameters) arguments += Text(", %p_", name);
  return Text("metadata_props {key: 'pkg.torch.onnx.name_scopes' value: \"['', '", module,
              "', 'op']\"} metadata_props {key: 'pkg.torch.onnx.fx_node' value: '%op : (args = (",
              arguments, "), kwargs = {})'}");
}

class WeightUsesTest : public testing::Test {
 protected:
  absl::StatusOr<ImportedModel> Load(const OnnxFile& file, const ImportOptions& options = {}) {
    return ImportedModel::Load(dir_.Write("model.onnx", file.Bytes()), options);
  }

  Names Trained(const OnnxFile& file, const ImportOptions& options = {}) {
    const absl::StatusOr<ImportedModel> model = Load(file, options);
    if (!model.ok()) return {Text(model.status().message())};
    Names names;
    for (const ImportedWeight& weight : model->report().weights) {
      if (weight.use == ImportedWeight::Use::kTrainable) names.push_back(weight.name);
    }
    return names;
  }

  static TensorMap Rows() { return {{"x", Wavy({6, 4}, 9)}, {"label", List({0, 1, 2, 3, 0, 1})}}; }

  // `keys` go in the config's model section.
  absl::StatusOr<Job> JobFor(const OnnxFile& file, const std::string& keys = "") {
    dir_.Write("model.onnx", file.Bytes());
    SCULL_RETURN_IF_ERROR(WriteSafetensors(dir_.Path("rows.safetensors"), Rows()));
    return LoadJob(dir_.Write("job.yaml", Text("model: {import: model.onnx, ", keys,
                                               "}\ndata: {train: rows.safetensors}\n"
                                               "optimizer: {type: sgd, learning_rate: 1}\n")));
  }

  TempDir dir_;
};

TEST_F(WeightUsesTest, AStandardisedWeightMovesAlongTheLossesSlope) {
  const Tensor first = Wavy({4, 4});
  const OnnxFile file =
      OnnxFile()
          .Input("x", {"n", 4})
          .Weight("w", first)
          .Weight("epsilon", Tensor::Scalar(0.01F))
          .Node("mean = ReduceMean w", "attribute {name: 'axes' ints: 0}")
          .Node("centred = Sub w mean")
          .Node("squares = Mul centred centred")
          .Node("variance = ReduceMean squares", "attribute {name: 'axes' ints: 0}")
          .Node("padded = Add variance epsilon")
          .Node("deviation = Sqrt padded")
          .Node("standard = Div centred deviation")
          .Node("y = MatMul x standard");
  ASSERT_THAT(Trained(file), ElementsAre("w"));
  ASSERT_OK_AND_ASSIGN(const Job job, JobFor(file));
  ASSERT_OK_AND_ASSIGN(Trainer trainer, Trainer::Create(job.model, Rows()));
  ASSERT_OK(trainer.Step(Rows()));
  const double moved = trainer.GetWeight("w")->At(5) - first.At(5);
  const auto loss_at = [&](float change) {
    Tensor nudged = first;
    nudged.mutable_data<float>()[5] += change;
    EXPECT_OK(trainer.SetWeights({{"w", nudged}}));
    return *trainer.Forward(Rows());
  };
  EXPECT_GT(std::abs(moved), 0.01);
  EXPECT_NEAR(moved, -(loss_at(0.01F) - loss_at(-0.01F)) / 0.02, 1e-3);
}

TEST_F(WeightUsesTest, ANormalisedFilterTrainsButNotTheVectorsThatEstimateItsNorm) {
  EXPECT_THAT(Trained(OnnxFile()
                          .Input("x", {"n", 4})
                          .Weight("w", Wavy({4, 4}))
                          .Weight("gain", Wavy({1, 4}, 1))
                          .Weight("u", Wavy({1, 4}, 2))
                          .Weight("v", Wavy({4, 1}, 3))
                          .Node("wv = MatMul w v")
                          .Node("sigma = MatMul u wv")
                          .Node("unit = Div w sigma")
                          .Node("scaled = Mul unit gain")
                          .Node("y = MatMul x scaled")),
              UnorderedElementsAre("w", "gain"));
}

TEST_F(WeightUsesTest, AnInterpolatedTableTrainsButNotItsScales) {
  EXPECT_THAT(Trained(OnnxFile()
                          .Input("x", {"n", 2, 4, 4})
                          .Weight("filter", Wavy({2, 2, 1, 1}))
                          .Weight("positions", Wavy({1, 2, 2, 2}, 1))
                          .Weight("scales", *Tensor::FromValues<float>({4}, {1, 1, 2, 2}))
                          .Node("patches = Conv x filter")
                          .Node("fitted = Resize positions - scales")
                          .Node("y = Add patches fitted")),
              ElementsAre("filter", "positions"));
}

TEST_F(WeightUsesTest, RotaryFrequenciesStayFixedWhetherPositionsAreStoredOrFed) {
  for (const bool is_fed : {false, true}) {
    OnnxFile file = OnnxFile().Input("x", {3, 4});
    is_fed ? file.Input("ids", {3, 1}, DType::kInt64)
           : file.Weight("ids", *Tensor::FromValues<int64_t>({3, 1}, {0, 1, 2}));
    file.Weight("w", Wavy({4, 4}))
        .Weight("frequencies", *Tensor::FromValues<float>({1, 2}, {1, 0.1}))
        .Node("query = MatMul x w")
        .Node("positions = Cast ids", kToFloat)
        .Node("angles = MatMul positions frequencies")
        .Node("twice = Concat angles angles", "attribute {name: 'axis' i: 1}")
        .Node("cosines = Cos twice")
        .Node("y = Mul query cosines");
    EXPECT_THAT(Trained(file), ElementsAre("w")) << is_fed;
  }
  // A layer with a sine for its activation is learned.
  EXPECT_THAT(Trained(OnnxFile()
                          .Input("x", {"n", 4})
                          .Weight("w", Wavy({4, 4}))
                          .Node("a = MatMul x w")
                          .Node("y = Sin a")),
              ElementsAre("w"));
}

TEST_F(WeightUsesTest, StoredSinusoidsStayFixedUnlessTheJobTrainsThem) {
  const Tensor table = Waves(5, {0, kQuarterTurn, 0, kQuarterTurn});
  Tensor learned = table;
  learned.mutable_data<float>()[6] += 0.001F;
  const OnnxFile file = OnnxFile()
                            .Input("x", {5, 4})
                            .Weight("w", Wavy({4, 4}))
                            .Weight("table", table)
                            .Weight("learned", learned)
                            .Weight("sines", Waves(5, {0, 0, 0, 0}))
                            .Weight("cosines", Waves(5, std::vector(4, kQuarterTurn)))
                            .Node("a = MatMul x w")
                            .Node("b = Add a table")
                            .Node("c = Add b learned")
                            .Node("d = Mul c sines")
                            .Node("y = Mul d cosines");
  EXPECT_THAT(Trained(file), ElementsAre("w", "learned"));
  EXPECT_THAT(Trained(file, {.freeze = {"table"}}), ElementsAre("w", "learned"));
  EXPECT_THAT(Trained(file, {.train = {"table"}}), ElementsAre("w", "table", "learned"));
}

TEST_F(WeightUsesTest, ANumberThatFillsAFirstStateStaysFixed) {
  EXPECT_THAT(Trained(OnnxFile()
                          .Input("x", {"n", 4})
                          .Weight("zero", Tensor::Scalar(0.0F))
                          .Weight("w", Wavy({4, 4}))
                          .Node("sizes = Shape x")
                          .Node("state = Expand zero sizes")
                          .Node("a = MatMul state w")
                          .Node("y = Add x a")),
              ElementsAre("w"));
}

TEST_F(WeightUsesTest, ATraceTellsAttributesFromLiterals) {
  EXPECT_THAT(Trained(Traced()
                          .Input("x", {"n", 4})
                          .Weight("fc.weight", Wavy({4, 4}))
                          .Weight("act.scale", Tensor::Scalar(0.5F))
                          .Weight("norm.running_mean", Wavy({4}, 1))
                          .Constant("blur", Wavy({4, 4}, 2))
                          .Constant("half", Tensor::Scalar(0.5F))
                          .Node("a = MatMul x fc.weight")
                          .Node("b = Mul a act.scale")
                          .Node("c = Sub b norm.running_mean")
                          .Node("d = MatMul c blur")
                          .Node("y = Mul d half")),
              ElementsAre("fc.weight", "act.scale"));
}

// A trace whose first layer gives "h".
OnnxFile TracedLayer() {
  return Traced()
      .Input("x", {"n", 4})
      .Weight("fc.weight", Wavy({4, 4}))
      .Constant("two", Tensor::Scalar(2.0F))
      .Node("h = MatMul x fc.weight");
}

TEST_F(WeightUsesTest, AnAttributeTrainsInAnyFormula) {
  const std::vector<Names> formulas = {{"a = Pow 1.p two", "y = Mul h a"},
                                       {"a = Sqrt 1.p", "y = Div h a"},
                                       {"a = Div two 1.p", "y = Mul h a"},
                                       {"a = Reciprocal 1.p", "b = Exp h", "y = Pow b a"},
                                       {"a = Sub 1.p two", "y = Max h a"},
                                       {"a = Sub 1.p two", "y = Clip h a"},
                                       {"a = Neg h", "b = Less h a", "y = Where b 1.p h"}};
  const Tensor first = Tensor::Scalar(2.0F);
  for (const Names& formula : formulas) {
    SCOPED_TRACE(formula.back());
    OnnxFile file = TracedLayer().Weight("1.p", first);
    for (const std::string& node : formula) file.Node(node);
    ASSERT_THAT(Trained(file), ElementsAre("fc.weight", "1.p"));
    ASSERT_OK_AND_ASSIGN(const Job job, JobFor(file));
    ASSERT_OK_AND_ASSIGN(Trainer trainer, Trainer::Create(job.model, Rows()));
    ASSERT_OK(trainer.Step(Rows()));
    EXPECT_NE(*trainer.GetWeight("1.p"), first);
  }
}

TEST_F(WeightUsesTest, AnAttributeThatIsAFirstStateTrains) {
  EXPECT_THAT(
      Trained(Traced()
                  .Input("x", {5, 1, 4})
                  .Weight("rnn.w", Wavy({1, 4, 4}))
                  .Weight("rnn.r", Wavy({1, 4, 4}, 1))
                  .Weight("h0", Filled({1, 1, 4}, 0))
                  .Constant("sizes", List({1, 1, 4}))
                  .Node("state = Expand h0 sizes")
                  .Node("y = RNN x rnn.w rnn.r - - state", "attribute {name: 'hidden_size' i: 4}")),
      UnorderedElementsAre("rnn.w", "rnn.r", "h0"));
}

TEST_F(WeightUsesTest, ATraceWithNoConstantNodeStillHasAttributes) {
  const auto divided_by = [](const std::string& name, const std::string& hidden) {
    return Traced()
        .Input("x", {"n", 4})
        .Weight("fc.weight", Wavy({4, 4}))
        .Weight(name, Tensor::Scalar(1.5F))
        .Node(Text(hidden, " = MatMul x fc.weight"))
        .Node(Text("y = Div ", hidden, " ", name));
  };
  EXPECT_THAT(Trained(divided_by("t", "/fc/MatMul_output_0")), ElementsAre("fc.weight", "t"));
  // These are literals, as an optimiser and the newer exporter name them.
  EXPECT_THAT(Trained(divided_by("ortshared_1_0", "/fc/MatMul_output_0")),
              ElementsAre("fc.weight"));
  EXPECT_THAT(Trained(divided_by("scalar_tensor", "linear")), ElementsAre("fc.weight"));
}

TEST_F(WeightUsesTest, ANameAloneMakesNoBufferAndEachConstantAttributeIsReported) {
  const OnnxFile file = TracedLayer()
                            .Weight("action_std", Wavy({4}, 1))
                            .Weight("feature_mask", Wavy({4}, 2))
                            .Weight("keep_mask", Filled({4}, 1))
                            .Weight("target_std", Wavy({4}, 3))
                            .Weight("target_mean", Wavy({4}, 4))
                            .Weight("theta", Wavy({4}, 5))
                            .Node("cosines = Cos theta")
                            .Node("a = Mul h action_std")
                            .Node("b = Mul a feature_mask")
                            .Node("c = Mul b keep_mask")
                            .Node("d = Mul c cosines")
                            .Node("e = Mul d target_std")
                            .Node("y = Add e target_mean");
  EXPECT_THAT(Trained(file), ElementsAre("fc.weight", "action_std", "feature_mask"));
  EXPECT_THAT(Summary(Load(file)->report()),
              Contains(testing::EndsWith(
                  "(model.train trains them): 'keep_mask', 'target_mean', 'target_std', 'theta'")));
  EXPECT_THAT(Summary(Load(file, {.train = {"t*"}})->report()),
              Contains(testing::EndsWith("them): 'keep_mask'")));
}

TEST_F(WeightUsesTest, TheExportersRecordsTellParametersFromBuffersAndFoldedConstants) {
  const OnnxFile file = Recorded({"gain", "fc.weight", "embed.table"}, {"blur.filter"})
                            .Input("x", {"n", 4})
                            .Weight("gain", Tensor::Scalar(2.0F))
                            .Weight("val_1", Wavy({4, 4}))
                            .Weight("blur.filter", Wavy({4, 4}, 1))
                            .Weight("slice_1", Wavy({4}, 2))
                            .Weight("slopes", Wavy({4}, 3))
                            .Node("a = Div x gain", CalledIn("", {"gain"}))
                            .Node("b = MatMul a val_1", CalledIn("fc", {"fc.weight"}))
                            .Node("c = MatMul b blur.filter", CalledIn("blur", {}))
                            .Node("d = Add c slice_1", CalledIn("embed", {}))
                            .Node("y = Add d slopes", CalledIn("attention", {}));
  EXPECT_THAT(Trained(file), ElementsAre("gain", "val_1", "slice_1"));
  EXPECT_THAT(Summary(Load(file)->report()), Contains(HasSubstr("keeps them): 'embed.table'")));
}

TEST_F(WeightUsesTest, AWeightThatIsSplitIntoASequenceTrains) {
  const OnnxFile file =
      OnnxFile()
          .Input("x", {"n", 1})
          .Weight("w", *Tensor::FromValues<float>({1, 4}, {1, 2, 3, 4}))
          .Constant("size", Tensor::Scalar(int64_t{2}))
          .Constant("sizes", List({1, 2, 1}))
          .Constant("second", Tensor::Scalar(int64_t{1}))
          .Node("halves = SplitToSequence w size", "attribute {name: 'axis' i: -1}")
          .Node("parts = SplitToSequence w sizes", "attribute {name: 'axis' i: 1}")
          .Node("half = SequenceAt halves second")
          .Node("middle = SequenceAt parts second")
          .Node("a = MatMul x half")
          .Node("y = Mul a middle");
  EXPECT_THAT(Trained(file), ElementsAre("w"));
  ASSERT_OK_AND_ASSIGN(const InferenceModel model, Load(file)->ToInferenceModel());
  EXPECT_EQ(Predictor::Create(model)->Predict({{"x", Filled({1, 1}, 1)}})->at("y"),
            *Tensor::FromValues<float>({1, 2}, {6, 12}));
}

OnnxFile WithMergedBiases(const std::string& second_weight) {
  return OnnxFile()
      .Input("x", {"n", 4})
      .Weight("w1", Wavy({4, 4}))
      .Weight("w2", Wavy({4, 4}, 1))
      .Weight("zeros", Filled({4}, 0))
      .Node("a = Gemm x w1 zeros")
      .Node(Text("y = Gemm a ", second_weight, " zeros"));
}

TEST_F(WeightUsesTest, UntrainedTensorsThatWereMergedTrainApartUnlessTheirLayerIsShared) {
  EXPECT_THAT(Trained(WithMergedBiases("w2")), ElementsAre("w1", "zeros", "w2", "zeros@1"));
  EXPECT_THAT(Trained(WithMergedBiases("w1")), ElementsAre("w1", "zeros"));
}

TEST_F(WeightUsesTest, TheLiteralOfAFusedOpDoesNotHideThatAnOptimiserMergedTensors) {
  const OnnxFile file =
      Traced()
          .Input("x", {"n", 4})
          .Weight("w1", Wavy({4, 4}))
          .Weight("w2", Wavy({4, 4}, 1))
          .Weight("w3", Wavy({4, 4}, 2))
          .Weight("zeros", Filled({4}, 0))
          .Node("a = Gemm x w1 zeros", "name: '/one/Gemm'")
          .Node("b = Gemm a w2 zeros", "name: '/two/Gemm'")
          .Node("y = FusedMatMul b w3", "domain: 'com.microsoft' attribute {name: 'alpha' f: 0.5}");
  EXPECT_THAT(Trained(file), ElementsAre("w1", "zeros", "w2", "zeros@1", "w3"));
}

TEST_F(WeightUsesTest, RecordsSeparateLayersThatWereCopiedAndKeepThoseThatAreCalledTwice) {
  EXPECT_THAT(Trained(Recorded({"one.weight", "two.weight"})
                          .Input("x", {"n", 4})
                          .Weight("one.weight", Wavy({4, 4}))
                          .Node("a = Gemm x one.weight", CalledIn("one", {"one.weight"}))
                          .Node("b = Gemm a one.weight", CalledIn("two", {"two.weight"}))
                          .Node("c = Gemm b one.weight", CalledIn("one", {"one.weight"}))
                          .Node("y = Gemm c one.weight", CalledIn("two", {"two.weight"}))),
              ElementsAre("one.weight", "one.weight@1"));
}

TEST_F(WeightUsesTest, ALayerThatIsCalledTwiceKeepsOneWeightThoughEachCallHasACopy) {
  const OnnxFile file = Traced()
                            .Input("x", {"n", 4})
                            .Weight("onnx::MatMul_1", Wavy({4, 4}))
                            .Node("onnx::MatMul_2 = Identity onnx::MatMul_1")
                            .Node("onnx::MatMul_3 = Identity onnx::MatMul_1")
                            .Node("a = MatMul x onnx::MatMul_1", "name: '/fc/MatMul'")
                            .Node("b = MatMul a onnx::MatMul_2", "name: '/fc_1/MatMul'")
                            .Node("y = MatMul b onnx::MatMul_3", "name: '/other/MatMul'");
  EXPECT_THAT(Trained(file), ElementsAre("onnx::MatMul_1", "onnx::MatMul_3"));
  const Names all = {"onnx::MatMul_1", "onnx::MatMul_2", "onnx::MatMul_3"};
  TensorMap state;
  for (const std::string& name : all) state[name] = Wavy({4, 4});
  EXPECT_EQ(Trained(file, {.parameters = Load(file)->ParametersIn(state)}), all);
}

TEST_F(WeightUsesTest, ADroppedBiasIsRestoredAndOtherLayersWithoutOneAreNamed) {
  const OnnxFile file =
      Recorded({"one.weight", "one.bias", "two.weight"})
          .Input("x", {"n", 4})
          .Weight("one.weight", Wavy({4, 3}))
          .Weight("two.weight", Wavy({3, 4}))
          .Node("a = Gemm x one.weight", CalledIn("one", {"one.weight", "one.bias"}))
          .Node("y = Gemm a two.weight", CalledIn("two", {"two.weight"}));
  EXPECT_THAT(Summary(Load(file)->report()), Contains("layers with no bias: 'two'"));
  ASSERT_OK_AND_ASSIGN(const Job job, JobFor(file));
  ASSERT_OK_AND_ASSIGN(Trainer trainer, Trainer::Create(job.model, Rows()));
  EXPECT_EQ(*trainer.GetWeight("one.bias"), Filled({3}, 0));
  ASSERT_OK(trainer.Step(Rows()));
  EXPECT_NE(*trainer.GetWeight("one.bias"), Filled({3}, 0));
  const Names without_bias = {"one.weight", "two.weight"};
  EXPECT_EQ(Trained(file, {.parameters = without_bias}), without_bias);
}

TEST_F(WeightUsesTest, AQuantisedModelIsRefusedUnlessItIsFrozen) {
  const auto quantized = [] {
    return OnnxFile()
        .Input("x", {"n", 4})
        .Weight("levels", *Filled({4, 4}, 3).Cast(DType::kInt8))
        .Weight("scale", Tensor::Scalar(0.1F));
  };
  for (const OnnxFile& file :
       {quantized().Node("w = DequantizeLinear levels scale").Node("y = MatMul x w"),
        quantized()
            .Node("f = Cast levels", kToFloat)
            .Node("w = Mul f scale")
            .Node("y = MatMul x w"),
        quantized()
            .Node("q step zero = DynamicQuantizeLinear x")
            .Node("sums = MatMulInteger q levels zero")
            .Node("y = Cast sums", kToFloat)}) {
    EXPECT_ERROR(JobFor(file, "head: {from: y, classes: 4}"), "quantised", "'levels'", "freeze");
    EXPECT_OK(JobFor(file, "head: {from: y, classes: 4}, freeze: '*'"));
    EXPECT_OK(Load(file)->ToInferenceModel());
  }
}

TEST_F(WeightUsesTest, AProductOfIntegersIsALayerThatAHeadCanReplace) {
  const OnnxFile file = OnnxFile()
                            .Input("x", {"n", 4})
                            .Weight("levels", *Filled({4, 4}, 3).Cast(DType::kInt8))
                            .Weight("last_levels", *Filled({4, 2}, 5).Cast(DType::kInt8))
                            .Weight("scale", Tensor::Scalar(0.1F))
                            .Node("q step zero = DynamicQuantizeLinear x")
                            .Node("sums = MatMulInteger q levels zero")
                            .Node("floats = Cast sums", kToFloat)
                            .Node("factor = Mul step scale")
                            .Node("hidden = Mul floats factor")
                            .Node("features = Relu hidden")
                            .Node("q2 step2 zero2 = DynamicQuantizeLinear features")
                            .Node("sums2 = MatMulInteger q2 last_levels zero2")
                            .Node("floats2 = Cast sums2", kToFloat)
                            .Node("factor2 = Mul step2 scale")
                            .Node("y = Mul floats2 factor2");
  EXPECT_ERROR(JobFor(file, "head: {classes: 4}"), "quantised", "'levels'", "freeze");
  ASSERT_OK_AND_ASSIGN(const Job job, JobFor(file, "head: {classes: 4}, freeze: '*'"));
  EXPECT_THAT(job.resolved, HasSubstr("from: features"));
}

TEST_F(WeightUsesTest, AListOfParametersSetsWhatTrainsAndWhatIsTied) {
  const OnnxFile file = WithMergedBiases("w2");
  ASSERT_OK_AND_ASSIGN(const Job job, JobFor(file));
  EXPECT_THAT(job.resolved, HasSubstr("parameters: [w1, zeros, w2, zeros@1]"));

  ASSERT_OK_AND_ASSIGN(const Job listed, JobFor(file, "parameters: [w1, zeros]"));
  ASSERT_OK_AND_ASSIGN(const Trainer trainer, Trainer::Create(listed.model, Rows()));
  EXPECT_THAT(*trainer.GetWeights(), ElementsAre(testing::Key("w1"), testing::Key("zeros")));
  ASSERT_OK(trainer.ToCheckpoint());
  EXPECT_THAT(Load(file)->ParametersIn(trainer.ToCheckpoint()->tensors),
              ElementsAre("w1", "zeros"));
  EXPECT_THAT(Trained(file, {.parameters = Names()}), IsEmpty());
  EXPECT_ERROR(JobFor(file, "parameters: [w1, zero]"), "'zero'", "'zeros'");
}

TEST_F(WeightUsesTest, ALargeConstantInACheckpointIsNotTakenForAParameter) {
  const Tensor large = Wavy({4, 2000});
  ASSERT_OK_AND_ASSIGN(
      const ImportedModel model,
      Load(OnnxFile().Input("x", {"n", 4}).Weight("w", large).Node("y = MatMul x w")));
  EXPECT_THAT(model.ParametersIn({{"w", large}}), IsEmpty());
  EXPECT_THAT(model.ParametersIn({{"w", large}, {"w.velocity", large}}), ElementsAre("w"));
  EXPECT_THAT(model.ParametersIn({{"w", Wavy({4, 2000}, 1)}}), ElementsAre("w"));
}

}  // namespace
}  // namespace scull
