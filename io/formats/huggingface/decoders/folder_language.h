// Reads a decoder's Language from its folder's files.
#pragma once

#include "scull/io/formats/huggingface/folder.h"
#include "scull/io/formats/language.h"

namespace scull {

absl::StatusOr<Language> ReadLanguage(const Folder& folder);

}  // namespace scull
