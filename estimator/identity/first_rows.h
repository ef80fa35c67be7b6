// FirstRows recognises data that user code makes, by a checksum of the first rows that a run
// trained on.
//
// Such data may be endless, or readable only once, so a new run does not read it for this: it takes
// the checksum of its batches as it trains on them. Only a resumed run reads them again.
#pragma once

#include <cstdint>
#include <string>

#include "scull/io/bytes/running_checksum.h"
#include "scull/io/dataset.h"

namespace scull {

class FirstRows {
 public:
  // The checksum ends with the batch that reaches this many rows, or with the first epoch.
  static constexpr int64_t kMostRows = 16'384;

  // Reads what ToText() wrote. Any other text gives a checksum of no rows.
  static FirstRows Parse(const std::string& text);
  // Reads whole batches from the start, until it has passed `rows` rows.
  static absl::StatusOr<FirstRows> Read(const Dataset& data, BatchOptions options, int64_t rows);

  // Takes the batch if it is a whole one, and starts where the last one that was taken ended.
  void Offer(const Batch& batch, int64_t start);

  int64_t rows() const { return rows_; }
  std::string ToText() const { return Text(rows_, " ", checksum_.value()); }

 private:
  int64_t rows_ = 0;
  RunningChecksum checksum_;
};

}  // namespace scull
