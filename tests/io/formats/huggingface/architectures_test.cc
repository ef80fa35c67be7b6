// Each architecture against what transformers gave for the same folder.
#include "scull/estimator/config/job.h"
#include "scull/estimator/predictor.h"
#include "scull/estimator/trainer.h"
#include "scull/io/formats/huggingface/blocks.h"
#include "scull/io/formats/huggingface_export.h"
#include "scull/io/formats/onnx_export.h"
#include "scull/io/safetensors.h"
#include "scull/tests/io/formats/huggingface/fixtures.h"
#include "scull/tests/support/matchers.h"

namespace scull {
namespace {

void ExpectClose(const Tensor& actual, const Tensor& expected, const std::string& name) {
  ASSERT_EQ(actual.dims(), expected.dims()) << name;
  double error = 0, largest = 1;
  for (int64_t i = 0; i < actual.size(); ++i) {
    error = std::max(error, std::abs(actual.At(i) - expected.At(i)));
    largest = std::max(largest, std::abs(expected.At(i)));
    ASSERT_FALSE(std::isnan(actual.At(i))) << name;
  }
  EXPECT_LT(error / largest, 2e-5) << name;
}

// The tensors whose names start with `prefix`, without it.
TensorMap Under(const std::string& prefix, const TensorMap& tensors) {
  TensorMap found;
  for (const auto& [name, tensor] : tensors) {
    if (name.starts_with(prefix)) found[name.substr(prefix.size())] = tensor;
  }
  return found;
}

class ArchitectureTest : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    expected_ = ReadSafetensors(folder_ + ".safetensors").value().tensors;
    for (const auto& [name, tensor] : expected_) {
      if (name.find('.') == std::string::npos && name != "losses") batch_[name] = tensor;
    }
  }

  void ExpectOutputs(const std::string& path) const {
    ASSERT_OK_AND_ASSIGN(const ImportedModel model, ImportedModel::Load(path));
    ASSERT_OK_AND_ASSIGN(const InferenceModel whole, model.ToInferenceModel(Inputs()));
    ASSERT_OK_AND_ASSIGN(const TensorMap outputs, Predictor::Create(whole)->Predict(Inputs()));
    ASSERT_EQ(NamesOf(outputs), NamesOf(Under("output.", expected_)));
    for (const auto& [name, output] : outputs)
      ExpectClose(output, expected_.at("output." + name), name);
  }

  TensorMap Inputs() const {
    TensorMap inputs = batch_;
    inputs.erase("label");
    return inputs;
  }

  // Through a config, which has to find the task and keep the head by itself.
  absl::StatusOr<Trainer> TrainerWith(const std::string& optimizer) const {
    SCULL_RETURN_IF_ERROR(WriteSafetensors(dir_.Path("rows.safetensors"), batch_));
    SCULL_ASSIGN_OR_RETURN(
        const Job job,
        LoadJob(dir_.Write("job.yaml",
                           Text("model: {import: ", folder_, "}\ndata: {train: rows.safetensors}\n",
                                "run: {precision: float32}\noptimizer: ", optimizer))));
    return Trainer::Create(job.model, batch_, TrainerOptionsOf(job.run));
  }

  std::string folder_ = FixtureFolder(GetParam());
  TensorMap expected_, batch_;
  TempDir dir_;
};

TEST_P(ArchitectureTest, GivesTheSameOutputsAndSoDoItsExports) {
  ExpectOutputs(folder_);
  ASSERT_OK_AND_ASSIGN(const InferenceModel model,
                       ImportedModel::Load(folder_)->ToInferenceModel(Inputs()));
  ASSERT_OK(ExportHuggingFace(dir_.Path("folder"), model));
  ExpectOutputs(dir_.Path("folder"));
  ASSERT_OK(ExportOnnx(dir_.Path("model.onnx"), model));
  ExpectOutputs(dir_.Path("model.onnx"));
}

