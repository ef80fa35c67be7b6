// These tests tell what a weight is from its values, or from the node that reads it. A slot is the
// position of one of a node's inputs.
#pragma once

#include <initializer_list>
#include <string>

#include "scull/io/formats/import/net_walk.h"

namespace scull {

// Whether the node takes only the sizes or the element type of that input.
bool IgnoresValues(const NetNode& node, size_t slot);
// Whether that input is a batch norm's mean or variance.
bool IsStatisticSlot(const NetNode& node, size_t slot);
// What PyTorch would call the weight at that input, such as "layer1.0.conv1.weight".
std::string AliasOf(const NetNode& node, size_t slot);

bool IsFloatWeight(const NetWeight& weight);
// Whether all its values are equal, as those of a bias or a norm's scale are before any training.
bool IsUniform(const NetWeight& weight);
bool IsOnesOrZeros(const NetWeight& weight);
// A term of this or less shuts an element out of a softmax.
inline constexpr double kShutsOut = -100;

// Whether the node only keeps some elements and shuts out others, by this factor or term.
bool IsMask(const NetNode& node, const NetWeight& weight);

// Whether each row holds the sines and the cosines of some angles, in any order, as a table of
// positions does. The rows may run along any axis, and some may be zero.
bool IsSinusoidTable(const Tensor& table);
// Whether one holds the sines and the other the cosines of the same angles, as rotary tables do.
bool AreSinesAndCosines(const Tensor& a, const Tensor& b);

}  // namespace scull
