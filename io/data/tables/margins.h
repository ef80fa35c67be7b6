// People write more into a table's file than its rows: a header, units below that, and notes at the
// end. These rules tell such lines from rows. They lean towards calling a line a row, and whoever
// leaves a line out tells the user.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "scull/io/data/rows/row_source.h"

namespace scull {

// The trimmed cells of one record, and of the first records of a table.
using SampleRow = std::span<const std::string>;
using SampleRows = std::vector<SampleRow>;

// Whether the cells are only dashes and the like, as under the header of a Markdown table.
bool IsRule(SampleRow cells);
// Whether the cells are known units such as "kg", or words in brackets, above columns of numbers.
bool IsUnitsRow(SampleRow cells, const SampleRows& below);

// Whether a supposed header has a number, or a value that its column has again.
bool MayBeRow(SampleRow header, const SampleRows& below);
// Whether it is like the rows in every column, and its cell `known` is a value of that column.
bool IsPlainlyRow(SampleRow header, size_t known, const SampleRows& below);

// Whether some of the rows that have `width` cells start with several words.
bool StartWithWords(const SampleRows& rows, size_t width);

// What is known about a record besides its cells.
struct NoteContext {
  bool has_wrong_width = false;  // It cannot be a row, as it has too few or too many cells.
  bool follows_blank = false;
  bool follows_note = false;
  bool rows_start_with_words = false;
};
// Whether a record that is not blank is a note, provided that no row comes after it.
bool MayBeNote(Cells cells, const NoteContext& context);

}  // namespace scull