TEST_P(ArchitectureTest, HasIndependentRowsAndSharesAPlanBetweenLengths) {
  ASSERT_OK_AND_ASSIGN(const InferenceModel model,
                       ImportedModel::Load(folder_)->ToInferenceModel(Inputs()));
  ASSERT_OK_AND_ASSIGN(const Predictor shaped, Predictor::Create(model));
  EXPECT_TRUE(shaped.HasIndependentRows());
  if (!batch_.contains("input_ids")) return;
  ASSERT_OK_AND_ASSIGN(const Predictor exact, Predictor::Create(model, {.exact_shapes = true}));
  for (int64_t length = 3; length <= 8; ++length) {
    // The first row is padded on the left, and all of the second is masked.
    Ints ids, mask;
    for (int64_t i = 0; i < 2 * length; ++i) {
      ids.push_back(i % 7);
      mask.push_back(i > 0 && i < length ? 1 : 0);
    }
    const TensorMap inputs = {{"input_ids", *Tensor::FromValues({2, length}, ids)},
                              {"attention_mask", *Tensor::FromValues({2, length}, mask)},
                              {"token_type_ids", *Tensor::Zeros(DType::kInt64, {2, length})}};
    ASSERT_OK_AND_ASSIGN(const TensorMap expected, exact.Predict(inputs));
    ASSERT_OK_AND_ASSIGN(const TensorMap outputs, shaped.Predict(inputs));
    for (const auto& [name, output] : expected) ExpectClose(outputs.at(name), output, name);
  }
  EXPECT_EQ(shaped.executor().compilations(), 2);  // For the standard lengths 4 and 8.
}

class TrainedArchitectureTest : public ArchitectureTest {};

// A step of plain descent at the rate 1 subtracts the gradient itself.
TEST_P(TrainedArchitectureTest, GivesTheSameGradients) {
  ASSERT_OK_AND_ASSIGN(Trainer trainer, TrainerWith("{type: sgd, learning_rate: 1}"));
  ASSERT_OK_AND_ASSIGN(const TensorMap before, trainer.GetWeights());
  ASSERT_OK(trainer.Step(batch_));
  const TensorMap gradients = Under("gradient.", expected_);
  ASSERT_EQ(NamesOf(before), NamesOf(gradients));
  for (const auto& [name, first] : before) {
    Tensor change = first.Clone();
    const Tensor after = *trainer.GetWeight(name);
    for (int64_t i = 0; i < change.size(); ++i)
      change.mutable_data<float>()[i] -= after.data<float>()[i];
    ExpectClose(change, gradients.at(name), name);
  }
}

TEST_P(TrainedArchitectureTest, GivesTheSameFirstLosses) {
  ASSERT_OK_AND_ASSIGN(Trainer trainer,
                       TrainerWith("{type: adamw, learning_rate: 0.01, epsilon: 0.001}"));
  for (const float loss : expected_.at("losses").data<float>())
    EXPECT_NEAR(trainer.Step(batch_).value(), loss, 2e-5);
}

// The fixtures have no dropout, so that their training can be compared. This gives them every kind.
TEST_P(TrainedArchitectureTest, DropsOutInTrainingAlone) {
  const std::string copy = CopyOfFixture(GetParam(), dir_);
  nlohmann::json config = nlohmann::json::parse(FileContents(copy + "/config.json"));
  for (const auto& [key, value] : config.items()) {
    if (key.find("drop") != std::string::npos) value = 0.5;
  }
  SetFileContents(copy + "/config.json", config.dump());
  folder_ = copy;
  ExpectOutputs(folder_);
  ASSERT_OK_AND_ASSIGN(Trainer trainer, TrainerWith("{type: sgd, learning_rate: 0}"));
  std::set<double> losses;
  for (int step = 0; step < 4; ++step) losses.insert(trainer.Step(batch_).value());
  EXPECT_EQ(losses.size() > 1, config["model_type"] != "resnet");  // That has no dropout at all.
}

const auto kWithHeads =
    testing::Values("bert", "distilbert", "roberta", "xlm_roberta", "ernie", "mpnet", "vit",
                    "dinov2", "dinov2_gated", "resnet", "resnet_bottleneck", "convnext");
