#include "scull/operators/tensor/selection.h"

#include "scull/framework/primitives.h"
#include "scull/operators/families.h"
#include "scull/operators/tensor/layer_inputs.h"

namespace scull {

Var Select(const Arg& condition, const Arg& if_true, const Arg& if_false) {
  return Where(Cast(condition, DType::kBool), if_true, if_false);
}

Var MaskedFill(const Arg& x, const Arg& mask, const MaskedFillOptions& options) {
  return Where(BroadcastTo(Cast(mask, DType::kBool), x.shape()), options.value, x);
}

Var IndexFill(const Arg& x, const IndexFillOptions& options) {
  Builder builder = x.builder();
  const Dim length = x.dim(options.axis);
  CheckOption(builder, !options.indices.empty(), "indices", options.indices, "at least one");
  for (const int64_t index : options.indices) {
    CheckOption(builder,
                !length.is_constant() || (index >= -length.value() && index < length.value()),
                "an index", index, Text("a position on an axis of size ", length));
  }
  const Var given = ListConstant(builder, options.indices, DType::kInt64);
  const Var end = DimValue(builder, length);
  const Var from_end = given + end;
  const Var index = Where(given < 0, from_end, given);
  const Var not_before = index >= 0;
  const Var all_inside = ReduceMin(not_before & (index < end));
  const Var ones = Checked(FullLike(index, 1), all_inside,
                           Text("indices ", options.indices, " leave an axis of size {0}"), {end});
  const Var listed = ScatterAlong(ones, index, 0, length) > 0;
  return Where(Reshape(listed, OnlyAlong(x, options.axis, length)), options.value, x);
}

void AddSelection(Catalogue& catalogue) {
  catalogue.AddLayer("select", "The second input where the first is true, and else the third.",
                     Select);
  catalogue.AddLayer<MaskedFillOptions>(
      "masked_fill", "The first input, with a constant where the second is true.", MaskedFill);
  catalogue.AddLayer<IndexFillOptions>("index_fill", "Sets listed positions to a constant.",
                                       IndexFill);
}

}  // namespace scull
