// Makes TokenRows a Dataset, whose fields are int64 and have the names that transformers uses:
//
//   input_ids     the tokens, and then padding
//   labels        each trained token's own id, and kNoLabel for all others and for padding
//   position_ids  only if rows are packed; they start again at 0 with each TokenRow
//
// Padding comes last, where no token of a decoder attends to it, so there is no mask. Nothing
// depends on its id. A resumed run depends on how rows are packed, so that must not change between
// releases.
#pragma once

#include <memory>

#include "scull/io/data/language/token_rows.h"
#include "scull/io/dataset.h"

namespace scull {

inline constexpr char kTokenLabelsField[] = "labels";
// One more field, which no model reads: how many of each row's tokens are not padding.
inline constexpr char kTokenCountField[] = "scull.token_count";

// The length at which these rows cost least to train on when they are packed. It is at least that
// of the longest, and otherwise at most `most_tokens`.
int64_t ChoosePackLength(const TokenRows& rows, int64_t most_tokens);

// Each row of the dataset has `length` tokens, or more if the longest TokenRow needs that, and
// holds as many whole TokenRows as fit. Unless it `keeps_order`, it puts together those that fit
// best. `rows` must not be empty, here and below.
DatasetPtr PackedTokens(std::shared_ptr<const TokenRows> rows, int64_t length,
                        bool keeps_order = false);

// Each TokenRow is a row of the dataset. A batch is padded to a little more than its longest, so
// that few lengths occur, but not beyond the longest of all.
DatasetPtr PaddedTokens(std::shared_ptr<const TokenRows> rows);

}  // namespace scull
