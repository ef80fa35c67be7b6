// Reads the weights of a Hugging Face folder, from model.safetensors or from its shards.
#pragma once

#include <string>

#include "scull/framework/file_system.h"
#include "scull/framework/tensor.h"
#include "scull/io/tensors/weight_store.h"

namespace scull {

struct FolderWeights {
  // They have their stored types, and the large ones are mapped. Old names of a layer norm's
  // weights, gamma and beta, are replaced by today's.
  TensorMap tensors;
  bool is_stored_in_bfloat16 = false;
};

// Pickled weights are refused, since reading them would mean running code.
absl::StatusOr<FolderWeights> ReadFolderWeights(const std::string& folder, FileSystem& files);

// A float of another type as float32, which `store` holds. Any other tensor stays as it is.
absl::StatusOr<Tensor> AsFloat32(const Tensor& stored, WeightStore& store);

// The file that holds each weight, from the text of a model.safetensors.index.json.
absl::StatusOr<std::map<std::string, std::string>> ParseShardIndex(const std::string& json,
                                                                   const std::string& name);

}  // namespace scull
