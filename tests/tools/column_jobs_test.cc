// Whole jobs on columns that are hard to read or to scale. They name their layers, so that they
// test the preprocessing and not the default network.
#include <cmath>

#include "absl/strings/str_split.h"
#include "absl/time/time.h"
#include "scull/estimator/predictor.h"
#include "scull/tests/io/data/table_text.h"
#include "scull/tests/tools/run_scull.h"

namespace scull {
namespace {

using testing::HasSubstr;

class ColumnJobsTest : public testing::Test {
 protected:
  // `outputs` is 1 for a number, and otherwise the number of classes.
  Json Train(const std::string& table, int outputs, const std::string& keys = "") const {
    dir_.Write("rows.csv", table);
    return ScullJson(
        {"train",
         dir_.Write(
             "job.yaml",
             Text("data: {train: rows.csv, label: y, validation: 0.2, ", keys, "}\n",
                  "model: {layers: [{type: linear, units: 32}, relu, {type: linear, units: ",
                  outputs, "}]}\n",
                  "optimizer: {type: adam, learning_rate: {type: cosine, rate: 0.02}}\n",
                  "run: {max_steps: 2000, eval_steps: 2000, log_steps: 2000, threads: 1}"))});
  }

  // The last cell of each row that `scull predict` writes.
  static std::vector<double> Predictions(const std::string& model, const std::string& input) {
    const Outcome outcome = Scull({"predict", model, "--input=" + input});
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    const Words lines = absl::StrSplit(outcome.out, '\n', absl::SkipEmpty());
    std::vector<double> values;
    for (size_t i = 1; i < lines.size(); ++i)
      values.push_back(std::stod(lines[i].substr(lines[i].rfind(',') + 1)));
    return values;
  }

  TempDir dir_;
  const std::string final_ = dir_.Path("out/export/final");
};

TEST_F(ColumnJobsTest, ALineIsLearnedBesideATotalRow) {
  const std::string table = TableText("item,x,y", 500, [](int i, double a) {
    return Text("abc"[i % 3], ",", 50 + a, ",", 100 + 10 * a);
  });
  EXPECT_GT(Train(table + "Total,25000,50000\n", 1)["r2"], 0.999);
}

TEST_F(ColumnJobsTest, ASkewedAmountWithOutliersDecidesAClassAlsoInOnnx) {
  const std::string table = TableText("x,y", 1000, [](int i, double a) {
    return Text(i % 100 == 0 ? -9999 : std::exp(5 + 2.5 * a), ",", -1 < a && a < -0.2);
  });
  EXPECT_GT(Train(table, 2)["accuracy"], 0.96);
  if (!SCULL_WITH_IMPORTERS) return;
  const Outcome converted = Scull({"convert", final_, dir_.Path("m.onnx")});
  ASSERT_EQ(converted.status, 0);
  EXPECT_THAT(converted.err, HasSubstr("takes encoded inputs"));
  const std::string input = dir_.Write("new.csv", "x\n-9999\n12\n90\n3e38\nNA\n");
  EXPECT_THAT(Predictions(dir_.Path("m.onnx"), input),
              testing::Pointwise(testing::DoubleNear(1e-4), Predictions(final_, input)));
}

TEST_F(ColumnJobsTest, WeekendsAreLearnedFromADate) {
  const std::string table = TableText("day,y", 700, [](int i, double a) {
    const absl::CivilDay day = absl::CivilDay(2022, 1, 3) + i;  // From a Monday.
    return Text(day.day(), ".", day.month(), ".", day.year(), ",",
                100 + (i % 7 > 4 ? 60 : 0) + 3 * a);
  });
  EXPECT_GT(Train(table, 1)["r2"], 0.97);
}

TEST_F(ColumnJobsTest, UnixMillisecondsAreLearnedAndPredictedToTheirDifferences) {
  const std::string table = TableText("x,y", 500, [](int, double a) {
    const int64_t start = 1'700'000'000'000 + std::lround(1e4 * a);
    return Text(start, ",", start + 5000);
  });
  EXPECT_GT(Train(table, 1)["r2"], 0.999);
  EXPECT_GT(ScullJson({"eval", dir_.Path("job.yaml"), "metrics=[{type: r2, name: fit}]"})["fit"],
            0.999);
  EXPECT_NEAR(Predictions(final_, dir_.Write("new.csv", "x\n1700000003000\n")).at(0),
              1'700'000'008'000, 300);
}

TEST_F(ColumnJobsTest, PredictRefusesAChangedColumnAndWarnsOfLess) {
  const auto table = [](const char* odd, const char* even) {
    return TableText("x,y", 40,
                     [&](int i, double) { return Text(i % 2 ? odd : even, ",", i % 2); });
  };
  Train(table("red", "green"), 2);
  const std::string changed = dir_.Write("changed.csv", table("rot", "blau"));
  const Outcome refused = Scull({"predict", final_, "--input=" + changed});
  EXPECT_NE(refused.status, 0);
  EXPECT_THAT(refused.err, HasSubstr("column 'x' has no value that training saw"));
  EXPECT_EQ(Scull({"predict", final_, "--input=" + changed, "--allow-changed-columns"}).status, 0);
  EXPECT_THAT(
      Scull({"predict", final_, "--input=" + dir_.Write("half.csv", table("red", "blau"))}).err,
      HasSubstr("no value of 'x' in 20 of 40 rows"));
  EXPECT_THAT(Scull({"eval", dir_.Path("job.yaml"), "data.eval=" + dir_.Path("half.csv")}).err,
              HasSubstr("warning: the model gets no value of 'x' in 20 of 40 rows"));

  const Words eval = {"eval", dir_.Path("job.yaml"), "data.eval=" + changed};
  EXPECT_THAT(Scull(eval).err, HasSubstr("has no value that training saw"));
  EXPECT_EQ(Scull({eval[0], eval[1], eval[2], "data.allow_changed_columns=true"}).status, 0);

  ASSERT_OK_AND_ASSIGN(const Predictor predictor, Predictor::Load(final_));
  EXPECT_OK(predictor.PredictRows({{{"x", "blue"}}}));
  EXPECT_ERROR(predictor.PredictRows(std::vector<RawRow>(10, {{"x", ""}})), "empty in all 10 rows");
}

}  // namespace
}  // namespace scull
