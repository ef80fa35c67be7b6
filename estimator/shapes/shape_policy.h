// A ShapePolicy decides at which shapes one signature's calls run. It joins what the program proves
// about its rows and its length with the standard sizes. docs/reference/shapes.md describes the
// outcome.
#pragma once

#include <mutex>
#include <optional>
#include <vector>

#include "scull/estimator/shapes/free_sizes.h"
#include "scull/estimator/shapes/masked_length.h"

namespace scull {

// Thread-safe. The proofs are made when they are first needed. Sizes are lists of the values of
// FreeSizes::symbols, so the rows come first, and a length that can be padded comes last.
class ShapePolicy {
 public:
  // `run` must outlive the policy. If `is_exact`, nothing is padded or cut. A chip gets larger
  // pieces than the CPU.
  ShapePolicy(const SignatureRun& run, bool is_exact, bool is_for_chip);

  const SignatureRun& run() const { return run_; }
  const FreeSizes& free_sizes() const { return free_sizes_; }
  bool is_exact() const { return is_exact_; }
  // How many plans the cache should have room for, beyond those of odd shapes.
  int plans_to_keep() const;

  bool HasIndependentRows() const { return Proven().has_independent_rows; }
  // The program that takes calls of these sizes padded to a standard length, or null.
  const MaskedLength* MaskedFor(const Ints& sizes) const;
  // `sizes`, with the length at which such a call runs.
  Ints WithStandardLength(Ints sizes) const;
  // The row counts of the runs that compute a call, given the result of WithStandardLength. It
  // needs FreeSizes::has_rows.
  std::vector<int64_t> Pieces(const Ints& sizes, bool is_masked) const;
  // Whether the call is one run of the original program, at its own shape.
  bool RunsAsItIs(const Ints& sizes) const;

 private:
  struct Proofs {
    bool has_independent_rows = false;
    std::optional<MaskedLength> masked;
  };
  const Proofs& Proven() const;
  Proofs Prove() const;
  int64_t MostExactRows() const;

  const SignatureRun& run_;
  const FreeSizes free_sizes_;
  // The number of ops in a plan. It has no value if a chip would unroll a loop along a free size.
  const std::optional<int64_t> op_count_;
  const bool is_exact_;
  const bool is_for_chip_;
  mutable std::once_flag once_;
  mutable Proofs proofs_;
};

}  // namespace scull
