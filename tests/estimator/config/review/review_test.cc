// The review of a final model: its parts on rows whose figures are known, and whole jobs.
#include "scull/estimator/reporting/review.h"

#include <cmath>
#include <numeric>

#include "scull/estimator/config/job.h"
#include "scull/estimator/config/review/importance.h"
#include "scull/estimator/config/review/label_tally.h"
#include "scull/estimator/estimator.h"
#include "scull/io/data/fit.h"
#include "scull/io/safetensors.h"
#include "scull/tests/estimator/config/notes.h"
#include "scull/tests/support/matchers.h"
#include "scull/tests/support/programs.h"
#include "scull/tests/support/temp_dir.h"

namespace scull {
namespace {

using testing::Contains;
using testing::DoubleNear;
using testing::ElementsAre;
using testing::FieldsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::Pair;

auto Near(double value) { return DoubleNear(value, 1e-6); }

LabelReview Tallied(Target target, const Tensor& labels, const Tensor& outputs) {
  target.label = {"y"};
  target.output = {"out"};
  const TensorMap batch = {{"y", labels}}, predicted = {{"out", outputs}};
  LabelTally tally(target, /*has_findings=*/true);
  EXPECT_OK(tally.Add(TargetRows(target, batch, predicted)));
  return tally.Finish();
}

// The expected values are worked out by hand, from scikit-learn's definitions.
TEST(LabelTallyTest, TwoClassesGetScoresCurvesAndCalibration) {
  const LabelReview review =
      Tallied({.kind = Target::Kind::kYesOrNo, .class_count = 2, .class_shares = {0.25, 0.75}},
              Floats({6}, {1, 1, 0, 0, 1, -100}), Floats({6}, {0.95, 0.75, 0.75, 0.25, 0.22, 0.9}));
  EXPECT_THAT(review.scores[0].metrics,
              ElementsAre(Pair("log_loss", Near(-std::log(0.95 * 0.75 * 0.25 * 0.75 * 0.22) / 5)),
                          Pair("accuracy", Near(0.6))));
  EXPECT_THAT(review.scores[1].metrics,
              ElementsAre(Pair("log_loss", Near(-0.6 * std::log(0.75) - 0.4 * std::log(0.25))),
                          Pair("accuracy", Near(0.6))));
  ASSERT_EQ(review.classes->curves.size(), 1);
  const ClassCurves& curves = review.classes->curves[0];
  EXPECT_THAT(curves.roc_auc, Near(3.5 / 6));
  EXPECT_THAT(curves.average_precision, Near((1 + 2.0 / 3 + 0.6) / 3));
  EXPECT_THAT(curves.roc, ElementsAre(FieldsAre(0, 0), FieldsAre(0, Near(1.0 / 3)),
                                      FieldsAre(0.5, Near(2.0 / 3)), FieldsAre(1, Near(2.0 / 3)),
                                      FieldsAre(1, 1)));
  EXPECT_THAT(review.classes->calibration,
              ElementsAre(FieldsAre(Near(0.235), 0.5, 2), FieldsAre(Near(0.75), 0.5, 2),
                          FieldsAre(Near(0.95), 1, 1)));
  EXPECT_THAT(review.classes->calibration_error, Near((2 * 0.265 + 2 * 0.25 + 0.05) / 5));
}

TEST(LabelTallyTest, SeveralClassesAreCalibratedByTheLikeliestAndChartedIfTheyOccur) {
  const LabelReview review = Tallied(
      {.kind = Target::Kind::kClasses,
       .class_count = 3,
       .class_names = {"a", "b", "c"},
       .class_shares = {0.2, 0.3, 0.5}},
      Floats({3}, {0, 2, 2}), Floats({3, 3}, {0.65, 0.15, 0.2, 0.65, 0.25, 0.1, 0.05, 0.1, 0.85}));
  ASSERT_EQ(review.classes->curves.size(), 2);
  EXPECT_EQ(review.classes->curves[0].name, "c");
  EXPECT_THAT(review.classes->curves[0].roc_auc, Near(0.5));
  EXPECT_THAT(review.classes->curves[1].roc_auc, Near(0.75));
  EXPECT_THAT(review.classes->calibration_error, Near((2 * 0.15 + 0.15) / 3));
  EXPECT_THAT(review.scores[1].metrics, Contains(Pair("accuracy", Near(2.0 / 3))));
}

TEST(LabelTallyTest, NumbersAreScoredBesideTheTrainingMean) {
  const LabelReview review =
      Tallied({.mean = 2}, Floats({4}, {1, 2, 3, 6}), Floats({4}, {2, 2, 3, 3}));
  EXPECT_THAT(review.scores[0].metrics,
              ElementsAre(Pair("rmse", Near(std::sqrt(2.5))), Pair("mae", Near(1)),
                          Pair("r2", Near(1 - 10.0 / 14))));
  EXPECT_THAT(review.scores[1].metrics,
              ElementsAre(Pair("rmse", Near(std::sqrt(4.5))), Pair("mae", Near(1.5)),
                          Pair("r2", Near(1 - 18.0 / 14))));
  EXPECT_THAT(review.numbers->mean_residual, Near(0.5));
  EXPECT_THAT(review.numbers->low_residual, Near(-0.85));
  EXPECT_THAT(review.numbers->high_residual, Near(2.55));
  EXPECT_THAT(review.numbers->histogram, ElementsAre(1, 2, 0, 0, 1));
}

TEST(InputColumnsTest, RotatingAColumnInABatchIsRotatingItsCells) {
  std::vector<RawRow> rows;
  for (int i = 0; i < 9; ++i) {
    rows.push_back({{"age", i == 4 ? "" : Text(i * i)},
                    {"day", Text("2024-0", i + 1, "-1", i)},
                    {"kind", Text("k", i % 3)},
                    {"note", Text("word", i, " and some more", i % 2)},
                    {"place", Text("p", i % 4)},
                    {"size", Text(i, ".5")},
                    {"y", i % 2 == 0 ? "a" : "b"}});
  }
  ASSERT_OK_AND_ASSIGN(const FittedData fitted, Fit(RawData::FromRows(rows), {.labels = {"y"}}));
  ASSERT_OK_AND_ASSIGN(const Encoder encoder, Encoder::Create(fitted.preprocessing));
  const auto dataset_of = [&](const std::vector<RawRow>& raw) {
    return encoder.Encode(RawData::FromRows(raw), DataUse::kEvaluation).value();
  };
  const auto encoded = [&](const std::vector<RawRow>& raw) {
    return dataset_of(raw)->Open({.batch_size = 9}).value()->Next().value()->tensors;
  };
  ASSERT_OK_AND_ASSIGN(const auto columns,
                       FindInputColumns(fitted.preprocessing, dataset_of(rows)->fields()));
  ASSERT_EQ(columns.size(), 6);
  for (const InputColumn& column : columns) {
    std::vector<RawRow> moved = rows;
    for (int i = 0; i < 9; ++i) moved[i][column.name] = rows[(i + 2) % 9][column.name];
    EXPECT_TRUE(WithColumnsRotated(encoded(rows), {&column, 1}, 2) == encoded(moved))
        << column.name;
  }
}

// Rows of many numbers, of which a perfect model reads one. That one is 1 and -1 in turn.
class ImportanceTest : public testing::Test {
 protected:
  absl::StatusOr<std::optional<Importance>> Measure(int64_t width, int64_t read, double budget) {
    std::vector<float> numbers(kRows * width), labels;
    for (int64_t row = 0; row < kRows; ++row)
      numbers[row * width + read] = labels.emplace_back(row % 2 == 0 ? 1 : -1);
    const TensorMap batch = {{"x", Floats({kRows, width}, numbers)},
                             {"y", Floats({kRows}, labels)}};
    std::vector<InputColumn> columns;
    for (int64_t i = 0; i < width; ++i) columns.push_back({Text("c", i), {{"x", false, i, 1}}});
    const auto squared_errors = [&](const TensorMap& rows) {
      std::vector<double> errors;
      for (int64_t row = 0; row < kRows; ++row)
        errors.push_back(std::pow(rows.at("x").At(row * width + read) - rows.at("y").At(row), 2));
      predicted_rows_ += kRows;
      return errors;
    };
    return MeasureImportance(columns, {&batch, 1}, {"RMSE", squared_errors, true}, budget);
  }

