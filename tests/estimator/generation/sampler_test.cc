#include "scull/estimator/generation/sampler.h"

#include <cmath>
#include <limits>
#include <numeric>

#include "scull/tests/support/matchers.h"

namespace scull {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

// What transformers draws from: the temperature, then the top k, then the nucleus, by a full sort.
std::vector<double> Probabilities(const std::vector<float>& logits, const Sampling& sampling) {
  std::vector<size_t> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t id) { return logits[id]; });
  if (sampling.top_k > 0 && sampling.top_k < std::ssize(order)) order.resize(sampling.top_k);
  const auto weight = [&](size_t id) { return std::exp(logits[id] / sampling.temperature); };
  double total = 0, kept = 0;
  for (const size_t id : order) total += weight(id);
  std::vector<double> probabilities(logits.size());
  for (const size_t id : order) {
    kept += probabilities[id] = weight(id);
    if (kept >= sampling.top_p * total) break;
  }
  for (double& probability : probabilities) probability /= kept;
  return probabilities;
}

TEST(Sampler, DrawsEachTokenAsOftenAsItsProbabilitySays) {
  constexpr int kDraws = 20'000;
  std::vector<float> logits(60);
  for (size_t id = 0; id < logits.size(); ++id)
    logits[id] = 3 * std::sin(static_cast<float>(id * id));
  logits[7] = -kInfinity;
  for (const Sampling& rule : std::vector<Sampling>{{.temperature = 1},
                                                    {.temperature = 0.4},
                                                    {.temperature = 3, .top_k = 7},
                                                    {.temperature = 1, .top_k = 600},
                                                    {.temperature = 1, .top_p = 0.6},
                                                    {.temperature = 0.2, .top_p = 0.97},
                                                    {.temperature = 2, .top_k = 20, .top_p = 0.5},
                                                    {.temperature = 1, .top_p = 0}}) {
    // Both the seed and the position must give independent draws.
    std::vector<int> counts(logits.size());
    for (int draw = 0; draw < kDraws; ++draw) {
      Sampling seeded = rule;
      seeded.seed = draw % 100;
      ++counts.at(ChooseToken(logits, seeded, draw / 100).value());
    }
    const std::vector<double> expected = Probabilities(logits, rule);
    for (size_t id = 0; id < logits.size(); ++id) {
      const double mean = kDraws * expected[id];
      EXPECT_NEAR(counts[id], mean, mean == 0 ? 0 : 1 + 4.5 * std::sqrt(mean * (1 - expected[id])))
          << "token " << id << " at temperature " << rule.temperature << ", top_p " << rule.top_p;
    }
  }
}

TEST(Sampler, PrefersTheLowestOfEqualTokens) {
  const std::vector<float> logits = {0, 2, 2, 1, 2};
  EXPECT_EQ(*ChooseToken(logits, {}, 0), 1);
  for (int position = 0; position < 50; ++position) {
    EXPECT_EQ(*ChooseToken(logits, {.temperature = 1, .top_k = 1}, position), 1);
    EXPECT_THAT(*ChooseToken(logits, {.temperature = 1, .top_p = 0.5}, position),
                testing::AnyOf(1, 2));
  }
}

TEST(Sampler, TakesExtremeTemperatures) {
  const std::vector<float> logits = {-kInfinity, 80, 81, -kInfinity};
  for (int position = 0; position < 50; ++position) {
    EXPECT_EQ(*ChooseToken(logits, {.temperature = 1e-300}, position), 2);
    EXPECT_THAT(*ChooseToken(logits, {.temperature = 1e300, .top_p = 0.9}, position),
                testing::AnyOf(1, 2));
  }
}

TEST(Sampler, RefusesLogitsThatAreNotNumbers) {
  for (const std::vector<float>& logits :
       {std::vector<float>{NAN, 1}, {3, NAN, 1}, {1, kInfinity}, {-kInfinity, -kInfinity}}) {
    EXPECT_ERROR(ChooseToken(logits, {}, 0), "the model gave the logit");
  }
}

}  // namespace
}  // namespace scull
