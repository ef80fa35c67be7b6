// Reads an ONNX model's files without ever holding all of them. The message is read without its large
// weights, which are then read one at a time.
#pragma once

#include <memory>
#include <string>

#include "scull/framework/file_system.h"

namespace scull {

// The bytes of a model's file. If it is ONNX, each large weight of its main graph is left out, and
// is described as external data that lies in the file itself, whose name is `name`. Any other file,
// and a damaged one, is given as it is.
absl::StatusOr<std::string> ReadWithoutLargeWeights(const ReadableFile& file,
                                                    const std::string& name);

// Opens the files of a model's external data. It keeps the latest one open, so that its weights all
// come from one file even if another takes its name meanwhile.
class DataFiles {
 public:
  // `model` is the open file at `path`. It and `files` must outlive this.
  DataFiles(std::string path, const ReadableFile& model, FileSystem& files)
      : model_path_(std::move(path)), model_(model), files_(files) {}

  // Refuses a location outside the model's folder.
  absl::StatusOr<std::string> PathOf(const std::string& location) const;
  // The result is valid until the next call.
  absl::StatusOr<const ReadableFile*> Open(const std::string& location);

 private:
  const std::string model_path_;
  const ReadableFile& model_;
  FileSystem& files_;
  std::string latest_location_;
  std::unique_ptr<ReadableFile> latest_;
};

}  // namespace scull
