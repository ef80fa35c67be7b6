// Stands in for the decoders in a build with SCULL_WITH_IMAGE_CODECS off.
#include "scull/io/data/images/image.h"

namespace scull {

absl::StatusOr<Image> DecodeImage(std::string_view, int64_t, int) {
  return absl::UnimplementedError(
      "cannot decode an image: this Scull was built with SCULL_WITH_IMAGE_CODECS=OFF");
}

int BrightestOf16Bits(std::string_view) { return 0; }

}  // namespace scull
