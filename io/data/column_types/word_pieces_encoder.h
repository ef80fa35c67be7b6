// Turns the texts of a column of word pieces into padded rows of token ids.
#pragma once

#include <memory>

#include "scull/io/data/columns/column_encoder.h"
#include "scull/io/data/text/tokenizer.h"

namespace scull {

// The symbol for the length of a batch's token ids, which their labels share.
inline constexpr char kTextLength[] = "length";

// The size of the second axis of kTokenIdsField.
inline int64_t LengthOfRows(const Column& text) {
  return text.pads_to_batch ? kAnyLength : text.max_length;
}

// Refuses a layout that does not go with the column's partners.
absl::StatusOr<std::unique_ptr<ColumnEncoder>> NewWordPiecesEncoder(const Column& column,
                                                                    Tokenizer tokenizer,
                                                                    int64_t padding_id);

}  // namespace scull
