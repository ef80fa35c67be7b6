// Whole jobs, from raw files to predictions.
#include <csignal>
#include <filesystem>
#include <random>
#include <thread>

#include "absl/strings/str_split.h"
#include "scull/estimator/predictor.h"
#include "scull/io/checkpoint.h"
#include "scull/tests/support/matchers.h"
#include "scull/tests/tools/run_scull.h"
#if SCULL_WITH_IMAGE_CODECS
#include "scull/tests/io/data/images/image_files.h"
#endif

namespace scull {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

Words LinesOf(const Outcome& outcome) {
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  return absl::StrSplit(outcome.out, '\n', absl::SkipEmpty());
}
Words CellsOf(const std::string& line) { return absl::StrSplit(line, ','); }

class RawJobsTest : public testing::Test {
 protected:
  // The label says whether the size is missing or the plan is gold.
  std::string WriteTable(const char* name = "rows.csv", int rows = 120) const {
    std::string text = "id,size,plan,label\n";
    for (int i = 0; i < rows; ++i) {
      const bool is_missing = i % 7 == 0, is_gold = i % 5 == 0;
      text += Text("00", i, ",", is_missing ? "" : Text(1000 + i * 37 % 50), ",",
                   is_gold ? "gold" : "basic", ",", is_missing || is_gold ? "=1+1" : "<b>", "\n");
    }
    return dir_.Write(name, text);
  }
  std::string Example(const std::string& name) const {
    EXPECT_EQ(Process({SCULL_MAKE_DATA, dir_.path(), "tables"}).Wait().status, 0);
    return Text(SCULL_SOURCE_DIR, "/examples/jobs/", name);
  }

