// Hooks, summaries, exporters, warm starts and the memory limit.
#include "scull/estimator/estimator.h"
#include "scull/estimator/memory/process_memory.h"
#include "scull/io/combinators.h"
#include "scull/io/in_memory_dataset.h"
#include "scull/io/safetensors.h"
#include "scull/io/viewing/dot.h"
#include "scull/io/viewing/event_file.h"
#include "scull/tests/estimator/tiny_model.h"
#include "scull/tests/support/faulty_file_system.h"
#include "scull/tests/support/matchers.h"
#include "scull/tests/support/programs.h"
#include "scull/tests/support/temp_dir.h"

namespace scull {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

struct Listener : Hook {
  std::vector<std::string> Fetches(int64_t step) override {
    return step % 2 == 0 ? std::vector<std::string>{kLearningRateName} : std::vector<std::string>();
  }
  absl::Status OnStep(const Trainer&, const Progress& progress) override {
    if (!progress.fetched.empty())
      rates[progress.step] = progress.fetched.at(kLearningRateName).At(0);
    seen += "s";
    return {};
  }
  void OnSave(std::map<std::string, std::string>& state) override { state["seen"] = seen; }
  absl::Status OnRestore(const std::map<std::string, std::string>& state) override {
    seen = state.at("seen");
    return {};
  }
  void OnNote(const std::string& message) override { notes.push_back(message); }

  std::map<int64_t, double> rates;
  std::string seen;
  std::vector<std::string> notes;
};

class RunControlsTest : public testing::Test {
 protected:
  absl::StatusOr<TrainResult> Run(const ModelFunction& model = TinyModel()) {
    config_.hooks = {hook_ = std::make_shared<Listener>()};
    return Estimator(model, config_).TrainAndEvaluate(*data_, *data_);
  }
  std::string Path(const char* name) const { return JoinPath(config_.model_dir, name); }
  Checkpoint Latest() const { return LoadLatestCheckpoint(Path(kCheckpointsFolder))->checkpoint; }

