#include "scull/estimator/generation/sampler.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

namespace scull {
namespace {

struct Candidate {
  int32_t id;
  float score;  // At first its logit, and later its probability times some constant.
};
using Candidates = std::vector<Candidate>;

constexpr auto kLikelier = [](const Candidate& a, const Candidate& b) {
  return a.score > b.score || (a.score == b.score && a.id < b.id);
};

// The output function of SplitMix64.
uint64_t Mixed(uint64_t bits) {
  bits += 0x9E3779B97F4A7C15;
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
  return bits ^ (bits >> 31);
}

// In [0, 1).
double Uniform(int64_t seed, int64_t position) {
  const uint64_t bits = Mixed(Mixed(static_cast<uint64_t>(seed)) + static_cast<uint64_t>(position));
  return static_cast<double>(bits >> 11) * 0x1p-53;
}

absl::StatusOr<int64_t> Likeliest(std::span<const float> logits) {
  int64_t best = 0;
  float largest = -std::numeric_limits<float>::infinity();
  for (int64_t id = 0; id < std::ssize(logits); ++id) {
    if (logits[id] <= largest) [[likely]]
      continue;
    largest = logits[id];
    best = id;
    if (std::isnan(largest)) break;
  }
  if (std::isfinite(largest)) return best;
  return absl::FailedPreconditionError(
      Text("the model gave the logit ", largest, ", so its weights are damaged or have diverged"));
}

// The `count` likeliest tokens, or with 0 all of them, in the order of their ids.
Candidates TopTokens(std::span<const float> logits, int64_t count) {
  const auto all = static_cast<int32_t>(logits.size());
  Candidates top(count == 0 ? all : std::min<int64_t>(count, all));
  const auto kept = static_cast<int32_t>(top.size());
  for (int32_t id = 0; id < kept; ++id) top[id] = {id, logits[id]};
  if (kept == all) return top;
  std::ranges::make_heap(top, kLikelier);  // Its front is the least likely.
  for (int32_t id = kept; id < all; ++id) {
    if (logits[id] <= top.front().score) continue;
    std::ranges::pop_heap(top, kLikelier);
    top.back() = {id, logits[id]};
    std::ranges::push_heap(top, kLikelier);
  }
  std::ranges::sort(top, {}, &Candidate::id);
  return top;
}

double TotalOf(std::span<const Candidate> candidates) {
  double total = 0;
  for (const Candidate& candidate : candidates) total += candidate.score;
  return total;
}

// Keeps the fewest candidates that have this share of the total, in the order that they had.
void KeepNucleus(double share, Candidates& candidates) {
  const double total = TotalOf(candidates);
  // Those below this have less than 1 - share among them, so none is needed. Most tokens are.
  const double negligible = (1 - share) * total / static_cast<double>(candidates.size());
  const auto floor = static_cast<float>(std::min(negligible, 1.0) / 2);
  std::erase_if(candidates, [&](const Candidate& one) { return one.score < floor; });

  // Halves the range that holds the last one needed, until only that is left.
  Candidates copy = candidates;
  std::span<Candidate> range = copy;
  for (double missing = share * total; range.size() > 1;) {
    const int64_t half = std::ssize(range) / 2;
    std::ranges::nth_element(range, range.begin() + half, kLikelier);
    const double in_likelier_half = TotalOf(range.first(half));
    if (in_likelier_half >= missing) {
      range = range.first(half);
    } else {
      missing -= in_likelier_half;
      range = range.subspan(half);
    }
  }
  std::erase_if(candidates, [&](const Candidate& one) { return kLikelier(range[0], one); });
}

}  // namespace

absl::StatusOr<int64_t> ChooseToken(std::span<const float> logits, const Sampling& sampling,
                                    int64_t position) {
  SCULL_ASSIGN_OR_RETURN(const int64_t likeliest, Likeliest(logits));
  if (sampling.temperature == 0) return likeliest;

  Candidates candidates = TopTokens(logits, sampling.top_k);
  const float largest = logits[likeliest];
  const auto sharpness = static_cast<float>(std::clamp(1 / sampling.temperature, 1e-30, 1e30));
  for (Candidate& one : candidates) one.score = std::exp((one.score - largest) * sharpness);
  if (sampling.top_p < 1) KeepNucleus(sampling.top_p, candidates);

  // In the order of ids, a rounding error in the logits changes the draw only as rarely as it is
  // small. In the order of probabilities it could swap two tokens.
  double rest = Uniform(sampling.seed, position) * TotalOf(candidates);
  for (const Candidate& one : candidates) {
    rest -= one.score;
    if (rest < 0) return one.id;
  }
  return likeliest;
}

std::vector<float> WithRepetitionPenalty(std::span<const float> logits,
                                         std::span<const int64_t> earlier, double penalty) {
  std::vector<float> penalized(logits.begin(), logits.end());
  const auto factor = static_cast<float>(penalty);
  for (const int64_t id : earlier)
    penalized[id] = logits[id] < 0 ? logits[id] * factor : logits[id] / factor;
  return penalized;
}

}  // namespace scull
