// Turns one of transformers' weights into the data of a planned tensor.
#pragma once

#include "scull/io/formats/gguf/encodings.h"
#include "scull/io/formats/gguf/plan.h"

namespace scull::gguf {

// The tensor's encoding in a file of this type.
const Encoding& ChooseEncoding(const PlannedTensor& tensor, GgufType file_type);

TensorEntry EntryOf(const PlannedTensor& tensor, const Encoding& encoding);

// Appends the data and its padding, a few rows at a time, so the weight is never copied whole.
// Refuses a weight of another shape than the plan's, and a value that the encoding cannot hold.
absl::Status AppendTensorData(const PlannedTensor& tensor, const Tensor& weight,
                              const Encoding& encoding, WritableFile& file);

}  // namespace scull::gguf
