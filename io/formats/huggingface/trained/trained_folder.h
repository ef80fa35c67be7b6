// Puts what training has made, such as adapters, blocks and changed weights, into a Folder.
#pragma once

#include <string>
#include <vector>

#include "scull/io/formats/huggingface/folder.h"

namespace scull {

// The name of the matrix that codes or scales stand for; any other name as it is.
std::string MatrixNameOf(const std::string& name);

// The names that transformers gives to labels that have none.
std::vector<std::string> NumberedLabels(int64_t count);

// Puts the weights in place of the folder's own. Those of the body start with `body_prefix`, which
// is empty if all are the body's. Adapters among them need Folder::lora.
absl::Status TakeTrainedWeights(const TensorMap& weights, const std::string& body_prefix,
                                Folder& folder);

// The folder that an export of a decoder stands for, from its metadata and its weights.
absl::StatusOr<Folder> ReadExportAsFolder(const std::string& path, const ImportOptions& options,
                                          FileSystem& files);

}  // namespace scull
