// An op's record holds its cases and a reference, for `scull conform`, the op tests and the export
// tests. Put a new one in its family's file in records/. A standard op with none fails the suite.
#pragma once

#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "scull/framework/types/attrs.h"
#include "scull/framework/var.h"

namespace scull {

inline constexpr double kInf = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// Calls `visit` with each index of a tensor, in row-major order.
void ForEachIndex(const Ints& dims, const std::function<void(const Ints&)>& visit);

// A reference's operand or result: float64 values, and the type that they stand for.
struct Array {
  Array(DType type, const Ints& sizes, double fill = 0);
  Array(DType type, const Ints& sizes, const std::function<double(const Ints&)>& element);

  // Indices broadcast: leading ones are dropped, and an axis of size 1 ignores its own.
  double operator[](const Ints& index) const { return values[Offset(index)]; }
  double& operator[](const Ints& index) { return values[Offset(index)]; }
  size_t Offset(const Ints& index) const;
  // An axis that may count from the end.
  size_t Axis(int64_t axis) const { return axis < 0 ? axis + dims.size() : axis; }

  DType dtype;
  Ints dims;
  std::vector<double> values;
};
using Arrays = std::vector<Array>;

// The shape that the arrays broadcast to.
Ints CommonDims(const Arrays& arrays);

inline Ints With(Ints index, size_t axis, int64_t value) {
  index[axis] = value;
  return index;
}

// Threefry-2x32-20, from Salmon et al., "Parallel random numbers: as easy as 1, 2, 3".
uint64_t ReferenceHash(double key, double counter);
double ReferenceUniform(double key, double counter);

struct OpInput {
  // The symbol "n" is the batch, here and in attributes.
  Shape shape;
  // Distinct values in [low, high). An input that takes each type in turn triples the range for
  // integers, and drops the sign for unsigned ones.
  double low = -2, high = 2;
  // By default, each type that the op takes.
  std::optional<DType> dtype;
  // If given, these exact values, repeated as needed.
  std::vector<double> values;
};

inline OpInput In(const Shape& shape, double low = -2, double high = 2,
                  std::optional<DType> dtype = {}) {
  return {shape, low, high, dtype};
}
inline OpInput Int64s(const Shape& shape, double low, double high) {
  return {shape, low, high, DType::kInt64};
}
inline OpInput Exactly(const Shape& shape, const std::vector<double>& values) {
  return {.shape = shape, .values = values};
}

struct OpCase {
  std::vector<OpInput> inputs;
  Attrs attrs;
  // False where finite differences mean nothing: ties, infinities, rounding to float32.
  bool smooth = true;
  // If set, the CPU must run this case in the fast kernel of this name, which is not the op's own.
  std::string kernel;
};

// The element types that an op takes; it must refuse the others.
enum Takes : uint8_t { kFloats = 1, kIntegers = 2, kBools = 4, kNumbers = 3, kBits = 6, kAll = 7 };

inline bool Includes(Takes takes, DType dtype) {
  return (takes & (IsFloat(dtype) ? kFloats : IsInteger(dtype) ? kIntegers : kBools)) != 0;
}

enum Derivative : uint8_t { kNoGradient, kDifferentiable, kStopsGradient };

// Plain loops that share no code with Scull. It gets the case's attributes, with no defaults added.
// Integer results are wrapped into their type afterwards.
using Reference = std::function<Arrays(const Arrays& x, const Attrs& attrs)>;

// For OpRecord::has_fast_kernel.
inline bool Always(const Arrays& /*x*/, const Attrs& /*attrs*/) { return true; }

struct OpRecord {
  std::string type;
  Takes takes;
  Derivative derivative;
  Reference reference;
  std::vector<OpCase> cases;
  // Whether the CPU runs these float32 operands in a kernel named after the op.
  std::function<bool(const Arrays& x, const Attrs& attrs)> has_fast_kernel;
  // For an op with a test form.
  Reference test_reference;
  // The op may refuse a run for its operands' values.
  bool checks_values = false;
  // For a control-flow op: its bodies, for inputs of these types. They replace a case's empty ones.
  std::function<Attrs(const Types& inputs)> bodies;
  // For a record of several ops together, whose `type` is only a name: builds them.
  std::function<Vars(const Vars& inputs)> function;
  // A device runs it in bfloat16, and only its float32 cases.
  bool is_mixed = false;
};

std::vector<OpRecord> AttentionRecords();
std::vector<OpRecord> ElementWiseRecords();
std::vector<OpRecord> NormalizationRecords();
std::vector<OpRecord> QuantizationRecords();
std::vector<OpRecord> RandomRecords();
std::vector<OpRecord> RecurrentRecords();
std::vector<OpRecord> ReductionRecords();
std::vector<OpRecord> SoftmaxRecords();
std::vector<OpRecord> StructureRecords();
std::vector<OpRecord> ViewRecords();
std::vector<OpRecord> WindowRecords();

// Those of all the families, in alphabetical order.
std::vector<OpRecord> OpRecords();

}  // namespace scull
