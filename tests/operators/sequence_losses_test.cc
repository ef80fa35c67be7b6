// CTC and the CRF, against sums over every choice of a class for each position. CTC is also
// compared with PyTorch's in catalogue_test.cc.
#include <cmath>
#include <random>

#include "scull/operators/operators.h"
#include "scull/operators/sequences/ctc_beam_search.h"
#include "scull/tests/operators/harness.h"
#include "scull/tests/support/programs.h"

namespace scull {
namespace {

using enum DType;
using Values = std::vector<double>;

constexpr int64_t kClasses = 3, kLength = 5;

Values Draws(size_t count, std::mt19937& random) {
  Values values(count);
  for (double& value : values) value = static_cast<double>(random() % 4000) / 1000 - 2;
  return values;
}

std::vector<Ints> EveryChoice(int64_t length) {
  std::vector<Ints> choices = {{}};
  for (int64_t position = 0; position < length; ++position) {
    std::vector<Ints> longer;
    for (const Ints& choice : choices) {
      for (int64_t next = 0; next < kClasses; ++next) {
        longer.push_back(choice);
        longer.back().push_back(next);
      }
    }
    choices = longer;
  }
  return choices;
}

// The probability of each spelling, with class 0 as the blank.
std::map<Ints, double> Spellings(const Values& logits, int64_t length) {
  std::map<Ints, double> spellings;
  for (Ints choice : EveryChoice(length)) {
    double probability = 1;
    for (int64_t at = 0; at < length; ++at) {
      double total = 0;
      for (int64_t i = 0; i < kClasses; ++i) total += std::exp(logits[at * kClasses + i]);
      probability *= std::exp(logits[at * kClasses + choice[at]]) / total;
    }
    choice.erase(std::unique(choice.begin(), choice.end()), choice.end());
    std::erase(choice, 0);
    spellings[choice] += probability;
  }
  return spellings;
}

// The loss of one row, and its gradient.
absl::StatusOr<std::vector<Tensor>> Ctc(const Values& logits, const Values& labels, int64_t length,
                                        DType dtype = kFloat64) {
  Builder builder(StandardOps());
  const Var x = builder.Input("x", dtype, {"batch", "length", kClasses});
  const Var loss = CtcLoss(x, builder.Input("labels", kInt32, {"batch", "labels"}),
                           {.reduction = "sum"}, builder.Input("lengths", kInt64, {"batch"}));
  SCULL_RETURN_IF_ERROR(builder.status());
  return RunOnce({loss, Gradients(loss, {x})[0]},
                 {{"x", TensorOf({1, std::ssize(logits) / kClasses, kClasses}, logits, dtype)},
                  {"labels", TensorOf({1, std::ssize(labels)}, labels, kInt32)},
                  {"lengths", *Tensor::FromValues({1}, Ints{length})}});
}

TEST(CtcTest, TheLossAddsUpEveryChoiceWithinTheRowsLength) {
  std::mt19937 random(1);
  for (const int64_t length : {0, 1, 3}) {
    Values logits = Draws(kLength * kClasses, random);
    logits.back() = NAN;
    for (const auto& [spelling, probability] : Spellings(logits, length)) {
      Values labels(spelling.begin(), spelling.end());
      labels.resize(4, -1);
      ASSERT_OK_AND_ASSIGN(const std::vector<Tensor> results, Ctc(logits, labels, length));
      EXPECT_NEAR(results[0].At(0), -std::log(probability), 1e-12) << ToString(spelling);
      for (int64_t i = length * kClasses; i < kLength * kClasses; ++i)
        EXPECT_EQ(results[1].At(i), 0);
    }
  }
}

TEST(CtcTest, ALongRowIsAsExactInFloat32AsItsSizeAllows) {
  std::mt19937 random(2);
  const Values logits = Draws(300 * kClasses, random);
  Values labels(60);
  for (double& label : labels) label = static_cast<double>(1 + random() % 2);
  ASSERT_OK_AND_ASSIGN(const std::vector<Tensor> wide, Ctc(logits, labels, 300));
  ASSERT_OK_AND_ASSIGN(const std::vector<Tensor> narrow, Ctc(logits, labels, 300, kFloat32));
  EXPECT_NEAR(narrow[0].At(0) / wide[0].At(0), 1, 1e-5);
  for (int64_t i = 0; i < wide[1].size(); ++i) EXPECT_NEAR(narrow[1].At(i), wide[1].At(i), 1e-3);
}

TEST(CtcTest, BadLabelsAreNamed) {
  const Values logits(kLength * kClasses);
  EXPECT_ERROR(Ctc(logits, {1, 0}, 5), "label 0 is the blank");
  EXPECT_ERROR(Ctc(logits, {3}, 5), "label 3", "[0, 3)");
  EXPECT_ERROR(Ctc(logits, {-1, 2}, 5), "label 2 follows the padding");
  EXPECT_ERROR(Ctc(logits, {1, 1, 2}, 3), "need 4 positions, but the row has 3");
  EXPECT_ERROR(Ctc(logits, {1}, 6), "length 6");
  EXPECT_EQ(Ctc({0, -HUGE_VAL, 0}, {1}, 1)->at(0).At(0), HUGE_VAL);
}

TEST(CtcTest, AWideBeamFindsEverySpellingAndANarrowOneNeverOverstates) {
  std::mt19937 random(3);
  for (int trial = 0; trial < 10; ++trial) {
    const Values logits = Draws(kLength * kClasses, random);
    const std::map<Ints, double> exact = Spellings(logits, kLength);
    const Tensor tensor = TensorOf({kLength, kClasses}, logits, kFloat64);
    ASSERT_OK_AND_ASSIGN(const std::vector<CtcSpelling> all,
                         CtcBeamSearch(tensor, {.beams = 1000}));
    ASSERT_EQ(all.size(), exact.size());
    for (const auto& [labels, logarithm] : all)
      EXPECT_NEAR(std::exp(logarithm), exact.at(labels), 1e-12);
    EXPECT_TRUE(std::ranges::is_sorted(all, std::greater(), &CtcSpelling::log_probability));
    ASSERT_OK_AND_ASSIGN(const std::vector<CtcSpelling> few, CtcBeamSearch(tensor, {.beams = 3}));
    ASSERT_EQ(few.size(), 3);
    for (const auto& [labels, logarithm] : few)
      EXPECT_LE(std::exp(logarithm), exact.at(labels) + 1e-12);
  }
  EXPECT_ERROR(CtcBeamSearch(TensorOf({1, 2}, {NAN, 0}, kFloat32)), "NaN");
  EXPECT_ERROR(CtcBeamSearch(TensorOf({2, 1, 1}, {0, 0}, kFloat32)), "[length, classes]");
}

// One row, with random scores and parameters.
struct CrfCase {
  CrfCase(Values shown, std::mt19937& random)
      : mask(std::move(shown)),
        scores(Draws(kLength * kClasses, random)),
        between(Draws(kClasses * kClasses, random)),
        first(Draws(kClasses, random)),
        last(Draws(kClasses, random)),
        tags(kLength, -100) {
    for (int64_t at = 0; at < kLength; ++at) {
      if (mask[at] != 0) positions.push_back(at);
      if (mask[at] != 0) tags[at] = static_cast<double>(random() % kClasses);
      if (mask[at] == 0) scores[at * kClasses] = NAN;
    }
  }

