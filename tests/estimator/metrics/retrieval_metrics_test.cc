#include "scull/estimator/metrics/retrieval_metrics.h"

#include <numeric>
#include <thread>

#include "scull/tests/estimator/metrics/measure.h"
#include "scull/tests/support/thread_rank.h"

namespace scull {
namespace {

struct Judgements {
  std::vector<float> scores;
  Ints relevance, groups;

  TensorMap Rows() const {
    const Ints dims = {std::ssize(scores)};
    return {{"x", Floats({dims[0], 1}, scores)},
            {"y", *Tensor::FromValues(dims, relevance)},
            {"g", *Tensor::FromValues(dims, groups)}};
  }
};

MetricFunction ByGroup(const std::string& name,
                       const std::map<std::string, int64_t>& options = {}) {
  return [=](const Features& in) {
    return CallEntry(name, {.prediction = in["x"], .target = in["y"], .groups = in["g"]}, options);
  };
}

// Small groups, scattered over the rows, with many ties. Their numbers differ only as doubles.
Judgements RandomJudgements(uint32_t seed) {
  std::mt19937 random(seed);
  Judgements rows;
  for (int i = 0; i < 70; ++i) {
    const auto group = static_cast<int64_t>((uint64_t{1} << 53) - 1 - random() % 20);
    if (std::ranges::count(rows.groups, group) == 6) continue;
    rows.groups.push_back(group);
    rows.scores.push_back(static_cast<float>(random() % 3));
    rows.relevance.push_back(random() % 2 == 0 ? 0 : static_cast<int64_t>(random() % 4));
  }
  return rows;
}

// The mean over the groups with a relevant row, and over every order of a group that its scores
// allow, of what `judge` makes of the relevance in that order.
double MeanOverAllOrders(const Judgements& rows, const std::function<double(const Ints&)>& judge) {
  std::map<int64_t, std::vector<size_t>> members;
  for (size_t i = 0; i < rows.groups.size(); ++i) members[rows.groups[i]].push_back(i);
  double total = 0, groups = 0;
  for (auto& [group, order] : members) {
    if (std::ranges::none_of(order, [&](size_t i) { return rows.relevance[i] > 0; })) continue;
    double sum = 0, orders = 0;
    do {
      if (!std::ranges::is_sorted(order, std::greater(), [&](size_t i) { return rows.scores[i]; }))
        continue;
      Ints relevance;
      for (const size_t i : order) relevance.push_back(rows.relevance[i]);
      sum += judge(relevance);
      ++orders;
    } while (std::ranges::next_permutation(order).found);
    total += sum / orders;
    ++groups;
  }
  return total / groups;
}

TEST(GroupMetricsTest, TiesCountAsTheMeanOverAllTheirOrders) {
  const Judgements rows = RandomJudgements(1);
  for (const int64_t k : {1, 3, 10}) {
    SCOPED_TRACE(k);
    const auto reciprocal_rank = [k](const Ints& relevance) {
      for (int i = 0; i < std::min(k, std::ssize(relevance)); ++i) {
        if (relevance[i] > 0) return 1.0 / (i + 1);
      }
      return 0.0;
    };
    const auto precision = [k](Ints relevance) {
      relevance.resize(k);
      return static_cast<double>(k - std::ranges::count(relevance, 0)) / static_cast<double>(k);
    };
    const auto dcg = [k](Ints relevance) {
      relevance.resize(k);
      double sum = 0;
      for (int i = 0; i < k; ++i) sum += static_cast<double>(relevance[i]) / std::log2(i + 2);
      return sum;
    };
    const auto ndcg = [&](const Ints& relevance) {
      Ints best = relevance;
      std::ranges::sort(best, std::greater());
      return dcg(relevance) / dcg(best);
    };
    // No group is as large as 10, so the defaults give the same.
    const auto options =
        k == 10 ? std::map<std::string, int64_t>() : std::map<std::string, int64_t>{{"k", k}};
    ExpectMeasured(ByGroup("mrr", options), rows.Rows(), MeanOverAllOrders(rows, reciprocal_rank));
    ExpectMeasured(ByGroup("precision_at_k", options), rows.Rows(),
                   MeanOverAllOrders(rows, precision));
    ExpectMeasured(ByGroup("ndcg", options), rows.Rows(), MeanOverAllOrders(rows, ndcg));
  }
}

// The values are the means of scikit-learn's ndcg_score over groups 1, 2 and 4.
TEST(GroupMetricsTest, NdcgEqualsThatOfScikitLearn) {
  const Judgements rows = {{0.5, 2, 2, 1, 2, -1, 0, 0.5, 3, 1, 1, 0, 7, 0.5},
                           {3, 0, 2, 0, 1, 1, 0, 0, 0, 2, 1, 2, 0, 1},
                           {1, 2, 2, 3, 2, 1, 3, 1, 1, 2, 4, 4, 2, 1}};
  ExpectMeasured(ByGroup("ndcg", {{"k", 2}}), rows.Rows(), 0.42827740909935147);
  ExpectMeasured(ByGroup("ndcg"), rows.Rows(), 0.6927300801583036);
}

TEST(GroupMetricsTest, ConcordanceEqualsThatFromComparingAllPairs) {
  for (const bool has_large_groups : {false, true}) {
    Judgements rows = RandomJudgements(2);
    if (has_large_groups) {
      for (int64_t& group : rows.groups) group %= 2;
    }
    double right = 0, pairs = 0;
    for (size_t i = 0; i < rows.groups.size(); ++i) {
      for (size_t j = 0; j < rows.groups.size(); ++j) {
        if (rows.groups[i] != rows.groups[j] || rows.relevance[i] <= rows.relevance[j]) continue;
        ++pairs;
        if (rows.scores[i] >= rows.scores[j]) right += rows.scores[i] > rows.scores[j] ? 1 : 0.5;
      }
    }
    ExpectMeasured(ByGroup("concordance"), rows.Rows(), right / pairs);
  }
}

// Comparing all pairs of these rows would take minutes.
TEST(GroupMetricsTest, ConcordanceTakesALargeGroup) {
  constexpr int kRows = 400'000;
  Judgements rows;
  for (int i = 0; i < kRows; ++i) {
    rows.scores.push_back(static_cast<float>(i ^ 1));  // Each row swaps with a neighbour.
    rows.relevance.push_back(i);
    rows.groups.push_back(0);
  }
  EXPECT_NEAR(Measure(ByGroup("concordance"), rows.Rows(), 50'000).value(), 1 - 1.0 / (kRows - 1),
              1e-12);
}

TEST(GroupMetricsTest, TwoClassesRankByTheDifferenceOfTheirLogits) {
  TensorMap rows = Judgements{{0, 0, 0}, {0, 1, 0}, {5, 5, 5}}.Rows();
  rows["x"] = Floats({3, 2}, {8, 9, -4, 0, -9, -7});
  const auto metric = [](const Features& in) {
    return CallEntry("mrr", {Softmax(in["x"]), in["y"], in["x"], false, in["g"]});
  };
  ExpectMeasured(metric, rows, 1);
}

TEST(GroupMetricsTest, UndefinedResultsAreNanAndMistakesAreNamed) {
  for (const char* name : {"mrr", "ndcg", "precision_at_k", "concordance"}) {
    SCOPED_TRACE(name);
    ExpectMeasured(ByGroup(name), Judgements{{1, 2}, {0, 0}, {0, 0}}.Rows(), NAN);
    ExpectMeasured(ByGroup(name), Judgements{{1, NAN}, {1, 0}, {0, 0}}.Rows(), NAN);
    TensorMap rows = Judgements{{1, 2}, {1, -1}, {0, 0}}.Rows();
    EXPECT_ERROR(Measure(ByGroup(name), rows, 2), "relevance -1 ");
    const auto ungrouped = [&](const Features& in) { return CallEntry(name, {in["x"], in["y"]}); };
    EXPECT_ERROR(Measure(ungrouped, rows, 2), name, "set data.group");
    rows["x"] = RandomTensor({2, 3}, 1);
    EXPECT_ERROR(Measure(ByGroup(name), rows, 2), "[batch, 3]", "one of each for each row");
  }
  EXPECT_ERROR(Measure(ByGroup("mrr", {{"k", 0}}), RandomJudgements(1).Rows(), 2), "k is 0");
}

Metric Matches(const Features& in) { return CallEntry("match_accuracy", {in["x"]}); }

// Each positive is its anchor plus noise, so that about half of them are found.
Tensor NoisyTriplets(int64_t rows) {
  constexpr int64_t kWidth = 5;
  Tensor embeddings = RandomTensor({rows, 3, kWidth}, 3);
  const std::span<float> values = embeddings.mutable_data<float>();
  for (int64_t anchor = 0; anchor < embeddings.size(); anchor += 3 * kWidth) {
    for (int64_t i = anchor; i < anchor + kWidth; ++i)
      values[i + kWidth] = 4 * values[i] + values[i + kWidth];
  }
  return embeddings;
}

TEST(MatchAccuracyTest, EqualsAPlainSearchOfEachBlock) {
  constexpr int kRows = 1100, kWidth = 5;
  const Tensor embeddings = NoisyTriplets(kRows);
  const std::vector<double> values = ValuesOf(embeddings);
  const auto dot = [&](int a, int b) {
    return std::inner_product(&values[a * kWidth], &values[a * kWidth] + kWidth,
                              &values[b * kWidth], 0.0);
  };
  double found = 0;
  for (int row = 0; row < kRows; ++row) {
    const auto nearness = [&](int text) { return dot(3 * row, text) / std::sqrt(dot(text, text)); };
    const double own = nearness(3 * row + 1);
    bool is_beaten = false;
    for (int text = 0; text < 3 * kRows && !is_beaten; ++text)
      is_beaten = text % 3 != 0 && text / 3000 == row / 1000 && nearness(text) > own;
    if (!is_beaten) ++found;
  }
  ASSERT_TRUE(found > 0.1 * kRows && found < 0.9 * kRows) << found;
  ExpectMeasured(Matches, {{"x", embeddings}}, found / kRows);
}

TEST(MatchAccuracyTest, ACopyOfThePositiveCountsButAnotherTextThatTiesDoesNot) {
  // The second positive is the first one's text, rounded differently.
  ExpectMeasured(
      Matches, {{"x", Floats({3, 2, 2}, {1, 0, 1, 1, 0, 1, 1.00001, 0.99999, -1, 0, -1, -1})}}, 1);
  ExpectMeasured(Matches, {{"x", Floats({1, 3, 2}, {1, 0, 1, 1, 1, -1})}}, 0.5);
  ExpectMeasured(Matches, {{"x", Floats({1, 2, 2}, {1, 0, 1, NAN})}}, NAN);
  EXPECT_ERROR(Measure(Matches, {{"x", RandomTensor({2, 4}, 1)}}, 2), "[batch, texts, width]");
}

TEST(MatchAccuracyTest, ACollapsedModelScoresAsChanceDoes) {
  const auto expect = [](const std::vector<float>& two_rows, double score) {
    Tensor embeddings = RandomTensor({4, 2, 2}, 1);
    for (int i = 0; i < 16; ++i) embeddings.mutable_data<float>()[i] = two_rows[i % 8];
    ExpectMeasured(Matches, {{"x", embeddings}}, score);
  };
  expect({1, 2, 1, 2, 1, 2, 1, 2}, 0.25);
  expect({0, 0, 0, 0, 0, 0, 0, 0}, 0.25);
  expect({1, 2, 1, 2.0001, 1, 2, 1, 2}, 0.25);  // Within rounding.
  expect({1, 0, 1, 2, 0, 1, 1, 2}, 0.25);       // Only the positives have collapsed.
  expect({1, 0, 1, 0, 0, 1, 0, 1}, 0.5);        // Onto two points.
}

TEST(MatchAccuracyTest, SeveralRanksFormTheSameBlocksAsOne) {
  const TensorMap rows = {{"x", NoisyTriplets(1201)}};
  ASSERT_OK_AND_ASSIGN(const double alone, Measure(Matches, rows, 100));
  // The last batch of 100 leaves two ranks with no rows, and batches of 2 always leave one so.
  for (const int64_t batch_size : {100, 2}) {
    ThreadRank::Shared shared;
    std::vector<std::thread> threads;
    for (int rank = 0; rank < ThreadRank::kCount; ++rank) {
      threads.emplace_back([&, rank] {
        const Team team(std::make_shared<ThreadRank>(rank, shared));
        EXPECT_EQ(Measure(Matches, rows, batch_size, team).value_or(-1), alone);
      });
    }
    for (std::thread& thread : threads) thread.join();
  }
}

}  // namespace
}  // namespace scull
