// Whole jobs whose rows have several labels, as yes-or-no columns or as a list of tags.
#include "absl/strings/str_split.h"
#include "scull/estimator/predictor.h"
#include "scull/io/data/columns/tag_lists.h"
#include "scull/tests/io/data/table_text.h"
#include "scull/tests/tools/run_scull.h"
#if SCULL_WITH_IMAGE_CODECS
#include "scull/tests/io/data/images/image_files.h"
#endif

namespace scull {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pointwise;

constexpr char kOwnLayers[] =
    "model: {layers: [{type: linear, units: 3}]}\n"
    "optimizer: {type: adam, learning_rate: 0.1}\n";

// Each bit of a row's number says whether it has one of the tags.
std::string TagsOf(int row, const char* separator) {
  Words tags;
  if ((row & 1) != 0) tags.emplace_back("red");
  if ((row & 2) != 0) tags.emplace_back("green");
  if ((row & 4) != 0) tags.emplace_back("blue");
  return JoinTags(tags, separator);
}

// Three numbers, whose signs are those bits.
std::string Numbers(int row, double noise) {
  const auto number = [&](int bit) { return ((row & bit) != 0 ? 1 : -1) + 0.1 * noise; };
  return Text(number(1), ",", number(2), ",", number(4));
}

std::string TagTable() {
  return TableText("a,b,c,tags", 160, [](int i, double noise) {
    return Text(Numbers(i, noise), ",", TagsOf(i, "|"));
  });
}

std::string YesNoTable() {
  return TableText("a,b,c,red,green,blue", 160, [](int i, double noise) {
    return Text(Numbers(i, noise), ",", i & 1, ",", (i & 2) / 2, ",", (i & 4) / 4);
  });
}

class TagJobsTest : public testing::Test {
 protected:
  std::string Job(const std::string& table, const std::string& data_keys,
                  const std::string& sections = "") const {
    dir_.Write("rows.csv", table);
    return dir_.Write("job.yaml", Text("data: {train: rows.csv, validation: 0.2, ", data_keys,
                                       "}\nrun: {max_steps: 100, threads: 1}\n", sections));
  }

  // The cells that `scull predict` writes, with the header first.
  std::vector<Words> Predicted(const std::string& model, const std::string& table) const {
    const Outcome outcome = Scull({"predict", model, "--input=" + dir_.Write("new.csv", table)});
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    const Words lines = absl::StrSplit(outcome.out, '\n', absl::SkipEmpty());
    std::vector<Words> rows;
    for (const std::string& line : lines) rows.push_back(absl::StrSplit(line, ','));
    return rows;
  }

  // For a row with the first and the last tag.
  std::vector<double> Probabilities(const std::string& model) const {
    const Words cells = Predicted(model, "a,b,c\n1,-1,1\n").at(1);
    return {std::stod(cells.at(2)), std::stod(cells.at(3)), std::stod(cells.at(4))};
  }

