// A Dataset is a sequence of rows, each with the same named fields, which a run reads in batches.
//
// A dataset never changes. Open gives an iterator over its batches, epoch after epoch, and each
// batch carries a position: a count of the rows consumed. Opening the dataset at that position goes
// on with the next row, so one number is all that a checkpoint needs to resume the data.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "scull/io/datasets/batch.h"

namespace scull {

// Stands, among a field's sizes, for one that differs from batch to batch.
inline constexpr int64_t kAnyLength = -1;

struct Field {
  std::string name;
  DType dtype = DType::kFloat32;
  // The shape of one row, without the batch axis.
  Ints row_dims;
  // The symbol that a program uses for the kAnyLength axis. Fields that are always equally long
  // should share one.
  std::string length_name;

  bool has_any_length() const { return std::ranges::count(row_dims, kAnyLength) > 0; }
  // `length_name`, or if that is empty a symbol made from the field's name.
  std::string LengthName() const;

  friend bool operator==(const Field&, const Field&) = default;
};

// One of `count` consecutive parts of every batch, as each process of a parallel run reads. If the
// rows do not divide evenly, the earlier parts get one more.
struct BatchPart {
  int index = 0;
  int count = 1;

  // The part is rows [Begin, End) of a batch that has this many.
  int64_t Begin(int64_t rows) const {
    return index * (rows / count) + std::min<int64_t>(index, rows % count);
  }
  int64_t End(int64_t rows) const { return BatchPart{index + 1, count}.Begin(rows); }
};

struct BatchOptions {
  int64_t batch_size = 32;
  // Gives each epoch its own order, which depends on the seed and the epoch alone.
  bool shuffle = false;
  uint64_t seed = 0;
  // The epochs are counted from position 0, wherever reading starts. No value means without end.
  std::optional<int64_t> epochs = 1;
  // Skips an epoch's last rows when they do not fill a batch.
  bool drop_remainder = false;
  // Reads ahead on a background thread. The batches are the same either way.
  bool prefetch = false;
  // Gives only this part of each batch, which may have no rows. Positions count whole batches.
  BatchPart part = {};
};

// What tells a dataset from another, so that a run can refuse to resume on other data.
struct DataFingerprint {
  // A checksum of the content of the rows, and not of their files' names or dates.
  std::string checksum;
  // Whether the checksum covers all that decides the rows. If not, as where your own code makes
  // them, a run also compares the first rows that it trained on.
  bool is_complete = false;
};

// Immutable and thread-safe; its iterators are independent.
class Dataset {
 public:
  virtual ~Dataset() = default;

  virtual const std::vector<Field>& fields() const = 0;
  // The rows in an epoch, if that is known without reading them.
  virtual std::optional<int64_t> row_count() const = 0;
  // May read all of the data once. By default nothing is known.
  virtual absl::StatusOr<DataFingerprint> Fingerprint() const { return DataFingerprint(); }

  // `position` is 0, or a Batch's position from the same data, shuffle and seed.
  absl::StatusOr<std::unique_ptr<BatchIterator>> Open(const BatchOptions& options,
                                                      int64_t position = 0) const;

 protected:
  // Open calls this once it has checked the arguments. Open also does the prefetching, and cuts
  // each batch down to options.part unless the iterator has done so and set Batch::whole_size.
  virtual absl::StatusOr<std::unique_ptr<BatchIterator>> OpenAt(const BatchOptions& options,
                                                                int64_t position) const = 0;
};

using DatasetPtr = std::shared_ptr<const Dataset>;

}  // namespace scull
