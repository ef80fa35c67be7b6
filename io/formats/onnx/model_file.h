// Reads an ONNX model's files without ever holding all of them. The message is read without its
// large weights, which are then read one at a time.
#pragma once

#include <string>

#include "scull/framework/file_system.h"

namespace scull {

// The bytes of a model's file. If it is ONNX, each large weight of its main graph is left out, and
// is described as external data that lies in the file itself, whose name is `name`. Any other file,
// and a damaged one, is given as it is.
absl::StatusOr<std::string> ReadWithoutLargeWeights(const ReadableFile& file,
                                                    const std::string& name);

}  // namespace scull
