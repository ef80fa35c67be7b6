// Reads tensors from a file of any supported format: safetensors, .npz, and .npy or IDX, plain or
// gzipped. The format is told by content and never by name. Errors name the file; a damaged one is
// DataLoss.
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

// The same values, with float32 in place of bfloat16 and float16.
absl::StatusOr<Tensor> WidenHalves(const Tensor& tensor);
absl::StatusOr<TensorMap> WidenHalves(TensorMap tensors);

// Replaces the file atomically. Refuses bfloat16, which NumPy lacks.
absl::Status WriteNpy(const std::string& path, const Tensor& tensor,
                      FileSystem& files = FileSystem::Default());

}  // namespace scull
