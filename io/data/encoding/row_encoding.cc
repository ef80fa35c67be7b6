#include "scull/io/data/encoding/row_encoding.h"

#include <algorithm>
#include <cstring>

#include "scull/io/bytes/running_checksum.h"
#include "scull/io/datasets/shuffle.h"

namespace scull {
namespace {

// Joins tensors of [rows, some] along their second axis.
absl::StatusOr<Tensor> SideBySide(const std::vector<Tensor>& parts, const Field& field) {
  if (parts.size() == 1) return parts[0];
  const int64_t rows = parts[0].dims()[0];
  SCULL_ASSIGN_OR_RETURN(Tensor whole, Tensor::Allocate(field.dtype, {rows, field.row_dims[0]}));
  const size_t row_bytes = whole.byte_size() / rows;
  std::byte* start = whole.mutable_bytes();
  for (const Tensor& part : parts) {
    const size_t bytes = part.byte_size() / rows;
    for (int64_t row = 0; row < rows; ++row)
      std::memcpy(start + row * row_bytes, part.bytes() + row * bytes, bytes);
    start += bytes;
  }
  return whole;
}

}  // namespace

absl::StatusOr<FieldLayout> FieldLayout::Of(std::span<const ColumnEncoder* const> encoders) {
  struct Part {
    Field field;
    size_t encoder, index;  // The field is that encoder's own with this index.
  };
  FieldLayout layout;
  layout.places.reserve(encoders.size());
  std::vector<Part> parts;
  parts.reserve(encoders.size());
  for (size_t encoder = 0; encoder < encoders.size(); ++encoder) {
    std::vector<Field> own = encoders[encoder]->Fields();
    layout.places.emplace_back(own.size());
    for (size_t index = 0; index < own.size(); ++index)
      parts.push_back({std::move(own[index]), encoder, index});
  }
  std::ranges::sort(parts, {},
                    [](const Part& part) -> const std::string& { return part.field.name; });
  layout.fields.reserve(parts.size());
  for (auto& [part, encoder, index] : parts) {
    if (layout.fields.empty() || layout.fields.back().name != part.name) {
      layout.fields.push_back(std::move(part));
    } else {
      Field& whole = layout.fields.back();
      if (whole.dtype != part.dtype || whole.row_dims.size() != 1 || part.row_dims.size() != 1 ||
          whole.has_any_length() || part.has_any_length())
        return InvalidArgument("several columns fill the field ", Quoted(part.name));
      whole.row_dims[0] += part.row_dims[0];
    }
    layout.places[encoder][index] = layout.fields.size() - 1;
  }
  return layout;
}

absl::Status RowEncoding::Fill(std::span<const RowView> rows, uint64_t seed, Batch& batch) const {
  EncodingJob job{rows, *reader.data().row_set().files, {}, threads};
  if (augments) job.augment_seed = SeededRandom(seed, batch.epoch).Next();
  std::vector<std::vector<Tensor>> parts(layout.fields.size());
  for (size_t column = 0; column < encoders.size(); ++column) {
    SCULL_ASSIGN_OR_RETURN(std::vector<Tensor> tensors,
                           encoders[column]->Encode(job, first_cells[column]));
    for (size_t i = 0; i < tensors.size(); ++i) {
      const size_t place = layout.places[column][i];
      // Only a column's further fields, such as kWordsField, are of use to a label.
      if (i > 0) job.earlier[layout.fields[place].name] = tensors[i];
      parts[place].push_back(std::move(tensors[i]));
    }
  }
  for (size_t i = 0; i < parts.size(); ++i) {
    const Field& field = layout.fields[i];
    SCULL_ASSIGN_OR_RETURN(batch.tensors[field.name], SideBySide(parts[i], field));
  }
  for (const RowView& row : rows) {
    batch.source_rows.push_back(row.index);
    for (size_t i = 0; i < kept.size(); ++i)
      batch.kept[kept[i]].emplace_back(row.cells[first_cells.back() + i]);
  }
  return {};
}

absl::StatusOr<std::string> RowEncoding::ChecksumOfCells() const {
  RunningChecksum sum;
  FileSystem& files = *reader.data().row_set().files;
  SCULL_RETURN_IF_ERROR(reader.ReadAll([&](const RowView& row) -> absl::Status {
    for (size_t column = 0; column < encoders.size(); ++column) {
      for (size_t cell = first_cells[column]; cell < first_cells[column + 1]; ++cell) {
        SCULL_ASSIGN_OR_RETURN(const std::string content,
                               encoders[column]->Content(row, cell, files));
        sum.Add(content);
      }
    }
    return {};
  }));
  return sum.ToText();
}

}  // namespace scull
