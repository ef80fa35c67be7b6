// A ColumnEncoder turns the cells of one fitted column into its fields of a batch. The Encoder
// (preprocessing.h) has one for each feature and each label, which their ColumnKinds make.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "scull/io/data/preprocessing.h"
#include "scull/io/data/rows/column_reader.h"

namespace scull {

// The rows of one batch, and how to treat them.
struct EncodingJob {
  std::span<const RowView> rows;
  FileSystem& files;
  // Set if images are augmented. With a row's index it keys the random choices.
  std::optional<uint64_t> augment_seed;
  int threads = 0;
  // All but the first field of each column that has been encoded. Features come before labels.
  TensorMap earlier;
};

// What the model gets of a cell.
enum class CellState : uint8_t {
  kKnown,
  kEmpty,
  kUnknown,  // Training never saw it.
  kCut,      // Only its start is used.
};

// Immutable and thread-safe.
class ColumnEncoder {
 public:
  explicit ColumnEncoder(const Column& column) : column_(column) {}
  virtual ~ColumnEncoder() = default;

  const Column& column() const { return column_; }

  // Columns may share a field whose rows have one axis. Each then gives its own part of that.
  virtual std::vector<Field> Fields() const = 0;
  // A tensor for each of Fields(), from that cell of each row. The cells of its partners follow
  // that one, here and in the methods below.
  virtual absl::StatusOr<std::vector<Tensor>> Encode(const EncodingJob& job, size_t cell) const = 0;
  // Refuses what Encode would refuse in that cell, but opens no file.
  virtual absl::StatusOr<CellState> Check(const RowView& row, size_t cell) const = 0;

  // Whether Check may say kCut.
  virtual bool may_cut() const { return false; }
  // Whether a row may be encoded once and kept, whatever its batch and its epoch.
  virtual bool can_be_kept() const { return true; }
  // The column of `data` that it reads.
  virtual std::string SourceColumn(const RawData& /*data*/) const { return column_.name; }
  // The columns that it reads with that one.
  virtual std::vector<std::string> Partners() const { return column_.partners; }
  // The encoder to use for `data` in place of this one; null if this one will do.
  virtual absl::StatusOr<std::unique_ptr<ColumnEncoder>> For(const RawData& /*data*/,
                                                             DataUse) const {
    return nullptr;
  }
  // What stands for the cell in a checksum of the data. Checkpoints store that checksum, so this
  // must not change between releases.
  virtual absl::StatusOr<std::string> Content(const RowView& row, size_t cell, FileSystem&) const {
    return std::string(Trimmed(row.cells[cell]));
  }

 private:
  const Column& column_;
};

// For the settings of a stored column.
inline absl::Status CheckRange(const char* name, int64_t value, int64_t least, int64_t most) {
  if (value >= least && value <= most) return {};
  return InvalidArgument(name, " is ", value, ", expected ", least, " to ", most);
}

// What Encode returns for a column with one field.
template <typename T>
absl::StatusOr<std::vector<Tensor>> OneTensor(Ints dims, const std::vector<T>& values) {
  SCULL_ASSIGN_OR_RETURN(Tensor tensor, Tensor::FromValues(std::move(dims), values));
  return std::vector<Tensor>{std::move(tensor)};
}

}  // namespace scull
