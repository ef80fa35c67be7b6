// What a C++ run may and may not change between two calls, and what it then reports.
#include "scull/estimator/estimator.h"
#include "scull/io/checkpoint.h"
#include "scull/io/combinators.h"
#include "scull/io/in_memory_dataset.h"
#include "scull/io/safetensors.h"
#include "scull/tests/estimator/tiny_model.h"
#include "scull/tests/support/faulty_file_system.h"
#include "scull/tests/support/matchers.h"
#include "scull/tests/support/temp_dir.h"

namespace scull {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

struct Recipe {
  bool uses_tanh = false;
  double dropout = 0.25;
  double rate = 0.05;
  int64_t schedule_steps = 20;
  double weight_decay = 0;
  // Builds the same model with other names for its values, as another compiler or release may.
  bool builds_otherwise = false;

  ModelSpec operator()(const Features& in, Mode mode) const {
    if (builds_otherwise) Relu(Tanh(in["x"]));
    const Var hidden = Linear("fc", in["x"], {.units = 8});
    const Var features = Dropout(uses_tanh ? Tanh(hidden) : Relu(hidden), dropout);
    const Var logits = Linear("head", features, {.units = 3});
    ModelSpec spec{.predictions = {{"logits", logits}}};
    if (mode == Mode::kPredict) return spec;
    spec.loss = SoftmaxCrossEntropy(logits, in["label"]);
    if (mode == Mode::kEval) return spec;
    Minimize(spec.loss,
             Adam({.learning_rate = CosineDecay({.rate = rate, .total_steps = schedule_steps}),
                   .weight_decay = weight_decay}));
    return spec;
  }
};

// TinyRows, with the label of one row changed.
TensorMap Relabelled(int64_t row) {
  TensorMap rows = TinyRows(22);
  int64_t& label = rows["label"].mutable_data<int64_t>()[row];
  label = (label + 1) % 3;
  return rows;
}

// Counts its epochs in `opened`.
DatasetPtr Generated(const TensorMap& rows, int& opened) {
  return Generate(*FieldsOf(rows), [rows, &opened](int64_t) -> absl::StatusOr<ExampleSource> {
    ++opened;
    return [rows, next = int64_t{0}]() mutable -> absl::StatusOr<std::optional<Example>> {
      if (next == rows.at("x").dims()[0]) return std::nullopt;
      ++next;
      return Example{{"x", *rows.at("x").Rows(next - 1, next)->Reshape({4})},
                     {"label", *rows.at("label").Rows(next - 1, next)->Reshape({})}};
    };
  });
}

class RunIdentityTest : public testing::Test {
 protected:
  absl::StatusOr<TrainResult> Run(const Recipe& recipe = {}) const {
    return Estimator(recipe, config_).Train(*data_);
  }
  std::string Path(const char* name) const { return JoinPath(config_.model_dir, name); }

