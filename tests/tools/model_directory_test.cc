// What the command does to a model directory that already holds something.
#include <csignal>
#include <filesystem>
#include <thread>

#include "scull/io/checkpoint.h"
#include "scull/io/safetensors.h"
#include "scull/tests/support/matchers.h"
#include "scull/tests/tools/launcher.h"

namespace scull {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

// `y` is the sign of x, or its opposite, and `z` the sign of w.
std::string Table(bool is_flipped = false, int rows = 100) {
  std::string text = "x,w,y,z\n";
  for (int i = 0; i < rows; ++i) {
    const double x = (i % 2 == 0 ? 1 : -1) * (1 + i % 7 * 0.1), w = i % 3 == 0 ? 1.5 : -1.5;
    text += Text(x, ",", w, ",", (x > 0) != is_flipped ? "A" : "B", ",", w > 0 ? "hi" : "lo", "\n");
  }
  return text;
}

// Every file below the folder, with its contents.
std::map<std::string, std::string> Snapshot(const std::string& folder) {
  std::map<std::string, std::string> files;
  for (const auto& entry : fs::recursive_directory_iterator(folder))
    files[entry.path()] = entry.is_regular_file() ? FileContents(entry.path()) : "";
  return files;
}

void WaitUntil(const std::function<bool()>& holds) {
  for (int tries = 0; tries < 60'000 && !holds(); ++tries)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

class ModelDirectoryTest : public testing::Test {
 protected:
  Words Train(Words overrides = {}) const {
    overrides.insert(overrides.begin(), {"train", config_});
    return overrides;
  }
  // Expects a refusal that leaves every file as it was, and returns its message.
  std::string Refusal(const Words& words) const {
    const auto before = Snapshot(dir_.path());
    const Outcome outcome = Scull(words);
    EXPECT_GT(outcome.status, 0) << outcome.out;
    EXPECT_TRUE(Snapshot(dir_.path()) == before) << "a file has changed";
    return outcome.err;
  }
  // A run that goes on until it is stopped. It has made a step by the time that this returns.
  std::unique_ptr<Process> StartEndlessRun() const {
    auto run = std::make_unique<Process>(
        Words{SCULL_COMMAND, "train", config_, "run.max_steps=1e9", "run.save_steps=0"});
    WaitUntil([&] { return fs::exists(out_ + "/export/best"); });
    return run;
  }

  TempDir dir_;
  const std::string rows_ = dir_.Write("rows.csv", Table()), out_ = dir_.Path("out");
  const std::string config_ = dir_.Write("job.yaml", R"(
data: {train: rows.csv, label: y, validation: 0.2}
export: {best: {metric: accuracy}}
run: {epochs: 10, threads: 1}
)");
};

TEST_F(ModelDirectoryTest, CorrectedLabelsAreRefused) {
  ScullJson(Train());
  dir_.Write("rows.csv", Table(/*is_flipped=*/true));
  EXPECT_THAT(Refusal(Train({"run.epochs=20"})),
              AllOf(HasSubstr("the training data"), HasSubstr("model_dir")));
}

TEST_F(ModelDirectoryTest, TheSameRowsResumeFromAnotherFile) {
  ScullJson(Train());
  std::string resaved;
  for (const char c : Table()) resaved += c == '\n' ? "\r\n" : c == ',' ? ", " : std::string(1, c);
  const std::string moved = dir_.Write("moved.csv", resaved);
  fs::remove(rows_);
  fs::rename(out_, dir_.Path("elsewhere"));
  EXPECT_EQ(ScullJson(Train({"data.train=" + moved, "run.model_dir=" + dir_.Path("elsewhere"),
                             "run.epochs=11"}))["steps_run"],
            3);
}

TEST_F(ModelDirectoryTest, AnEditedConfigIsRefusedByItsKeys) {
  ScullJson(Train({"data.ignore=w"}));
  EXPECT_THAT(Refusal(Train({"data.ignore=w", "optimizer.learning_rate=0.1"})),
              HasSubstr("optimizer.learning_rate: one_cycle, now 0.1"));
  EXPECT_THAT(Refusal(Train({"data.ignore=w", "loss.label_smoothing=0.1", "run.seed=3"})),
              AllOf(HasSubstr("loss.label_smoothing"), HasSubstr("run.seed: 0, now 3")));
  EXPECT_THAT(Refusal(Train()), HasSubstr("data.ignore"));
}

TEST_F(ModelDirectoryTest, WhatIsFreeOrOnlySpelledOutChangesNothing) {
  ScullJson(Train());
  EXPECT_EQ(ScullJson(Train({"run.threads=2", "run.eval_steps=2", "run.save_steps=1",
                             "run.epochs=11", "metrics=[accuracy]", "data.batch_size=32",
                             "optimizer={epsilon: 1e-8, beta2: 0.950}"}))["steps_run"],
            3);
}

TEST_F(ModelDirectoryTest, KeysThatLeaveTheDataAsItWasChangeNothing) {
  ScullJson(Train());
  const std::string trained_with = FileContents(out_ + "/config.yaml");
  EXPECT_EQ(ScullJson(Train({"data.stratify=true", "data.columns.w=number", "data.classes=sorted",
                             "run.epochs=1"}))["steps_run"],
            0);
  EXPECT_EQ(FileContents(out_ + "/config.yaml"), trained_with);
  EXPECT_THAT(Refusal(Train({"data.stratify=false"})), HasSubstr("data.stratify"));
}

TEST_F(ModelDirectoryTest, ANewColumnIsAChangeUnlessItIsIgnored) {
  ScullJson(Train());
  std::string wider;
  int row = 0;
  for (const char c : Table())
    wider += c != '\n' ? std::string(1, c) : row++ == 0 ? ",score\n" : Text(",", row % 9, ".5\n");
  dir_.Write("rows.csv", wider);
  EXPECT_THAT(Refusal(Train()), HasSubstr("data.columns.score"));
  EXPECT_EQ(ScullJson(Train({"data.ignore=score", "run.epochs=11"}))["steps_run"], 3);
}

TEST_F(ModelDirectoryTest, EvalDoesNotTakeTrainedRowsForTheValidationSplit) {
  ScullJson(Train());
  EXPECT_THAT(Refusal({"eval", config_, "data.validation=0.5"}), HasSubstr("data.eval"));
  dir_.Write("rows.csv", Table(false, 101));
  EXPECT_THAT(Refusal({"eval", config_}), HasSubstr("data.eval"));
  EXPECT_THAT(Refusal({"eval", config_, "--model=" + out_ + "/export/best"}),
              HasSubstr("data.eval"));
  EXPECT_EQ(ScullJson({"eval", config_, "data.eval=" + rows_})["examples"], 101);
}

TEST_F(ModelDirectoryTest, EvalScoresAfterAHarmlessEditAndNamesAnyOther) {
  // There are enough rows for the job to infer a validation set.
  std::string table = "id,x,w,y\n";
  for (int i = 0; i < 600; ++i) table += Text(i, ",", i * 37 % 101, ".5,", i % 7, ",", i % 2, "\n");
  dir_.Write("rows.csv", table);
  dir_.Write("job.yaml", "{data: {train: rows.csv, label: y}, run: {max_steps: 4, threads: 1}}");
  ScullJson(Train({"data.keep=id"}));
  const std::string rows = "data.eval=" + rows_;
  const Json scores = ScullJson({"eval", config_, rows, "data.keep=id"});
  EXPECT_EQ(ScullJson({"eval", config_, rows}), scores);
  EXPECT_EQ(ScullJson({"eval", config_, rows, "data.label=Y"}), scores);
  EXPECT_EQ(ScullJson({"eval", out_, rows}), scores);
  EXPECT_THAT(Refusal({"eval", config_, rows, "data.ignore=w"}),
              HasSubstr("data.ignore.0: not set, now w"));
  EXPECT_THAT(Refusal({"eval", config_, rows, "data.standardize=none"}),
              HasSubstr("data.standardize"));
  EXPECT_THAT(Refusal({"eval", config_, "data.label=absent"}),
              HasSubstr("The job also differs from the run in"));
  EXPECT_THAT(Refusal({"eval", out_ + "/export/final"}), HasSubstr("--model="));
}

TEST_F(ModelDirectoryTest, ALabelInAnotherCaseIsAChangeIfItIsAnotherColumn) {
  dir_.Write("rows.csv", Table().replace(0, 7, "x,w,y,Y"));
  ScullJson(Train());
  EXPECT_THAT(Refusal(Train({"data.label=Y"})), HasSubstr("data.label: y, now Y"));
}

TEST_F(ModelDirectoryTest, ARefusedSettingNamesTheRightOne) {
  EXPECT_THAT(Refusal(Train({"epochs=10"})), HasSubstr("did you mean 'run.epochs'?"));
  EXPECT_THAT(Refusal(Train({"run.batch_size=8"})), HasSubstr("did you mean 'data.batch_size'?"));
  EXPECT_THAT(Refusal(Train({"--epochs=3"})), HasSubstr("write run.epochs=VALUE"));
  EXPECT_THAT(Refusal(Train({"optimizer.lr=0.01"})), HasSubstr("learning_rate"));
  if (!SCULL_WITH_IMPORTERS) return;
  EXPECT_THAT(Refusal(Train({"model.import=owner/name"})), HasSubstr("write hf:OWNER/NAME"));
}

TEST_F(ModelDirectoryTest, ALongListOfColumnsSaysWhereTheRestAre) {
  std::string table;
  for (int row = 0; row <= 20; ++row) {
    for (int i = 0; i < 21; ++i) table += row == 0 ? Text("c", i, ",") : Text(row * i % 23, ".5,");
    table += row == 0 ? "y\n" : Text(row % 2, "\n");
  }
  dir_.Write("rows.csv", table);
  EXPECT_THAT(Scull(Train({"run.epochs=1", "data.columns.c0=number"})).err,
              HasSubstr("and 1 more (the run's config.yaml lists all)"));
  EXPECT_THAT(FileContents(out_ + "/config.yaml"), HasSubstr("c20: number"));
}

TEST_F(ModelDirectoryTest, AnEditOfASavedProgramIsAChange) {
  fs::copy(SCULL_SOURCE_DIR "/examples/program_pair", dir_.Path("pair"));
  ASSERT_OK(WriteSafetensors(dir_.Path("rows.safetensors"),
                             {{"x", *Tensor::FromValues<float>({2, 2}, {0, 1, 1, 0})},
                              {"y", *Tensor::FromValues<float>({2, 1}, {1, 2})}}));
  dir_.Write("job.yaml", "{model: {program: pair}, data: {train: rows.safetensors, label: y}}");
  ScullJson(Train());
  std::string main = FileContents(dir_.Path("pair/main.pbtxt"));
  dir_.Write("pair/main.pbtxt", main.replace(main.find("\"add\""), 5, "\"sub\""));
  EXPECT_THAT(Refusal(Train()), HasSubstr("model.program"));
}

TEST_F(ModelDirectoryTest, AResumeTakesWhatWasInferredFromTheCheckpoint) {
  ScullJson(Train());
  // As a release with another default optimizer setting would have recorded it.
  const std::string folder = out_ + "/checkpoints";
  Checkpoint checkpoint = LoadLatestCheckpoint(folder).value().checkpoint;
  for (auto& [key, text] : checkpoint.state) {
    if (const size_t at = text.find("0.95"); at != std::string::npos && key.starts_with("run."))
      text.replace(at, 4, "0.875");
  }
  ASSERT_OK(SaveCheckpoint(folder, checkpoint));
  EXPECT_EQ(ScullJson(Train({"run.epochs=11"}))["steps_run"], 3);
  EXPECT_THAT(FileContents(out_ + "/config.yaml"), HasSubstr("beta2: 0.875"));
}

TEST_F(ModelDirectoryTest, AnAllowedChangeScoresTheBestModelAgain) {
  EXPECT_EQ(ScullJson(Train())["best_accuracy"], 1);
  dir_.Write("rows.csv", Table(/*is_flipped=*/true));
  EXPECT_THAT(Refusal(Train({"run.allow_changed_model=true"})), HasSubstr("nothing would be"));
  const Json result = ScullJson(Train({"run.allow_changed_model=true", "run.epochs=60"}));
  EXPECT_GT(result["best_step"], 30);
  EXPECT_THAT(FileContents(out_ + "/config.yaml"), Not(HasSubstr("allow_changed_model")));
  EXPECT_EQ(ScullJson({"eval", config_, "--model=" + out_ + "/export/best"})["accuracy"],
            result["best_accuracy"]);
  EXPECT_EQ(ScullJson(Train({"run.epochs=61"}))["steps_run"], 3);
}

TEST_F(ModelDirectoryTest, TheBestModelOfAnotherLabelIsSetAside) {
  ScullJson(Train());
  const std::string old_weights = FileContents(out_ + "/export/best/weights.safetensors");
  ScullJson(Train({"data.label=z", "run.allow_changed_model=true", "run.epochs=20"}));
  EXPECT_THAT(Scull({"predict", out_ + "/export/best", "--input=" + rows_}).out,
              StartsWith("row,prediction,probability_hi"));
  EXPECT_TRUE(FileContents(out_ + "/export/best_earlier_1/weights.safetensors") == old_weights);
}

TEST_F(ModelDirectoryTest, ANewRunNeitherInheritsNorReplacesAnotherRunsBestModel) {
  ScullJson(Train());
  fs::remove_all(out_ + "/checkpoints");
  fs::remove_all(out_ + "/export/final");
  EXPECT_THAT(Refusal(Train({"run.seed=1"})), HasSubstr("the model of another run"));
}

TEST_F(ModelDirectoryTest, EvalNeverRunsWeightsThroughAnotherModel) {
  const auto layers = [](const char* activation) {
    return Text("model.layers=[{type: linear, name: a, units: 4}, ", activation,
                ", {type: linear, name: b, units: 2}]");
  };
  const Json trained = ScullJson(Train({layers("relu")}));
  EXPECT_THAT(Refusal({"eval", config_, layers("sigmoid")}),
              HasSubstr("model.layers.1: relu, now sigmoid"));
  EXPECT_EQ(
      ScullJson({"eval", config_, layers("sigmoid"), "--model=" + out_ + "/export/final"})["loss"],
      trained["loss"]);
}

TEST_F(ModelDirectoryTest, OtherPeoplesFilesAreNotReplaced) {
  for (const char* name : {"config.yaml", "metrics.jsonl", "report.html"}) {
    fs::remove_all(out_);
    fs::create_directory(out_);
    dir_.Write(Text("out/", name), "{\"mine\": 1}\n");
    EXPECT_THAT(Refusal(Train()), HasSubstr(Text(name, " was not written by Scull")));
  }
}

TEST_F(ModelDirectoryTest, ARefusedNewRunMakesNoFolder) {
  EXPECT_THAT(Refusal(Train({"run.warm_start=" + rows_})), HasSubstr("warm start"));
}

TEST_F(ModelDirectoryTest, AnOutputDoesNotReplaceARunsFiles) {
  ScullJson(Train());
  for (const char* name : {"checkpoints/step-00000030.safetensors", "metrics.jsonl"}) {
    EXPECT_THAT(Refusal({"predict", out_ + "/export/final", "--input=" + rows_,
                         Text("--output=", out_, "/", name)}),
                HasSubstr("a training run's own file"));
  }
}

TEST_F(ModelDirectoryTest, ConvertWritesThroughASymbolicLink) {
  ScullJson(Train());
  fs::create_directory(dir_.Path("served"));
  fs::create_directory_symlink("served", dir_.Path("link"));
  ASSERT_EQ(Scull({"convert", out_ + "/export/final", dir_.Path("link")}).status, 0);
  EXPECT_TRUE(fs::is_symlink(dir_.Path("link")));
  EXPECT_TRUE(fs::exists(dir_.Path("served/program.pb")));
}

TEST_F(ModelDirectoryTest, AHangUpSaves) {
  const auto inherited = std::signal(SIGHUP, SIG_DFL);  // The tests may be running under nohup.
  const auto run = StartEndlessRun();
  std::signal(SIGHUP, inherited);
  run->Signal(SIGHUP);
  EXPECT_THAT(run->Wait().err, HasSubstr("interrupted, and saved"));
  EXPECT_OK(LoadLatestCheckpoint(out_ + "/checkpoints"));
}

TEST_F(ModelDirectoryTest, AnEditOfTheSameSizeEndsTheRun) {
  const auto run = StartEndlessRun();
  fs::rename(dir_.Write("edited.csv", Table(/*is_flipped=*/true)), rows_);
  WaitUntil([&] { return !ListCheckpointSteps(out_ + "/checkpoints")->empty(); });
  run->Signal(SIGTERM);
  EXPECT_THAT(run->Wait().err, HasSubstr("rows.csv has changed while it was in use"));
}

TEST_F(ModelDirectoryTest, AnInterruptedPredictionLeavesNoFile) {
  ScullJson(Train());
  const std::string many = dir_.Write("many.csv", Table(false, 300'000));
  const std::string folder = dir_.Path("predictions");
  fs::create_directory(folder);
  const Process predict({SCULL_COMMAND, "predict", out_ + "/export/final", "--input=" + many,
                         "--batch-size=1", "--output=" + folder + "/all.csv"});
  WaitUntil([&] { return !fs::is_empty(folder); });
  predict.Signal(SIGTERM);
  EXPECT_NE(predict.Wait().status, 0);
  EXPECT_TRUE(fs::is_empty(folder));
}

TEST_F(ModelDirectoryTest, SeveralRanksPredictOnce) {
  if (!kHasLauncher) GTEST_SKIP() << "Scull was built without MPI";
  ScullJson(Train());
  const Words predict = {"predict", out_ + "/export/final", "--input=" + rows_};
  Words words = Launcher(2);
  words.emplace_back(SCULL_COMMAND);
  words.insert(words.end(), predict.begin(), predict.end());
  const Outcome outcome = Process(words).Wait();
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_EQ(outcome.out, Scull(predict).out);
}

TEST_F(ModelDirectoryTest, ALauncherThatMpiDoesNotJoinIsRefused) {
  const Outcome outcome = ScullWith("PMI_SIZE=2", Train());
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("a launcher started"), HasSubstr("SCULL_ALONE")));
  EXPECT_FALSE(fs::exists(out_));
}

TEST_F(ModelDirectoryTest, TheDefaultIntervalGivesAnEpochAFewEvaluationsAtAnySize) {
  const std::string many = dir_.Write("many.csv", Table(false, 20'000));
  ScullJson(Train({"data.train=" + many, "data.batch_size=2", "run.max_steps=1"}));
  // An epoch has 8,000 steps, and the 4,000 rows that are held out make 2,000 batches.
  EXPECT_THAT(FileContents(out_ + "/config.yaml"),
              AllOf(HasSubstr("eval_steps: 4000\n"), Not(HasSubstr("eval_steps: 1000"))));
}

TEST_F(ModelDirectoryTest, ACheckpointThatIsGivenAsAModelIsCalledOne) {
  ScullJson(Train({"run.max_steps=1"}));
  const std::string checkpoint = out_ + "/checkpoints/step-00000001.safetensors";
  EXPECT_THAT(Refusal({"predict", checkpoint, "--input=" + rows_}), HasSubstr("is a checkpoint"));
  EXPECT_THAT(Refusal({"convert", checkpoint, dir_.Path("model.onnx")}),
              HasSubstr("is a checkpoint"));
}

TEST_F(ModelDirectoryTest, ARunKeepsItsPrecisionUntilAnotherIsNamed) {
  EXPECT_THAT(Refusal(Train({"--precision=half"})), HasSubstr("float32 or bfloat16"));
  EXPECT_THAT(Scull(Train({"--precision=bfloat16"})).err, HasSubstr("training in bfloat16"));
  EXPECT_THAT(Scull(Train({"run.epochs=11"})).err,
              AllOf(HasSubstr("training in bfloat16"), Not(HasSubstr("goes on in"))));
  EXPECT_THAT(FileContents(out_ + "/config.yaml"), HasSubstr("precision: bfloat16"));
  EXPECT_THAT(Scull({"eval", config_}).err, HasSubstr("evaluating in bfloat16"));
  EXPECT_EQ(ScullJson({"bench", config_, "--steps=1"})["precision"], "bfloat16");
  const Outcome predicted =
      Scull({"predict", out_ + "/export/final", "--input=" + rows_, "--precision=bfloat16"});
  EXPECT_EQ(predicted.status, 0);
  EXPECT_THAT(predicted.err, HasSubstr("computing in bfloat16"));

  EXPECT_THAT(Scull(Train({"run.epochs=12", "run.precision=float32"})).err,
              HasSubstr("goes on in float32"));
  EXPECT_THAT(FileContents(out_ + "/config.yaml"), HasSubstr("precision: float32"));
}

TEST_F(ModelDirectoryTest, StandsForItsExportWhichNoCommandWritesOver) {
  ScullJson(Train());
  const std::string best = out_ + "/export/best", calibration = "--calibration=" + config_;
  EXPECT_THAT(Refusal({"quantize", out_, best, calibration}), HasSubstr("is the input"));
  EXPECT_THAT(Refusal({"convert", out_, best}), HasSubstr("is the input"));
  EXPECT_THAT(Refusal({"bundle", out_, best + "/net"}), HasSubstr("inside the model"));
  const Outcome beside = Scull({"quantize", out_, out_ + "/int8", calibration});
  EXPECT_EQ(beside.status, 0) << beside.err;
}

TEST_F(ModelDirectoryTest, DoesNotStandForABestExportThatTheRunLeftBehind) {
  const std::string config = dir_.Write("plain.yaml", R"(
data: {train: rows.csv, label: y}
optimizer: sgd
run: {max_steps: 2, threads: 1}
)");
  ScullJson({"train", config, "data.eval=" + rows_, "export.best.metric=loss"});
  const std::string early = FileContents(out_ + "/export/best/weights.safetensors");
  ScullJson({"train", config, "run.max_steps=20"});
  const auto predictions = [&](const std::string& model) {
    return Scull({"predict", model, "--input=" + rows_}).out;
  };
  EXPECT_EQ(predictions(out_), predictions(out_ + "/export/final"));
  EXPECT_NE(predictions(out_), predictions(out_ + "/export/best_earlier_1"));
  EXPECT_TRUE(FileContents(out_ + "/export/best_earlier_1/weights.safetensors") == early);
}

}  // namespace
}  // namespace scull
