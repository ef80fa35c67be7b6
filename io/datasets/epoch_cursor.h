// Works out which rows each batch gets, for the datasets that know their number of rows.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "scull/io/dataset.h"

namespace scull {

class EpochCursor {
 public:
  // A batch is places [begin, end) in the order of one epoch.
  struct Range {
    int64_t epoch = 0;
    int64_t begin = 0;
    int64_t end = 0;
  };

  // `rows` is 1 or more.
  EpochCursor(int64_t rows, const BatchOptions& options, int64_t position)
      : rows_(rows), options_(options), position_(position) {}

  // Moves on by one batch. Gives no value after the last epoch.
  std::optional<Range> Next() {
    const int64_t left = rows_ - position_ % rows_;
    if (options_.drop_remainder && left < options_.batch_size) position_ += left;
    const int64_t epoch = position_ / rows_, begin = position_ % rows_;
    if (options_.epochs && epoch >= *options_.epochs) return std::nullopt;
    const int64_t size = std::min(options_.batch_size, rows_ - begin);
    position_ += size;
    return Range{epoch, begin, begin + size};
  }

  int64_t position() const { return position_; }

 private:
  int64_t rows_;
  BatchOptions options_;
  int64_t position_;
};

}  // namespace scull