  TempDir dir_;
  const std::string out_ = dir_.Path("out"), final_ = out_ + "/export/final";
};

TEST_F(TagJobsTest, ColumnsOfZerosAndOnesEachGetAProbability) {
  const Json result = ScullJson({"train", Job(YesNoTable(), "label: [red, green, blue]")});
  for (const char* metric : {"micro_f1", "macro_f1", "roc_auc", "pr_auc"})
    EXPECT_GT(result.at(metric), 0.99) << metric;
  const std::vector<Words> rows = Predicted(final_, "a,b,c\n1,-1,1\n-1,-1,-1\n");
  EXPECT_THAT(rows.at(0), ElementsAre("row", "prediction", "probability_red", "probability_green",
                                      "probability_blue"));
  EXPECT_EQ(rows.at(1).at(1), "red;blue");
  EXPECT_EQ(rows.at(2).at(1), "");
  const Json review = Json::parse(FileContents(out_ + "/report.json"));
  EXPECT_EQ(review["labels"].size(), 3);
  EXPECT_THAT(review["labels"][2].dump(), HasSubstr("log_loss"));
}

TEST_F(TagJobsTest, ALossAMetricOrATypeKeepsThemNumbers) {
  const auto config_of = [&](const char* keys, const char* sections) {
    const std::string job = Job(YesNoTable(), Text("label: [red, green, blue], ", keys), sections);
    const Outcome outcome = Scull({"bench", job, "--steps=1"});
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return outcome.err;
  };
  EXPECT_THAT(config_of("", "loss: mse"), HasSubstr("'green' as the label: a number"));
  EXPECT_THAT(config_of("", "metrics: [mae]"), HasSubstr("'green' as the label: a number"));
  EXPECT_THAT(config_of("columns: {red: number}", ""), HasSubstr("'green' as the label: a number"));
  EXPECT_THAT(config_of("preprocessing: plain", ""), HasSubstr("'green' as the label: a number"));
  EXPECT_THAT(config_of("", "loss: sigmoid_cross_entropy"),
              HasSubstr("'green' as the label: yes or no"));
}

TEST_F(TagJobsTest, AListOfTagsIsPredictedAlikeByEveryFormOfTheModel) {
  EXPECT_GT(ScullJson({"train", Job(TagTable(), "label: tags")})["macro_f1"], 0.99);
  EXPECT_EQ(Predicted(final_, "a,b,c\n1,-1,1\n").at(1).at(1), "blue|red");
  const std::vector<double> exact = Probabilities(final_);
  EXPECT_THAT(exact, Pointwise(DoubleNear(0.1), {1, 0, 1}));
  EXPECT_THAT(FileContents(out_ + "/report.html"), HasSubstr("tags: green"));

  ASSERT_OK_AND_ASSIGN(const Predictor predictor, Predictor::Load(final_));
  EXPECT_THAT(predictor.model().info.class_names, ElementsAre("blue", "green", "red"));
  ASSERT_OK_AND_ASSIGN(const TensorMap outputs,
                       predictor.PredictRows({{{"a", "1"}, {"b", "-1"}, {"c", "1"}}}));
  for (int tag = 0; tag < 3; ++tag) {
    EXPECT_NEAR(outputs.at("probability").At(tag), exact[tag], 1e-6);
    EXPECT_EQ(outputs.at("tags").At(tag), tag == 1 ? 0 : 1);
  }

  ScullJson({"quantize", final_, dir_.Path("int8"), "--calibration=" + dir_.Path("rows.csv")});
  EXPECT_THAT(Probabilities(dir_.Path("int8")), Pointwise(DoubleNear(0.05), exact));
  if (!SCULL_WITH_IMPORTERS) return;
  ASSERT_EQ(Scull({"convert", final_, dir_.Path("m.onnx")}).status, 0);
  EXPECT_THAT(Probabilities(dir_.Path("m.onnx")), Pointwise(DoubleNear(1e-5), exact));
}

TEST_F(TagJobsTest, AResumedRunEndsAsAWholeOneDoes) {
  for (const auto& [table, label] : {std::pair(TagTable(), "label: tags"),
                                     std::pair(YesNoTable(), "label: [red, green, blue]")}) {
    const std::string job = Job(table, label, kOwnLayers);
    const std::string whole = dir_.Path(Text("whole", table.size())), parts = whole + "_in_parts";
    EXPECT_GT(ScullJson({"train", job, "run.model_dir=" + whole})["micro_f1"], 0.99);
    ScullJson({"train", job, "run.model_dir=" + parts, "run.max_steps=30"});
    ScullJson({"train", job, "run.model_dir=" + parts});
    EXPECT_EQ(Probabilities(parts + "/export/final"), Probabilities(whole + "/export/final"));
  }
}

TEST_F(TagJobsTest, ANewTagInEvaluationDataIsNotedAndAWrongModelIsRefused) {
  dir_.Write("test.csv", TagTable() + "1,-1,-1,red|pink\n");
  const std::string job = Job(TagTable(), "label: tags, eval: test.csv", kOwnLayers);
  const Outcome trained = Scull({"train", job});
  EXPECT_EQ(trained.status, 0);
  EXPECT_THAT(trained.err, HasSubstr("1 that training never saw, such as 'red|pink'"));
  const std::string elsewhere = "run.model_dir=" + dir_.Path("other");
  EXPECT_THAT(Scull({"train", job, elsewhere, "model.layers.0.units=4"}).err,
              HasSubstr("give its last layer 3 outputs"));
  EXPECT_THAT(Scull({"train", job, elsewhere, "metrics=[top_k]"}).err,
              HasSubstr("a row may have several tags"));
}

TEST_F(TagJobsTest, TagsAreLearnedFromTextAndFromOtherTags) {
  for (const char* separator : {" and ", ";"}) {
    const std::string table = TableText("x,tags", 160, [&](int i, double) {
      const std::string start = separator[0] == ' ' ? Text("item ", i, " is ") : "";
      return Text(start, TagsOf(i, separator), ",", TagsOf(i, " "));
    });
    const Outcome trained = Scull(
        {"train", Job(table, "label: tags"), "--json", Text("run.model_dir=", out_, table.size())});
    ASSERT_EQ(trained.status, 0) << trained.err;
    EXPECT_THAT(trained.err, HasSubstr(separator[0] == ' ' ? "as text: x" : "as tags: x"));
    EXPECT_GT(Json::parse(trained.out)["micro_f1"], 0.95);
  }
}

#if SCULL_WITH_IMAGE_CODECS
TEST_F(TagJobsTest, TheColoursOfListedImagesAreLearnedAsTags) {
  const std::string table = TableText("image,tags", 40, [&](int i, double) {
    std::vector<uint8_t> pixel;
    for (const int bit : {1, 2, 4}) pixel.push_back((i & bit) != 0 ? 200 + i : i);
    dir_.Write(Text(i, ".png"), Png(4, 4, PNG_FORMAT_RGB, Halves(4, 4, pixel, pixel)));
    return Text(i, ".png,", TagsOf(i, " "));
  });
  const std::string job = Job(table, "label: tags, image: {size: 8}, batch_size: 16");
  EXPECT_GT(ScullJson({"train", job, "run.max_steps=60"})["micro_f1"], 0.95);
}
#endif

TEST_F(TagJobsTest, TheExampleFindsTheFaultsOfPumps) {
  ASSERT_EQ(Process({SCULL_MAKE_DATA, dir_.path(), "tables"}).Wait().status, 0);
  const std::string config = SCULL_SOURCE_DIR "/examples/jobs/faults.yaml";
  const Json result = ScullJson({"train", config, "run.epochs=10",
                                 "data.train=" + dir_.Path("pumps.csv"), "run.model_dir=" + out_});
  EXPECT_GT(result["macro_f1"], 0.85);
}

}  // namespace
}  // namespace scull
