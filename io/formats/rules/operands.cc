#include "scull/io/formats/rules/operands.h"

#include "scull/io/formats/onnx/wire.h"
#include "scull/operators/tensor/element_wise.h"

namespace scull {

absl::Status ExpectRank(const Var& x, const std::string& what, int least, int most) {
  if (x.rank() >= least && x.rank() <= most) return {};
  const std::string range = most == kAnyRank ? " or more" : Text(" to ", most);
  return InvalidArgument(what, " is ", x.shape(), ", expected a rank of ", least,
                         least == most ? "" : range);
}

Var OnlyElement(const Var& x, const std::string& what) {
  if (Product(x.shape()) == 1) return Reshape(x, {});
  return x.builder().Fail(Text(what, " is ", x.shape(), ", expected one value"));
}

absl::StatusOr<int64_t> KnownInt(const NodeUse& use, size_t input) {
  SCULL_ASSIGN_OR_RETURN(const Ints values, use.KnownInts(input));
  if (values.size() == 1) return values[0];
  return InvalidArgument("input ", input, " is ", values, ", expected one value");
}

absl::StatusOr<Dim> KnownSize(const NodeUse& use, size_t input) {
  SCULL_ASSIGN_OR_RETURN(const Shape sizes, use.Sizes(input));
  if (sizes.size() == 1 && !(sizes[0].is_constant() && sizes[0].value() < 0)) return sizes[0];
  return InvalidArgument("input ", input, " is ", sizes, ", expected one size, 0 or more");
}

Var WithTrailingAxes(const Var& x, int64_t rank) {
  Shape shape = x.shape();
  if (rank > x.rank()) shape.resize(rank, 1);
  return Reshape(x, shape);
}

Var MovedAxis(const Var& x, int from, int to) {
  if (from == to || !x.ok()) return x;
  Ints order = AxisRange(0, x.rank());
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return Transpose(x, order);
}

Var InShape(const Var& x, const Shape& shape, const std::string& what) {
  bool fits = x.rank() == std::ssize(shape);
  for (int i = 0; fits && i < x.rank(); ++i) {
    const Dim excess = x.dim(i) - shape[i];
    fits = !excess.is_constant() || excess == 0;
  }
  if (!fits) return x.builder().Fail(Text(what, " is ", x.shape(), ", expected ", shape));
  Var y = x;
  for (int i = 0; i < x.rank() && y.ok(); ++i) y = NodeUse::WithSize(y, i, shape[i]);
  return y;
}

Var ThroughFloats(const Var& x, const std::function<Var(const Var&)>& function) {
  return IsInteger(x.dtype()) ? Cast(function(Cast(x, DType::kFloat64)), x.dtype()) : function(x);
}

Var LpNorm(const Var& x, int64_t p, const Ints& axes) {
  if (p < 1) return x.builder().Fail(Text("p is ", p, ", expected 1 or more"));
  const auto exponent = static_cast<double>(p);
  Var sum = ReduceSum(Pow(Abs(x), {.exponent = exponent}), axes, true);
  if (p == 1) return sum;
  const Var zero = Equal(sum, 0), safe = Where(zero, 1, sum);
  return Where(zero, 0, p == 2 ? Sqrt(safe) : Pow(safe, 1 / exponent));
}

Var WrappedIndex(const Var& index, const Dim& length) {
  if (!IsInteger(index.dtype()))
    return index.builder().Fail(Text("the indices are ", index.type(), ", expected integers"));
  const Var whole = Cast(index, DType::kInt64);
  const Var from_end = whole + DimValue(index.builder(), length);
  const Var negative = whole < 0;
  return Where(negative & (from_end >= 0), from_end, whole);
}

Var FoldedIndex(const Var& position, const Dim& length, Beyond beyond) {
  const auto value = [&](const Dim& size) { return DimValue(position.builder(), size); };
  if (beyond == Beyond::kEdge) return Minimum(Maximum(position, 0), value(length - 1));
  const Dim there_and_back = beyond == Beyond::kReflect ? 2 * length - 2 : 2 * length;
  const Var period = value(beyond == Beyond::kWrap ? length : there_and_back);
  const Var phase = Remainder(Remainder(position, period) + period, period);
  if (beyond == Beyond::kWrap) return phase;
  return Minimum(phase, period - phase - (beyond == Beyond::kSymmetric ? 1 : 0));
}

absl::StatusOr<DType> TypeAttribute(const NodeUse& use, const std::string& name, DType otherwise) {
  const int64_t number = use.Int(name);
  return number == 0 ? otherwise : ImportedType(number);
}

}  // namespace scull
