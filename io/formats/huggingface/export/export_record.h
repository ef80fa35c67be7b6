// What a model keeps in its metadata, so that it can be written as a Hugging Face folder again.
// Each key is kFolderKeys and then the name of a file, or one of the names below.
#pragma once

#include <string>

#include "scull/framework/tensor.h"
#include "scull/io/formats/task_head.h"

namespace scull {

inline std::string FolderKey(const std::string& name) { return kFolderKeys + name; }

inline constexpr char kTaskEntry[] = "task";
inline constexpr char kLastLayerEntry[] = "last_layer";
inline constexpr char kImageProcessorEntry[] = "image_processor";
// This and a name hold a weight that transformers expects, but that the model does not read.
inline constexpr char kSpareWeightEntry[] = "weight.";

// In config.json, the columns that the model was trained to read: one, or the two of a pair.
inline constexpr char kTextColumnsSetting[] = "scull_text_columns";

// A float32 tensor as text: its sizes with commas between them, a colon, and its bytes in Base64.
std::string WeightAsText(const Tensor& weight);
absl::StatusOr<Tensor> WeightFromText(const std::string& text);

}  // namespace scull
