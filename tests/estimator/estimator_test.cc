#include "scull/estimator/estimator.h"

#include <limits>

#include "scull/io/in_memory_dataset.h"
#include "scull/tests/estimator/tiny_model.h"
#include "scull/tests/support/faulty_file_system.h"
#include "scull/tests/support/matchers.h"
#include "scull/tests/support/temp_dir.h"

namespace scull {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

struct Recorder : Hook {
  absl::Status OnStep(const Trainer&, const Progress& progress) override {
    steps.push_back(progress.step);
    total_steps = progress.total_steps;
    return on_step ? on_step() : absl::OkStatus();
  }
  void OnWarning(const std::string& message) override { warnings.push_back(message); }
  bool ShouldStop() override { return steps.back() == stop_at; }

  int64_t stop_at = 0;
  std::function<absl::Status()> on_step;
  Ints steps;
  std::optional<int64_t> total_steps;
  std::vector<std::string> warnings;
};

class NoRows final : public Dataset {
 public:
  const std::vector<Field>& fields() const override { return fields_; }
  std::optional<int64_t> row_count() const override { return std::nullopt; }

 private:
  struct Iterator final : BatchIterator {
    absl::StatusOr<std::optional<Batch>> Next() override { return std::nullopt; }
  };
  absl::StatusOr<std::unique_ptr<BatchIterator>> OpenAt(const BatchOptions&,
                                                        int64_t) const override {
    return std::make_unique<Iterator>();
  }
  std::vector<Field> fields_ = *FieldsOf(TinyRows(1));
};

// Its metric "score" is scores[step - 1].
ModelFunction Scripted(const std::vector<double>& scores) {
  return [scores](const Features& in, Mode mode) {
    ModelSpec spec = TinyModel()(in, mode);
    if (mode != Mode::kEval) return spec;
    const Var step = in.builder().Find(kStepName);
    const auto look_up = [scores](const std::vector<Tensor>& totals) {
      const auto at = static_cast<size_t>(totals[0].At(0));
      return at == 0 ? 0 : scores.at(at - 1);
    };
    spec.metrics["score"] = {{step}, look_up, Direction::kHigherIsBetter};
    return spec;
  };
}

class EstimatorTest : public testing::Test {
 protected:
  absl::StatusOr<TrainResult> Run(const ModelFunction& model = TinyModel()) const {
    return Estimator(model, config_).TrainAndEvaluate(*data_, *data_);
  }
  std::string Path(const char* name) const { return JoinPath(config_.model_dir, name); }
  Ints SavedSteps() const { return *ListCheckpointSteps(Path(kCheckpointsFolder)); }
  std::string LastCheckpoint() const {
    return CheckpointPath(Path(kCheckpointsFolder), SavedSteps().back());
  }
  Ints LoggedSteps(const std::string& split) const {
    const std::string start = Text(R"({"split": ")", split, R"(", "step": )");
    Ints steps;
    std::istringstream log(FileContents(Path(kMetricsFile)));
    for (std::string line; std::getline(log, line);) {
      if (line.starts_with(start)) steps.push_back(std::stoll(line.substr(start.size())));
    }
    return steps;
  }
  // All that a finished run leaves.
  std::vector<std::string> Outcome() const {
    return {FileContents(Path(kMetricsFile)), FileContents(LastCheckpoint()),
            FileContents(Path("export/best/weights.safetensors")),
            FileContents(Path("export/final/weights.safetensors"))};
  }
  void UseScore(int64_t max_steps) {
    config_.max_steps = max_steps;
    config_.eval_steps = 1;
    config_.best.metric = "score";
  }
  ModelInfo Best() const { return LoadInferenceModel(Path(kBestExportFolder)).value().info; }