  TempDir dir_;
  FaultyFileSystem files_;  // With no fault, it only skips the waits for the disk.
  DatasetPtr data_ = *InMemoryDataset::FromTensors(TinyRows(22));
  RunConfig config_{.model_dir = dir_.Path("run"),
                    .max_steps = 4,
                    .batch_size = 4,
                    .threads = 1,
                    .save_steps = 2,
                    .files = &files_};
};

TEST_F(RunIdentityTest, EachKindOfChangeIsRefusedByName) {
  ASSERT_OK(Run());
  EXPECT_ERROR(Run({.uses_tanh = true}), "\n  model\n", "allow_changed_model");
  EXPECT_ERROR(Run({.dropout = 0.5}), "the model in training");
  EXPECT_ERROR(Run({.rate = 0.5}), "the first learning rate: 0.05, now 0.5");
  EXPECT_ERROR(Run({.schedule_steps = 30}), "schedule");
  EXPECT_ERROR(Run({.weight_decay = 0.01}), "the optimizer");
  config_.batch_size = 2;
  EXPECT_ERROR(Run(), "batch_size: 4, now 2");
  config_.batch_size = 4;
  data_ = *InMemoryDataset::FromTensors(Relabelled(21));
  EXPECT_ERROR(Run(), "the training data");
}

TEST_F(RunIdentityTest, TheSameModelResumesHoweverItIsBuilt) {
  ASSERT_OK(Run());
  config_.max_steps = 6;
  ASSERT_OK_AND_ASSIGN(const TrainResult result,
                       Run({.schedule_steps = 30, .builds_otherwise = true}));
  EXPECT_EQ(result.steps_run, 2);
  EXPECT_THAT(result.warnings, testing::IsEmpty());
  EXPECT_OK(Estimator(Recipe(), config_).Evaluate(*data_));
}

TEST_F(RunIdentityTest, AChangeToADerivativeInTheLossIsRefused) {
  const auto train = [&](int order, double factor = 1) {
    const auto model = [=](const Features& in, Mode mode) {
      const Var u = Tanh(Linear("fc", in["x"], {.units = 1}));
      ModelSpec spec{.predictions = {{"u", u}}};
      if (mode == Mode::kPredict) return spec;
      Var derivative = factor * u;
      for (int i = 0; i < order; ++i) derivative = Gradients(ReduceSum(derivative), {in["x"]})[0];
      spec.loss = ReduceMean(Square(derivative));
      if (mode == Mode::kTrain) Minimize(spec.loss, Sgd());
      return spec;
    };
    return Estimator(model, config_).Train(*data_);
  };
  ASSERT_OK(train(2));
  config_.max_steps = 6;
  EXPECT_ERROR(train(1), "the derivatives in the loss");
  EXPECT_ERROR(train(2, 3), "the derivatives in the loss");
  EXPECT_OK(train(2));

  // A checkpoint that was stored without this setting still resumes.
  const std::string path = Path("checkpoints/step-00000006.safetensors");
  ASSERT_OK_AND_ASSIGN(Checkpoint stored, ReadCheckpoint(path));
  std::string& settings = stored.state.at("run.settings");
  const size_t start = settings.find(R"("the derivatives in the loss")");
  settings.erase(start, settings.find(',', start) + 1 - start);
  ASSERT_OK(SaveCheckpoint(Path("checkpoints"), stored));
  config_.max_steps = 8;
  ASSERT_OK_AND_ASSIGN(const TrainResult resumed, train(2));
  EXPECT_EQ(resumed.steps_run, 2);
}

TEST_F(RunIdentityTest, ADescriptionTakesThePlaceOfThePrograms) {
  config_.description.settings = {{"model", "first"}};
  ASSERT_OK(Run());
  EXPECT_OK(Run({.weight_decay = 0.01}));
  config_.description.settings = {{"model", "second"}};
  EXPECT_ERROR(Run(), "model: first, now second");
}

TEST_F(RunIdentityTest, StoredWeightsNeverRunThroughAnotherProgram) {
  ASSERT_OK(Run());
  const Estimator same(Recipe(), config_), other(Recipe{.uses_tanh = true}, config_);
  EXPECT_ERROR(other.Evaluate(*data_), "the model has changed");
  EXPECT_ERROR(other.Predict(*data_, [](const Batch&, const TensorMap&) { return absl::Status(); }),
               "the model has changed");
  ASSERT_OK_AND_ASSIGN(const InferenceModel model, LoadInferenceModel(Path(kFinalExportFolder)));
  EXPECT_EQ(other.Evaluate(*data_, model)->metrics, same.Evaluate(*data_)->metrics);
}

TEST_F(RunIdentityTest, GeneratedRowsAreComparedButANewRunReadsThemOnce) {
  int opened = 0;
  data_ = Generated(TinyRows(22), opened);
  config_.epochs = 1;
  ASSERT_OK(Run());
  EXPECT_EQ(opened, 1);
  config_.max_steps = 5;
  EXPECT_EQ(Run()->steps_run, 1);
  data_ = Generated(Relabelled(17), opened);
  EXPECT_ERROR(Run(), "the training data");
}

TEST_F(RunIdentityTest, RowsThatDifferAtEachReadingStillResume) {
  int calls = 0;
  data_ = *Map(data_, [&calls](TensorMap batch) {
    batch["x"] = batch["x"].Clone();
    batch["x"].mutable_data<float>()[0] += 1e-3F * static_cast<float>(++calls);
    return batch;
  });
  ASSERT_OK(Run());
  config_.max_steps = 5;
  EXPECT_EQ(Run()->steps_run, 1);
}

TEST_F(RunIdentityTest, OtherEvaluationDataScoresTheBestModelAgain) {
  config_.best.metric = "loss";
  const Estimator estimator(Recipe(), config_);
  ASSERT_OK(estimator.TrainAndEvaluate(*data_, *data_));
  const DatasetPtr other = *InMemoryDataset::FromTensors(Relabelled(0));
  ASSERT_OK(estimator.TrainAndEvaluate(*data_, *other));
  ASSERT_OK_AND_ASSIGN(const InferenceModel best, LoadInferenceModel(Path(kBestExportFolder)));
  EXPECT_EQ(best.info.score, (Score{"loss", estimator.Evaluate(*other, best)->metrics["loss"]}));
}

TEST_F(RunIdentityTest, WarningsNeedNoHook) {
  ASSERT_OK(Run());
  SetFileContents(CheckpointPath(Path(kCheckpointsFolder), 4), "<damaged>");
  const Estimator estimator(Recipe(), config_);
  EXPECT_THAT(estimator.Evaluate(*data_)->warnings, ElementsAre(HasSubstr("step-00000004")));
  EXPECT_ERROR(
      estimator.Predict(*data_, [](const Batch&, const TensorMap&) { return absl::Status(); }),
      "step-00000004");
  EXPECT_THAT(Run()->warnings, ElementsAre(HasSubstr("step-00000004")));
  EXPECT_THAT(FileContents(Path(kReportFile)), HasSubstr("skipped a damaged checkpoint"));
}

TEST_F(RunIdentityTest, AWarmStartMustFitHalfOfTheModel) {
  ASSERT_OK_AND_ASSIGN(const Trainer source, Trainer::Create(Recipe(), TinyRows(1)));
  config_.warm_start.from = dir_.Path("weights.safetensors");
  ASSERT_OK(WriteSafetensors(
      config_.warm_start.from,
      {{"fc.bias", *source.GetWeight("fc.bias")}, {"head.bias", *source.GetWeight("head.bias")}}));
  EXPECT_ERROR(Run(), "less than half", "2 of 4 weights, with 11 of 67 elements", "'skip'");
  config_.warm_start.skip = {"*.weight"};
  ASSERT_OK(Run());

  // It is part of the run, but is not needed again.
  config_.warm_start.skip = {"*.weight", "fc.*"};
  EXPECT_ERROR(Run(), "warm_start");
  ASSERT_OK(files_.Remove(config_.warm_start.from));
  EXPECT_OK(Run());
}

}  // namespace
}  // namespace scull