std::string NameOfCase(const testing::TestParamInfo<const char*>& info) { return info.param; }
INSTANTIATE_TEST_SUITE_P(Each, ArchitectureTest, kWithHeads, NameOfCase);
INSTANTIATE_TEST_SUITE_P(Body, ArchitectureTest, testing::Values("bert_body"), NameOfCase);
INSTANTIATE_TEST_SUITE_P(Each, TrainedArchitectureTest, kWithHeads, NameOfCase);

// The architecture that docs/reference/huggingface.md shows.
Architecture BagOfWords(ModelSettings& config) {
  const int64_t rows = config.Size("vocab_size", 30522), width = config.Size("hidden_size", 64);
  return {.body_name = "bag",
          .class_name = "Bag",
          .width = width,
          .vocabulary_size = rows,
          .most_tokens = 512,
          .body =
              [=](const BodyInputs& in) {
                return BodyOutputs{TokenTable("words", in.input_ids, rows, width)};
              },
          .summary = [](const HeadInputs& in) { return ReduceMean(in.last_hidden_state, {1}); }};
}

TEST(OwnArchitecture, GetsTheFoldersWeightsAndANewHead) {
  const TempDir dir;
  dir.Write("config.json", R"({"model_type": "bag", "vocab_size": 2, "hidden_size": 2})");
  const Tensor table = *Tensor::FromValues<float>({2, 2}, {1, 2, 3, 4});
  ASSERT_OK(WriteSafetensors(dir.Path("model.safetensors"), {{"words.weight", table}}));
  EXPECT_ERROR(ImportedModel::Load(dir.path()), "'model_type' is \"bag\"", "bert, convnext");
  ASSERT_OK_AND_ASSIGN(const ImportedModel body,
                       ImportedModel::Load(dir.path(), {.architectures = {{"bag", BagOfWords}}}));
  ASSERT_OK_AND_ASSIGN(const ImportedModel model, body.WithHead({Task::kClassification, 3}));
  const auto classify = [model](const Features& in, Mode mode) {
    ModelSpec spec{.loss = ReduceSum(model(in["ids"]))};
    if (mode == Mode::kTrain) Minimize(spec.loss, Sgd());
    return spec;
  };
  ASSERT_OK_AND_ASSIGN(
      const Trainer trainer,
      Trainer::Create(classify, {{"ids", *Tensor::FromValues<int64_t>({1, 2}, {0, 1})}}));
  EXPECT_EQ(*trainer.GetWeight("bag.words.weight"), table);
  EXPECT_EQ(trainer.GetWeight("classifier.weight")->dims(), (Ints{3, 2}));
}

TEST(DropPath, DropsWholeRowsInTrainingAlone) {
  constexpr int64_t kRows = 400;
  const auto dropped = [](const Features& in, Mode mode) {
    const Var y = in.builder().Name(
        "y", DropPath(in["x"] * in.builder().Parameter("w", {}, ConstantInit(1)), 0.25));
    ModelSpec spec{.predictions = {{"y", y}}, .loss = ReduceSum(y)};
    if (mode == Mode::kTrain) Minimize(spec.loss, Sgd({.learning_rate = 0.0}));
    return spec;
  };
  const TensorMap batch = {
      {"x", *Tensor::FromValues({kRows, 2}, std::vector<float>(2 * kRows, 3))}};
  ASSERT_OK_AND_ASSIGN(Trainer trainer, Trainer::Create(dropped, batch));
  const Tensor y = trainer.Step(batch, {.fetches = {"y"}})->fetched.at("y");
  for (int64_t row = 0; row < kRows; ++row) EXPECT_EQ(y.At(2 * row), y.At(2 * row + 1));
  EXPECT_NEAR(std::ranges::count(y.data<float>(), 4), 2 * kRows * 0.75, 60);
  EXPECT_EQ(trainer.Predict(batch)->at("y"), batch.at("x"));
}

}  // namespace
}  // namespace scull
