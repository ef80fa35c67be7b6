// A PEFT folder holds a LoRA adapter, and any layers that were trained whole beside it. It names
// the model that it is for, which is called its base.
#pragma once

#include <string>

#include "scull/io/formats/huggingface/folder.h"

namespace scull {

inline constexpr char kAdapterConfigFile[] = "adapter_config.json";
inline constexpr char kAdapterWeightsFile[] = "adapter_model.safetensors";
// PEFT's name for a weight is this, and then transformers'.
inline constexpr char kPeftPrefix[] = "base_model.model.";
// In the metadata of a weights file that Scull wrote, the trained model's config.json. PEFT has no
// place for the names of a classifier's labels.
inline constexpr char kTrainedConfigKey[] = "scull.config";

// PEFT's name for the task, or "" if it has none.
std::string PeftTaskType(Task task, bool takes_images);

bool IsPeftFolder(const std::string& path, FileSystem& files);

// The base's Folder, frozen, with the adapter. A kind of adapter that Scull would not compute as
// PEFT does is refused by the name of its setting.
absl::StatusOr<Folder> ReadPeftFolder(const std::string& path, const ImportOptions& options,
                                      FileSystem& files);

}  // namespace scull
