// Internal. What can be told of a weight from its values, or from the node that reads it.
#pragma once

#include <algorithm>
#include <functional>
#include <string>

#include "scull/io/formats/net.h"

namespace scull {

inline bool IsAny(const NetNode& node, std::initializer_list<std::string_view> types) {
  return std::ranges::find(types, node.type) != types.end();
}

inline bool IsFloatWeight(const NetWeight& weight) {
  return weight.initializer || IsFloat(weight.value.dtype());
}

inline bool AllOf(const Tensor& tensor, const std::function<bool(double)>& holds) {
  for (int64_t i = 0; i < tensor.size(); ++i) {
    if (!holds(tensor.At(i))) return false;
  }
  return true;
}

// As a parameter or statistic is before any training.
inline bool IsOnesOrZeros(const NetWeight& weight) {
  const double first = weight.value.At(0);
  return (first == 0 || first == 1) &&
         AllOf(weight.value, [&](double value) { return value == first; });
}

inline bool IsStatisticSlot(const NetNode& node, size_t slot) {
  return node.type == "BatchNormalization" && slot >= 3;
}

inline std::string AliasOf(const NetNode& node, size_t slot) {
  if (IsStatisticSlot(node, slot))
    return node.name + (slot == 3 ? ".running_mean" : ".running_var");
  if (IsAny(node, {"LSTM", "GRU", "RNN"}) && (slot == 2 || slot == 3))
    return node.name + (slot == 2 ? ".recurrent.weight" : ".bias");
  return node.name + (slot == 2 || node.type == "Add" ? ".bias" : ".weight");
}

}  // namespace scull
