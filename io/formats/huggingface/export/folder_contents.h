// What the files of a trained model's Hugging Face folder hold. Each writer takes what it needs.
#pragma once

#include <map>
#include <string>

#include "scull/io/inference_model.h"

namespace scull {

struct FolderContents {
  // `model` has been through PrepareForInference, and has the record of export_record.h.
  static absl::StatusOr<FolderContents> Of(const InferenceModel& model);

  std::map<std::string, std::string> texts;  // By the file's name.
  TensorMap weights;                         // They have the types that they have in the model.
};

// The text files as the model's metadata has them, by name. It is an error if there are none.
absl::StatusOr<std::map<std::string, std::string>> RecordedTexts(const ModelInfo& info);

// Replaces `folder` by one with these contents, and the weights in `weights_file`. A folder that
// holds anything but what such a call has written may be the user's only copy, and is refused.
absl::Status WriteFolder(const std::string& folder, const FolderContents& contents,
                         const std::string& weights_file,
                         const std::map<std::string, std::string>& metadata, FileSystem& files);

}  // namespace scull
