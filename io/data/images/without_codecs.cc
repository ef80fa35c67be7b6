// Stands in for the decoders in a build with SCULL_WITH_IMAGE_CODECS off.
#include "scull/io/data/images/image.h"
#include "scull/io/data/images/mask.h"

namespace scull {
namespace {

absl::Status NoCodecs(std::string_view action) {
  return absl::UnimplementedError(
      Text("cannot ", action, ": this Scull was built with SCULL_WITH_IMAGE_CODECS=OFF"));
}

}  // namespace

absl::StatusOr<Image> DecodeImage(std::string_view, int64_t, int, int64_t) {
  return NoCodecs("decode an image");
}

absl::StatusOr<Mask> DecodeMask(std::string_view) { return NoCodecs("decode a mask"); }

absl::StatusOr<std::string> EncodeMask(const Mask&) { return NoCodecs("write a mask"); }

int BrightestOf16Bits(std::string_view) { return 0; }

}  // namespace scull