  // `choice` has a tag for each position that is shown.
  double ScoreOf(const Ints& choice) const {
    double score = choice.empty() ? 0 : first[choice.front()] + last[choice.back()];
    for (size_t i = 0; i < choice.size(); ++i)
      score += scores[positions[i] * kClasses + choice[i]] +
               (i > 0 ? between[choice[i - 1] * kClasses + choice[i]] : 0);
    return score;
  }

  double Loss() const {
    double total = 0;
    for (const Ints& choice : EveryChoice(std::ssize(positions)))
      total += std::exp(ScoreOf(choice));
    Ints truth;
    for (const int64_t at : positions) truth.push_back(static_cast<int64_t>(tags[at]));
    return std::log(total) - ScoreOf(truth);
  }

  // The loss, the decoded tags, and the gradients for the scores and the three parameters.
  absl::StatusOr<std::vector<Tensor>> Run() const {
    Builder builder(StandardOps());
    const Var x = builder.Input("x", kFloat64, {"batch", "length", kClasses});
    const Crf crf("crf", x, builder.Input("mask", kInt64, {"batch", "length"}));
    const Var loss = crf.Loss(builder.Input("tags", kInt64, {"batch", "length"}));
    std::vector<std::string> fetches = {loss.name(), crf.Decode().name()};
    Vars inputs = builder.Parameters();
    inputs.insert(inputs.begin(), x);
    for (const Var& gradient : Gradients(loss, inputs)) fetches.push_back(gradient.name());
    SCULL_ASSIGN_OR_RETURN(const ProgramPair programs, builder.Build());
    const Scope scope({{"crf.transitions", TensorOf({kClasses, kClasses}, between, kFloat64)},
                       {"crf.start_transitions", TensorOf({kClasses}, first, kFloat64)},
                       {"crf.end_transitions", TensorOf({kClasses}, last, kFloat64)}});
    const TensorMap feeds = {{"x", TensorOf({1, kLength, kClasses}, scores, kFloat64)},
                             {"mask", TensorOf({1, kLength}, mask, kInt64)},
                             {"tags", TensorOf({1, kLength}, tags, kInt64)}};
    return FastExecutor().Run(programs.main, feeds, fetches, scope);
  }

