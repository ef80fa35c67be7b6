// Decodes a WebP image to RGB with libwebp, over a white background.
#include <webp/decode.h>
#include <webp/demux.h>

#include <memory>

#include "scull/io/bytes/errors.h"
#include "scull/io/data/images/image.h"

namespace scull {
namespace {

std::string ExifOf(const WebPData& file) {
  const std::unique_ptr<WebPDemuxer, decltype(&WebPDemuxDelete)> chunks(WebPDemux(&file),
                                                                        WebPDemuxDelete);
  WebPChunkIterator found;
  if (chunks == nullptr || WebPDemuxGetChunk(chunks.get(), "EXIF", 1, &found) == 0) return "";
  const std::string exif(reinterpret_cast<const char*>(found.chunk.bytes), found.chunk.size);
  WebPDemuxReleaseChunkIterator(&found);
  // Some programs write the marker that the data has in a JPEG file.
  constexpr std::string_view kMarker("Exif\0\0", 6);
  return exif.substr(exif.starts_with(kMarker) ? kMarker.size() : 0);
}

}  // namespace

absl::StatusOr<Image> DecodeWebp(std::string_view bytes, int64_t most_pixels, std::string& exif) {
  const WebPData file = {reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()};
  WebPBitstreamFeatures features;
  if (WebPGetFeatures(file.bytes, file.size, &features) != VP8_STATUS_OK)
    return Damaged("its header is damaged or cut short");
  if (features.has_animation != 0) return Damaged("it is an animation; save one frame of it");
  Image image{features.height, features.width};
  // WebP can hold a plain image of any size in a few bytes, so only a large one is held to them.
  constexpr int64_t kPixelsAlwaysRead = int64_t{1} << 22;
  if (image.height * image.width > std::min(kPixelsAlwaysRead, most_pixels))
    SCULL_RETURN_IF_ERROR(CheckImageSize(image.height, image.width, bytes.size(), most_pixels));
  image.pixels.resize(4 * image.height * image.width);
  if (WebPDecodeRGBAInto(file.bytes, file.size, image.pixels.data(), image.pixels.size(),
                         4 * features.width) == nullptr)
    return Damaged("it is damaged or cut short");
  LayOverWhite(image.pixels);
  exif = ExifOf(file);
  return image;
}

}  // namespace scull
