// The edge cases of the ranking and embedding losses. Their values and gradients are compared with
// PyTorch's in catalogue_test.cc.
#include <cmath>

#include "scull/framework/backward.h"
#include "scull/operators/catalogue.h"
#include "scull/operators/losses/embedding_losses.h"
#include "scull/operators/losses/ranking_losses.h"
#include "scull/operators/operators.h"
#include "scull/tests/operators/harness.h"
#include "scull/tests/support/programs.h"

namespace scull {
namespace {

using enum DType;
using testing::Each;
using testing::ElementsAre;
using Values = std::vector<double>;

struct Outcome {
  double loss = 0;
  double weight = 0;  // Of the mean.
  Values gradient;
};

// Feeds one batch, whose size is a symbol, to a loss of the catalogue.
class LossTrial {
 public:
  Var Feed(const Ints& dims, const Values& values, DType dtype = kFloat32) {
    const std::string name = Text("x", feeds_.size());
    feeds_[name] = TensorOf(dims, values, dtype);
    Shape shape = ToShape(dims);
    shape[0] = "batch";
    return builder_.Input(name, dtype, shape);
  }
  Var Ones(const Ints& dims, DType dtype = kFloat32) {
    return Feed(dims, Values(ElementCount(dims), 1), dtype);
  }

  absl::StatusOr<Outcome> Run(const std::string& name, const LossCall& call) {
    return Run(StandardCatalogue().losses.Instantiate(name)->call(call), call.prediction);
  }
  absl::StatusOr<Outcome> Run(const Var& loss, const Var& prediction) {
    SCULL_RETURN_IF_ERROR(builder_.status());
    const Var weight = PartsOfMean(loss).weight;
    if (!weight) return absl::InternalError("the loss is not a WeightedMean");
    SCULL_ASSIGN_OR_RETURN(const std::vector<Tensor> results,
                           RunOnce({loss, weight, Gradients(loss, {prediction})[0]}, feeds_));
    return Outcome{results[0].At(0), results[1].At(0), ValuesOf(results[2])};
  }

  const TensorMap& feeds() const { return feeds_; }

