// These are the records of the ops that make, pass on or move elements without arithmetic.
#include <cmath>

#include "scull/tools/conform/op_record.h"

namespace scull {
namespace {

using enum DType;

Arrays First(const Arrays& x, const Attrs&) { return {x[0]}; }

Arrays Reshape(const Arrays& x, const Attrs& attrs) {
  Array y = x[0];
  y.dims = ToInts(attrs.ShapeOf("shape"));
  return {y};
}

Arrays Transpose(const Arrays& x, const Attrs& attrs) {
  const auto permuted = [&](const Ints& index) {
    Ints result;
    for (const int64_t axis : attrs.IntList("order")) result.push_back(index[axis]);
    return result;
  };
  Array y(x[0].dtype, permuted(x[0].dims));
  ForEachIndex(x[0].dims, [&](const Ints& at) { y[permuted(at)] = x[0][at]; });
  return {y};
}

Arrays Broadcast(const Arrays& x, const Attrs& attrs) {
  return {
      Array(x[0].dtype, ToInts(attrs.ShapeOf("shape")), [&](const Ints& at) { return x[0][at]; })};
}

Arrays Slice(const Arrays& x, const Attrs& attrs) {
  const size_t axis = x[0].Axis(attrs.Int("axis"));
  const Ints range = ToInts(attrs.ShapeOf("range"));
  const int64_t step = attrs.Int("step") == 0 ? 1 : attrs.Int("step");
  return {Array(x[0].dtype, With(x[0].dims, axis, range[1]),
                [&](const Ints& at) { return x[0][With(at, axis, range[0] + step * at[axis])]; })};
}

Arrays Gather(const Arrays& x, const Attrs& attrs) {
  const size_t axis = x[0].Axis(attrs.Int("axis"));
  return {Array(x[0].dtype, With(x[0].dims, axis, x[1].dims[axis]), [&](const Ints& at) {
    const auto from = static_cast<int64_t>(x[1][at]);
    return from < 0 || from >= x[0].dims[axis] ? 0 : x[0][With(at, axis, from)];
  })};
}

Arrays Scatter(const Arrays& x, const Attrs& attrs) {
  const size_t axis = x[0].Axis(attrs.Int("axis"));
  Array y(x[0].dtype, With(x[0].dims, axis, attrs.ShapeOf("length")[0].value()));
  ForEachIndex(x[0].dims, [&](const Ints& at) {
    const auto to = static_cast<int64_t>(x[1][at]);
    if (to >= 0 && to < y.dims[axis]) y[With(at, axis, to)] += x[0][at];
  });
  return {y};
}

Arrays Constant(const Arrays&, const Attrs& attrs) {
  const Tensor& value = attrs.TensorOf("value");
  int64_t next = 0;
  return {Array(value.dtype(), value.dims(), [&](const Ints&) { return value.At(next++); })};
}

Arrays Iota(const Arrays&, const Attrs& attrs) {
  Array y(kInt64, ToInts(attrs.ShapeOf("shape")));
  const size_t axis = y.Axis(attrs.Int("axis"));
  ForEachIndex(y.dims, [&](const Ints& at) { y[at] = static_cast<double>(at[axis]); });
  return {y};
}

Arrays Size(const Arrays&, const Attrs& attrs) {
  return {Array(kInt64, {}, static_cast<double>(attrs.ShapeOf("size")[0].value()))};
}

Arrays Assign(const Arrays& x, const Attrs&) {
  return {x.size() == 1 || x[1].values[0] != 0 ? x[0] : Array(x[0].dtype, x[0].dims)};
}

OpInput Flags(const Shape& shape, double value) { return {shape, 0, 0, kBool, {value}}; }

}  // namespace

std::vector<OpRecord> ViewRecords() {
  return {
      {"identity", kAll, kDifferentiable, First, {{{In({"n", 5})}}}},
      {"all_reduce", kFloats, kDifferentiable, First, {{{In({3, 5})}}}},
      {"stop_gradient", kAll, kStopsGradient, First, {{{In({"n", 5})}}}},
      {"reshape",
       kAll,
       kDifferentiable,
       Reshape,
       {{{In({"n", 4, 3})}, {{"shape", Shape{"n", 2, 6}}}},
        {{In({1, 1})}, {{"shape", Shape{}}}},
        {{In({"n", 2, 3})}, {{"shape", Shape{"2 * n", 3}}}}}},
      {"transpose",
       kAll,
       kDifferentiable,
       Transpose,
       {{{In({"n", 19})}, {{"order", Ints{1, 0}}}},
        {{In({"n", 2, 4, 5})}, {{"order", Ints{2, 0, 3, 1}}}}}},
      {"broadcast",
       kAll,
       kDifferentiable,
       Broadcast,
       {{{In({})}, {{"shape", Shape{"n", 2}}}}, {{In({4, 1})}, {{"shape", Shape{"n", 4, 5}}}}}},
      {"slice",
       kAll,
       kDifferentiable,
       Slice,
       {{{In({"n", 7, 2})}, {{"axis", 1}, {"range", Shape{2, 1}}}},
        {{In({"n", 4})}, {{"axis", 0}, {"range", Shape{"n - 1", "n"}}, {"step", -1}}},
        {{In({"n", 4})}, {{"axis", 1}, {"range", Shape{4, 0}}}},
        {{In({"n", 9})}, {{"axis", -1}, {"range", Shape{1, 3}}, {"step", 3}}}}},
      {"gather",
       kAll,
       kDifferentiable,
       Gather,
       {{{In({5, 4}), Int64s({"n", 1}, 0, 5)}, {{"axis", 0}}},
        {{In({"n", 4, 2}), Int64s({"n", 7, 2}, -2, 6)}, {{"axis", -2}}}}},
      {"scatter",
       kNumbers,
       kDifferentiable,
       Scatter,
       {{{In({"n", 4}), Int64s({"n", 1}, 0, 2)}, {{"axis", 0}, {"length", Shape{5}}}},
        {{In({"n", 7, 2}), Int64s({"n", 7, 2}, -2, 6)}, {{"axis", -2}, {"length", Shape{4}}}}}},
      {"constant",
       kAll,
       kNoGradient,
       Constant,
       {{{}, {{"value", *Tensor::FromValues<float>({2, 2}, {0.1F, -3, INFINITY, NAN})}}},
        {{}, {{"value", Tensor::Scalar(0.1)}}},
        {{}, {{"value", Tensor::Scalar(true)}}},
        {{}, {{"value", *Tensor::FromValues<int16_t>({3}, {-300, 0, 7})}}}}},
      {"iota",
       kAll,
       kNoGradient,
       Iota,
       {{{}, {{"shape", Shape{"n", 2}}, {"axis", 0}}},
        {{}, {{"shape", Shape{"n", 37, 2}}, {"axis", -2}}}}},
      {"dim", kAll, kNoGradient, Size, {{{}, {{"size", Shape{"(3 * n + 1) / 2"}}}}}},
      {.type = "check",
       .takes = kAll,
       .derivative = kDifferentiable,
       .reference = First,
       .cases = {{{In({"n", 5}), Flags({}, 1)}, {{"message", "no"}}},
                 {{In({"n", 5}), Flags({"n"}, 1), In({"n"}), Int64s({}, 0, 9)},
                  {{"message", "{0} \"{1}\"\n"}}}},
       .checks_values = true},
      {"assign",
       kAll,
       kNoGradient,
       Assign,
       {{{In({3, 5})}}, {{In({3, 5}), Flags({}, 0)}}, {{In({3, 5}), Flags({}, 1)}}}},
  };
}

}  // namespace scull
