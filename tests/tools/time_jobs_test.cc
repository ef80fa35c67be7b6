// Whole jobs that split their rows by time, or forecast.
#include <cmath>

#include "absl/strings/str_split.h"
#include "absl/time/civil_time.h"
#include "scull/tests/io/data/table_text.h"
#include "scull/tests/tools/run_scull.h"

namespace scull {
namespace {

using testing::HasSubstr;

constexpr char kSmallNetwork[] =
    "model: {layers: [{type: linear, units: 32}, relu, {type: linear, units: 7}]}\n"
    "optimizer: {type: adam, learning_rate: {type: cosine, rate: 0.01}}\n";

std::string Day(int number) { return absl::FormatCivilTime(absl::CivilDay(2023, 1, 1) + number); }

// A rising line with a weekly pattern.
double Sales(int day) {
  constexpr double kWeek[] = {0, 2, 3, 3, 8, 20, 14};
  return 100 + 0.5 * day + kWeek[day % 7];
}

class TimeJobsTest : public testing::Test {
 protected:
  std::string Job(const std::string& table, const std::string& keys, const std::string& rest) {
    dir_.Write("rows.csv", table);
    return dir_.Write("job.yaml", Text("data: {train: rows.csv, label: y, ", keys, "}\n", rest));
  }

  // The RMSE of the model, and then of each baseline.
  std::vector<double> Errors() const {
    std::vector<double> errors;
    const Json report = Report();
    for (const Json& scores : report["labels"][0]["scores"]) errors.push_back(scores["rmse"]);
    return errors;
  }

  Json Report() const { return Json::parse(FileContents(dir_.Path("out/report.json"))); }

  std::vector<Words> Forecasts(const std::string& model, const std::string& input) const {
    const Outcome outcome = Scull({"predict", model, "--input=" + dir_.Path(input)});
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    std::vector<Words> rows;
    for (const auto line : absl::StrSplit(outcome.out, '\n', absl::SkipEmpty()))
      rows.push_back(absl::StrSplit(line, ','));
    return rows;
  }