  TempDir dir_;
  const std::string out_ = dir_.Path("out"), final_ = out_ + "/export/final";
};

TEST_F(RawJobsTest, TheChurnExampleGoesFromASpreadsheetToPredictions) {
  const std::string config = Example("churn.yaml"), data = dir_.Path("churn.csv");
  const Outcome trained = Scull(
      {"train", config, "data.train=" + data, "run.model_dir=" + out_, "run.epochs=6", "--json"});
  ASSERT_EQ(trained.status, 0) << trained.err;
  EXPECT_THAT(trained.err, HasSubstr("as category: Contract"));
  EXPECT_THAT(trained.err, HasSubstr("the majority baseline is"));
  EXPECT_THAT(trained.err, HasSubstr("(balanced)"));
  EXPECT_GT(Json::parse(trained.out)["roc_auc"], 0.8);
  const Words lines = LinesOf(Scull({"predict", out_ + "/export/best", "--input=" + data}));
  ASSERT_EQ(lines.size(), 4001);
  EXPECT_EQ(lines[0], "customer_id,prediction,probability_No,probability_Yes");
  EXPECT_THAT(lines[124], StartsWith("00123,"));
  // The resolved config finds the run finished, and the ONNX file takes the same raw rows.
  EXPECT_EQ(ScullJson({"train", out_ + "/config.yaml"})["steps_run"], 0);
  if (!SCULL_WITH_IMPORTERS) return;
  ASSERT_EQ(Scull({"convert", out_ + "/export/best", dir_.Path("m.onnx")}).status, 0);
  const Words again = LinesOf(Scull({"predict", dir_.Path("m.onnx"), "--input=" + data}));
  EXPECT_NEAR(std::stod(CellsOf(again.at(9))[3]), std::stod(CellsOf(lines[9])[3]), 1e-5);
}

TEST_F(RawJobsTest, ASpreadsheetsErrorsAreEmptyAndItsTotalIsNotCalibratedOn) {
  const std::string rows = dir_.Write(
      "rows.csv", FileContents(WriteTable()) + "00999,#DIV/0!,basic,<b>\nTotal,123456,,\n");
  const std::string config =
      dir_.Write("job.yaml", "data: {train: rows.csv, keep: [id]}\nrun: {max_steps: 5}");
  ScullJson({"train", config});
  Json report = ScullJson(
      {"quantize", final_, dir_.Path("int8"), "--calibration=" + rows, "--method=minmax"});
  EXPECT_EQ(report["calibration_rows"], 121);
  for (const Json& layer : report["layers_with_most_error"]) EXPECT_LT(layer["input_max"], 10);
}

TEST_F(RawJobsTest, LossesAndMetricsSayWhatALabelOfWholeNumbersIs) {
  std::string text = "x,stars,label\n";
  for (int i = 0; i < 30; ++i) text += Text(i % 7, ",", i % 5, ",", i % 3, "\n");
  dir_.Write("rows.csv", text);
  int runs = 0;
  const auto log_of = [&](const std::string& data, const std::string& rest) {
    const std::string config =
        dir_.Write("job.yaml", Text("data: {train: rows.csv, ", data, "}\n", rest));
    return Scull({"train", config, "run.max_steps=1", Text("run.model_dir=", out_, ++runs)}).err;
  };
  EXPECT_THAT(log_of("label: stars", ""), HasSubstr("'stars' as the label: 5 classes"));
  for (const char* rest : {"metrics: [mae]", "loss: [mse]", "loss: [{type: huber, target: stars}]",
                           "export: {best: {metric: rmse}}"})
    EXPECT_THAT(log_of("label: stars, validation: 0.2", rest),
                HasSubstr("'stars' as the label: a number"))
        << rest;
  EXPECT_THAT(log_of("label: stars", "loss: sigmoid_cross_entropy"),
              HasSubstr("needs two classes, but the label 'stars' has 5"));
  EXPECT_THAT(log_of("label: stars, columns: {stars: number}", "loss: sigmoid_cross_entropy"),
              HasSubstr("needs two classes, but the label 'stars' is a number"));
  EXPECT_THAT(log_of("label: [stars, label]", ""), HasSubstr("write that column as 'Label'"));
  EXPECT_THAT(log_of("label: [stars, Label]", ""), HasSubstr("step 1/1"));
}

TEST_F(RawJobsTest, EachOfSeveralLabelsIsPredictedWithItsOwnClasses) {
  std::string text = "x,p,q,stars\n";
  for (int i = 0; i < 30; ++i) text += Text(i % 2, i % 2 ? ",a,v,7\n" : ",b,u,3\n");
  const std::string data = dir_.Write("rows.csv", text), config = dir_.Write("job.yaml", R"(
data: {train: rows.csv, label: [p, q, stars], eval: rows.csv}
model:
  layers:
    - {type: linear, name: h, units: 8}
    - {type: linear, name: first, units: 2, input: h}
    - {type: linear, name: rating, units: 1, input: h}
    - {type: linear, units: 2, input: h}
loss:
  - {type: softmax_cross_entropy, target: q}
  - {type: softmax_cross_entropy, output: first, target: p}
  - {type: mse, output: rating, target: stars}
optimizer: {type: adam, learning_rate: 0.03}
run: {model_dir: out, max_steps: 100, eval_steps: 100})");
  ASSERT_EQ(Scull({"train", config}).status, 0);
  EXPECT_THAT(Scull({"eval", config}).out, HasSubstr("as u  as v"));
  const Words lines = LinesOf(Scull({"predict", final_, "--input=" + data}));
  EXPECT_EQ(lines.at(0),
            "row,prediction_q,probability_q_u,probability_q_v,prediction_p,probability_p_a,"
            "probability_p_b,prediction_stars");
  const Words cells = CellsOf(lines.at(2));
  EXPECT_EQ(cells.at(1), "v");
  EXPECT_EQ(cells.at(4), "a");
  EXPECT_NEAR(std::stod(cells.at(7)), 7, 0.1);
}

TEST_F(RawJobsTest, SeveralTargetsComeBackInTheirOwnUnits) {
  const std::string config = Example("runs.yaml"), data = dir_.Path("runs.csv");
  const Json result = ScullJson(
      {"train", config, "data.train=" + data, "data.eval=" + data, "run.model_dir=" + out_});
  EXPECT_GT(result["r2"], 0.98);
  const Words lines = LinesOf(Scull({"predict", final_, "--input=" + data}));
  const Words rows = absl::StrSplit(FileContents(data), '\n', absl::SkipEmpty());
  ASSERT_EQ(lines.size(), rows.size());
  EXPECT_EQ(lines[0], "row,prediction_lift,prediction_drag");
  double error = 0;
  for (size_t row = 1; row < rows.size(); ++row) {
    for (const int target : {0, 1})
      error += std::abs(std::stod(CellsOf(lines[row])[1 + target]) -
                        std::stod(CellsOf(rows[row])[3 + target]));
  }
  EXPECT_NEAR(error / 2 / static_cast<double>(rows.size() - 1) / result["mae"].get<double>(), 1,
              1e-4);
}

TEST_F(RawJobsTest, InitPrintsAConfigThatTrainsAndNamesStayText) {
  const Outcome printed = Scull({"init", WriteTable(), "--label=label", "data.keep=id"});
  ASSERT_EQ(printed.status, 0) << printed.err;
  for (const char* piece : {"rate: 0.01", "plan: category", "# rows in a step"})
    EXPECT_THAT(printed.out, HasSubstr(piece));
  const std::string config = dir_.Write("job.yaml", printed.out);
  EXPECT_EQ(ScullJson({"train", config, "run.epochs=40"})["accuracy"], 1);
  const Words lines = LinesOf(
      Scull({"predict", final_,
             "--input=" + dir_.Write("new.csv", "PLAN;size;id\ngold;1.020;-7\nbasic;1020;x\n"),
             "csv.decimal=,"}));
  EXPECT_THAT(lines, ElementsAre("id,prediction,probability_<b>,probability_=1+1",
                                 StartsWith("-7,'=1+1,"), StartsWith("x,<b>,")));
  EXPECT_THAT(FileContents(out_ + "/report.html"), HasSubstr("<th>&lt;b&gt;"));

  ASSERT_OK_AND_ASSIGN(const Predictor predictor, Predictor::Load(final_));
  ASSERT_OK_AND_ASSIGN(
      const TensorMap outputs,
      predictor.PredictRows({{{"size", "1020"}, {"plan", "basic"}}, {{"plan", "basic"}}}));
  EXPECT_THAT(outputs.at("class").data<int64_t>(), ElementsAre(0, 1));
  EXPECT_ERROR(predictor.PredictRows({{{"size", "big"}, {"plan", ""}}}), "row 1: column 'size'",
               "'big'");
  EXPECT_THAT(Scull({"inspect", config, "--dot", "--program=train"}).out,
              HasSubstr("hidden1 gradient"));
}

TEST_F(RawJobsTest, ChangedDataIsRefusedButAnExportKeepsItsOwnPreprocessing) {
  WriteTable();
  WriteTable("few.csv", 10);
  const std::string config = dir_.Write(
      "job.yaml",
      "data: {train: rows.csv, ignore: id, eval: [few.csv, {name: all, path: rows.csv}]}\n"
      "loss: sigmoid_cross_entropy\nrun: {epochs: 3}");
  const Json trained = ScullJson({"train", config});
  EXPECT_EQ(trained["few.loss"], trained["loss"]);
  EXPECT_EQ(ScullJson({"eval", config})["all.examples"], 120);
  EXPECT_THAT(LinesOf(Scull({"predict", final_, "--input=" + dir_.Path("few.csv")}))[0],
              StartsWith("row,prediction,"));
  WriteTable("rows.csv", 60);
  EXPECT_THAT(Scull({"train", config}).err, HasSubstr("the run has changed:\n  the training data"));
  EXPECT_EQ(ScullJson({"eval", config, "--model=" + final_})["few.loss"], trained["few.loss"]);
  EXPECT_THAT(
      Scull({"train", config, "run.model_dir=" + dir_.Path("new"), "run.warm_start=" + out_}).err,
      HasSubstr("warm start: 16 loaded"));
}

TEST_F(RawJobsTest, AnEmptyCellIsNotBlamedForDivergence) {
  WriteTable();
  const Outcome outcome =
      Scull({"train",
             dir_.Write("job.yaml",
                        "data: {train: rows.csv}\noptimizer: {type: sgd, learning_rate: 1e20}")});
  EXPECT_THAT(outcome.err, HasSubstr("the loss is"));
  EXPECT_THAT(outcome.err, testing::Not(HasSubstr("holds nan")));
  EXPECT_THAT(*ListCheckpointSteps(out_ + "/checkpoints"), ElementsAre());
}

TEST_F(RawJobsTest, InitKeepsAGivenDirectoryAndTooWideAHeadIsRefused) {
  EXPECT_THAT(Scull({"init", WriteTable(), "run.model_dir=/mine"}).out,
              HasSubstr("model_dir: /mine"));
  const std::string config = dir_.Write(
      "job.yaml", "data: {train: rows.csv}\nmodel: {layers: [{type: linear, units: 5}]}");
  const Outcome refused = Scull({"train", config, "run.epochs=1"});
  EXPECT_EQ(refused.status, 2);
  EXPECT_THAT(refused.err, HasSubstr("scores 5 classes, but 'label' has 2"));
  ScullJson({"train", config, "run.epochs=1", "data.classes=[a, '=1+1', b, '<b>', c]"});
  EXPECT_EQ(LinesOf(Scull({"predict", final_, "--input=" + dir_.Path("rows.csv")})).at(0),
            "row,prediction,probability_a,probability_=1+1,probability_b,probability_<b>,"
            "probability_c");
}

TEST_F(RawJobsTest, TooFewOutputsForTheClassesAreRefusedWithWhatWouldFit) {
  std::string rows = "x,label\n";
  for (int i = 0; i < 40; ++i) rows += Text(i * 0.3, ",", i % 4, "\n");
  dir_.Write("rows.csv", rows);
  const std::string config = dir_.Write(
      "job.yaml", "data: {train: rows.csv}\nmodel: {layers: [{type: linear, units: 1}]}");
  const Outcome refused = Scull({"train", config, "run.epochs=1"});
  EXPECT_EQ(refused.status, 2);
  EXPECT_THAT(refused.err,
              HasSubstr("4 classes; give it 4 units, or predict a number with 'loss: mse'"));
  EXPECT_THAT(Scull({"train", config, "model.layers.0.units=3"}).err,
              HasSubstr("scores 3 classes, but 'label' has 4"));
  EXPECT_EQ(Scull({"train", config, "model.layers.0.units=3", "run.epochs=1",
                   "run.model_dir=" + dir_.Path("ignoring"),
                   "loss={type: softmax_cross_entropy, ignore_index: 3}"})
                .status,
            0);
  EXPECT_THAT(Scull({"train", config, "loss={type: mse, target: x}"}).err,
              HasSubstr("'x' is a feature; to predict it, list it in data.label"));
  EXPECT_EQ(Scull({"train", config, "run.epochs=1", "loss=mse"}).status, 0);
}

TEST_F(RawJobsTest, BadKeysNameTheirLine) {
  WriteTable();
  const std::pair<const char*, const char*> rows[] = {
      {"label: lable", "did you mean 'label'"},
      {"keep: [idd]", "job.yaml:3: data.keep"},
      {"columns: {plan: categry}", "did you mean 'category'"},
      {"columns: {plan: {type: hash, bucket: 3}}", "job.yaml:3"},
      {"columns: {plan: number}", "rows.csv:2: column 'plan'"},
      {"columns: {label: image}", "that of a label is one of mask, yes_no, tags, number, category"},
      {"columns: {label: hash}", "that of a label is one of mask, yes_no, tags, number, category"},
      {"text: {column: label}", "that of a label is one of mask, yes_no, tags, number, category"},
      {"classes: [yes, no]", "job.yaml:3: data.classes"},
      {"column_order: alphabet", "expected name, file or listed"},
      {"standardize: true", "expected all, features, labels or none"},
      {"positive: maybe", "'maybe' is not in 'label'"},
      {"text: {column: plan, vocab: rows.csv}", "[PAD]"},
      {"image: {normalize: imagnet}", "job.yaml:3: data.image.normalize"},
      {"eval: [rows.csv, rows.csv]", "a 'name' of its own"},
      {"ignore: [id, size, plan]", "no column is left"}};
  for (const auto& [line, message] : rows) {
    const Outcome outcome =
        Scull({"train", dir_.Write("job.yaml", Text("data:\n  train: rows.csv\n  ", line))});
    EXPECT_GT(outcome.status, 0) << line;
    EXPECT_THAT(outcome.err, HasSubstr(message));
  }
  EXPECT_FALSE(std::filesystem::exists(out_));
}

TEST_F(RawJobsTest, SentencesTrainByWordsOrPieces) {
  std::string text;
  for (int i = 0; i < 60; ++i)
    text += Text(R"({"body": "ticket )", i, i % 2 ? " wants a refund" : " cannot log in",
                 R"(", "topic": )", i % 2, "}\n");
  dir_.Write("t.jsonl", text);
  dir_.Write("vocab.txt", "[UNK]\n[PAD]\n[CLS]\n[SEP]\nre\n##fund\nlog\n");
  const std::string config = dir_.Write(
      "job.yaml", "data: {train: t.jsonl, label: topic, validation: 0.2}\nrun: {epochs: 30}");
  EXPECT_EQ(ScullJson({"train", config})["accuracy"], 1);
  EXPECT_EQ(ScullJson({"train", config, "run.model_dir=" + dir_.Path("pieces"),
                       "data.text.column=body", "data.text.pad_to_batch=true",
                       "data.text.vocab=" + dir_.Path("vocab.txt")})["accuracy"],
            1);
  EXPECT_EQ(Predictor::Load(dir_.Path("pieces/export/final"))
                ->PredictRows({{{"body", "REFUND"}}})
                ->at("class")
                .At(0),
            1);
}

