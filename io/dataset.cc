#include "scull/io/dataset.h"

#include "absl/strings/ascii.h"
#include "scull/io/prefetch.h"

namespace scull {

std::string Field::LengthName() const {
  if (!length_name.empty()) return length_name;
  std::string symbol = "length_";
  for (const char c : name)
    symbol += absl::ascii_isalnum(c) ? std::string(1, c) : Text("_", c & 0xFF);
  return symbol;
}

absl::StatusOr<std::unique_ptr<BatchIterator>> Dataset::Open(const BatchOptions& options,
                                                             int64_t position) const {
  constexpr int64_t kMaxPosition = int64_t{1} << 62;  // Leaves room to count on.
  if (options.batch_size < 1) {
    return InvalidArgument("batch_size is ", options.batch_size, "; expected 1 or more");
  }
  if (options.epochs.value_or(0) < 0) {
    return InvalidArgument("epochs is ", *options.epochs, "; expected 0 or more");
  }
  if (position < 0 || position > kMaxPosition) {
    return InvalidArgument("the dataset position is ", position, "; expected 0 to ", kMaxPosition);
  }
  if (const auto rows = row_count(); options.drop_remainder && rows && *rows < options.batch_size) {
    return InvalidArgument("drop_remainder leaves nothing: the data has ", *rows,
                           " rows and batch_size is ", options.batch_size);
  }
  SCULL_ASSIGN_OR_RETURN(auto batches, OpenAt(options, position));
  if (options.prefetch) return Prefetch(std::move(batches));
  return batches;
}

}  // namespace scull