  TempDir dir_;
  FaultyFileSystem files_;  // With no fault, it only skips the waits for the disk.
  std::shared_ptr<InMemoryDataset> data_ = *InMemoryDataset::FromTensors(TinyRows(22));
  std::shared_ptr<Recorder> hook_ = std::make_shared<Recorder>();
  RunConfig config_{.model_dir = dir_.Path("run"),
                    .max_steps = 7,
                    .batch_size = 4,
                    .eval_batch_size = 22,
                    .threads = 1,
                    .log_steps = 2,
                    .save_steps = 3,
                    .eval_steps = 5,
                    .best = {"loss"},
                    .hooks = {hook_},
                    .files = &files_};
};

TEST_F(EstimatorTest, MakesExactlyMaxStepsThenSavesEvaluatesAndExports) {
  config_.model_info.class_names = {"a", "b", "c"};
  ASSERT_OK_AND_ASSIGN(TrainResult result, Run());
  EXPECT_EQ(result.steps_run, 7);
  EXPECT_EQ(ReadCheckpoint(LastCheckpoint())->tensors.at(kStepName).At(0), 7);
  EXPECT_THAT(SavedSteps(), ElementsAre(3, 6, 7));
  EXPECT_THAT(LoggedSteps("train"), ElementsAre(2, 4, 6, 7));
  EXPECT_THAT(LoggedSteps("eval"), ElementsAre(5, 7));
  EXPECT_EQ(LoadInferenceModel(Path(kFinalExportFolder))->info,
            (ModelInfo{.step = 7, .class_names = {"a", "b", "c"}}));

  const auto before = Outcome();
  ASSERT_OK_AND_ASSIGN(result, Run());
  EXPECT_EQ(result.steps_run, 0);
  EXPECT_EQ(Outcome(), before);
  EXPECT_THAT(hook_->warnings, testing::IsEmpty());
}

TEST_F(EstimatorTest, CountsEpochsWithTheirShortBatches) {
  config_.max_steps.reset();
  EXPECT_ERROR(Run(), "max_steps or epochs");
  config_.epochs = 2;
  EXPECT_EQ(Run()->step, 12);
  EXPECT_EQ(hook_->total_steps, 12);
  EXPECT_EQ(Run()->steps_run, 0);
}

TEST_F(EstimatorTest, ResumesToIdenticalBitsAcrossAnEpochsEnd) {
  config_.max_steps = 20;
  ASSERT_OK(Run());
  const auto unbroken = Outcome();

  config_.model_dir = dir_.Path("broken");
  hook_->stop_at = 7;
  EXPECT_EQ(Run()->ending, Ending::kInterrupted);
  EXPECT_EQ(SavedSteps().back(), 7);
  SetFileContents(Path(kMetricsFile), FileContents(Path(kMetricsFile)) +
                                          "{\"split\": \"train\", \"step\": 8}\n{\"split\": \"tr");
  config_.threads = 2;
  EXPECT_EQ(Run()->steps_run, 13);
  EXPECT_EQ(Outcome(), unbroken);
  EXPECT_THAT(LoggedSteps("train"), ElementsAre(2, 4, 6, 8, 10, 12, 14, 16, 18, 20));
}

TEST_F(EstimatorTest, KeepsTheBestScoreOverARestart) {
  UseScore(1);
  ASSERT_OK(Run(Scripted({0.85, 0.79})));
  EXPECT_EQ(Best().score, (Score{"score", 0.85}));  // One evaluation is enough.
  UseScore(2);
  EXPECT_EQ(Run(Scripted({0.85, 0.79}))->evaluation.value_or(Evaluation()).metrics["score"], 0.79);
  EXPECT_EQ(Best(), (ModelInfo{1, Score{"score", 0.85}}));
}

TEST_F(EstimatorTest, NeverTakesNanForTheBestScore) {
  UseScore(4);
  ASSERT_OK(Run(Scripted({kNan, 0.5, 0.7, kNan})));
  EXPECT_EQ(Best(), (ModelInfo{3, Score{"score", 0.7}}));
  EXPECT_THAT(FileContents(Path(kMetricsFile)), HasSubstr("\"score\": null"));
}

TEST_F(EstimatorTest, PatienceSurvivesARestart) {
  const ModelFunction model = Scripted({0.5, 0.9, 0.8, 0.7, 0.6, 1, 1, 1});
  UseScore(8);
  config_.best.patience = 3;
  hook_->stop_at = 4;
  EXPECT_EQ(Run(model)->ending, Ending::kInterrupted);
  for (int again = 0; again < 2; ++again) {
    ASSERT_OK_AND_ASSIGN(const TrainResult result, Run(model));
    EXPECT_EQ(result.ending, Ending::kStoppedEarly);
    EXPECT_EQ(result.step, 5);
  }
}

TEST_F(EstimatorTest, AFaultAtAnyWriteFailsTheRunAndTheNextEndsTheSame) {
  config_.max_steps = 3;
  config_.save_steps = 2;
  config_.eval_steps = 1;
  config_.keep_checkpoints = 1;
  const ModelFunction model = [](const Features& in, Mode) {
    const Var logits = Linear("head", in["x"], {.units = 3, .bias = false});
    ModelSpec spec{{{"logits", logits}}, SoftmaxCrossEntropy(logits, in["label"])};
    Minimize(spec.loss, Sgd({.learning_rate = 0.1}));
    return spec;
  };
  ASSERT_OK(Run(model));
  const auto unbroken = Outcome();
  const std::vector<std::string> operations = files_.operations();
  ASSERT_THAT(operations, Contains("Exchange"));
  for (const Fault fault : {Fault::kDeath, Fault::kDiskFull}) {
    for (size_t at = 0; at < operations.size(); ++at) {
      SCOPED_TRACE(Text(operations[at], ", operation ", at));
      ASSERT_OK(RemoveTree(config_.model_dir));
      FaultyFileSystem faulty(fault, at);
      config_.files = &faulty;
      EXPECT_FALSE(Run(model).ok());
      config_.files = &files_;
      ASSERT_OK(Run(model));
      ASSERT_EQ(Outcome(), unbroken);
    }
  }
}

TEST_F(EstimatorTest, ResumesPastADamagedNewestCheckpointWithAWarning) {
  ASSERT_OK(Run());
  const auto unbroken = Outcome();
  std::string flipped = unbroken[1];
  flipped.back() ^= 1;
  for (const std::string& damaged : {flipped, flipped.substr(0, flipped.size() / 2)}) {
    SetFileContents(LastCheckpoint(), damaged);
    hook_->warnings.clear();
    EXPECT_EQ(Run()->steps_run, 1);
    EXPECT_THAT(hook_->warnings, ElementsAre(HasSubstr("step-00000007")));
    EXPECT_EQ(Outcome(), unbroken);
  }
}

TEST_F(EstimatorTest, RefusesAnUnwritableDirectoryBeforeTheFirstStep) {
  config_.model_dir = dir_.Write("file", "") + "/run";
  EXPECT_ERROR(Run(), "cannot write", config_.model_dir);
  config_.model_dir = dir_.path();
  dir_.Write(kCheckpointsFolder, "");
  EXPECT_ERROR(Run(), kCheckpointsFolder);
  EXPECT_THAT(hook_->steps, testing::IsEmpty());
}

TEST_F(EstimatorTest, RefusesASecondTrainerAndAChangedModel) {
  hook_->on_step = [this] {
    EXPECT_ERROR(Run(), "another run", config_.model_dir);
    return absl::OkStatus();
  };
  ASSERT_OK(Run());
  const auto before = Outcome();
  config_.max_steps = 9;
  EXPECT_ERROR(Run(TinyModel(5)), "step-00000007", "'fc.weight'", "[8, 4]", "[5, 4]");
  EXPECT_EQ(hook_->steps.size(), 7);
  EXPECT_EQ(Outcome(), before);
}

TEST_F(EstimatorTest, EvaluatesAndPredictsOnlyWithTrainedWeights) {
  const Estimator estimator(TinyModel(), config_);
  const auto unlabelled = *InMemoryDataset::FromTensors({{"x", TinyRows(22).at("x")}});
  std::vector<Tensor> logits;
  const PredictionSink keep = [&](const Batch&, const TensorMap& outputs) {
    logits.push_back(outputs.at("logits"));
    return absl::OkStatus();
  };
  EXPECT_ERROR(estimator.Evaluate(*data_), "no checkpoint");
  EXPECT_ERROR(estimator.Predict(*unlabelled, keep), "no checkpoint");

  const auto trained = Run()->evaluation.value_or(Evaluation()).metrics;
  ASSERT_OK_AND_ASSIGN(const InferenceModel model, LoadInferenceModel(Path(kFinalExportFolder)));
  EXPECT_EQ(estimator.Evaluate(*data_)->metrics, trained);
  EXPECT_EQ(estimator.Evaluate(*data_, model)->metrics, trained);
  EXPECT_ERROR(Estimator(TinyModel(5), config_).Evaluate(*data_, model), "[8, 4]", "[5, 4]");
  ASSERT_OK(estimator.Predict(*unlabelled, keep));
  ASSERT_OK(estimator.Predict(*unlabelled, model, keep));
  ASSERT_EQ(logits.size(), 2);
  EXPECT_EQ(logits[0], logits[1]);
  EXPECT_THAT(hook_->warnings, testing::IsEmpty());
}

TEST_F(EstimatorTest, ABadLabelNamesItsValueRangeAndRowAndChangesNoWeight) {
  for (const float bad : {10.0F, -1.0F, 2.5F}) {
    TensorMap rows = TinyRows(22);
    rows["label"] = *rows["label"].Cast(DType::kFloat32);
    rows["label"].mutable_data<float>()[17] = bad;
    const auto data = *InMemoryDataset::FromTensors(rows);
    config_.model_dir = dir_.Path(Text(bad));
    config_.best = {};
    config_.shuffle = false;
    const Estimator estimator(TinyModel(8, 10), config_);
    EXPECT_ERROR(estimator.Train(*data), "step 5", "row 17 of the training data",
                 Text("label ", bad, " "), "[0, 10)");
    EXPECT_ERROR(estimator.Evaluate(*data), "row 17 of the data");
    const TensorMap kept = ReadCheckpoint(LastCheckpoint())->tensors;

    RunConfig four_steps = config_;
    four_steps.model_dir += "-good";
    four_steps.max_steps = 4;
    ASSERT_OK(Estimator(TinyModel(8, 10), four_steps).Train(*data));
    EXPECT_EQ(LoadLatestCheckpoint(JoinPath(four_steps.model_dir, kCheckpointsFolder))
                  ->checkpoint.tensors,
              kept);
  }
}

TEST_F(EstimatorTest, ANanInTheDataStopsTheRunAfterSavingTheLastGoodStep) {
  TensorMap rows = TinyRows(22);
  rows["x"].mutable_data<float>()[size_t{17} * 4] = std::numeric_limits<float>::quiet_NaN();
  config_.shuffle = false;
  const auto status = Estimator(TinyModel(), config_)
                          .TrainAndEvaluate(**InMemoryDataset::FromTensors(rows), *data_);
  EXPECT_ERROR(status, "step 5", "the loss is", "nan", "row 17 of the training data");
  EXPECT_THAT(SavedSteps(), ElementsAre(3, 4));
  EXPECT_OK(ReadCheckpoint(LastCheckpoint()));
}

TEST_F(EstimatorTest, WeightsThatHaveDivergedAreNotSaved) {
  // The loss is 1 / (4 - w), and w counts the steps.
  const auto diverging = [](const Features& in, Mode) {
    const Var w = in.builder().State("w", {}, ConstantInit(0));
    in.builder().Assign(w, w + 1);
    return ModelSpec{{{"x", in["x"]}}, ReduceMean(Square(in["x"])) / (4 - w)};
  };
  EXPECT_ERROR(Estimator(diverging, config_).TrainAndEvaluate(*data_, *data_), "step 5",
               "the loss is inf");
  EXPECT_THAT(SavedSteps(), ElementsAre(3));
}

TEST_F(EstimatorTest, RefusesEmptyDataAndBadSettingsBeforeTheFirstStep) {
  const Estimator estimator(TinyModel(), config_);
  EXPECT_ERROR(estimator.TrainAndEvaluate(NoRows(), *data_), "training data", "no rows");
  EXPECT_ERROR(estimator.TrainAndEvaluate(*data_, NoRows()), "evaluation data", "no rows");
  EXPECT_ERROR(estimator.Train(*data_), "needs evaluation data");
  config_.best.metric = "acuracy";
  EXPECT_ERROR(Run(), "did you mean 'accuracy'");
  config_.save_steps = -1;
  EXPECT_ERROR(Run(), "save_steps is -1");
  config_.threads = kMostThreads + 1;
  EXPECT_ERROR(Run(), "threads is 257, expected 0 to 256");
  EXPECT_THAT(hook_->steps, testing::IsEmpty());
}

}  // namespace
}  // namespace scull
