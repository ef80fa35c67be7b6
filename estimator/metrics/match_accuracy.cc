// This file has MatchAccuracy, of retrieval_metrics.h.
#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>

#include "scull/estimator/metrics/retrieval_metrics.h"
#include "scull/framework/primitives.h"
#include "scull/operators/nn/normalization.h"

namespace scull {
namespace {

constexpr int64_t kBlockRows = 1000;
// One text can get slightly different embeddings in two batches, as when they are padded to
// different lengths. Unit vectors count as equal up to this distance.
constexpr double kRoundingDistance = 1e-3;

using EmbeddingRow = std::span<const double>;

// Several running sums let the processor overlap the additions.
double Similarity(EmbeddingRow a, EmbeddingRow b) {
  std::array<double, 4> sums = {};
  size_t at = 0;
  for (; at + sums.size() <= a.size(); at += sums.size()) {
    sums[0] += a[at] * b[at];
    sums[1] += a[at + 1] * b[at + 1];
    sums[2] += a[at + 2] * b[at + 2];
    sums[3] += a[at + 3] * b[at + 3];
  }
  for (; at < a.size(); ++at) sums[0] += a[at] * b[at];
  return std::accumulate(sums.begin(), sums.end(), 0.0);
}

bool AreEqual(EmbeddingRow a, EmbeddingRow b) {
  double squares = 0;
  for (size_t i = 0; i < a.size(); ++i) squares += (a[i] - b[i]) * (a[i] - b[i]);
  return std::sqrt(squares) <= kRoundingDistance;
}

// 1 if the candidate that is nearest to the anchor is its own positive, `candidates[own]`, and 0 if
// it is not. If several are nearest, the share of them that are.
//
// Rows may share a positive, so a candidate that equals the positive is taken for the same text.
// But equal embeddings are also what a collapsed model gives. If the anchor or all the candidates
// equal the positive too, only the positive itself counts, and such a model scores as chance does.
double Credit(EmbeddingRow anchor, const std::vector<EmbeddingRow>& candidates, size_t own) {
  const auto equals_positive = [&](EmbeddingRow other) { return AreEqual(other, candidates[own]); };
  const bool counts_copies =
      !equals_positive(anchor) && !std::ranges::all_of(candidates, equals_positive);
  std::vector<double> cosines;
  for (const EmbeddingRow candidate : candidates) cosines.push_back(Similarity(anchor, candidate));
  const double highest = std::ranges::max(cosines);
  double nearest = 0, right = 0;
  for (size_t i = 0; i < candidates.size(); ++i) {
    if (cosines[i] != highest) continue;
    ++nearest;
    if (i == own || (counts_copies && equals_positive(candidates[i]))) ++right;
  }
  return right / nearest;
}

// `unit` is all the embeddings, normalised.
double ShareMatched(const Tensor& unit) {
  const std::span<const double> values = unit.data<double>();
  if (!std::ranges::all_of(values, [](double value) { return std::isfinite(value); }))
    return std::numeric_limits<double>::quiet_NaN();
  const int64_t rows = unit.dims()[0], texts = unit.dims()[1], width = unit.dims()[2];
  const auto embedding = [&](int64_t row, int64_t text) {
    return values.subspan((row * texts + text) * width, width);
  };
  double credit = 0;
  for (int64_t first = 0; first < rows; first += kBlockRows) {
    const int64_t end = std::min(first + kBlockRows, rows);
    std::vector<EmbeddingRow> candidates;
    for (int64_t row = first; row < end; ++row) {
      for (int64_t text = 1; text < texts; ++text) candidates.push_back(embedding(row, text));
    }
    for (int64_t row = first; row < end; ++row)
      credit += Credit(embedding(row, 0), candidates, (row - first) * (texts - 1));
  }
  return credit / static_cast<double>(rows);
}

}  // namespace

Metric MatchAccuracy(const Arg& embeddings) {
  const Shape& shape = embeddings.shape();
  if (shape.size() != 3 || !shape[1].is_constant() || shape[1].value() < 2) {
    embeddings.builder().Fail(
        Text("the embeddings are ", shape,
             ", expected [batch, texts, width] with an anchor and a positive"));
    return {};
  }
  return {.finish = [](const std::vector<Tensor>& totals) { return ShareMatched(totals[0]); },
          .direction = Direction::kHigherIsBetter,
          .gathered = {L2Norm(Cast(embeddings, DType::kFloat64), {.axis = 2})}};
}

}  // namespace scull
