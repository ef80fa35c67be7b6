// Reads a decoder's Language from its folder's files.
#pragma once

#include "scull/io/formats/huggingface/folder.h"
#include "scull/io/formats/language.h"

namespace scull {

absl::StatusOr<Language> ReadLanguage(const Folder& folder);

// Refuses, by name, the keys of generation_config.json that would make transformers choose other
// tokens than a Generator does.
absl::Status CheckGenerationSettings(const FolderFiles& files);

}  // namespace scull