  TempDir dir_;
  const std::string final_ = dir_.Path("out/export/final");
};

TEST_F(TimeJobsTest, AnInferredSplitIsKeptByTheRunAndByItsExport) {
  const std::string job =
      Job(TableText("day,y", 100,
                    [](int i, double) { return Text(Day(i), ",", i < 80 ? i % 7 : 1000); }),
          "validation: 0.2",
          "model: {layers: [{type: linear, units: 1}]}\nloss: mse\noptimizer: adam\n");
  const Json trained = ScullJson({"train", job, "run.max_steps=5"});
  EXPECT_GT(trained["mae"], 900);
  EXPECT_THAT(FileContents(dir_.Path("out/config.yaml")), HasSubstr("split: time"));
  EXPECT_EQ(ScullJson({"eval", job})["mae"], trained["mae"]);
  const std::string elsewhere = "run.model_dir=" + dir_.Path("other");
  EXPECT_EQ(ScullJson({"eval", job, "--model=" + final_, elsewhere})["mae"], trained["mae"]);
  EXPECT_GT(ScullJson({"train", job, "run.max_steps=10"})["mae"], 900);
  EXPECT_THAT(Scull({"eval", job, "data.split=random"}).err, HasSubstr("split has changed"));
  EXPECT_LT(ScullJson({"train", job, "run.max_steps=5", "data.split=random", elsewhere})["mae"],
            900);
}

TEST_F(TimeJobsTest, TrendingSeriesOfVeryDifferentLevelsAreForecast) {
  const std::string table = TableText("day,shop,y", 600, [](int i, double a) {
    const bool is_large = i >= 300;
    return Text(Day(i % 300), ",", is_large ? "=large" : "small", ",",
                (Sales(i % 300) + 0.3 * a) * (is_large ? 1e4 : 0.01));
  });
  const std::string job = Job(table, "validation: 0.1, forecast: {horizon: 7}",
                              Text(kSmallNetwork, "run: {max_steps: 400, threads: 1}"));
  const Json trained = ScullJson({"train", job});
  const std::vector<double> errors = Errors();
  ASSERT_EQ(errors.size(), 3);
  EXPECT_NEAR(trained["rmse"], errors[0], 1e-3 * errors[0]);
  // A week earlier the large shop sold 35,000 less, and it has half of the rows.
  EXPECT_NEAR(errors[2], 35'000 / std::sqrt(2), 1500);
  EXPECT_LT(errors[0], 0.3 * errors[2]);
  EXPECT_LT(errors[2], errors[1]);
  EXPECT_EQ(Report()["importance"]["ranking"][0]["columns"][0], "y (its past)");

  const std::vector<Words> rows = Forecasts(final_, "rows.csv");
  ASSERT_EQ(rows.size(), 15);
  EXPECT_EQ(rows[0], (Words{"shop", "day", "prediction"}));
  for (int i = 0; i < 14; ++i) {
    EXPECT_EQ(rows[1 + i][0], i < 7 ? "small" : "'=large");
    EXPECT_EQ(rows[1 + i][1], Day(300 + i % 7));
    EXPECT_NEAR(std::stod(rows[1 + i][2]) / (i < 7 ? 0.01 : 1e4), Sales(300 + i % 7), 2);
  }
#if SCULL_WITH_IMPORTERS
  const std::string onnx = dir_.Path("model.onnx");
  ASSERT_EQ(Scull({"convert", final_, onnx}).status, 0);
  EXPECT_NEAR(std::stod(Forecasts(onnx, "rows.csv").at(1).at(2)), std::stod(rows[1][2]), 1e-4);
#endif
}

TEST_F(TimeJobsTest, TheDefaultJobBeatsTheNaiveForecastsOfATrendWithASeason) {
  const auto row = [](int i, double a) { return Text(Day(i), ",", Sales(i) + a); };
  ScullJson({"train", Job(TableText("day,y", 300, row), "forecast: {horizon: 7}", "")});
  const std::vector<double> errors = Errors();
  EXPECT_LT(errors.at(0), 0.6 * std::min(errors.at(1), errors.at(2)));
}

TEST_F(TimeJobsTest, TheDefaultJobIsAboutAsGoodAsTheNaiveForecastOfARandomWalk) {
  double level = 100;
  const auto row = [&](int i, double a) { return Text(Day(i), ",", level += a); };
  ScullJson({"train", Job(TableText("day,y", 500, row), "forecast: {horizon: 7}", "")});
  const std::vector<double> errors = Errors();
  EXPECT_LT(errors.at(0), 1.1 * errors.at(1));
}

TEST_F(TimeJobsTest, AKnownColumnIsUsedAndALaterFileContinuesTheTrainingRows) {
  // A tenth of the days are missing.
  const auto row = [](int i, double a) {
    return Text(Day(i), ",", a > 0 ? "on" : "off", ",", i % 10 == 3 ? "" : a > 0 ? "30.5" : "10.5");
  };
  dir_.Write("later.csv",
             TableText("day,offer,y", 7, [&](int i, double a) { return row(400 + i, a); }));
  const std::string job = Job(TableText("day,offer,y", 400, row),
                              "eval: later.csv, forecast: {horizon: 7, known: offer}",
                              Text(kSmallNetwork, "run: {max_steps: 400, threads: 1}"));
  ScullJson({"train", job});
  const Json scores = ScullJson({"eval", job});
  EXPECT_EQ(scores["examples"], 6);
  EXPECT_LT(scores["rmse"], 3);
}

TEST_F(TimeJobsTest, AnLstmReadsTheWindowAndResumesToTheSameBits) {
  const auto row = [](int i, double a) { return Text(Day(i), ",", a, ",", Sales(i)); };
  const std::string job =
      Job(TableText("day,rain,y", 120, row), "forecast: {horizon: 2, window: 7}",
          "model: {layers: [{type: lstm, units: 8, input: window, "
          "state_first: true}, {type: linear, units: 2}]}\noptimizer: adam");
  ScullJson({"train", job, "run.max_steps=5"});
  ScullJson({"train", job, "run.max_steps=12"});
  ScullJson({"train", job, "run.max_steps=12", "run.model_dir=" + dir_.Path("whole")});
  EXPECT_EQ(Forecasts(final_, "rows.csv"), Forecasts(dir_.Path("whole/export/final"), "rows.csv"));
  EXPECT_THAT(
      Scull({"train", job, "model.layers.1.units=1", "run.model_dir=" + dir_.Path("bad")}).err,
      HasSubstr("the forecast needs 2 outputs"));
}

}  // namespace
}  // namespace scull
