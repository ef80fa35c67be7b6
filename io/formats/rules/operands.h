// These helpers check, reshape and index a node's inputs. Several families of rules use them.
#pragma once

#include <functional>
#include <string>

#include "scull/io/formats/import/rule.h"

namespace scull {

// The rule of an op that is just `kFunction` of its input.
template <Var (*kFunction)(const Arg&)>
RuleResult UnaryRule(const NodeUse& use) {
  return Vars{kFunction(use.x())};
}

// An error that calls x `what`, unless its rank is in [least, most].
absl::Status ExpectRank(const Var& x, const std::string& what, int least, int most);
inline constexpr int kAnyRank = 1 << 20;

// Exporters write "no limit" or "to the end" as the largest int32, or as something larger.
inline constexpr int64_t kEndless = INT32_MAX;

// x as a scalar. Exporters often give [1] instead; anything larger fails the builder.
Var OnlyElement(const Var& x, const std::string& what);
// The one element of an input that must be known before any run.
absl::StatusOr<int64_t> KnownInt(const NodeUse& use, size_t input);
absl::StatusOr<Dim> KnownSize(const NodeUse& use, size_t input);

// The sizes on axes [begin, end).
inline Shape Part(const Shape& shape, int64_t begin, int64_t end) {
  return {shape.begin() + begin, shape.begin() + end};
}

// The items of `front`, and then those of `back`.
template <typename T>
std::vector<T> Chained(std::vector<T> front, const std::vector<T>& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

// x with axes of size 1 added at the end, up to `rank`.
Var WithTrailingAxes(const Var& x, int64_t rank);
// x with the axis `from` at the position `to`; neither is negative.
Var MovedAxis(const Var& x, int from, int to);
// x in exactly `shape`, where a run may have to show that they agree. Errors call it `what`.
Var InShape(const Var& x, const Shape& shape, const std::string& what);

// `function` of x. Integers go through float64, and the result is truncated to their type.
Var ThroughFloats(const Var& x, const std::function<Var(const Var&)>& function);

// The p-norm along `axes`, which it keeps with size 1. Where the norm is 0, so is its gradient.
Var LpNorm(const Var& x, int64_t p, const Ints& axes);

// An integer index as int64, counted from the end of `length` if negative. One that is out of
// range stays so.
Var WrappedIndex(const Var& index, const Dim& length);

// What lies beyond the ends of [a, b, c], shown for the start.
enum class Beyond : uint8_t {
  kEdge,       // a a | a b c
  kReflect,    // c b | a b c
  kSymmetric,  // b a | a b c
  kWrap,       // b c | a b c
};
// For each int64 position, the one in [0, length) that holds its value.
Var FoldedIndex(const Var& position, const Dim& length, Beyond beyond);

// The element type that an attribute gives by its number in ONNX.
absl::StatusOr<DType> TypeAttribute(const NodeUse& use, const std::string& name, DType otherwise);

}  // namespace scull
