// Rotary positions turn pairs of a query's and a key's features by angles that grow with the
// position, so that their product depends on how far apart the two stand.
#pragma once

#include <vector>

#include "scull/operators/options.h"

namespace scull {

// The cosines and sines of the angles, as [..., pairs].
struct RotaryAngles {
  Var cosines, sines;
};
// Pair i of the token at position p turns by p * frequencies[i], and is scaled by `gain`.
RotaryAngles AnglesAt(const Arg& positions, const std::vector<double>& frequencies, double gain = 1,
                      DType dtype = DType::kFloat32);
// The usual frequencies: pair i has base^(-i / pairs).
std::vector<double> RotaryFrequencies(int64_t pairs, double base);

// Turns x, which is [..., 2 * pairs]. As in transformers, pair i is the features i and i + pairs.
// The angles broadcast over x's other axes.
Var Rotated(const Arg& x, const RotaryAngles& angles);

struct RotaryOptions {
  SCULL_OPTIONS((int64_t, heads, 1, "Each of this many equal parts of the width turns by itself."),
                (double, base, 10000, "Pair i of n turns at the rate base^(-i / n)."));
};
// Turns [..., length, width] by the positions 0, 1, 2 and so on.
Var Rotary(const Arg& x, const RotaryOptions& options = {});

}  // namespace scull
