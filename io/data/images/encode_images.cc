#include "scull/io/data/images/encode_images.h"

#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "scull/executor/executor.h"
#include "scull/io/data/images/image_files.h"
#include "scull/io/data/images/mask.h"
#include "scull/io/datasets/shuffle.h"

namespace scull {
namespace {

// A random crop keeps at least this share of the area, and changes proportions by at most this.
constexpr double kLeastArea = 0.5, kMostSkew = 4.0 / 3;

// The middle that crop_share leaves of `uncropped`. Pretrained models were shown the whole image
// scaled to whole pixels, and then cut at a whole pixel. Half a pixel's shift would be noticed.
ImageRegion MiddleOfScaled(double height, double width, const ImageRegion& uncropped,
                           const ImageOptions& options) {
  const auto along = [&](double whole, double part, int64_t size) {
    constexpr double kRounding = 1e-6;
    const auto kept = static_cast<double>(size);
    const double scaled =
        std::floor(std::round(kept / options.crop_share) * whole / part + kRounding);
    const double step = whole / scaled;
    return std::pair{std::floor((scaled - kept) / 2) * step, kept * step};
  };
  const auto [top, kept_height] = along(height, uncropped.height, options.height);
  const auto [left, kept_width] = along(width, uncropped.width, options.width);
  return {top, left, kept_height, kept_width};
}

// The part of a row's image, or of its mask, that the model sees.
ImageRegion RegionOf(const auto& image, const ImageOptions& options, const EncodingJob& job,
                     size_t row) {
  const auto height = static_cast<double>(image.height), width = static_cast<double>(image.width);
  SeededRandom random(job.augment_seed.value_or(0), job.rows[row].index);
  ImageRegion region{.height = height, .width = width};
  if (!options.stretch) {
    const double ratio = static_cast<double>(options.width) / static_cast<double>(options.height);
    region = {.height = std::min(height, width / ratio), .width = std::min(width, height * ratio)};
  }
  region.top = (height - region.height) / 2;
  region.left = (width - region.width) / 2;
  if (options.crop_share != 1) region = MiddleOfScaled(height, width, region, options);
  if (job.augment_seed && options.random_crop) {
    const double area = std::lerp(kLeastArea, 1, random.Fraction());
    const double skew = std::lerp(1 / kMostSkew, kMostSkew, random.Fraction());
    region.height = std::min(height, region.height * std::sqrt(area / skew));
    region.width = std::min(width, region.width * std::sqrt(area * skew));
    region.top = (height - region.height) * random.Fraction();
    region.left = (width - region.width) * random.Fraction();
  }
  region.mirrored = job.augment_seed && options.random_flip && random.Fraction() < 0.5;
  return region;
}

// Calls `encode` with each row's number and the contents of its file.
absl::Status ForEachFile(const EncodingJob& job,
                         const std::function<absl::Status(size_t, const std::string&)>& encode) {
  std::vector<absl::Status> outcomes(job.rows.size());
  const auto visit = [&](size_t row) {
    const absl::StatusOr<std::string> bytes = ReadImageBytes(job.rows[row], job.files);
    outcomes[row] = bytes.ok() ? encode(row, *bytes) : bytes.status();
    if (bytes.ok() && !outcomes[row].ok()) outcomes[row] = AboutImage(outcomes[row], job.rows[row]);
  };
  if (job.rows.size() == 1) {
    visit(0);
  } else {
    tbb::task_arena arena(
        std::clamp(job.threads > 0 ? job.threads : INT_MAX, 1, DefaultThreadCount()));
    arena.execute([&] { tbb::parallel_for(size_t{0}, job.rows.size(), visit); });
  }
  for (const absl::Status& outcome : outcomes) SCULL_RETURN_IF_ERROR(outcome);
  return {};
}

// A mask may be a smaller or a larger copy of its image's shape.
absl::Status CheckCoversImage(const Mask& mask, int64_t image_height, int64_t image_width) {
  // Scaling rounds each side of the smaller of the two, by less than a pixel.
  const int64_t rounding = std::max(mask.height + mask.width, image_height + image_width);
  if (std::abs(mask.height * image_width - mask.width * image_height) <= rounding) return {};
  return InvalidArgument("the mask is ", mask.width, " by ", mask.height,
                         ", but its image, turned upright, is ", image_width, " by ", image_height);
}

}  // namespace

absl::StatusOr<std::vector<Tensor>> EncodeImages(const EncodingJob& job, const Column& column) {
  const ImageOptions& options = column.image;
  const Ints dims = {std::ssize(job.rows), options.channels, options.height, options.width};
  std::vector<Tensor> tensors(1);
  SCULL_ASSIGN_OR_RETURN(tensors[0], Tensor::Allocate(DType::kUInt8, dims));
  const std::span<uint8_t> pixels = tensors[0].mutable_data<uint8_t>();
  const size_t row_size = pixels.size() / job.rows.size();
  // Twice the size leaves the filter enough detail, even in a crop.
  const int64_t least_side = options.reports_size ? 0 : 2 * std::max(options.height, options.width);
  const ImageFilter filter =
      options.filter == "bicubic" ? ImageFilter::kBicubic : ImageFilter::kBilinear;
  Ints sizes(2 * job.rows.size());
  SCULL_RETURN_IF_ERROR(ForEachFile(job, [&](size_t row, const std::string& bytes) -> absl::Status {
    const int64_t most_pixels = job.rows[row].source->most_pixels.value_or(kMaxImagePixels);
    SCULL_ASSIGN_OR_RETURN(
        const Image image,
        DecodeImage(bytes, least_side, static_cast<int>(column.white), most_pixels));
    Resample(image, RegionOf(image, options, job, row), options.height, options.width,
             pixels.subspan(row * row_size, row_size), filter);
    sizes[2 * row] = image.height;
    sizes[2 * row + 1] = image.width;
    return {};
  }));
  if (options.reports_size) {
    SCULL_ASSIGN_OR_RETURN(tensors.emplace_back(), Tensor::FromValues({dims[0], 2}, sizes));
  }
  return tensors;
}

absl::StatusOr<std::vector<Tensor>> EncodeMasks(const EncodingJob& job, const Column& column) {
  const auto found = job.earlier.find(kImageSizeField);
  if (found == job.earlier.end())
    return InvalidArgument("masks cannot be encoded without their images");
  const std::span<const int64_t> sizes = found->second.data<int64_t>();
  std::unordered_map<MaskValue, int64_t> class_of_value;
  for (int64_t place = 0; place < std::ssize(column.codes); ++place) {
    SCULL_ASSIGN_OR_RETURN(const MaskValue value, ParseMaskCode(column.codes[place]));
    class_of_value[value] = place < std::ssize(column.vocabulary) ? place : kNoLabel;
  }
  const ImageOptions& options = column.image;
  const int64_t row_size = options.height * options.width;
  Ints classes(job.rows.size() * row_size);
  SCULL_RETURN_IF_ERROR(ForEachFile(job, [&](size_t row, const std::string& bytes) -> absl::Status {
    SCULL_ASSIGN_OR_RETURN(const Mask mask, DecodeMask(bytes));
    SCULL_RETURN_IF_ERROR(CheckCoversImage(mask, sizes[2 * row], sizes[2 * row + 1]));
    const Mask scaled =
        ResampleMask(mask, RegionOf(mask, options, job, row), options.height, options.width);
    for (int64_t pixel = 0; pixel < row_size; ++pixel) {
      const auto known = class_of_value.find(scaled.values[pixel]);
      if (known == class_of_value.end()) {
        return InvalidArgument("the mask has the value ", MaskCode(scaled.values[pixel]),
                               ", which no training mask had: ", NameList(column.codes));
      }
      classes[row * row_size + pixel] = known->second;
    }
    return {};
  }));
  return OneTensor({std::ssize(job.rows), options.height, options.width}, classes);
}

}  // namespace scull
