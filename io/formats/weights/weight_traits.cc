#include "scull/io/formats/weights/weight_traits.h"

#include <bit>
#include <cmath>

namespace scull {
namespace {

// How far the square of a sine plus that of its cosine may be from 1. It is as tight as the
// table's precision allows, since a learned table may have started out as sinusoids.
constexpr double kSingleRounding = 1e-5, kHalfRounding = 1e-2;

double RoundingOf(const Tensor& table) {
  constexpr uint32_t kBitsThatHalvesLack = (1 << 13) - 1;
  const bool was_half = AllElements(table, [](double value) {
    return (std::bit_cast<uint32_t>(static_cast<float>(value)) & kBitsThatHalvesLack) == 0;
  });
  return was_half ? kHalfRounding : kSingleRounding;
}

// Ones and zeros are sines and cosines too, but they are also how parameters start.
bool HasOrdinaryAngle(const Tensor& table) {
  return !AllElements(table,
                      [](double value) { return std::abs(value) < 0.2 || std::abs(value) > 0.8; });
}

// In a row of sines and cosines, the squares add up to the number of pairs.
bool HasSinusoidRows(const Tensor& table, int axis, double rounding) {
  constexpr int64_t kShortestRow = 4, kFewestRows = 3;
  const int64_t length = table.dims()[axis];
  if (length < kShortestRow) return false;
  const int64_t stride = ElementCount({table.dims().begin() + axis + 1, table.dims().end()});
  const double pairs = static_cast<double>(length) / 2;
  int64_t rows = 0;
  for (int64_t row = 0; row < table.size() / length; ++row) {
    const int64_t first = row / stride * stride * length + row % stride;
    double squares = 0;
    for (int64_t i = 0; i < length; ++i) squares += std::pow(table.At(first + i * stride), 2);
    if (squares == 0) continue;
    if (!(std::abs(squares / pairs - 1) <= rounding)) return false;
    ++rows;
  }
  return rows >= kFewestRows;
}

bool SquaresSumToOne(const Tensor& a, const Tensor& b, double rounding) {
  for (int64_t i = 0; i < a.size(); ++i) {
    if (!(std::abs(std::pow(a.At(i), 2) + std::pow(b.At(i), 2) - 1) <= rounding)) return false;
  }
  return true;
}

}  // namespace

bool IgnoresValues(const NetNode& node, size_t slot) {
  return IsAny(node, {"Shape", "Size"}) || (node.type == "CastLike" && slot == 1);
}

bool IsStatisticSlot(const NetNode& node, size_t slot) {
  return node.type == "BatchNormalization" && slot >= 3;
}

std::string AliasOf(const NetNode& node, size_t slot) {
  if (IsStatisticSlot(node, slot))
    return node.name + (slot == 3 ? ".running_mean" : ".running_var");
  if (IsAny(node, {"LSTM", "GRU", "RNN"}) && (slot == 2 || slot == 3))
    return node.name + (slot == 2 ? ".recurrent.weight" : ".bias");
  return node.name + (slot == 2 || node.type == "Add" ? ".bias" : ".weight");
}

bool IsFloatWeight(const NetWeight& weight) {
  return weight.initializer || IsFloat(weight.value.dtype());
}

bool IsUniform(const NetWeight& weight) {
  const double first = weight.value.At(0);
  return !weight.initializer &&
         AllElements(weight.value, [&](double value) { return value == first; });
}

bool IsOnesOrZeros(const NetWeight& weight) {
  return (weight.value.At(0) == 0 || weight.value.At(0) == 1) && IsUniform(weight);
}

bool IsMask(const NetNode& node, const NetWeight& weight) {
  constexpr double kHuge = 1e4;  // Nothing that is learned is so large.
  if (!AllElements(weight.value, [](double value) { return std::abs(value) < kHuge; })) return true;
  return weight.value.size() > 1 && !IsOnesOrZeros(weight) &&
         AllElements(weight.value, [&](double value) {
           return value == 0 || (node.type == "Mul" ? value == 1 : value <= kShutsOut);
         });
}

// Both tests try the looser bound first, which a learned tensor fails within its first values.

bool IsSinusoidTable(const Tensor& table) {
  for (int axis = 0; axis < table.rank(); ++axis) {
    if (HasSinusoidRows(table, axis, kHalfRounding) &&
        HasSinusoidRows(table, axis, RoundingOf(table)) && HasOrdinaryAngle(table)) {
      return AllElements(table, [](double value) { return std::abs(value) <= 1; });
    }
  }
  return false;
}

bool AreSinesAndCosines(const Tensor& a, const Tensor& b) {
  return a.dims() == b.dims() && a.rank() > 1 && SquaresSumToOne(a, b, kHalfRounding) &&
         SquaresSumToOne(a, b, RoundingOf(a)) && HasOrdinaryAngle(a);
}

}  // namespace scull
