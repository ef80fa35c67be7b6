// Writes a model that came from a Hugging Face folder as such a folder again, or as a PEFT
// adapter for it.
#pragma once

#include <string>

#include "scull/io/inference_model.h"

namespace scull {

// The folder gets the weights with any adapter merged, config.json with the names of the labels,
// and the tokeniser or the settings for images, so that transformers gives the model's own results.
// A model with layers that transformers' class does not have is refused. `dtype` is float32 or
// bfloat16, which halves the size but rounds away the smaller changes that training has made.
//
// `folder` is replaced atomically. It must be missing, be empty, or have been written by this
// function.
absl::Status ExportHuggingFace(const std::string& folder, const InferenceModel& model,
                               FileSystem& files = FileSystem::Default(),
                               DType dtype = DType::kFloat32);

// As ExportHuggingFace, but the folder gets only the model's adapter, the layers that trained whole
// beside it, and the tokeniser. The model needs the note that RecordLora (io/adapters.h) makes.
absl::Status ExportPeft(const std::string& folder, const InferenceModel& model,
                        FileSystem& files = FileSystem::Default());

}  // namespace scull
