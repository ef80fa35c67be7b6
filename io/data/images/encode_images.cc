// Fills a batch's image field. Each row's file is read, decoded, cropped and scaled, in parallel.
#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>

#include <algorithm>
#include <cmath>

#include "scull/executor/executor.h"
#include "scull/io/data/columns/column_encoder.h"
#include "scull/io/data/images/image.h"
#include "scull/io/datasets/shuffle.h"

namespace scull {
namespace {

// A random crop keeps at least this share of the area, and changes proportions by at most this.
constexpr double kLeastArea = 0.5, kMostSkew = 4.0 / 3;

// The part of the image that the model sees. `random` is null unless the image is augmented.
ImageRegion RegionOf(const Image& image, const ImageOptions& options, SeededRandom* random) {
  const auto height = static_cast<double>(image.height), width = static_cast<double>(image.width);
  ImageRegion region{.height = height, .width = width};
  if (!options.stretch) {
    const double ratio = static_cast<double>(options.width) / static_cast<double>(options.height);
    region = {.height = std::min(height, width / ratio), .width = std::min(width, height * ratio)};
  }
  double down = 0.5, across = 0.5;
  if (random != nullptr && options.random_crop) {
    const double area = std::lerp(kLeastArea, 1, random->Fraction());
    const double skew = std::lerp(1 / kMostSkew, kMostSkew, random->Fraction());
    region.height = std::min(height, region.height * std::sqrt(area / skew));
    region.width = std::min(width, region.width * std::sqrt(area * skew));
    down = random->Fraction();
    across = random->Fraction();
  }
  region.top = (height - region.height) * down;
  region.left = (width - region.width) * across;
  region.mirrored = random != nullptr && options.random_flip && random->Fraction() < 0.5;
  return region;
}

// A path in a table is relative to the table's own folder.
std::string ImagePath(const RowView& row, size_t cell) {
  const RowSource& source = *row.source;
  if (source.kind == RowSource::Kind::kImagePaths) return std::string(row.cells[cell]);
  return JoinPath(source.path.empty() ? "" : ParentPath(source.path), Trimmed(row.cells[cell]));
}

// Adds the place in the table, if the image was named in one.
absl::Status AtCell(const absl::Status& error, const RowView& row, size_t cell) {
  const bool is_listed = row.source->kind == RowSource::Kind::kImagePaths;
  return is_listed ? error : WithContext(error, row.Where(cell));
}

absl::StatusOr<Image> ReadImage(const RowView& row, size_t cell, int64_t least_side, int white,
                                FileSystem& files) {
  SCULL_ASSIGN_OR_RETURN(const std::string bytes, ReadImageBytes(row, cell, files));
  absl::StatusOr<Image> image = DecodeImage(bytes, least_side, white);
  if (image.ok()) return image;
  if (row.source->kind == RowSource::Kind::kImageBytes)
    return WithContext(image.status(), Text("image ", row.index));
  return AtCell(WithContext(image.status(), ImagePath(row, cell)), row, cell);
}

}  // namespace

absl::StatusOr<std::string> ReadImageBytes(const RowView& row, size_t cell, FileSystem& files) {
  if (row.source->kind == RowSource::Kind::kImageBytes) return std::string(row.cells[cell]);
  const std::string path = ImagePath(row, cell);
  absl::StatusOr<std::string> bytes = ReadFile(path, kMaxImageBytes, files);
  if (!bytes.ok()) return AtCell(bytes.status(), row, cell);
  SCULL_RETURN_IF_ERROR(row.source->images->Check(path, "all", *bytes));
  return bytes;
}

absl::StatusOr<Tensor> EncodeImages(const EncodingJob& job, size_t cell, const Column& column) {
  const ImageOptions& options = column.image;
  const Ints dims = {std::ssize(job.rows), options.channels, options.height, options.width};
  SCULL_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(DType::kUInt8, dims));
  const std::span<uint8_t> pixels = tensor.mutable_data<uint8_t>();
  const size_t row_size = pixels.size() / job.rows.size();
  // Twice the size leaves the filter enough detail, even in a crop.
  const int64_t least_side = 2 * std::max(options.height, options.width);
  std::vector<absl::Status> outcomes(job.rows.size());
  const auto encode = [&](size_t i) {
    const absl::StatusOr<Image> image =
        ReadImage(job.rows[i], cell, least_side, static_cast<int>(column.white), job.files);
    outcomes[i] = image.status();
    if (!image.ok()) return;
    SeededRandom random(job.augment_seed.value_or(0), job.rows[i].index);
    Resample(*image, RegionOf(*image, options, job.augment_seed ? &random : nullptr),
             options.height, options.width, pixels.subspan(i * row_size, row_size));
  };
  if (job.rows.size() == 1) {
    encode(0);
  } else {
    tbb::task_arena arena(
        std::clamp(job.threads > 0 ? job.threads : INT_MAX, 1, DefaultThreadCount()));
    arena.execute([&] { tbb::parallel_for(size_t{0}, job.rows.size(), encode); });
  }
  for (const absl::Status& outcome : outcomes) SCULL_RETURN_IF_ERROR(outcome);
  return tensor;
}

}  // namespace scull
