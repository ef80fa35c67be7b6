// Chooses the next token from a model's logits.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "scull/framework/status.h"

namespace scull {

// GenerationOptions explains these.
struct Sampling {
  double temperature = 0;
  int64_t top_k = 0;
  double top_p = 1;
  int64_t seed = 0;
};

// `position` is where the token will stand in its sequence. Of equal logits, the lowest id counts
// as the likeliest. Fails if a logit is NaN or the largest is infinite. It sorts nothing, so the
// time is linear in the vocabulary.
absl::StatusOr<int64_t> ChooseToken(std::span<const float> logits, const Sampling& sampling,
                                    int64_t position);

// Makes each token that is among `earlier` less likely, once: a positive logit is divided by the
// penalty, and a negative one is multiplied by it.
std::vector<float> WithRepetitionPenalty(std::span<const float> logits,
                                         std::span<const int64_t> earlier, double penalty);

}  // namespace scull
