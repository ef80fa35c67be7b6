// Translates between a folder's preprocessor_config.json and Scull's ImageOptions.
#pragma once

#include <string>

#include "scull/io/data/columns/column.h"
#include "scull/io/formats/huggingface/model_settings.h"

namespace scull {

// `usual_processor` is as Architecture::image_processor.
absl::StatusOr<ImageOptions> ReadImageSettings(ModelSettings config,
                                               const std::string& usual_processor,
                                               int64_t channels);

// Whether both prepare an image alike outside training.
bool PrepareAlike(const ImageOptions& first, const ImageOptions& second);

// The text of a preprocessor_config.json that prepares images so.
absl::StatusOr<std::string> ImageSettingsText(const ImageOptions& options);

}  // namespace scull
