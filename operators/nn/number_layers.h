// These layers prepare a table's numbers for a network. A plain linear layer sees a number only as
// a slope; an embedding lets it learn sharp and uneven responses, as a decision tree does. They
// follow Gorishniy et al., "On embeddings for numerical features in tabular deep learning", and
// Holzmüller et al., "Better by default".
#pragma once

#include <string>

#include "scull/operators/options.h"

namespace scull {

struct PiecewiseLinearEmbeddingOptions {
  SCULL_OPTIONS((int64_t, units, 8, "The values that each number becomes."),
                (int64_t, bins, 32, "The equal parts of the range."),
                (double, low, 0, "Where the range begins; smaller numbers count as this."),
                (double, high, 1, "Where the range ends; larger numbers count as this."),
                (Initializer, weight_init, {}, "By default uniform within 1 / sqrt(bins)."));
};
// Turns [batch, numbers] into [batch, numbers * units]. Each bin has a ramp that rises from -0.5 to
// 0.5 as a number crosses it. A number's ramps are multiplied by its own matrix in "name.weight",
// which is [numbers, bins, units].
Var PiecewiseLinearEmbedding(const std::string& name, const Arg& x,
                             const PiecewiseLinearEmbeddingOptions& options = {});

struct PeriodicEmbeddingOptions {
  SCULL_OPTIONS((int64_t, units, 8, "The values that each number becomes."),
                (int64_t, frequencies, 16, "The waves of each number."),
                (double, scale, 0.1, "The standard deviation of the first frequencies."));
};
// Turns [batch, numbers] into [batch, numbers * units]. Each number x has the waves
// cos(2 pi (frequency * x + phase)), where "name.frequency" and "name.phase" are
// [numbers, frequencies]. They are multiplied by its own matrix in "name.weight", which is
// [numbers, frequencies, units].
Var PeriodicEmbedding(const std::string& name, const Arg& x,
                      const PeriodicEmbeddingOptions& options = {});

// x times "name.weight", which has a factor for each position on the last axis and starts at 1.
// With it a network can turn a useless feature down for all its units at once.
Var FeatureScale(const std::string& name, const Arg& x);

}  // namespace scull
