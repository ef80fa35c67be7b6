#include "scull/io/dataset.h"

#include "absl/strings/ascii.h"
#include "scull/io/datasets/prefetch.h"

namespace scull {

namespace {

// Cuts each batch of its source down to one part.
class PartIterator final : public BatchIterator {
 public:
  PartIterator(std::unique_ptr<BatchIterator> source, BatchPart part)
      : source_(std::move(source)), part_(part) {}

  absl::StatusOr<std::optional<Batch>> Next() override {
    SCULL_ASSIGN_OR_RETURN(std::optional<Batch> batch, source_->Next());
    if (!batch || batch->whole_size > 0) return batch;
    batch->whole_size = batch->size();
    const int64_t begin = part_.Begin(batch->size()), end = part_.End(batch->size());
    const auto cut = [&]<typename T>(std::vector<T>& rows) {
      rows = std::vector<T>(rows.begin() + begin, rows.begin() + end);
    };
    cut(batch->source_rows);
    for (auto& [name, texts] : batch->kept) cut(texts);
    for (auto& [name, tensor] : batch->tensors) {
      SCULL_ASSIGN_OR_RETURN(tensor, tensor.Rows(begin, end));
    }
    return batch;
  }

 private:
  std::unique_ptr<BatchIterator> source_;
  BatchPart part_;
};

}  // namespace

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
  if (options.part.index < 0 || options.part.index >= options.part.count)
    return InvalidArgument("there is no part ", options.part.index, " of ", options.part.count);
  SCULL_ASSIGN_OR_RETURN(auto batches, OpenAt(options, position));
  if (options.part.count > 1)
    batches = std::make_unique<PartIterator>(std::move(batches), options.part);
  if (options.prefetch) return Prefetch(std::move(batches));
  return batches;
}

}  // namespace scull
