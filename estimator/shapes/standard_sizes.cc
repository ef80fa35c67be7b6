#include "scull/estimator/shapes/standard_sizes.h"

#include <algorithm>
#include <bit>

namespace scull {
namespace {

// Rows are added to save a run only while they are at most one in this many.
constexpr int64_t kRowsPerSpareRow = 16;
// A call of more fixed rows takes longer to run than to compile, and is not cut.
constexpr int64_t kMostCutRows = 4096;

int64_t PowerOfTwoWithin(int64_t count) {
  return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(count)));
}

}  // namespace

int64_t StandardLength(int64_t length) {
  constexpr int64_t kStepsInDoubling = 8, kShortStep = 8;
  if (length <= kShortStep)
    return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(length)));
  const int64_t step = std::max(kShortStep, PowerOfTwoWithin(length) / kStepsInDoubling);
  return (length + step - 1) / step * step;
}

RowCounts RowCounts::ForLength(int64_t length, int64_t most_positions) {
  const int64_t fitting = std::clamp<int64_t>(most_positions / length, 1, kMostJoinedRows);
  return {1, length, PowerOfTwoWithin(fitting)};
}

std::vector<int64_t> RowCounts::Pieces(int64_t rows) const {
  constexpr int64_t kStepsInDoubling = 4;
  if (length_ == 0 && rows > kMostCutRows) return {rows};
  std::vector<int64_t> pieces;
  for (int64_t rest = rows; rest > 0; rest -= pieces.back()) {
    if (rest <= most_exact_) {
      pieces.push_back(rest);
    } else if (length_ > 0 && rest >= most_rows_) {
      pieces.push_back(most_rows_);
    } else {
      const int64_t power = PowerOfTwoWithin(rest);
      const int64_t step = length_ > 0 ? power : std::max<int64_t>(power / kStepsInDoubling, 1);
      const int64_t below = rest / step * step;
      const int64_t spare = below + step - rest;
      const int64_t runs_saved = std::popcount(static_cast<uint64_t>(rest)) - 1;
      const bool pays = spare * kRowsPerSpareRow <= rest ||
                        (length_ > 0 && spare * length_ <= runs_saved * kPositionsWorthARun);
      pieces.push_back(rest != below && pays ? below + step : below);
    }
  }
  return pieces;
}

}  // namespace scull
