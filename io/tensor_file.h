// Reads tensors from a file of any supported format: safetensors, .npz, and .npy or IDX, plain or
// gzipped. The format is told by content and never by name. 16-bit floats are widened to float32.
// Errors name the file; a damaged one is DataLoss.
#pragma once

#include <string>

#include "scull/framework/file_system.h"
#include "scull/framework/tensor.h"

namespace scull {

// The one array of an .npy or IDX file is named after the file, up to its first dot.
absl::StatusOr<TensorMap> ReadTensors(const std::string& path,
                                      FileSystem& files = FileSystem::Default());

// The file's only tensor, whatever it is called; of several, the one called `name`.
absl::StatusOr<Tensor> ReadTensor(const std::string& path, const std::string& name = "",
                                  FileSystem& files = FileSystem::Default());

// Replaces the file atomically.
absl::Status WriteNpy(const std::string& path, const Tensor& tensor,
                      FileSystem& files = FileSystem::Default());

}  // namespace scull
