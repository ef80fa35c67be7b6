// An InMemoryDataset holds each field as one tensor, with the rows along its first axis. It is the
// dataset for tensor files and for arrays that the caller already has.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "scull/framework/file_system.h"
#include "scull/io/dataset.h"

namespace scull {

class InMemoryDataset;

struct DatasetSplit {
  std::shared_ptr<InMemoryDataset> train;
  std::shared_ptr<InMemoryDataset> held_out;
};

class InMemoryDataset final : public Dataset {
 public:
  // Each tensor is a field, and all have the same first size, of at least 1. Copies no data, so
  // the memory of a Tensor::Borrow must outlive the dataset, its iterators and their batches.
  static absl::StatusOr<std::shared_ptr<InMemoryDataset>> FromTensors(TensorMap tensors);
  // Each tensor that ReadTensors finds in the file is a field.
  static absl::StatusOr<std::shared_ptr<InMemoryDataset>> FromFile(
      const std::string& path, FileSystem& files = FileSystem::Default());
  // Joins the rows of several files, in order. All must have the same fields.
  static absl::StatusOr<std::shared_ptr<InMemoryDataset>> FromShards(
      const std::vector<std::string>& paths, FileSystem& files = FileSystem::Default());
  // Reads each field from a file of its own, by ReadTensor.
  static absl::StatusOr<std::shared_ptr<InMemoryDataset>> FromFiles(
      const std::map<std::string, std::string>& path_of_field,
      FileSystem& files = FileSystem::Default());

  // Sorted by name.
  const std::vector<Field>& fields() const override { return fields_; }
  std::optional<int64_t> row_count() const override { return row_count_; }
  absl::StatusOr<DataFingerprint> Fingerprint() const override;

  // A dataset of these rows, in this order. It shares the data, and Batch::source_rows still counts
  // in the original.
  absl::StatusOr<std::shared_ptr<InMemoryDataset>> Select(Ints rows) const;
  // Holds out `fraction` of the rows, rounded, and chosen by the seed alone. Each part gets at
  // least one row, and keeps the rows' order.
  absl::StatusOr<DatasetSplit> Split(double fraction, uint64_t seed) const;
  // As above, but each class in `class_field` gives its share, and keeps at least one row to train.
  absl::StatusOr<DatasetSplit> Split(double fraction, uint64_t seed,
                                     const std::string& class_field) const;

 private:
  class Iterator;

  InMemoryDataset() = default;

  absl::StatusOr<std::unique_ptr<BatchIterator>> OpenAt(const BatchOptions& options,
                                                        int64_t position) const override;
  int64_t SourceRow(int64_t row) const { return selection_ ? (*selection_)[row] : row; }

  TensorMap tensors_;
  std::vector<Field> fields_;
  int64_t row_count_ = 0;
  // The source row of each row; null when they are the same.
  std::shared_ptr<const Ints> selection_;
};

}  // namespace scull
