#include "scull/operators/losses/grouped_rows.h"

#include "scull/framework/primitives.h"
#include "scull/operators/options.h"

namespace scull {
namespace {

bool IsOneForEachRow(const Var& values, const Dim& rows) {
  return values.shape() == Shape{rows} || values.shape() == Shape{rows, 1};
}

}  // namespace

GroupedRows CheckedGroupedRows(const Var& scores, const Var& relevance, const Var& groups) {
  Builder builder = scores.builder();
  const Dim rows = scores.rank() == 0 ? Dim(1) : scores.dim(0);
  if (!relevance || !groups) {
    builder.Fail("ranking needs the relevance and the group of each row");
  } else if (!IsOneForEachRow(scores, rows) || !IsOneForEachRow(relevance, rows) ||
             !IsOneForEachRow(groups, rows)) {
    builder.Fail(Text("the scores are ", scores.shape(), ", the relevance is ", relevance.shape(),
                      " and the groups are ", groups.shape(),
                      ", expected one of each for each row"));
  } else {
    CheckOption(builder, IsFloat(scores.dtype()), "the prediction", scores.type(), "floats");
    CheckOption(builder, !IsFloat(groups.dtype()), "the group", groups.type(), "integers");
  }
  if (!builder.status().ok()) {
    const Var failed = builder.Fail(builder.status());
    return {failed, failed, failed};
  }
  const Var given = Reshape(relevance, {rows});
  const Var number = Cast(given, scores.dtype());
  const Var is_finite = IsFinite(number);
  return {Reshape(scores, {rows}),
          Checked(given.dtype() == DType::kBool ? number : given, is_finite & (number >= 0),
                  "relevance {0} is not a finite number, 0 or more", {number}),
          Reshape(groups, {rows})};
}

bool CheckHasGroups(Builder builder, const Var& groups, const char* entry) {
  if (groups) return true;
  builder.Fail(Text(entry, " compares the rows of each group, such as a query's; set data.group ",
                    "to the column that tells the groups apart"));
  return false;
}

}  // namespace scull
