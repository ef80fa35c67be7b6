// LoRA on model functions and on ONNX imports, and merging it.
#include "scull/operators/lora.h"

#include "scull/estimator/predictor.h"
#include "scull/estimator/trainer.h"
#include "scull/io/adapters.h"
#include "scull/io/formats/imported_model.h"
#include "scull/io/formats/onnx_export.h"
#include "scull/operators/operators.h"
#include "scull/tests/io/formats/onnx_file.h"
#include "scull/tests/support/programs.h"

namespace scull {
namespace {

using testing::ElementsAre;
using Network = std::function<Var(const Var& x)>;

absl::StatusOr<Trainer> TrainerFor(const Network& network, const LoraOptions& lora, const Tensor& x,
                                   const std::vector<std::string>& frozen = {}) {
  const auto function = [&](const Features& in, Mode mode) {
    Builder builder = in["x"].builder();
    builder.Freeze(frozen);
    const auto adapting = Lora(builder, lora);
    const Var y = network(in["x"]);
    if (mode == Mode::kPredict) return ModelSpec{.predictions = {{"y", y}}};
    const Var loss = ReduceSum(Square(y - 1));
    if (mode == Mode::kTrain) Minimize(loss, AdamW({.learning_rate = 0.05}));
    return ModelSpec{.loss = loss};
  };
  return Trainer::Create(function, {{"x", x}});
}

std::vector<std::string> TrainedBy(const absl::StatusOr<Trainer>& trainer) {
  if (!trainer.ok()) return {trainer.status().ToString()};
  return NamesOf(*trainer->GetWeights());
}

Tensor Predicted(const InferenceModel& model, const Tensor& x) {
  return Predictor::Create(model).value().Predict({{"x", x}}).value().at("y");
}

// Trains a little, and gives the merged model once it has shown that that gives the same results.
InferenceModel TrainedAndMerged(Trainer& trainer, const Tensor& x) {
  const Tensor before = trainer.Predict({{"x", x}})->at("y");
  for (int step = 0; step < 3; ++step) EXPECT_OK(trainer.Step({{"x", x}}));
  const Tensor after = trainer.Predict({{"x", x}})->at("y");
  EXPECT_FALSE(IsClose(after, before, 1e-2));
  InferenceModel merged = MergeAdapters(trainer.ToInferenceModel().value()).value();
  EXPECT_TRUE(IsClose(Predicted(merged, x), after, 1e-5));
  return merged;
}

Var TwoLayers(const Var& x) {
  return Linear("block.out", Tanh(Linear("block.in", x, {.units = 5})),
                {.units = 3, .bias = false});
}

TEST(LoraTest, ALayerGivesItsProductPlusTheScaledProductOfBAndA) {
  const Tensor x = Floats({1, 2}, {1, 2});
  const auto layer = [](const Var& in) { return Linear("fc", in, {.units = 2, .bias = false}); };
  ASSERT_OK_AND_ASSIGN(Trainer trainer,
                       TrainerFor(layer, {.rank = 1, .alpha = 3, .dropout = 0.5}, x));
  ASSERT_OK(trainer.SetWeights({{"fc.weight", Floats({2, 2}, {1, 0, 0, -1})},
                                {"fc.lora_A.weight", Floats({1, 2}, {10, 100})},
                                {"fc.lora_B.weight", Floats({2, 1}, {1, 2})}}));
  EXPECT_EQ(trainer.Predict({{"x", x}})->at("y"), Floats({1, 2}, {631, 1258}));

  // In training each input is dropped or doubled, but only on its way into the adapter.
  const auto loss_at = [](float narrow) {
    return std::pow(narrow, 2) + std::pow(2 * narrow - 3, 2);
  };
  EXPECT_THAT(trainer.Forward({{"x", x}}).value(),
              testing::AnyOf(loss_at(0), loss_at(60), loss_at(1200), loss_at(1260)));
}

TEST(LoraTest, AStartsAsPyTorchsLinearLayerAndBAsZero) {
  const Tensor x = RandomTensor({2, 400}, 1);
  ASSERT_OK_AND_ASSIGN(const Trainer trainer, TrainerFor(TwoLayers, {}, x));
  const std::vector<double> a = ValuesOf(*trainer.GetWeight("block.in.lora_A.weight"));
  ASSERT_EQ(a.size(), 16 * 400);
  EXPECT_NEAR(std::ranges::max(a), 0.05, 1e-4);
  EXPECT_NEAR(std::ranges::min(a), -0.05, 1e-4);
  EXPECT_EQ(*trainer.GetWeight("block.in.lora_B.weight"), Filled({5, 16}, 0));
  EXPECT_EQ(LoraOptions().Scale(), 2);
}

TEST(LoraTest, ItFreezesWhatItAdaptsAndNoPatternFreezesAnAdapter) {
  const Tensor x = RandomTensor({4, 2, 6}, 1);
  EXPECT_THAT(TrainedBy(TrainerFor(TwoLayers, {.targets = {"in"}}, x)),
              ElementsAre("block.in.bias", "block.in.lora_A.weight", "block.in.lora_B.weight",
                          "block.out.weight"));
  ASSERT_OK_AND_ASSIGN(Trainer trainer, TrainerFor(TwoLayers, {.rank = 2}, x, {"*"}));
  EXPECT_THAT(NamesOf(*trainer.GetWeights()),
              ElementsAre("block.in.lora_A.weight", "block.in.lora_B.weight",
                          "block.out.lora_A.weight", "block.out.lora_B.weight"));
  const Tensor weight = *trainer.GetWeight("block.in.weight");
  EXPECT_THAT(NamesOf(TrainedAndMerged(trainer, x).weights),
              ElementsAre("block.in.bias", "block.in.weight", "block.out.weight"));
  EXPECT_EQ(*trainer.GetWeight("block.in.weight"), weight);
}

TEST(LoraTest, AClassifierAndANewLayerTrainWhole) {
  const auto with = [](const char* name) {
    return [name](const Var& x) {
      return Linear(name, Linear("body", x, {.units = 4}), {.units = 2});
    };
  };
  const Tensor x = RandomTensor({4, 6}, 1);
  EXPECT_THAT(TrainedBy(TrainerFor(with("classifier"), {}, x, {"*"})),
              ElementsAre("body.lora_A.weight", "body.lora_B.weight", "classifier.bias",
                          "classifier.weight"));
  EXPECT_THAT(TrainedBy(TrainerFor(with("new"), {}, x, {"body.*"})),
              ElementsAre("body.lora_A.weight", "body.lora_B.weight", "new.bias", "new.weight"));
}

TEST(LoraTest, AWeightThatIsUsedSeveralTimesAndTransposedHasOneAdapter) {
  const auto autoencoder = [](const Var& x) {
    const Var weight = x.builder().Parameter("tied.weight", {6, 4}, XavierInit());
    const Var once = Matmul(Tanh(Matmul(x, weight)), Transpose(weight, {1, 0}));
    return Matmul(Tanh(Matmul(once, weight)), weight, {.transpose_b = true});
  };
  const Tensor x = RandomTensor({3, 2, 6}, 1);
  ASSERT_OK_AND_ASSIGN(Trainer trainer, TrainerFor(autoencoder, {.rank = 2, .dropout = 0.1}, x));
  EXPECT_EQ(trainer.GetWeight("tied.lora_A.weight")->dims(), (Ints{2, 6}));
  EXPECT_THAT(NamesOf(TrainedAndMerged(trainer, x).weights), ElementsAre("tied.weight"));
}

TEST(LoraTest, MergingLeavesAWeightAsItIsForItsOtherReaders) {
  const auto network = [](const Var& x) {
    const Var weight = x.builder().Parameter("weight", {6, 6}, XavierInit());
    return Matmul(x, weight) + ReduceSum(weight, {0});
  };
  const Tensor x = RandomTensor({3, 6}, 1);
  ASSERT_OK_AND_ASSIGN(Trainer trainer, TrainerFor(network, {}, x));
  const InferenceModel merged = TrainedAndMerged(trainer, x);
  ASSERT_THAT(NamesOf(merged.weights), ElementsAre("weight", "weight.merged"));
  EXPECT_EQ(merged.weights.at("weight"), *trainer.GetWeight("weight"));
}

TEST(LoraTest, BadOptionsAreRefused) {
  const Tensor x = RandomTensor({4, 6}, 1);
  EXPECT_ERROR(TrainerFor(TwoLayers, {.targets = {"in", "outt"}}, x), "'outt'", "'out'");
  EXPECT_ERROR(TrainerFor(TwoLayers, {.targets = {"ut"}}, x), "'ut' matches no linear layer");
  EXPECT_ERROR(TrainerFor(TwoLayers, {.rank = 0}, x), "rank is 0");
  EXPECT_ERROR(TrainerFor(TwoLayers, {.alpha = 0}, x), "alpha is 0");
  EXPECT_ERROR(TrainerFor(TwoLayers, {.dropout = 1}, x), "dropout is 1");
  EXPECT_ERROR(TrainerFor([](const Var& in) { return LayerNorm("norm", in); }, {}, x),
               "no linear layer");
}

class OnnxLoraTest : public testing::TestWithParam<int> {};

TEST_P(OnnxLoraTest, AnImportTrainsAnAdapterAndItsClassifierAndExportsMerged) {
  const TempDir dir;
  const std::string path = dir.Write(
      "model.onnx", OnnxFile()
                        .Input("x", {"n", 32})
                        .Weight("onnx::MatMul_7", Wavy({32, 64}))
                        .Weight("mix.weight", Wavy({32, 64}, 1))
                        .Weight("fc.weight", Wavy({32, 3}, 2))
                        .Weight("fc.bias", Wavy({3}, 3))
                        .Node("a = MatMul x onnx::MatMul_7", "name: '/layer.0/query/MatMul'")
                        .Node("b = Sigmoid a")
                        .Node("c = Gemm b mix.weight", "attribute {name: 'transB' type: 2 i: 1}")
                        .Node("d = Tanh c")
                        .Node("e = MatMul d fc.weight")
                        .Node("y = Add e fc.bias")
                        .Bytes());
  ASSERT_OK_AND_ASSIGN(const ImportedModel model,
                       ImportedModel::Load(path, {.freeze = {"*"}, .weight_bits = GetParam()}));
  const Network network = [&](const Var& x) { return model(x); };
  const Tensor x = RandomTensor({4, 32}, 1);
  EXPECT_THAT(TrainedBy(TrainerFor(network, {.targets = {"query"}}, x)),
              ElementsAre("fc.bias", "fc.weight", "onnx::MatMul_7.lora_A.weight",
                          "onnx::MatMul_7.lora_B.weight"));
  ASSERT_OK_AND_ASSIGN(Trainer trainer, TrainerFor(network, {.rank = 2}, x));
  EXPECT_EQ(trainer.GetWeights()->size(), 6);
  EXPECT_EQ(trainer.GetWeight("mix.weight.codes").ok(), GetParam() != 0);
  EXPECT_TRUE(
      IsClose(trainer.Predict({{"x", x}})->at("y"), Predicted(*model.ToInferenceModel(), x), 1e-5));
  const InferenceModel merged = TrainedAndMerged(trainer, x);

  ASSERT_OK(ExportOnnx(dir.Path("tuned.onnx"), *trainer.ToInferenceModel()));
  ASSERT_OK_AND_ASSIGN(const InferenceModel exported,
                       ImportedModel::Load(dir.Path("tuned.onnx"))->ToInferenceModel());
  EXPECT_EQ(exported.weights.size(), 4);
  EXPECT_TRUE(IsClose(Predicted(exported, x), Predicted(merged, x), 1e-5));
}

INSTANTIATE_TEST_SUITE_P(Bits, OnnxLoraTest, testing::Values(0, 8, 4),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace scull
