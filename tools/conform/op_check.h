// CheckOp judges an op and its gradient on a device, over its record's cases and its sweeps, and
// gives rows of the table that `scull conform` prints. A sweep that fails is shrunk to the smallest
// sizes that still fail.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "scull/tools/conform/judge.h"
#include "scull/tools/conform/op_record.h"

namespace scull {

struct CaseOutcome {
  DType dtype;  // Of the operands that take each type in turn.
  std::string attributes, operands;
  int64_t elements = 0;  // In all the operands.
  Verdict verdict;
};

struct OpRow {
  std::string op;
  bool gradient = false;
  // "fail", "pass" if some case ran wholly on the chip, or else "fallback".
  std::string result;
  int64_t cases = 0;  // Those of which the chip ran any part.
  double largest_error = 0;
  std::string note;  // What the CPU ran, and why.
  std::optional<CaseOutcome> smallest_failure;
};

// The op's row, and its gradient's if it has one; none if it takes none of `types`.
absl::StatusOr<std::vector<OpRow>> CheckOp(const Judge& judge, const OpRecord& record,
                                           const std::vector<DType>& types);

}  // namespace scull
