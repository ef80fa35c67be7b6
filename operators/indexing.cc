#include "scull/operators/indexing.h"

#include "scull/framework/primitives.h"

namespace scull {

Var CheckedIndex(const Arg& index, const Dim& limit, const std::string& what,
                 std::optional<int64_t> ignored) {
  const Var whole = Cast(index, DType::kInt64);
  const Var end = DimValue(index.builder(), limit);
  Var ok = whole >= 0;
  ok = ok & (whole < end);
  if (ignored) ok = ok | Equal(whole, *ignored);
  if (IsFloat(index.dtype())) ok = ok & Equal(Floor(index), index);
  return Checked(whole, ok, what + " {0} is not a whole number in the range [0, {1})",
                 {index, end});
}

Var Gather(const Arg& x, const Arg& index, const GatherOptions& options) {
  const absl::StatusOr<int> axis = ResolveAxis(options.axis, x.rank());
  if (!axis.ok()) return x.builder().Fail(axis.status());
  Shape along(x.rank(), 1);
  along[*axis] = Product(index.shape());
  const Var list = Reshape(CheckedIndex(index, x.dim(*axis), "index"), along);
  Shape shape = x.shape();
  shape.insert(shape.erase(shape.begin() + *axis), index.shape().begin(), index.shape().end());
  return Reshape(GatherAlong(x, list, *axis), shape);
}

}  // namespace scull