#if SCULL_WITH_IMAGE_CODECS
TEST_F(RawJobsTest, AFolderOfImagesTrainsAndAnExportOfItFineTunes) {
  std::vector<std::string> images;
  for (uint8_t i = 0; i < 16; ++i) {
    const std::vector<uint8_t> dark = {i, 0, 0}, light = {200, 200, i};
    const std::string folder = dir_.Path(i % 2 ? "photos/right" : "photos/left");
    std::filesystem::create_directories(folder);
    images.push_back(
        Jpeg(20 + i, 24, JCS_RGB,
             i % 2 ? Halves(20 + i, 24, dark, light) : Halves(20 + i, 24, light, dark)));
    SetFileContents(Text(folder, "/", 10 + i, ".jpg"), images.back());
  }
  const std::string data =
      "data: {train: photos/, validation: 0.25, image: {normalize: imagenet, augment: crop";
  EXPECT_EQ(ScullJson({"train", dir_.Write("job.yaml",
                                           data + ", size: 16}}\nrun: {epochs: 30}")})["accuracy"],
            1);
  const Words lines =
      LinesOf(Scull({"predict", final_, "--input=" + dir_.Path("photos/*/1[01].jpg")}));
  EXPECT_THAT(lines, ElementsAre("path,prediction,probability_left,probability_right",
                                 HasSubstr("left/10.jpg,left,"), HasSubstr("right/11.jpg,right,")));
  ASSERT_OK_AND_ASSIGN(const Predictor predictor, Predictor::Load(final_));
  EXPECT_THAT(predictor.PredictImages({images[1], images[2]})->at("class").data<int64_t>(),
              ElementsAre(1, 0));
  EXPECT_ERROR(predictor.PredictImages({images[1], dir_.Path("photos/left/10.jpg")}), "image 1",
               "not a PNG, JPEG or WebP");

  if (!SCULL_WITH_IMPORTERS) return;
  // From tensors, so that the file takes floats. Its size is then inferred.
  const std::string source =
      dir_.Write("source.prototxt", R"(input: "data" input_shape {dim: 1 dim: 3 dim: 8 dim: 8}
      layer {name: "fc" type: "InnerProduct" bottom: "data" top: "fc" inner_product_param {num_output: 4 weight_filler {type: "xavier"}}}
      layer {name: "top" type: "InnerProduct" bottom: "fc" top: "top" inner_product_param {num_output: 9}})");
  const std::string tuned = dir_.Write(
      "tune.yaml", Text(data, "}}\nmodel: {import: ", source,
                        ", head: {classes: auto}}\nrun: {model_dir: tuned, epochs: 60}"));
  EXPECT_EQ(ScullJson({"train", tuned})["accuracy"], 1);

  // The file's input is called "data" again, and its only output is "top".
  const std::string onnx = dir_.Path("tuned.onnx");
  ASSERT_EQ(Scull({"convert", dir_.Path("tuned/export/final"), onnx}).status, 0);
  EXPECT_THAT(LinesOf(Scull({"predict", onnx, "--input=" + dir_.Path("photos/*/1[01].jpg")})),
              ElementsAre("path,top_0,top_1,prediction", testing::EndsWith(",left"),
                          testing::EndsWith(",right")));
  EXPECT_EQ(ScullJson({"eval", tuned, "--model=" + onnx})["accuracy"], 1);
  EXPECT_THAT(
      Scull({"predict", dir_.Path("tuned/export/best"), "--input=" + dir_.Path("photos")}).err,
      HasSubstr("needs export.best in its config; there is " + dir_.Path("tuned/export/final")));
}
#endif

