#include "scull/estimator/identity/first_rows.h"

#include <sstream>

namespace scull {

FirstRows FirstRows::Parse(const std::string& text) {
  FirstRows first;
  uint64_t checksum = 0;
  if (!(std::istringstream(text) >> first.rows_ >> checksum)) return {};
  first.checksum_ = RunningChecksum(checksum);
  return first;
}

absl::StatusOr<FirstRows> FirstRows::Read(const Dataset& data, BatchOptions options, int64_t rows) {
  options.epochs = 1;
  options.prefetch = false;
  options.part = {};
  FirstRows first;
  SCULL_ASSIGN_OR_RETURN(const auto batches, data.Open(options));
  while (first.rows_ < std::min(rows, kMostRows)) {
    SCULL_ASSIGN_OR_RETURN(const std::optional<Batch> batch, batches->Next());
    if (!batch) break;
    first.Offer(*batch, first.rows_);
  }
  return first;
}

void FirstRows::Offer(const Batch& batch, int64_t start) {
  if (start != rows_ || rows_ >= kMostRows || batch.epoch > 0 || batch.whole_size > 0) return;
  for (const auto& [name, tensor] : batch.tensors) {
    checksum_.Add(Text(name, " ", tensor.dtype(), tensor.dims()));
    checksum_.AddElements(tensor);
  }
  rows_ = batch.position;
}

}  // namespace scull
