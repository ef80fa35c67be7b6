// Decodes a JPEG image to RGB with libjpeg.
#include <algorithm>
#include <csetjmp>
#include <cstdio>
// clang-format off: jerror.h needs jpeglib.h, which needs <cstdio>.
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "scull/io/bytes/errors.h"
#include "scull/io/data/images/image.h"

namespace scull {
namespace {

// Each scan of a progressive file costs a pass over the image; real files have about ten.
constexpr int kMostScans = 500;

// libjpeg reports an error by longjmp, which runs no destructors. So all that needs destroying is a
// member here, or lives outside the functions that call setjmp.
class JpegReader {
 public:
  JpegReader() {
    jpeg_.err = jpeg_std_error(&errors_);
    jpeg_.client_data = this;
    errors_.error_exit = Fail;
    errors_.emit_message = Warn;
    progress_.progress_monitor = CountScans;
  }
  JpegReader(const JpegReader&) = delete;
  JpegReader& operator=(const JpegReader&) = delete;
  ~JpegReader() { jpeg_destroy_decompress(&jpeg_); }

  absl::StatusOr<Image> Read(std::string_view bytes, int64_t least_side, int64_t most_pixels,
                             std::string& exif) {
    if (!ReadHeader(bytes, least_side)) return Damaged(fault_);
    SCULL_RETURN_IF_ERROR(
        CheckImageSize(jpeg_.image_height, jpeg_.image_width, bytes.size(), most_pixels));
    for (jpeg_saved_marker_ptr marker = jpeg_.marker_list; marker; marker = marker->next) {
      const std::string_view data(reinterpret_cast<char*>(marker->data), marker->data_length);
      if (exif.empty() && data.starts_with(std::string_view("Exif\0\0", 6))) exif = data.substr(6);
    }
    Image image{jpeg_.output_height, jpeg_.output_width};
    const int64_t pixels = image.height * image.width;
    image.pixels.resize(pixels * jpeg_.out_color_components);
    if (!ReadRows(image.pixels.data())) return Damaged(fault_);
    if (jpeg_.out_color_space != JCS_CMYK) return image;

    const int flip = jpeg_.saw_Adobe_marker ? 0 : 255;  // Adobe stores 255 for no ink.
    uint8_t* data = image.pixels.data();
    for (int64_t i = 0; i < pixels; ++i) {
      const int light = data[4 * i + 3] ^ flip;
      for (int c = 0; c < 3; ++c) data[3 * i + c] = ((data[4 * i + c] ^ flip) * light + 127) / 255;
    }
    image.pixels.resize(3 * pixels);
    return image;
  }

 private:
  static JpegReader& Of(j_common_ptr jpeg) { return *static_cast<JpegReader*>(jpeg->client_data); }
  [[noreturn]] static void Fail(j_common_ptr jpeg) {
    jpeg->err->format_message(jpeg, Of(jpeg).fault_);
    std::longjmp(Of(jpeg).exit_, 1);
  }
  // A file that is cut short is only a warning to libjpeg, which would fill the rest with grey.
  static void Warn(j_common_ptr jpeg, int level) {
    const int code = jpeg->err->msg_code;
    if (level < 0 && (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER)) Fail(jpeg);
  }
  static void CountScans(j_common_ptr jpeg) {
    JpegReader& reader = Of(jpeg);
    if (reader.jpeg_.input_scan_number <= kMostScans) return;
    std::snprintf(reader.fault_, sizeof(reader.fault_), "it has over %d scans", kMostScans);
    std::longjmp(reader.exit_, 1);
  }

  bool ReadHeader(std::string_view bytes, int64_t least_side) {
    if (setjmp(exit_) != 0) return false;
    jpeg_create_decompress(&jpeg_);
    jpeg_.progress = &progress_;
    jpeg_mem_src(&jpeg_, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
    jpeg_save_markers(&jpeg_, JPEG_APP0 + 1, 0xFFFF);
    jpeg_read_header(&jpeg_, TRUE);
    if (jpeg_.out_color_space != JCS_CMYK) jpeg_.out_color_space = JCS_RGB;
    const int64_t side = std::min(jpeg_.image_height, jpeg_.image_width);
    // libjpeg can decode at a half, a quarter or an eighth of the size, which is much faster.
    while (least_side > 0 && jpeg_.scale_denom < 8 && side / (2 * jpeg_.scale_denom) >= least_side)
      jpeg_.scale_denom *= 2;
    jpeg_calc_output_dimensions(&jpeg_);
    return true;
  }

  bool ReadRows(uint8_t* pixels) {
    if (setjmp(exit_) != 0) return false;
    jpeg_start_decompress(&jpeg_);
    const size_t row_bytes = size_t{jpeg_.output_width} * jpeg_.output_components;
    while (jpeg_.output_scanline < jpeg_.output_height) {
      JSAMPROW row = pixels + jpeg_.output_scanline * row_bytes;
      jpeg_read_scanlines(&jpeg_, &row, 1);
    }
    return true;
  }

  jpeg_decompress_struct jpeg_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf exit_;
  char fault_[JMSG_LENGTH_MAX] = {};
};

}  // namespace

absl::StatusOr<Image> DecodeJpeg(std::string_view bytes, int64_t least_side, int64_t most_pixels,
                                 std::string& exif) {
  return JpegReader().Read(bytes, least_side, most_pixels, exif);
}

}  // namespace scull
