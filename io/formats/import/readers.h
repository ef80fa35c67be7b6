// Each reader turns one format's files into a Net; they are in onnx/ and caffe/. A damaged file is
// DataLoss, and what Scull does not support is Unimplemented. The caller adds the file's name to an
// error.
#pragma once

#include <string>

#include "scull/framework/file_system.h"
#include "scull/io/formats/import/net.h"

namespace scull {

// The largest message that protobuf parses.
inline constexpr uint64_t kMaxNetBytes = (uint64_t{1} << 31) - 1;

// A model's file, already read, and the path of its weights file or "".
struct NetSource {
  std::string path;
  std::string bytes;
  std::string weights_path;
  FileSystem& files;
  // As ImportOptions::fed.
  Strings fed;
};

// `file` is the model's open file, which holds the weights that ReadWithoutLargeWeights
// (onnx/model_file.h) has left out of the bytes.
absl::StatusOr<Net> ReadOnnx(NetSource source, const ReadableFile& file);
absl::StatusOr<Net> ReadCaffe(NetSource source);
absl::StatusOr<Net> ReadCaffe2(NetSource source);

// Which of Caffe and Caffe2 a file is from. This looks at the content alone, and not at all of it.
enum class CaffeFamily : uint8_t { kNeither, kCaffe, kCaffe2 };
CaffeFamily CaffeFamilyOf(const std::string& bytes);

}  // namespace scull
