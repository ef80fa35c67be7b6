// Decodes a PNG with libpng: an image to RGB over a white background, and a mask to its values.
#include <png.h>

#include <algorithm>

#include "scull/io/bytes/errors.h"
#include "scull/io/data/images/image.h"
#include "scull/io/data/images/mask.h"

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

  // Gives red, green, blue and opacity. Each has two bytes, the high one first, if the file's do.
  absl::StatusOr<Image> Read(int64_t most_pixels, std::string& exif) {
    const size_t file_bytes = rest_.size();
    if (png_ == nullptr || info_ == nullptr) return absl::ResourceExhaustedError("out of memory");
    if (!ReadHeader()) return Damaged(fault_);
    Image image{png_get_image_height(png_, info_), png_get_image_width(png_, info_)};
    SCULL_RETURN_IF_ERROR(CheckImageSize(image.height, image.width, file_bytes, most_pixels));
    const int64_t row_bytes = (png_get_bit_depth(png_, info_) == 16 ? 8 : 4) * image.width;
    image.pixels.resize(image.height * row_bytes);
    std::vector<png_bytep> rows(image.height);
    for (int64_t y = 0; y < image.height; ++y) rows[y] = &image.pixels[y * row_bytes];
    if (!ReadRows(rows.data())) return Damaged(fault_);
    png_uint_32 size = 0;
    if (png_bytep block = nullptr; png_get_eXIf_1(png_, info_, &size, &block) != 0)
      exif.assign(reinterpret_cast<const char*>(block), size);
    return image;
  }

  absl::StatusOr<Mask> ReadMask() {
    const size_t file_bytes = rest_.size();
    if (png_ == nullptr || info_ == nullptr) return absl::ResourceExhaustedError("out of memory");
    if (!ReadHeader()) return Damaged(fault_);
    Mask mask{png_get_image_height(png_, info_), png_get_image_width(png_, info_)};
    SCULL_RETURN_IF_ERROR(CheckImageSize(mask.height, mask.width, file_bytes));
    const int64_t channels = png_get_channels(png_, info_);
    const int64_t sample_bytes = png_get_bit_depth(png_, info_) == 16 ? 2 : 1;
    const int64_t row_bytes = mask.width * channels * sample_bytes;
    std::vector<uint8_t> samples(mask.height * row_bytes);
    std::vector<png_bytep> rows(mask.height);
    for (int64_t y = 0; y < mask.height; ++y) rows[y] = &samples[y * row_bytes];
    if (!ReadStoredRows(rows.data())) return Damaged(fault_);
    for (size_t at = 0; at < samples.size(); at += channels * sample_bytes) {
      const uint8_t* pixel = &samples[at];
      const MaskValue level = sample_bytes == 2 ? 256 * pixel[0] + pixel[1] : pixel[0];
      mask.values.push_back(
          channels < 3 ? level : ValueOf({pixel[0], pixel[sample_bytes], pixel[2 * sample_bytes]}));
    }
    png_colorp colors = nullptr;
    int count = 0;
    if (png_get_color_type(png_, info_) == PNG_COLOR_TYPE_PALETTE)
      png_get_PLTE(png_, info_, &colors, &count);
    std::transform(colors, colors + count, std::back_inserter(mask.palette), ValueOf);
    return mask;
  }

 private:
  static MaskValue ValueOf(png_color color) {
    if (color.red == color.green && color.green == color.blue) return color.red;
    return kColorFlag | color.red << 16 | color.green << 8 | color.blue;
  }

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

  bool ReadRows(png_bytepp rows) {
    if (setjmp(png_jmpbuf(png_)) != 0) return false;
    png_set_expand(png_);
    png_set_gray_to_rgb(png_);
    png_set_add_alpha(png_, 0xFFFF, PNG_FILLER_AFTER);
    png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
    png_read_image(png_, rows);
    png_read_end(png_, info_);
    return true;
  }

  // Samples of fewer than 8 bits get a byte each, and keep their values.
  bool ReadStoredRows(png_bytepp rows) {
    if (setjmp(png_jmpbuf(png_)) != 0) return false;
    png_set_packing(png_);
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

// The header is always the first chunk, so its bit depth has a fixed place.
bool Has16Bits(std::string_view png) {
  constexpr size_t kDepthOffset = 24;
  return png.size() > kDepthOffset && png[kDepthOffset] == 16;
}

bool IsOpacity(size_t sample) { return sample % 4 == 3; }

int SampleAt(const std::vector<uint8_t>& pairs, size_t sample) {
  return 256 * pairs[2 * sample] + pairs[2 * sample + 1];
}

}  // namespace

absl::StatusOr<Image> DecodePng(std::string_view bytes, int white, int64_t most_pixels,
                                std::string& exif) {
  SCULL_ASSIGN_OR_RETURN(Image image, PngReader(bytes).Read(most_pixels, exif));
  std::vector<uint8_t>& pixels = image.pixels;
  if (const size_t samples = 4 * image.height * image.width; pixels.size() > samples) {
    for (size_t i = 0; i < samples; ++i) {
      const int most = IsOpacity(i) ? kFullWhite : white;
      pixels[i] = (255 * std::min(SampleAt(pixels, i), most) + most / 2) / most;
    }
    pixels.resize(samples);
  }
  LayOverWhite(pixels);
  return image;
}

absl::StatusOr<Mask> DecodeMask(std::string_view bytes) {
  if (!bytes.starts_with("\x89PNG"))
    return Damaged("a mask must be a PNG image, since other formats blur the classes together");
  return WithContext(PngReader(bytes).ReadMask(), "bad PNG");
}

int BrightestOf16Bits(std::string_view bytes) {
  if (!bytes.starts_with("\x89PNG") || !Has16Bits(bytes)) return 0;
  std::string exif;
  const absl::StatusOr<Image> image = PngReader(bytes).Read(kMaxImagePixels, exif);
  int brightest = 0;
  for (size_t i = 0; image.ok() && i < image->pixels.size() / 2; ++i) {
    if (!IsOpacity(i)) brightest = std::max(brightest, SampleAt(image->pixels, i));
  }
  return brightest;
}

}  // namespace scull