  TempDir dir_;
  FaultyFileSystem files_;
  std::shared_ptr<InMemoryDataset> data_ = *InMemoryDataset::FromTensors(TinyRows(20));
  std::shared_ptr<Listener> hook_;
  RunConfig config_{.model_dir = dir_.Path("run"),
                    .max_steps = 6,
                    .batch_size = 8,
                    .log_steps = 2,
                    .eval_steps = 2,
                    .files = &files_};
};

TEST_F(RunControlsTest, AHookFetchesFromTheStepsOwnRunAndKeepsItsState) {
  config_.max_steps = 3;
  ASSERT_OK(Run());
  config_.max_steps = 6;
  ASSERT_OK(Run());
  EXPECT_EQ(hook_->seen, "ssssss");
  ASSERT_EQ(hook_->rates.size(), 2);
  EXPECT_NEAR(hook_->rates[6], 0.025 * (1 + std::cos(M_PI * 5 / 20)), 1e-12);
  EXPECT_EQ(Latest().tensors.at(kStepName).At(0), 6);
}

TEST_F(RunControlsTest, SummariesAndNamedSetsReachTheLogTheEventsAndTheReport) {
  config_.eval_sets = {{"few", *data_->Select({0, 1, 2})}};
  config_.model_info.class_names = {"<b>", "=1+1", "c"};
  const auto model = [](const Features& in, Mode mode) {
    ModelSpec spec = TinyModel()(in, mode);
    spec.scalars["rows"] = DimValue(in.builder(), kBatchSymbol);
    spec.histograms["inputs"] = in["x"];
    if (mode == Mode::kEval)
      spec.metrics["confusion"] = ConfusionMatrix(spec.predictions["logits"], in["label"]);
    return spec;
  };
  ASSERT_OK_AND_ASSIGN(const TrainResult result, Run(model));
  EXPECT_EQ(result.named_evaluations.at("few").examples, 3);
  const std::string log = FileContents(Path(kMetricsFile)),
                    report = FileContents(Path(kReportFile));
  EXPECT_THAT(log, HasSubstr(R"("rows": 4.0, "examples": 12})"));
  EXPECT_THAT(log, HasSubstr(R"({"split": "eval/few", "step": 4, "accuracy")"));
  for (const char* tag : {"train/loss", "train/rows", "inputs", "eval/few/accuracy"})
    EXPECT_THAT(FileContents(Path(kEventsFile)), HasSubstr(tag));
  EXPECT_THAT(report, HasSubstr("<th>&lt;b&gt;<th>=1+1"));
  EXPECT_THAT(report, HasSubstr("confusion: eval/few at step 6"));
  EXPECT_THAT(report, Not(HasSubstr("http")));
  ASSERT_OK(Run(model));  // A finished run draws the same page from its log.
  EXPECT_EQ(FileContents(Path(kReportFile)), report);

  config_.eval_sets.push_back(config_.eval_sets[0]);
  EXPECT_ERROR(Run(model), "'few'", "a name of its own");
}

TEST_F(RunControlsTest, AnEventFileDropsLaterAndUnfinishedEvents) {
  const std::string path = dir_.Path("tfevents");
  const auto write = [&](int64_t from, int64_t to) {
    EventFile events = EventFile::Open(path, from).value();
    for (int64_t step = std::max<int64_t>(from, 1); step <= to; ++step)
      EXPECT_OK(events.Add(step, {{"a", 1}}));
    return FileContents(path);
  };
  const std::string two = write(0, 2), four = write(2, 4);
  // A length of 24, and its checksum as TensorFlow's own files have it.
  EXPECT_EQ(two.substr(0, 12), std::string("\x18\0\0\0\0\0\0\0\xA3\x7F\x4B\x22", 12));
  SetFileContents(path, four.substr(0, four.size() - 1));
  EXPECT_EQ(write(4, 4).size(), four.size());
  EXPECT_EQ(write(2, 2), two);
}

TEST_F(RunControlsTest, CheckpointsFollowTheClockAndMilestonesStay) {
  config_.keep_checkpoints = 2;
  config_.keep_every_steps = 3;
  config_.max_steps = 11;
  config_.save_seconds = 3600;
  ASSERT_OK(Run());
  EXPECT_THAT(*ListCheckpointSteps(Path(kCheckpointsFolder)), ElementsAre(3, 6, 9, 11));
  config_.max_steps = 14;
  config_.save_seconds = 1e-9;
  ASSERT_OK(Run());
  EXPECT_THAT(*ListCheckpointSteps(Path(kCheckpointsFolder)), ElementsAre(3, 6, 9, 12, 13, 14));
}

TEST_F(RunControlsTest, ACustomComparisonSeesTheWholeRecordAfterARestart) {
  config_.best = {.metric = "accuracy", .checkpoint = true};
  config_.max_steps = 4;
  std::vector<double> record_losses;
  config_.best.is_better = [&](const Evaluation& candidate, const Evaluation& best) {
    record_losses.push_back(best.metrics.at("loss"));
    return candidate.step == 4;
  };
  ASSERT_OK_AND_ASSIGN(const TrainResult first, Run());
  const Checkpoint fourth = Latest();
  config_.max_steps = 6;
  ASSERT_OK_AND_ASSIGN(const TrainResult second, Run());
  EXPECT_EQ(second.best.value().step, 4);
  EXPECT_EQ(record_losses.back(), first.evaluation.value().metrics.at("loss"));
  EXPECT_THAT(*ListCheckpointSteps(Path(kBestCheckpointFolder)), ElementsAre(4));
  EXPECT_EQ(LoadLatestCheckpoint(Path(kBestCheckpointFolder))->checkpoint.tensors, fourth.tensors);
  EXPECT_THAT(Predictor::Load(Path(kBestExportFolder))->signatures(),
              ElementsAre("embed", "predict"));
}

TEST_F(RunControlsTest, AGainBelowMinDeltaSpendsPatience) {
  config_.best = {.metric = "loss", .patience = 1, .min_delta = 10};
  ASSERT_OK_AND_ASSIGN(const TrainResult result, Run());
  EXPECT_EQ(result.ending, Ending::kStoppedEarly);
  EXPECT_EQ(result.step, 4);
}

TEST_F(RunControlsTest, AWarmStartLoadsWhatFitsAndSaysWhat) {
  ASSERT_OK(Run());
  Trainer trainer = Trainer::Create(TinyModel(8, 5), TinyRows(1)).value();
  const TensorMap fresh = *trainer.GetWeights();
  ASSERT_OK_AND_ASSIGN(
      const WarmStartReport report,
      ApplyWarmStart({config_.model_dir, {}, {"fc.bias", "head.weight"}}, trainer));
  EXPECT_THAT(report.unused, ElementsAre());
  EXPECT_THAT(report.loaded, ElementsAre("fc.weight"));
  EXPECT_THAT(report.misshapen, Contains("head.bias (float32[3], not float32[5])"));
  EXPECT_EQ(*trainer.GetWeight("fc.weight"), Latest().tensors.at("fc.weight"));
  EXPECT_EQ(*trainer.GetWeight("fc.bias"), fresh.at("fc.bias"));
  EXPECT_ERROR(ApplyWarmStart({Path(kFinalExportFolder), {"fd.*"}}, trainer),
               "'fd.*' matches no weight");

  const std::string foreign = dir_.Path("foreign.safetensors");
  ASSERT_OK(WriteSafetensors(
      foreign, {{"net.0.bias", *Tensor::FromValues({8}, std::vector<double>(8, 100))}}));
  config_.model_dir = dir_.Path("warm");
  config_.warm_start = {foreign};
  EXPECT_ERROR(Run(), "no weight in", "unused in the file: net.0.bias");
  config_.warm_start.rename = {{"fc.", "net.0."}};
  config_.warm_start.match = {"fc.bias"};
  ASSERT_OK(Run());
  EXPECT_THAT(hook_->notes, Contains("warm start: 1 loaded: fc.bias"));
  EXPECT_NEAR(Latest().tensors.at("fc.bias").At(0), 100, 1);
  ASSERT_OK(Run());  // A checkpoint comes first.
  EXPECT_THAT(hook_->notes, Not(Contains(HasSubstr("warm start"))));
}

ModelFunction Wide(int64_t copies, bool normalises, const std::string& reduction = "mean") {
  return [=](const Features& in, Mode mode) {
    Var x = Linear("fc", in["x"], {.units = 4});
    if (normalises) x = BatchNorm("norm", x);
    x = Linear("wide", Tanh(BroadcastTo(Unsqueeze(x, 1), {x.dim(0), copies, 4})), {.units = 3});
    ModelSpec spec{.predictions = {{"logits", ReduceMean(x, {1})}}};
    if (mode == Mode::kPredict) return spec;
    spec.loss = SoftmaxCrossEntropy(spec.predictions["logits"], in["label"],
                                    {.reduction = reduction, .class_weights = {1, 2, 5}});
    if (mode == Mode::kTrain) Minimize(spec.loss, Momentum({.learning_rate = 0.1}));
    return spec;
  };
}

TEST(BatchPartsTest, GiveTheWholeBatchsUpdateAndTheSameCheckpoints) {
  for (const char* reduction : {"mean", "sum"}) {
    Trainer whole = Trainer::Create(Wide(2, false, reduction), TinyRows(1)).value();
    Trainer parts =
        Trainer::Create(Wide(2, false, reduction), TinyRows(1), {.batch_parts = 4}).value();
    for (const int64_t rows : {10, 2, 7}) {
      EXPECT_NEAR(parts.Step(TinyRows(rows)).value(), whole.Step(TinyRows(rows)).value(), 1e-5);
      EXPECT_EQ(parts.step(), whole.step());
    }
    for (const auto& [name, weight] : whole.GetWeights().value_or(TensorMap()))
      EXPECT_THAT(ValuesOf(*parts.GetWeight(name)),
                  testing::Pointwise(testing::DoubleNear(1e-5), ValuesOf(weight)));
    EXPECT_OK(whole.Restore(*parts.ToCheckpoint()));
    EXPECT_OK(parts.Restore(*whole.ToCheckpoint()));
  }
}

TEST(BatchPartsTest, ARefusedLastPartUndoesTheOthers) {
  Trainer broken = Trainer::Create(Wide(2, true), TinyRows(1), {.batch_parts = 2}).value();
  Trainer clean = Trainer::Create(Wide(2, true), TinyRows(1), {.batch_parts = 2}).value();
  TensorMap bad = TinyRows(8);
  bad["label"].mutable_data<int64_t>()[7] = 3;
  EXPECT_EQ(BatchRowOf(broken.Step(bad).status()), 7);
  EXPECT_EQ(broken.Step(TinyRows(6)).value(), clean.Step(TinyRows(6)).value());
  EXPECT_EQ(broken.ToCheckpoint()->tensors, clean.ToCheckpoint()->tensors);
}

TEST_F(RunControlsTest, ARunThatPassesItsMemoryLimitAfterAllSavesAndStops) {
  constexpr int64_t kRoom = 100;
  struct Hoarder : Hook {
    absl::Status OnStep(const Trainer&, const Progress&) override {
      hoard.assign(megabytes << 20, 'x');
      return {};
    }
    int64_t megabytes = 0;
    std::string hoard;
  };
  const auto hoarder = std::make_shared<Hoarder>();
  config_.max_steps = 5;
  config_.memory_limit_mb = static_cast<int64_t>(MeasureProcess()->peak) / (1 << 20) + kRoom;
  hoarder->megabytes = config_.memory_limit_mb;
  config_.hooks = {hoarder};
  EXPECT_ERROR(Estimator(TinyModel(), config_).TrainAndEvaluate(*data_, *data_), "memory_limit_mb",
               "the process has taken", "very large image", "a hook");
  EXPECT_EQ(Latest().step, 1);
}

TEST_F(RunControlsTest, AModelTrainsOnRowsOfAnyLength) {
  const DatasetPtr rows =
      Generate({{"ids", DType::kInt64, {kAnyLength}}, {"label", DType::kInt64}},
               [](int64_t) -> absl::StatusOr<ExampleSource> {
                 return [row = int64_t{0}]() mutable -> std::optional<Example> {
                   if (++row > 20) return std::nullopt;
                   return Example{{"ids", *Tensor::FromValues({row}, Ints(row, 1 + row % 2))},
                                  {"label", Tensor::Scalar(row % 2)}};
                 };
               });
  const auto model = [](const Features& in, Mode mode) {
    const Var logits = EmbeddingBag("bag", in["ids"], {.rows = 3, .units = 2, .padding_index = 0});
    ModelSpec spec{{{"logits", logits}},
                   SoftmaxCrossEntropy(logits, in["label"]),
                   {{"accuracy", Accuracy(logits, in["label"])}}};
    if (mode == Mode::kTrain) Minimize(spec.loss, Adam({.learning_rate = 1}));
    return spec;
  };
  ASSERT_OK_AND_ASSIGN(const TrainResult result,
                       Estimator(model, config_).TrainAndEvaluate(*rows, *rows));
  EXPECT_EQ(result.evaluation.value().metrics.at("accuracy"), 1);
}

TEST(DotTest, FoldsByScopeAndKeepsNamesAsText) {
  const auto model = [](const Features& in, Mode mode) {
    ModelSpec spec = TinyModel()(in, mode);
    spec.predictions["<b>\"&\\"] =
        Linear("block.two", Linear("block.one", in["x"], {.units = 2}), {.units = 1});
    return spec;
  };
  const Trainer trainer = Trainer::Create(model, TinyRows(1)).value();
  const Program& predict = trainer.program(Mode::kPredict);
  EXPECT_THAT(ToDot(predict), HasSubstr("label=\"block.one\\n"));
  EXPECT_THAT(ToDot(predict, 1), testing::ContainsRegex("label=\"block.n[^\"]*13 parameters\""));
  EXPECT_THAT(ToDot(predict), HasSubstr(R"(label="<b>\"&amp;\\\n)"));
  EXPECT_THAT(ToDot(predict), Not(HasSubstr("gradient")));
  EXPECT_THAT(ToDot(trainer.program(Mode::kTrain)),
              testing::AllOf(HasSubstr("fc gradient"), HasSubstr("update")));
}

}  // namespace
}  // namespace scull
