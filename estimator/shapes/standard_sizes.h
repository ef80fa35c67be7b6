// The standard sizes are the few row counts and lengths for which plans are compiled. These
// functions choose among them from a call's sizes alone, so results never depend on what is cached.
#pragma once

#include <cstdint>
#include <vector>

namespace scull {

// Requests are joined into calls of up to this many rows. A program that is quick to compile has a
// plan for each count up to it.
inline constexpr int64_t kMostJoinedRows = 128;

// A run has a fixed cost, mostly that of reading the weights. It is about that of this many more
// positions in the same run.
inline constexpr int64_t kPositionsWorthARun = 16;

// The least standard length that holds `length`: a power of two up to 8, a multiple of 8 up to 128,
// and then one of eight steps in each doubling.
int64_t StandardLength(int64_t length);

// The standard row counts of one program at one length.
class RowCounts {
 public:
  // For rows of a fixed size: every count up to `most_exact`, and then four in each doubling.
  static RowCounts ForFixedRows(int64_t most_exact) { return {most_exact, 0, 0}; }
  // For rows of `length` positions: the powers of two that fit in `most_positions`, or else 1.
  static RowCounts ForLength(int64_t length, int64_t most_positions);

  // The row counts of the runs that compute `rows` rows. Only the last may have rows to spare.
  std::vector<int64_t> Pieces(int64_t rows) const;

 private:
  RowCounts(int64_t most_exact, int64_t length, int64_t most_rows)
      : most_exact_(most_exact), length_(length), most_rows_(most_rows) {}

  int64_t most_exact_;
  int64_t length_;  // 0 for rows of a fixed size.
  int64_t most_rows_;
};

}  // namespace scull
