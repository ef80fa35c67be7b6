// CheckModel finds the first op of a model whose result on a device departs from the CPU's. If
// every op is right by itself, it then judges the whole run.
#pragma once

#include <optional>
#include <string>

#include "scull/tools/conform/judge.h"

namespace scull {

struct ModelVerdict {
  int64_t ops = 0;          // Judged so far.
  int64_t ops_on_chip = 0;  // Of which the chip ran any part.
  double largest_error = 0;

  // The first wrong op, if there is one.
  std::optional<OpDesc> op;
  std::string operands;
  // The verdict on that op or, if every op is right, on the whole run.
  Verdict verdict;
  // Whether a wrong whole run is right with fusion off.
  bool is_right_unfused = false;
};

// Each op gets the CPU's own operands, so no error passes from one op to the next. `run` holds the
// model's feeds and state.
absl::StatusOr<ModelVerdict> CheckModel(const ExecutorOptions& options, Trial run);

}  // namespace scull
