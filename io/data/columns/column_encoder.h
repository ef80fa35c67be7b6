// A ColumnEncoder turns the cells of one fitted column into its fields of a batch. The Encoder
// (preprocessing.h) has one for each feature and each label.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "scull/io/data/preprocessing.h"
#include "scull/io/data/rows/column_reader.h"
#include "scull/io/data/text/tokenizer.h"

namespace scull {

// The rows of one batch, and how to treat them.
struct EncodingJob {
  std::span<const RowView> rows;
  FileSystem& files;
  // Set if images are augmented. With a row's index it keys the random choices.
  std::optional<uint64_t> augment_seed;
  int threads = 0;
};

// Reads a cell of a number or date column; NaN if it is missing.
absl::StatusOr<double> NumberIn(const RowView& row, size_t cell, ColumnType type);
// The contents of the image file that a cell names.
absl::StatusOr<std::string> ReadImageBytes(const RowView& row, size_t cell, FileSystem& files);
// Decodes and scales the images that this cell of each row names, as uint8[rows, channels, height,
// width]. The error is that of the first bad row.
absl::StatusOr<Tensor> EncodeImages(const EncodingJob& job, size_t cell,
                                    const ImageOptions& options);

// Immutable and thread-safe.
class ColumnEncoder {
 public:
  // Refuses settings that are out of range.
  static absl::StatusOr<ColumnEncoder> Create(const Column& column, bool is_label);

  const Column& column() const { return column_; }
  bool is_label() const { return is_label_; }
  // Whether it shares kNumbersField, which the caller then fills.
  bool is_among_numbers() const { return !is_label_ && IsNumeric(column_.type); }
  bool is_text() const {
    return column_.type == ColumnType::kWords || column_.type == ColumnType::kWordPieces;
  }
  std::vector<Field> Fields() const;
  // The place of a category or a word in the vocabulary; -1 if it is not there.
  int64_t Find(const std::string& category) const;
  // Whether Encode drops the end of this text.
  bool Cuts(std::string_view text) const;

  // What Encode would refuse in that cell, without opening any image.
  absl::Status Check(const RowView& row, size_t cell) const;
  // Adds its fields, from that cell of each row.
  absl::Status Encode(const EncodingJob& job, size_t cell, TensorMap& tensors) const;

 private:
  ColumnEncoder(Column column, bool is_label) : column_(std::move(column)), is_label_(is_label) {}

  // The int64 that stands for a category, a hashed value or a label's class.
  absl::StatusOr<int64_t> IdOf(const RowView& row, size_t cell) const;
  absl::Status EncodeWordPieces(const EncodingJob& job, size_t cell, TensorMap& tensors) const;

  Column column_;
  bool is_label_;
  std::unordered_map<std::string, int64_t> places_;  // Of each entry in the vocabulary.
  // By lower case, for data that spells TRUE where training had true; -1 if that is not unique.
  std::unordered_map<std::string, int64_t> folded_places_;
  std::optional<BertTokenizer> tokenizer_;
};

}  // namespace scull
