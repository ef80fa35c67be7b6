#include "scull/estimator/metrics/judged.h"

#include <algorithm>

#include "scull/framework/primitives.h"
#include "scull/operators/tensor/indexing.h"
#include "scull/operators/tensor/reductions.h"

namespace scull {

Var Judged::Predicted() const { return ArgMax(scores, {.axis = 1}); }

Var Judged::LabelsOrNegative() const { return Where(is_counted, wanted, -1); }

Var Judged::Tally(const Var& index, const Dim& length, const Var& when) const {
  return ScatterAlong(Cast(is_counted & when, DType::kInt64), index, 0, length);
}

Vars Judged::ClassTallies() const {
  const Var predicted = Predicted();
  return {Tally(wanted, classes, Equal(predicted, wanted)), Tally(predicted, classes, is_counted),
          Tally(wanted, classes, is_counted)};
}

Metric Judged::ShareOf(const Var& right) const {
  return Ratio(ReduceSum(Cast(is_counted & right, DType::kInt64)),
               ReduceSum(Cast(is_counted, DType::kInt64)), Direction::kHigherIsBetter);
}

Judged Judge(const Var& scores, const Var& labels, int64_t axis, int64_t ignore_index) {
  Builder builder = scores.builder();
  const Dim classes = scores.dim(axis);
  CheckOption(builder, classes != 1, "the number of classes", classes, "2 or more");
  if (!builder.status().ok()) return {scores, scores, scores, classes};
  Ints order = AxisRange(0, scores.rank());
  const auto at = order.begin() + (axis < 0 ? axis + scores.rank() : axis);
  std::rotate(at, at + 1, order.end());
  const Var last = Transpose(scores, order);

  const Shape rows(last.shape().begin(), last.shape().end() - (last.ok() ? 1 : 0));
  Shape column = rows;
  column.emplace_back(1);
  Var wanted;
  if (IsFloat(labels.dtype()) && labels.shape() == scores.shape()) {
    wanted = ArgMax(labels, {.axis = axis});
  } else if (labels.shape() == rows || labels.shape() == column) {
    wanted = CheckedIndex(Reshape(labels, rows), classes, "label", ignore_index);
  } else {
    wanted = builder.Fail(Text("the scores are ", scores.shape(), " but the labels are ",
                               labels.shape(), ", expected ", rows));
  }
  wanted = Reshape(wanted, {Product(rows)});
  const Var is_counted = NotEqual(wanted, ignore_index);
  return {Reshape(last, {Product(rows), classes}), Where(is_counted, wanted, 0), is_counted,
          classes, rows};
}

}  // namespace scull
