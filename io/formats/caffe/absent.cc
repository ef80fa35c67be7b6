#include "scull/io/formats/readers.h"

namespace scull {

absl::StatusOr<Net> ReadCaffe(NetSource) { return absl::UnimplementedError("Caffe is not supported"); }
absl::StatusOr<Net> ReadCaffe2(NetSource) { return absl::UnimplementedError("Caffe2 is not supported"); }
bool LooksLikeCaffe(const std::string&) { return false; }
bool LooksLikeCaffe2(const std::string&) { return false; }

}  // namespace scull
