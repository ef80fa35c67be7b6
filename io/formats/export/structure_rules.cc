// These rules export the ops that make, move and pick elements.
#include <algorithm>
#include <array>
#include <limits>

#include "scull/framework/primitives/window.h"
#include "scull/io/formats/export/exporter.h"

namespace scull::exporting {
namespace {

int AxisOf(const OpUse& op) {
  return *ResolveAxis(op.attrs().Int("axis"), op.result().shape.size());
}

// `size` on `axis`, and 1 elsewhere.
Shape Along(size_t rank, int axis, const Dim& size) {
  Shape shape(rank, 1);
  shape[axis] = size;
  return shape;
}

Vars Unchanged(const OpUse& op) { return {op.x()}; }

Vars ExportIota(const OpUse& op) {
  const Shape& shape = op.result().shape;
  const Dim& size = shape[AxisOf(op)];
  const Var range =
      op.Emit("Range", {DType::kInt64, {size}}, {op.Size(0), op.Size(size), op.Size(1)});
  return {BroadcastTo(Reshape(range, Along(shape.size(), AxisOf(op), size)), shape)};
}

// In ONNX's target, 0 copies the input's size and -1 takes what is left. Both together would be
// ambiguous for a batch with no rows.
Vars ExportReshape(const OpUse& op) {
  const Shape from = op.x().shape();
  const Shape& to = op.result().shape;
  if (Product(to) == 0) return {op.Zeros(op.result())};
  Shape copying = to, inferring = to;
  for (size_t i = 0; i < to.size(); ++i) {
    if (to[i].is_constant()) continue;
    inferring[i] = -1;
    if (i < from.size() && from[i] == to[i]) copying[i] = 0;
  }
  if (IsConstant(copying)) return {op.As("Reshape", {op.x(), op.Sizes(copying)})};
  if (std::ranges::count(inferring, Dim(-1)) == 1) {
    return {op.As("Reshape", {op.x(), op.Sizes(inferring)})};
  }
  return {op.As("Reshape", {op.x(), op.Sizes(to)},
                op.opset() >= 14 ? Attrs{{"allowzero", 1}} : Attrs{})};
}

Vars ExportTranspose(const OpUse& op) {
  const Ints& order = op.attrs().IntList("order");
  if (std::ranges::is_sorted(order)) return {op.x()};
  return {op.As("Transpose", {op.x()}, {{"perm", order}})};
}

Vars ExportBroadcast(const OpUse& op) {
  Shape sizes = op.result().shape;
  for (int i = 1; i <= op.x().rank(); ++i) {
    if (op.x().dim(-i) == sizes.end()[-i]) sizes.end()[-i] = 1;
  }
  return {op.As("Expand", {op.x(), op.Sizes(sizes)})};
}

// ONNX counts a negative position from the end, and clamps one that is past an end.
Vars ExportSlice(const OpUse& op) {
  constexpr int64_t kFar = std::numeric_limits<int64_t>::max();
  const int64_t axis = AxisOf(op), step = op.attrs().Int("step");
  const Dim length = op.x().dim(axis), count = op.result().shape[axis];
  if (count == 0) return {op.Zeros(op.result())};
  const auto is_negative = [](const Dim& at) { return at.is_constant() && at.value() < 0; };
  const auto position = [&](const Dim& at) {
    return !at.is_constant() && is_negative(at - length) ? at - length : at;
  };
  const Dim start = op.attrs().ShapeOf("range")[0], past = start + count * step;
  const Dim forward_end = is_negative(length - 1 - past) ? kFar : position(past);
  const Dim backward_end = is_negative(past) ? -kFar : past - length;
  const Dim end = step > 0 ? forward_end : backward_end;
  return {op.As("Slice", {op.x(), op.Sizes({position(start)}), op.Sizes({end}), op.List({axis}),
                          op.List({step})})};
}

Vars ExportSplit(const OpUse& op) {
  return op.exporter().Emit("Split", op.output_types(),
                            {op.x(), op.Sizes(op.attrs().ShapeOf("sizes"))},
                            {{"axis", AxisOf(op)}});
}

// Whether `ok`, a conjunction, has a term of this type whose operands `matches` accepts.
template <typename Predicate>
bool HasTerm(const Var& ok, const char* type, const Predicate& matches, int depth = 3) {
  if (const Vars term = ok.builder().InputsOf(ok, type); !term.empty()) return matches(term);
  return depth > 0 && std::ranges::any_of(ok.builder().InputsOf(ok, "and"), [&](const Var& part) {
           return HasTerm(part, type, matches, depth - 1);
         });
}

// Whether every element is known to be in [0, length).
bool IsInRange(Var index, const Dim& length) {
  const Builder builder = index.builder();
  // A view holds only elements of its input.
  const std::array views = {"reshape", "transpose", "broadcast", "slice"};
  for (;;) {
    const auto view = std::ranges::find_if(
        views, [&](const char* type) { return ProducerOf(index, type) != nullptr; });
    if (view == views.end()) break;
    index = builder.InputsOf(index, *view)[0];
  }
  if (const Node* sort = ProducerOf(index, "argsort")) {
    return index.dim(sort->op.attrs.Int("axis")) == length;
  }
  if (const std::optional<Tensor> known = KnownValue(index)) {
    return length.is_constant() && std::ranges::all_of(known->data<int64_t>(), [&](int64_t at) {
             return at >= 0 && at < length.value();
           });
  }
  const Vars check = builder.InputsOf(index, "check");
  const auto is_floor = [&](const Vars& sides) {
    return KnownNumber(sides[0]) == 0 && sides[1].name() == check[0].name();
  };
  const auto is_ceiling = [&](const Vars& sides) {
    const Node* limit = ProducerOf(sides[1], "dim");
    return sides[0].name() == check[0].name() && limit != nullptr &&
           limit->op.attrs.ShapeOf("size")[0] == length;
  };
  return !check.empty() && HasTerm(check[1], "less_equal", is_floor) &&
         HasTerm(check[1], "less", is_ceiling);
}

Var Inside(const OpUse& op, const Var& index, const Dim& length) {
  const Var from_zero = index >= 0;
  return from_zero & (index < op.Size(length));
}

Vars ExportGather(const OpUse& op) {
  const int axis = AxisOf(op);
  const Dim length = op.x().dim(axis), count = op.result().shape[axis];
  if (length == 0) return {op.Zeros(op.result())};
  const auto pick = [&](const Var& index) {
    if (index.shape() == Along(index.rank(), axis, count)) {
      return op.As("Gather", {op.x(), Reshape(index, {count})}, {{"axis", axis}});
    }
    return op.As("GatherElements", {op.x(), BroadcastTo(index, op.result().shape)},
                 {{"axis", axis}});
  };
  if (IsInRange(op.x(1), length)) return {pick(op.x(1))};
  const Var inside = Inside(op, op.x(1), length);
  return {Where(inside, pick(Where(inside, op.x(1), 0)), 0)};
}

Vars ExportScatter(const OpUse& op) {
  const Var values = op.x(0), index = op.x(1);
  const int axis = AxisOf(op);
  const Dim length = op.result().shape[axis];
  if (op.opset() < 16) {  // No scatter adds yet, so each value is compared with each place.
    const Var places = Iota(op.builder(), Along(values.rank() + 1, axis + 1, length), axis + 1);
    const Var hits = Equal(Unsqueeze(index, axis + 1), places);
    return {ReduceSum(Where(hits, Unsqueeze(values, axis + 1), 0), {axis})};
  }
  Type longer = op.result();  // The extra place takes what is out of range.
  longer.shape[axis] = length + 1;
  const Var inside = Inside(op, index, length);
  const Var places = BroadcastTo(Where(inside, index, op.Size(length)), values.shape());
  const Var sums = op.Emit("ScatterElements", longer, {op.Zeros(longer), places, values},
                           {{"axis", axis}, {"reduction", "add"}});
  return {Slice(sums, axis, 0, length)};
}

// [1, 1, taps * outputs]: the pixel that each tap of each window reads, or -1 in the padding.
Var PixelsRead(const OpUse& op, const Shape& image) {
  const auto window = *ResolveWindow(image, op.attrs().IntList("kernel"), op.attrs());
  const int rank = static_cast<int>(window.size());
  Var pixel = op.Size(0), inside = op.builder().Scalar(1, DType::kBool);
  for (int i = 0; i < rank; ++i) {
    const WindowDim& axis = window[i];
    const auto steps = [&](int along, const Dim& count, int64_t step) {
      return Iota(op.builder(), Along(2 * window.size(), along, count), along) * step;
    };
    Var at = steps(i, axis.kernel, axis.dilation);
    at = at + steps(rank + i, axis.output, axis.stride);
    at = at - op.Size(axis.pad_before);
    inside = inside & Inside(op, at, axis.input);
    pixel = pixel * op.Size(axis.input) + at;
  }
  return Reshape(Where(inside, pixel, -1), {1, 1, Product(pixel.shape())});
}

Dim PlaneSize(const Shape& shape) { return Product({shape.begin() + 2, shape.end()}); }
Var AsPlanes(const Var& x) { return Reshape(x, {x.dim(0), x.dim(1), PlaneSize(x.shape())}); }

Vars ExportUnfold(const OpUse& op) {
  const Var pixels = PixelsRead(op, op.x().shape());
  Var taps = GatherAlong(AsPlanes(op.x()), pixels, 2);
  if (const double fill = op.attrs().Float("fill"); fill != 0) {
    const Var padding = Cast(op.builder().Scalar(fill, DType::kFloat64), taps.dtype());
    taps = Where(pixels >= 0, taps, padding);
  }
  return {Reshape(taps, op.result().shape)};
}

Vars ExportFold(const OpUse& op) {
  const Shape& image = op.result().shape;
  const Var pixels = PixelsRead(op, image);
  return {Reshape(ScatterAlong(AsPlanes(op.x()), pixels, 2, PlaneSize(image)), image)};
}

}  // namespace

Rules StructureRules() {
  using enum Takes;
  return {
      {"constant",
       {kAll, [](const OpUse& op) -> Vars { return {op.As("Constant", {}, op.attrs())}; }}},
      {"dim",
       {kAll, [](const OpUse& op) -> Vars { return {op.Size(op.attrs().ShapeOf("size")[0])}; }}},
      {"iota", {kAll, ExportIota}},
      {"identity", {kAll, Unchanged}},
      {"stop_gradient", {kAll, Unchanged}},
      {"check", {kAll, Unchanged}},
      {"reshape", {kAll, ExportReshape}},
      {"transpose", {kAll, ExportTranspose}},
      {"broadcast", {kAll, ExportBroadcast}},
      {"slice", {kAll, ExportSlice}},
      {"concat",
       {kAll, [](const OpUse& op) -> Vars { return {op.As("Concat", op.inputs(), op.attrs())}; }}},
      {"split", {kAll, ExportSplit}},
      {"gather", {kAll, ExportGather}},
      {"scatter", {kWide, ExportScatter}},
      {"unfold", {kAll, ExportUnfold}},
      {"fold", {kAll, ExportFold}},
  };
}

}  // namespace scull::exporting
