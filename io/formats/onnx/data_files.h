// DataFiles opens the files that hold an ONNX model's external data.
#pragma once

#include <memory>
#include <string>

#include "scull/framework/file_system.h"

namespace scull {

// It keeps the latest file open, so that its weights all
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
