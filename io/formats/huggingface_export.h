// Writes a model that came from a Hugging Face folder as such a folder again.
#pragma once

#include <string>

#include "scull/io/inference_model.h"

namespace scull {

// The folder gets float32 weights, config.json with the names of the labels, and the tokeniser or
// the settings for images, so that transformers gives the model's own results. A model with layers
// that transformers' class does not have is refused.
//
// `folder` is replaced atomically. It must be missing, be empty, or have been written by this
// function.
absl::Status ExportHuggingFace(const std::string& folder, const InferenceModel& model,
                               FileSystem& files = FileSystem::Default());

}  // namespace scull