  Values mask, scores, between, first, last, tags;
  Ints positions;
};

TEST(CrfTest, TheLossItsGradientsAndTheBestTagsAreThoseOfEveryChoice) {
  std::mt19937 random(4);
  for (const Values& mask : {Values{1, 1, 1, 1, 1},
                             {1, 1, 1, 0, 0},
                             {0, 1, 0, 1, 1},
                             {0, 0, 1, 0, 0},
                             {0, 0, 0, 0, 0}}) {
    CrfCase row(mask, random);
    ASSERT_OK_AND_ASSIGN(const std::vector<Tensor> results, row.Run());
    EXPECT_NEAR(results[0].At(0), row.Loss(), 1e-12);

    const Ints best = std::ranges::max(EveryChoice(std::ssize(row.positions)), {},
                                       [&](const Ints& choice) { return row.ScoreOf(choice); });
    Values expected(kLength, -1);
    for (size_t i = 0; i < best.size(); ++i)
      expected[row.positions[i]] = static_cast<double>(best[i]);
    EXPECT_EQ(ValuesOf(results[1]), expected);

    auto gradient = results.begin() + 2;
    for (Values* values : {&row.scores, &row.between, &row.first, &row.last}) {
      for (int64_t i = 0; i < std::ssize(*values); ++i) {
        constexpr double kStep = 1e-5;
        const double kept = (*values)[i];
        (*values)[i] = kept + kStep;
        const double above = row.Loss();
        (*values)[i] = kept - kStep;
        EXPECT_NEAR(gradient->At(i), (above - row.Loss()) / (2 * kStep), 1e-8);
        (*values)[i] = kept;
      }
      ++gradient;
    }
  }
}

TEST(CrfTest, ScoresOfMinusInfinityStillDecodeToTags) {
  std::mt19937 random(6);
  CrfCase row({1, 1, 1, 1, 1}, random);
  std::ranges::fill(row.scores, -HUGE_VAL);
  ASSERT_OK_AND_ASSIGN(const std::vector<Tensor> results, row.Run());
  EXPECT_THAT(ValuesOf(results[1]),
              testing::Each(testing::AllOf(testing::Ge(0), testing::Lt(kClasses))));
}

TEST(CrfTest, ATagThatTheMaskShowsMustBeAClass) {
  std::mt19937 random(5);
  CrfCase row({1, 1, 1, 1, 1}, random);
  row.tags[4] = -100;
  EXPECT_ERROR(row.Run(), "unmasked tag -100");
}

}  // namespace
}  // namespace scull
