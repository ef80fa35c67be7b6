// Fills a batch's field of images, or of their masks. Each row's file is read, decoded, cropped and
// scaled, in parallel. The rows are as ReadImageBytes (image_files.h) takes them, and an error is
// that of the first bad one.
#pragma once

#include "scull/io/data/columns/column_encoder.h"
#include "scull/io/data/images/image.h"

namespace scull {

// Gives uint8[rows, channels, height, width], and then kImageSizeField if the column reports it.
absl::StatusOr<std::vector<Tensor>> EncodeImages(const EncodingJob& job, const Column& column);

// Gives each pixel's class, as int64[rows, height, width]. Each mask is cropped and flipped as its
// image was, which must have been encoded already.
absl::StatusOr<std::vector<Tensor>> EncodeMasks(const EncodingJob& job, const Column& column);

}  // namespace scull
