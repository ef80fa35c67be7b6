// Finds the first op of a model whose result on a device departs from the CPU's.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "scull/tools/conform/judge.h"

namespace scull {

struct ModelVerdict {
  int64_t ops = 0;          // Judged so far.
  int64_t ops_on_chip = 0;  // Of which the chip ran any part.
  double largest_error = 0;

  // The first wrong op, if there is one.
  std::optional<OpDesc> op;
  std::string operands;
  // That op's; or, if every op is right, that of the whole run.
  Verdict verdict;
  // Whether a wrong whole run is right with fusion off.
  bool is_right_unfused = false;
};

// Each op gets the CPU's own operands, so no error passes from one op to the next. `run` holds the
// model's feeds and state.
absl::StatusOr<ModelVerdict> CheckModel(const ExecutorOptions& options, Trial run);

}  // namespace scull
