// The Dataset that an Encoder gives. A large one reads the rows of each batch from their files and
// encodes them. A small one encodes all rows once, and copies each batch from those tensors. The
// batches are the same either way.
#pragma once

#include <cstdint>
#include <memory>

#include "scull/io/data/encoding/row_encoding.h"

namespace scull {

// Keeps the rows if they take at most `most_kept_bytes`, and if each of their encoders allows it.
absl::StatusOr<std::shared_ptr<const Dataset>> EncodedDatasetOf(RowEncoding encoding,
                                                                int64_t most_kept_bytes);

}  // namespace scull
