#include "scull/io/data/columns/column_encoder.h"

#include <xxhash.h>

#include <algorithm>

#include "scull/io/bytes/errors.h"
#include "scull/io/data/text/unicode.h"

namespace scull {
namespace {

using enum ColumnType;

constexpr int64_t kMostSide = 16384, kMostLength = 1 << 20, kMostBuckets = int64_t{1} << 32;
// Padded lengths are rounded up to a multiple of this, so that few plans are compiled.
constexpr int64_t kLengthStep = 16;

absl::Status CheckRange(const char* name, int64_t value, int64_t least, int64_t most) {
  if (value >= least && value <= most) return {};
  return InvalidArgument(name, " is ", value, ", expected ", least, " to ", most);
}

absl::Status CheckImageOptions(const ImageOptions& image) {
  SCULL_RETURN_IF_ERROR(CheckRange("the height", image.height, 1, kMostSide));
  SCULL_RETURN_IF_ERROR(CheckRange("the width", image.width, 1, kMostSide));
  if (image.channels != 1 && image.channels != 3)
    return InvalidArgument("channels is ", image.channels, ", expected 1 or 3");
  for (const int64_t count : {std::ssize(image.mean), std::ssize(image.deviation)}) {
    if (count == 1 || count == image.channels) continue;
    return InvalidArgument("a mean or deviation has ", count, " values, but channels is ",
                           image.channels);
  }
  if (std::ranges::min(image.deviation) > 0) return {};
  return InvalidArgument("a deviation is ", std::ranges::min(image.deviation),
                         ", expected above 0");
}

absl::Status CheckColumn(const Column& column, bool is_label) {
  if (is_label && column.type != kNumber && column.type != kCategory)
    return InvalidArgument("a label is a number or a category, not ", column.type);
  if (is_label && column.type == kCategory && column.vocabulary.empty())
    return InvalidArgument("the label has no classes");
  if (column.type == kImage) return CheckImageOptions(column.image);
  if (column.type == kHash) return CheckRange("buckets", column.buckets, 1, kMostBuckets);
  if (column.type != kWords && column.type != kWordPieces) return {};
  // A row of word pieces needs room for two special tokens.
  return CheckRange("max_length", column.max_length, column.type == kWords ? 1 : 3, kMostLength);
}

}  // namespace

absl::StatusOr<double> NumberIn(const RowView& row, size_t cell, ColumnType type) {
  if (type == kNumber || IsMissing(row.cells[cell])) return row.Number(cell);
  if (const std::optional<double> days = ParseDate(row.cells[cell])) return *days;
  return Damaged(row.Where(cell), ": ", Quoted(row.cells[cell]), " is not a date like 2024-01-31");
}

absl::StatusOr<ColumnEncoder> ColumnEncoder::Create(const Column& column, bool is_label) {
  const std::string subject = Text("column ", Quoted(column.name));
  SCULL_RETURN_IF_ERROR(WithContext(CheckColumn(column, is_label), subject));
  ColumnEncoder encoder(column, is_label);
  if (column.type == kWordPieces) {
    SCULL_ASSIGN_OR_RETURN(encoder.tokenizer_,
                           WithContext(BertTokenizer::Create(column.vocabulary, column.lowercase,
                                                             column.special_tokens),
                                       subject));
    return encoder;
  }
  for (int64_t i = 0; i < std::ssize(column.vocabulary); ++i) {
    encoder.places_[column.vocabulary[i]] = i;
    if (column.type != kCategory) continue;
    const auto [entry, is_new] = encoder.folded_places_.emplace(Lowercase(column.vocabulary[i]), i);
    if (!is_new) entry->second = -1;
  }
  return encoder;
}

std::vector<Field> ColumnEncoder::Fields() const {
  const Column& c = column_;
  if (c.type == kImage)
    return {{c.field, DType::kUInt8, {c.image.channels, c.image.height, c.image.width}}};
  if (c.type == kWords) return {{c.field, DType::kInt64, {c.max_length}}};
  if (c.type != kWordPieces)
    return {{c.field, IsNumeric(c.type) ? DType::kFloat32 : DType::kInt64}};
  std::vector<Field> fields;
  for (const char* name : {kTokenIdsField, kAttentionMaskField, kTokenTypesField})
    fields.push_back(
        {name, DType::kInt64, {c.pads_to_batch ? kAnyLength : c.max_length}, "length"});
  return fields;
}

int64_t ColumnEncoder::Find(const std::string& category) const {
  if (const auto found = places_.find(category); found != places_.end()) return found->second;
  if (folded_places_.empty()) return -1;
  const auto found = folded_places_.find(Lowercase(category));
  return found == folded_places_.end() ? -1 : found->second;
}

absl::StatusOr<int64_t> ColumnEncoder::IdOf(const RowView& row, size_t cell) const {
  const std::string category = CategoryOf(row.cells[cell]);
  if (column_.type == kHash) return XXH3_64bits(category.data(), category.size()) % column_.buckets;
  const int64_t place = Find(category);
  if (!is_label_) return place + 1;  // 0 is for a category that is not in the vocabulary.
  if (place >= 0) return place;
  return InvalidArgument(row.Where(cell), ": the class ", Quoted(category),
                         " is not in the training data", DidYouMean(category, column_.vocabulary));
}

absl::Status ColumnEncoder::EncodeWordPieces(const EncodingJob& job, size_t cell,
                                             TensorMap& tensors) const {
  std::vector<Ints> rows;
  int64_t length = column_.pads_to_batch ? 0 : column_.max_length;
  for (const RowView& row : job.rows) {
    const Ints& ids = rows.emplace_back(tokenizer_->Encode(row.cells[cell], column_.max_length));
    length = std::max(length, (std::ssize(ids) + kLengthStep - 1) / kLengthStep * kLengthStep);
  }
  length = std::min(length, column_.max_length);
  Ints ids, mask;
  for (const Ints& row : rows) {
    const size_t end = ids.size() + length;
    ids.insert(ids.end(), row.begin(), row.end());
    mask.resize(ids.size(), 1);
    ids.resize(end, tokenizer_->padding_id());
    mask.resize(end, 0);
  }
  const Ints dims = {std::ssize(rows), length};
  SCULL_ASSIGN_OR_RETURN(tensors[kTokenIdsField], Tensor::FromValues(dims, ids));
  SCULL_ASSIGN_OR_RETURN(tensors[kAttentionMaskField], Tensor::FromValues(dims, mask));
  SCULL_ASSIGN_OR_RETURN(tensors[kTokenTypesField], Tensor::Zeros(DType::kInt64, dims));
  return {};
}

absl::Status ColumnEncoder::Check(const RowView& row, size_t cell) const {
  if (IsNumeric(column_.type)) return NumberIn(row, cell, column_.type).status();
  return is_label_ ? IdOf(row, cell).status() : absl::OkStatus();
}

bool ColumnEncoder::Cuts(std::string_view text) const {
  // A token takes at least a byte, and two special tokens may be added.
  if (!is_text() || std::ssize(text) + 2 <= column_.max_length) return false;
  const int64_t tokens = tokenizer_ ? std::ssize(tokenizer_->Encode(text, column_.max_length + 1))
                                    : std::ssize(SplitWords(text));
  return tokens > column_.max_length;
}

absl::Status ColumnEncoder::Encode(const EncodingJob& job, size_t cell, TensorMap& tensors) const {
  if (column_.type == kWordPieces) return EncodeWordPieces(job, cell, tensors);
  Tensor& tensor = tensors[column_.field];
  if (column_.type == kImage) {
    SCULL_ASSIGN_OR_RETURN(tensor, EncodeImages(job, cell, column_.image));
    return {};
  }
  Field field = Fields()[0];
  field.row_dims.insert(field.row_dims.begin(), std::ssize(job.rows));
  SCULL_ASSIGN_OR_RETURN(tensor, Tensor::Zeros(field.dtype, field.row_dims));
  const std::span<int64_t> ids = tensor.mutable_data<int64_t>();
  for (size_t i = 0; i < job.rows.size(); ++i) {
    const RowView& row = job.rows[i];
    if (column_.type == kNumber) {
      SCULL_ASSIGN_OR_RETURN(tensor.mutable_data<float>()[i], row.Number(cell));
    } else if (column_.type == kWords) {
      const std::vector<std::string> words = SplitWords(row.cells[cell]);
      for (int64_t at = 0; at < std::min(std::ssize(words), column_.max_length); ++at)
        ids[i * column_.max_length + at] =
            Find(words[at]) + 2;  // 0 pads, and 1 is an unknown word.
    } else {
      SCULL_ASSIGN_OR_RETURN(ids[i], IdOf(row, cell));
    }
  }
  return {};
}

}  // namespace scull