  static constexpr int64_t kRows = 16;
  int64_t predicted_rows_ = 0;
};

TEST_F(ImportanceTest, TheRiseIsInTheErrorsUnitsAndAnUnreadColumnHasNone) {
  ASSERT_OK_AND_ASSIGN(const auto importance, Measure(3, 1, 1e6));
  // Three of the five rotations turn every sign, for a squared error of 4.
  EXPECT_EQ(importance->repeats, 5);
  EXPECT_THAT(importance->ranking[0].columns, ElementsAre("c1"));
  EXPECT_THAT(importance->ranking[0].rise, Near(std::sqrt(4 * 0.6)));
  EXPECT_THAT(importance->ranking[1], FieldsAre(ElementsAre("c0"), 0, 0, 0));
}

TEST_F(ImportanceTest, OneColumnInTenThousandIsFoundWithinTheBudget) {
  ASSERT_OK_AND_ASSIGN(const auto importance, Measure(10'000, 7'321, 40 * kRows));
  EXPECT_LE(predicted_rows_, 40 * kRows);
  EXPECT_THAT(importance->ranking[0].columns, ElementsAre("c7321"));
  size_t covered = 0;
  for (const ColumnImportance& group : importance->ranking) covered += group.columns.size();
  EXPECT_EQ(covered, 10'000);
  EXPECT_THAT(ToHtml({.importance = importance}), HasSubstr("shuffled in groups"));
}

TEST_F(ImportanceTest, TooSmallABudgetPredictsNothing) {
  ASSERT_OK_AND_ASSIGN(const auto importance, Measure(100, 1, 5 * kRows));
  EXPECT_FALSE(importance.has_value());
  EXPECT_EQ(predicted_rows_, 0);
}

TEST(ImportanceIntervalTest, ComesFromTheSpreadOverTheRows) {
  // One shuffle of x against y raises the rows' losses by 1, 1, 1 and 3.
  const TensorMap batch = {{"x", Floats({4}, {0, 1, 2, 3})}, {"y", Floats({4}, {0, 1, 2, 3})}};
  const auto distances = [](const TensorMap& rows) {
    std::vector<double> losses;
    for (int i = 0; i < 4; ++i) losses.push_back(std::abs(rows.at("x").At(i) - rows.at("y").At(i)));
    return losses;
  };
  ASSERT_OK_AND_ASSIGN(const auto importance,
                       MeasureImportance({{"x", {{"x"}}}}, {&batch, 1}, {"loss", distances}, 8));
  EXPECT_THAT(importance->ranking, ElementsAre(FieldsAre(ElementsAre("x"), Near(1.5),
                                                         Near(1.5 - 0.98), Near(1.5 + 0.98))));
}

class JobReviewTest : public testing::Test {
 protected:
  JobReviewTest() {
    WriteRows("train.csv", 0, 80);
    WriteRows("test.csv", 80, 120);
  }

  // A quarter of the rows are of the class <b>, as the first column shows. Prices average 1015.
  void WriteRows(const char* name, int first, int end) const {
    std::string text = "<i>signal,noise,unused,kind,price\n";
    for (int i = first; i < end; ++i) {
      text += Text(i % 4 + 0.1 * std::sin(i), ",", std::cos(i * i), ",u,",
                   i % 4 == 3 ? "<b>" : "0k", ",", 1000 + 10 * (i % 4), "\n");
    }
    dir_.Write(name, text);
  }

  absl::StatusOr<TrainResult> Train(const std::string& config) {
    SCULL_ASSIGN_OR_RETURN(
        job_,
        LoadJob(dir_.Write("job.yaml", config + "\noptimizer: {type: adam, learning_rate: 0.1}"
                                                "\nrun: {max_steps: 60, eval_steps: 0}")));
    job_.run.hooks.push_back(notes_);
    return Estimator(job_.model, job_.run).TrainAndEvaluate(*job_.train, *job_.validation);
  }
  Review Examine() const { return job_.run.description.reviewer->Examine(job_.run, 1e3); }

  static constexpr char kClasses[] = R"(
data: {train: train.csv, eval: test.csv, label: kind, ignore: [unused], keep: [price]}
model: {layers: [{type: linear, units: 2}]})";
  TempDir dir_;
  Job job_;
  std::shared_ptr<Notes> notes_ = std::make_shared<Notes>();
};

TEST_F(JobReviewTest, AgreesWithTheEvaluationAndRanksTheColumnThatMatters) {
  ASSERT_OK_AND_ASSIGN(const TrainResult result, Train(kClasses));
  const Review review = Examine();
  EXPECT_EQ(review.rows, 40);
  ASSERT_EQ(review.labels.size(), 1);
  EXPECT_THAT(review.labels[0].scores[0].metrics,
              Contains(Pair("log_loss", Near(result.evaluation->metrics.at("loss")))));
  EXPECT_THAT(review.labels[0].scores[1].metrics,
              ElementsAre(Pair("log_loss", Near(-0.75 * std::log(0.75) - 0.25 * std::log(0.25))),
                          Pair("accuracy", 0.75)));
  EXPECT_THAT(review.importance->ranking[0].columns, ElementsAre("<i>signal"));
  EXPECT_GT(review.importance->ranking[0].low, review.importance->ranking[1].high);
  EXPECT_THAT(review.columns, Contains(FieldsAre("unused", "left out", testing::_)));
  EXPECT_THAT(review.columns, Contains(FieldsAre("price", "kept", testing::_)));
  EXPECT_THAT(notes_->all,
              Contains(HasSubstr("baseline (class shares)  log_loss 0.5623  accuracy 0.75")));
}

TEST_F(JobReviewTest, ThePageEscapesNamesAndARerunKeepsItsSections) {
  ASSERT_OK(Train(kClasses));
  const std::string page = FileContents(dir_.Path("out/report.html"));
  for (const char* part : {"ROC curve", "Calibration", "Permutation", "&lt;i&gt;signal"})
    EXPECT_THAT(page, HasSubstr(part));
  EXPECT_THAT(page, Not(testing::AnyOf(HasSubstr("<i>"), HasSubstr("<b>"))));
  EXPECT_THAT(FileContents(dir_.Path("out/report.json")), HasSubstr(R"("columns":["<i>signal"])"));

  dir_.Write("out/report.json", "my own");
  ASSERT_OK_AND_ASSIGN(const TrainResult again, Train(kClasses));
  EXPECT_EQ(again.steps_run, 0);
  EXPECT_THAT(FileContents(dir_.Path("out/report.html")),
              HasSubstr(page.substr(page.find("<h2>Score"))));
  EXPECT_EQ(FileContents(dir_.Path("out/report.json")), "my own");
  EXPECT_THAT(again.warnings, Contains(HasSubstr("was not written by Scull")));
}

TEST_F(JobReviewTest, EachOfSeveralLabelsIsReviewedInItsOwnUnits) {
  ASSERT_OK(Train(R"(
data: {train: train.csv, eval: test.csv, label: [kind, price], ignore: [unused]}
model: {layers: [{type: linear, name: cost, units: 1}, {type: linear, units: 1, input: features}]}
loss: [sigmoid_cross_entropy, {type: mse, output: cost, target: price}])"));
  const Review review = Examine();
  ASSERT_EQ(review.labels.size(), 2);
  EXPECT_GT(review.labels[0].classes->curves[0].roc_auc, 0.99);
  EXPECT_THAT(review.labels[1].scores[1].metrics, Contains(Pair("rmse", Near(std::sqrt(125)))));
  EXPECT_LT(review.labels[1].scores[0].metrics[0].second, 3);
}

TEST_F(JobReviewTest, TensorsWithAProbabilityForEachLabelGetAReviewOfEach) {
  const Tensor x = RandomTensor({40, 2}, 1);
  std::vector<float> labels;
  for (const double value : ValuesOf(x)) labels.push_back(value > x.At(0) ? 1 : 0);
  ASSERT_OK(WriteSafetensors(dir_.Path("rows.safetensors"),
                             {{"x", x}, {"label", Floats({40, 2}, labels)}}));
  ASSERT_OK(Train(R"(
data: {train: rows.safetensors, eval: rows.safetensors}
model: {layers: [{type: linear, units: 2}]}
loss: sigmoid_cross_entropy)"));
  const Review review = Examine();
  ASSERT_EQ(review.labels.size(), 2);
  for (const LabelReview& label : review.labels) EXPECT_GT(label.classes->curves[0].roc_auc, 0.95);
  EXPECT_THAT(review.omissions, IsEmpty());
}

TEST_F(JobReviewTest, WhatCannotBeDoneIsLeftOutWithItsCause) {
  ASSERT_OK(Train(kClasses));
  job_.run.memory_limit_mb = 1;
  EXPECT_THAT(Examine().omissions, ElementsAre(HasSubstr("run.memory_limit_mb")));
  job_.run.memory_limit_mb = 0;
  dir_.Write("out/export/final/program.pb", "damaged");
  const Review review = Examine();
  EXPECT_THAT(review.omissions, ElementsAre(HasSubstr("program.pb")));
  EXPECT_EQ(review.columns.size(), 5);
}

}  // namespace
}  // namespace scull