// Most kills come while it trains, saves or exports, and the others while it starts and resumes.
TEST_F(RawJobsTest, AHundredKillsEndInTheSameBitsAsAnUnbrokenRun) {
  WriteTable();
  const std::string config = dir_.Write(
      "job.yaml",
      "data: {train: rows.csv, ignore: id, validation: 0.2, batch_size: 7}\n"
      "optimizer: {type: adam, learning_rate: {type: cosine, rate: 0.001, total_steps: 100000}}\n"
      "run: {max_steps: 1e9, log_steps: 1, save_steps: 3, eval_steps: 4}\nexport: {best: "
      "{checkpoint: true}}");
  const auto last_saved = [&] {
    const Ints steps = ListCheckpointSteps(out_ + "/checkpoints").value();
    return steps.empty() ? 0 : steps.back();
  };
  std::mt19937 random(1);
  for (int kill = 0; kill < 100; ++kill) {
    const int64_t before = last_saved();
    const Process process({SCULL_COMMAND, "train", config});
    for (int waited = 0; kill % 4 != 0 && last_saved() == before && waited < 60'000; ++waited)
      std::this_thread::sleep_for(std::chrono::microseconds(500));
    std::this_thread::sleep_for(
        std::chrono::microseconds(random() % (kill % 4 == 0 ? 40'000 : 10'000)));
    process.Signal(SIGKILL);
    const Outcome outcome = process.Wait();
    ASSERT_EQ(outcome.status, -1) << outcome.err;
    ASSERT_THAT(outcome.err, testing::Not(HasSubstr("damaged")));
  }
  const int64_t steps = last_saved() + 20;
  ASSERT_GT(steps, 225);
  const std::string unbroken = dir_.Path("unbroken");
  ScullJson({"train", config, Text("run.max_steps=", steps)});
  ScullJson({"train", config, Text("run.max_steps=", steps), "run.save_steps=0",
             "run.model_dir=" + unbroken});
  for (const std::string& file :
       Words{CheckpointPath("checkpoints", steps), "metrics.jsonl", "report.html",
             "export/best/weights.safetensors", "export/final/weights.safetensors"})
    EXPECT_TRUE(FileContents(JoinPath(out_, file)) == FileContents(JoinPath(unbroken, file)))
        << file;
  EXPECT_EQ(*ListCheckpointSteps(out_ + "/export/best_checkpoint"),
            *ListCheckpointSteps(unbroken + "/export/best_checkpoint"));
  EXPECT_EQ(std::filesystem::file_size(out_ + "/events.out.tfevents.scull"),
            std::filesystem::file_size(unbroken + "/events.out.tfevents.scull"));
}

void ExpectPredictions(const std::string& model, const std::string& input,
                       const std::string& file) {
  const Words got = LinesOf(Scull({"predict", model, "--input=" + input}));
  const Words wanted = absl::StrSplit(FileContents(file), '\n', absl::SkipEmpty());
  ASSERT_EQ(got.size(), wanted.size());
  EXPECT_EQ(got[0], wanted[0]);
  for (size_t row = 1; row < got.size(); ++row)
    EXPECT_NEAR(std::stod(CellsOf(got[row]).back()), std::stod(CellsOf(wanted[row]).back()), 1e-4)
        << file << row;
}

TEST_F(RawJobsTest, AStoredInt8ModelAndItsProfileStillPredict) {
  const std::string stored = SCULL_SOURCE_DIR "/tests/tools/stored/";
  ScullJson({"quantize", stored + "v1/run/export/final", out_,
             "--from-profile=" + stored + "v1_int8/model.profile.json"});
  for (const std::string& model : {stored + "v1_int8/model", out_})
    ExpectPredictions(model, stored + "v1/x.npy", stored + "v1_int8/predictions.csv");
}

// tests/tools/stored/README.md says how each was made.
class StoredFilesTest : public RawJobsTest,
                        public testing::WithParamInterface<std::pair<const char*, const char*>> {};

TEST_P(StoredFilesTest, StillPredictAndResume) {
  const auto [folder, input] = GetParam();
  std::filesystem::copy(Text(SCULL_SOURCE_DIR, "/tests/tools/stored/", folder), dir_.path(),
                        std::filesystem::copy_options::recursive);
  const auto expect_stored = [this, input = dir_.Path(input)](const std::string& model,
                                                              const char* file) {
    ExpectPredictions(model, input, dir_.Path(file));
  };
  expect_stored(dir_.Path("run/export/final"), "at_step_6.csv");
  EXPECT_EQ(ScullJson({"train", dir_.Path("job.yaml"), "run.max_steps=12"})["steps_run"], 6);
  expect_stored(dir_.Path("run/export/final"), "at_step_12.csv");
}

// Its checkpoint refers to the imported file, and names a place that the file has left.
#if SCULL_WITH_IMPORTERS
INSTANTIATE_TEST_SUITE_P(Imported, StoredFilesTest,
                         testing::Values(std::pair{"v1_imported", "x.npy"}));
#endif

INSTANTIATE_TEST_SUITE_P(
    Each, StoredFilesTest,
    testing::Values(std::pair{"v1", "x.npy"}, std::pair{"v1_table", "rows.csv"},
                    std::pair{"v1_table_recorded", "rows.csv"}, std::pair{"v3_table", "rows.csv"},
                    std::pair{"v4_text", "rows.csv"}, std::pair{"v5_pairs", "rows.csv"},
                    std::pair{"v1_recurrent", "x.npy"}, std::pair{"v1_control_flow", "x.npy"}),
    [](const auto& row) { return std::string(row.param.first); });

}  // namespace
}  // namespace scull
