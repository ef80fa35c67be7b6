// AddColumnTotals plans work that goes down the columns of a matrix and keeps a few floats for
// each, such as sums or moments. The rows are shared among many items, whose totals are then merged
// in a fixed order.
#pragma once

#include <functional>
#include <string>

#include "scull/executor/gpu/codegen/plan.h"

namespace scull::gpu {

struct ColumnTotals {
  std::string name;
  int64_t rows, width;
  int64_t run;    // It divides the width.
  int count = 1;  // Of the floats for each column, at most 3. They start as 0.
  // Declares what `for_each_row` uses. Its code has `column`, where the item's run starts, and
  // `first_row`, and runs only in items that have a row.
  std::function<void(Kernel&)> start;
  // Updates the Floats `totals[k]` from `row`, in which the run starts at the element `at`.
  std::string for_each_row;
  std::string after_rows;
  // Takes one column's floats `other[k]` into `total[k]`.
  std::string merge = "for (int k = 0; k < TOTALS; ++k) total[k] += other[k];";
  // Adds the code that writes the results, from `total[k]` and `column`.
  std::function<void(Kernel&)> finish;
};

void AddColumnTotals(Plan& plan, const ColumnTotals& work);

}  // namespace scull::gpu
