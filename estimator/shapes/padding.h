// Copies tensors into padded ones, and back.
#pragma once

#include "scull/framework/tensor.h"

namespace scull {

// Fills `count` rows of `to`, from `to_row` on, with the rows of `from` from `from_row` on. On each
// axis, what `to` has no room for is left out, and what `from` lacks repeats its last entry.
// Padding is thus like real data, and passes the same checks.
//
// The tensors have one element type and one rank, which is at least 1. `from` is empty only on axes
// where `to` is.
void CopyRows(const Tensor& from, int64_t from_row, Tensor& to, int64_t to_row, int64_t count);

// `tensor`, cut or padded in that way to `dims`.
absl::StatusOr<Tensor> Fitted(const Tensor& tensor, const Ints& dims);

}  // namespace scull
