// A RowEncoding joins the encoders of some columns with the rows that they are to read, and turns
// any of those rows into a batch.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "scull/io/data/columns/column_encoder.h"
#include "scull/io/data/rows/arranged_rows.h"

namespace scull {

// Which columns fill each field. Those that share a field lie side by side in it, in their order.
struct FieldLayout {
  // Refuses columns that cannot share the field that they name.
  static absl::StatusOr<FieldLayout> Of(std::span<const ColumnEncoder* const> encoders);

  std::vector<Field> fields;  // In the order of their names.
  // For each encoder, the place in `fields` of each of its own.
  std::vector<std::vector<size_t>> places;
};

// Immutable and thread-safe. A row has the cells of each encoder in turn, which are its own and its
// partners', and then the kept cells.
struct RowEncoding {
  // Fills the batch's tensors, source rows and kept cells. `seed` is that of the batches.
  absl::Status Fill(std::span<const RowView> rows, uint64_t seed, Batch& batch) const;
  // A checksum of the cells in use as they stand in the data, so that it does not depend on how
  // they are encoded. Checkpoints store the result, so it must not change between releases.
  absl::StatusOr<std::string> ChecksumOfCells() const;

  std::vector<std::shared_ptr<const void>> owners;  // These keep `encoders` alive.
  std::vector<const ColumnEncoder*> encoders;
  // The place of each encoder's first cell, and last that of the first kept cell.
  std::vector<size_t> first_cells;
  FieldLayout layout;
  std::vector<std::string> kept;
  ColumnReader reader;
  bool augments = false;
  int threads = 0;
  Arrangement arrangement;
};

}  // namespace scull