 private:
  Builder builder_{StandardOps()};
  TensorMap feeds_;
};

absl::StatusOr<Outcome> Rank(const std::string& loss, const Values& scores, const Values& relevance,
                             const Values& groups, DType relevance_type = kFloat32) {
  LossTrial trial;
  const Ints rows = {std::ssize(scores)};
  return trial.Run(loss, {.prediction = trial.Feed(rows, scores),
                          .target = trial.Feed(rows, relevance, relevance_type),
                          .groups = trial.Feed(rows, groups, kInt64)});
}

bool AreFinite(const Outcome& outcome) {
  const auto is_finite = [](double value) { return std::isfinite(value); };
  return is_finite(outcome.loss) && std::ranges::all_of(outcome.gradient, is_finite);
}

TEST(RankingLossTest, ABatchWithNothingToCompareCostsAndWeighsNothing) {
  for (const char* loss : {"pairwise", "listwise"}) {
    for (const auto& outcome :
         {Rank(loss, {}, {}, {}), Rank(loss, {3}, {1}, {0}), Rank(loss, {3, 1}, {0, 0}, {0, 0}),
          Rank(loss, {3, 1}, {1, 2}, {0, 1})}) {
      ASSERT_OK(outcome) << loss;
      EXPECT_EQ(outcome->loss, 0) << loss;
      EXPECT_EQ(outcome->weight, 0) << loss;
      EXPECT_THAT(outcome->gradient, Each(0)) << loss;
    }
  }
}

TEST(RankingLossTest, TheMeanWeighsPairsOrGroups) {
  // Group numbers this large are all alike in float32.
  constexpr double kA = 0x1p53 - 1, kB = 0x1p53 - 2;
  const Values scores(5, 0), relevance = {2, 1, 0, 0, 1}, groups = {kA, kB, kA, kB, kA};
  ASSERT_OK_AND_ASSIGN(const Outcome pairwise, Rank("pairwise", scores, relevance, groups));
  EXPECT_EQ(pairwise.weight, 4);
  EXPECT_NEAR(pairwise.loss, std::log(2), 1e-6);
  // A model that starts with equal scores must still learn.
  EXPECT_THAT(pairwise.gradient, ElementsAre(-0.25, -0.125, 0.25, 0.125, 0));
  ASSERT_OK_AND_ASSIGN(const Outcome listwise, Rank("listwise", scores, relevance, groups));
  EXPECT_EQ(listwise.weight, 2);
  EXPECT_NEAR(listwise.loss, std::log(6) / 2, 1e-6);
}

TEST(RankingLossTest, RelevanceMayBeOfAnyNumberType) {
  for (const DType dtype : {kBool, kUInt8, kInt32, kInt64, kFloat64}) {
    for (const char* loss : {"pairwise", "listwise"}) {
      ASSERT_OK_AND_ASSIGN(const Outcome outcome, Rank(loss, {1, 2}, {1, 0}, {0, 0}, dtype));
      EXPECT_NEAR(outcome.loss, std::log1p(std::exp(1)), 1e-6) << loss << DTypeName(dtype);
    }
  }
  EXPECT_EQ(Rank("pairwise", {1, 2}, {1e9, 1e9 + 1}, {0, 0}, kInt64).value().weight, 1);
}

TEST(RankingLossTest, ScoresThatAreFarApartDoNotOverflow) {
  for (const char* loss : {"pairwise", "listwise"}) {
    ASSERT_OK_AND_ASSIGN(const Outcome outcome,
                         Rank(loss, {-5000, 5000, -9000, -9001}, {1, 0, 1, 0}, {0, 0, 1, 1}));
    EXPECT_TRUE(AreFinite(outcome)) << loss;
    EXPECT_NEAR(outcome.loss, (10000 + std::log1p(std::exp(-1))) / 2, 1e-2) << loss;
  }
}

TEST(RankingLossTest, MistakesAreNamed) {
  for (const char* loss : {"pairwise", "listwise"}) {
    EXPECT_ERROR(Rank(loss, {1, 2}, {1, -1}, {0, 0}), "relevance -1 ", "row 1");
    EXPECT_ERROR(Rank(loss, {1, 2}, {1, NAN}, {0, 0}), "relevance nan ", "row 1");
    LossTrial a, b, c;
    EXPECT_ERROR(a.Run(loss, {a.Ones({2}), a.Ones({2})}), loss, "set data.group");
    EXPECT_ERROR(b.Run(loss, {b.Ones({2}), b.Ones({2}), b.Ones({2}), b.Ones({2}, kInt64)}), loss,
                 "takes no sample_weights");
    EXPECT_ERROR(c.Run(loss, {c.Ones({2}), {}, {}, c.Ones({2}, kInt64)}), "needs the relevance");
  }
  LossTrial trial;
  const Var x = trial.Ones({2});
  EXPECT_ERROR(trial.Run(PairwiseLoss(x, x, trial.Ones({2}, kInt64), {.kind = "square"}), x),
               "logistic or hinge");
}

TEST(EmbeddingLossTest, EmptyBatchesAndEqualOrZeroEmbeddingsStayFinite) {
  for (const int64_t rows : {0, 1, 3}) {
    for (const double value : {0, 1}) {
      for (const std::string loss : {"in_batch", "cosine", "triplet", "euclidean"}) {
        LossTrial trial;
        const Ints dims = {rows, loss == "cosine" ? 2 : 3, 4};
        const Var x = trial.Feed(dims, Values(ElementCount(dims), value));
        const absl::StatusOr<Outcome> outcome =
            loss == "euclidean"
                ? trial.Run(TripletLoss(x, {.distance = loss}), x)
                : trial.Run(loss, {x, loss == "cosine" ? trial.Ones({rows}) : Var()});
        ASSERT_OK(outcome) << loss << rows;
        EXPECT_TRUE(AreFinite(*outcome)) << loss << rows;
        EXPECT_EQ(outcome->weight, rows) << loss;
      }
    }
  }
}

TEST(EmbeddingLossTest, TheCosineOfPairsIsOfTheFirstTwoTexts) {
  LossTrial trial;
  const Var cosines = CosineOfPairs(trial.Feed({2, 3, 2}, {3, 4, -2, 0, 9, 9, 0, 0, 1, 1, 9, 9}));
  ASSERT_OK_AND_ASSIGN(const std::vector<Tensor> results, RunOnce({cosines}, trial.feeds()));
  EXPECT_TRUE(IsClose(results[0], Floats({2}, {-0.6, 0}), 1e-6));
}

TEST(EmbeddingLossTest, MistakesAreNamed) {
  const auto run = [](const char* loss, const Ints& embeddings, const Ints& target = {}) {
    LossTrial trial;
    return trial.Run(loss, {trial.Ones(embeddings), target.empty() ? Var() : trial.Ones(target)});
  };
  EXPECT_ERROR(run("in_batch", {2, 4}), "[batch, 4]", "[batch, texts, width]");
  EXPECT_ERROR(run("in_batch", {2, 1, 4}), "an anchor and a positive");
  EXPECT_ERROR(run("triplet", {2, 2, 4}), "[batch, 2, 4]", "a negative");
  EXPECT_ERROR(run("cosine", {2, 3, 4}, {2}), "2 texts");
  EXPECT_ERROR(run("cosine", {2, 2, 4}), "needs a target");
  EXPECT_ERROR(run("cosine", {2, 2, 4}, {2, 4}), "[batch, 4]", "does not broadcast");
}

}  // namespace
}  // namespace scull
