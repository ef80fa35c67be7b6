// Reads the weights of a Hugging Face folder, from model.safetensors or from its shards.
#pragma once

#include <string>

#include "scull/framework/file_system.h"
#include "scull/framework/tensor.h"

namespace scull {

struct FolderWeights {
  // Floats are float32 here, and the large ones are mapped. Old names of a layer norm's weights,
  // gamma and beta, are replaced by today's.
  TensorMap tensors;
  bool is_stored_in_bfloat16 = false;
};

// Pickled weights are refused, since reading them would mean running code.
absl::StatusOr<FolderWeights> ReadFolderWeights(const std::string& folder, FileSystem& files);

// The file that holds each weight, from the text of a model.safetensors.index.json.
absl::StatusOr<std::map<std::string, std::string>> ParseShardIndex(const std::string& json,
                                                                   const std::string& name);

}  // namespace scull
