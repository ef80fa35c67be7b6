// Decodes a PNG image to RGB with libpng, over a white background.
#include <png.h>

#include <algorithm>

#include "scull/io/bytes/errors.h"
#include "scull/io/data/images/image.h"

namespace scull {
namespace {

// libpng reports an error by longjmp, which runs no destructors. So all that needs destroying is a
// member here, or lives outside the functions that call setjmp.
class PngReader {
 public:
  explicit PngReader(std::string_view bytes) : rest_(bytes) {}
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }

  absl::StatusOr<Image> Read(std::string& exif) {
    const size_t file_bytes = rest_.size();
    if (png_ == nullptr || info_ == nullptr) return absl::ResourceExhaustedError("out of memory");
    if (!ReadHeader()) return Damaged(fault_);
    Image image{png_get_image_height(png_, info_), png_get_image_width(png_, info_)};
    SCULL_RETURN_IF_ERROR(CheckImageSize(image.height, image.width, file_bytes));
    const int64_t pixels = image.height * image.width;
    image.pixels.resize(4 * pixels);
    std::vector<png_bytep> rows(image.height);
    for (int64_t y = 0; y < image.height; ++y) rows[y] = &image.pixels[4 * y * image.width];
    if (!ReadRows(rows.data())) return Damaged(fault_);

    uint8_t* data = image.pixels.data();
    for (int64_t i = 0; i < pixels; ++i) {
      const int alpha = data[4 * i + 3];
      for (int c = 0; c < 3; ++c)
        data[3 * i + c] = (data[4 * i + c] * alpha + 255 * (255 - alpha) + 127) / 255;
    }
    image.pixels.resize(3 * pixels);
    png_uint_32 size = 0;
    if (png_bytep block = nullptr; png_get_eXIf_1(png_, info_, &size, &block) != 0)
      exif.assign(reinterpret_cast<const char*>(block), size);
    return image;
  }

 private:
  static void Fail(png_structp png, png_const_charp message) {
    static_cast<PngReader*>(png_get_error_ptr(png))->fault_ = message;
    png_longjmp(png, 1);
  }
  static void Ignore(png_structp, png_const_charp) {}
  static void Supply(png_structp png, png_bytep out, size_t size) {
    std::string_view& rest = static_cast<PngReader*>(png_get_io_ptr(png))->rest_;
    if (rest.size() < size) png_error(png, "the file is cut short");
    std::copy_n(rest.data(), size, out);
    rest.remove_prefix(size);
  }

  bool ReadHeader() {
    if (setjmp(png_jmpbuf(png_)) != 0) return false;
    png_set_read_fn(png_, this, Supply);
    png_read_info(png_, info_);
    return true;
  }

  // Reads any kind of PNG as 8-bit RGBA.
  bool ReadRows(png_bytepp rows) {
    if (setjmp(png_jmpbuf(png_)) != 0) return false;
    png_set_expand(png_);
    png_set_scale_16(png_);
    png_set_gray_to_rgb(png_);
    png_set_add_alpha(png_, 0xFF, PNG_FILLER_AFTER);
    png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
    png_read_image(png_, rows);
    png_read_end(png_, info_);
    return true;
  }

  std::string_view rest_;
  std::string fault_;
  png_structp png_ = png_create_read_struct(PNG_LIBPNG_VER_STRING, this, Fail, Ignore);
  png_infop info_ = png_create_info_struct(png_);
};

}  // namespace

absl::StatusOr<Image> DecodePng(std::string_view bytes, std::string& exif) {
  return PngReader(bytes).Read(exif);
}

}  // namespace scull
