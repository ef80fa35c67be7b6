// The type `image`. A cell names a file, which becomes uint8[channels, height, width]. The model
// normalises that, and lays it out as it needs.
#include <algorithm>
#include <cmath>

#include "scull/io/data/columns/column_fitter.h"
#include "scull/io/data/columns/column_names.h"
#include "scull/io/data/columns/image_search.h"
#include "scull/io/data/images/encode_images.h"
#include "scull/io/data/images/image_files.h"
#include "scull/operators/tensor/indexing.h"
#include "scull/operators/tensor/layer_inputs.h"

namespace scull {
namespace {

constexpr int64_t kMostSide = 16384;

absl::Status CheckImageOptions(const ImageOptions& image) {
  SCULL_RETURN_IF_ERROR(CheckRange("the height", image.height, 1, kMostSide));
  SCULL_RETURN_IF_ERROR(CheckRange("the width", image.width, 1, kMostSide));
  if (image.channels != 1 && image.channels != 3)
    return InvalidArgument("channels is ", image.channels, ", expected 1 or 3");
  for (const int64_t count : {std::ssize(image.mean), std::ssize(image.deviation)}) {
    if (count == 1 || count == image.channels) continue;
    return InvalidArgument("a mean or deviation has ", count, " values, but channels is ",
                           image.channels);
  }
  const bool is_share = image.crop_share > 0 && image.crop_share <= 1;
  if (!is_share)
    return InvalidArgument("crop_share is ", image.crop_share, ", expected above 0 and up to 1");
  if (image.filter != "bilinear" && image.filter != "bicubic")
    return InvalidArgument("the filter is ", Quoted(image.filter),
                           ", expected bilinear or bicubic");
  if (std::ranges::min(image.deviation) > 0) return {};
  return InvalidArgument("a deviation is ", std::ranges::min(image.deviation),
                         ", expected above 0");
}

class ImageEncoder final : public ImageFileEncoder {
 public:
  using ImageFileEncoder::ImageFileEncoder;

  std::vector<Field> Fields() const override {
    const ImageOptions& image = column().image;
    std::vector<Field> fields = {
        {column().field, DType::kUInt8, {image.channels, image.height, image.width}}};
    if (image.reports_size) fields.push_back({kImageSizeField, DType::kInt64, {2}});
    return fields;
  }

  // Data that is just images feeds the model's image column, whatever that was called.
  std::string SourceColumn(const RawData& data) const override {
    return IsOnlyImages(data) ? kPathColumn : column().name;
  }

  absl::StatusOr<std::unique_ptr<ColumnEncoder>> For(const RawData& data, DataUse) const override {
    SCULL_ASSIGN_OR_RETURN(FolderOfTable folders, FindFolders(data, column()));
    return std::make_unique<ImageEncoder>(column(), std::move(folders));
  }

 private:
  absl::StatusOr<std::vector<Tensor>> EncodeFiles(const EncodingJob& job) const override {
    return EncodeImages(job, column());
  }
};

// Cameras and scanners often store 8 to 14 bits in a 16-bit PNG, which would look black on the full
// scale. This finds how many bits the training images use. All images then share that scale, so
// that a dark one stays darker than a bright one.
class WhiteFitter final : public ColumnFitter {
 public:
  WhiteFitter(Column& column, FolderOfTable folders, const RawData& data)
      : column_(column),
        encoder_(column, std::move(folders)),
        files_(*data.row_set().files),
        stride_(data.row_count() / kSampledImages + 1) {}

  absl::Status Add(const RowView& row, size_t cell) override {
    // Only a sample is read until a 16-bit image turns up, and none once the full scale is needed.
    const bool is_sampled = rows_seen_ % stride_ == 0;
    ++rows_seen_;
    if ((brightest_ == 0 && !is_sampled) || white() == kFullWhite) return {};
    // An image that cannot be read is reported when a batch needs it.
    const absl::StatusOr<std::string> bytes = encoder_.Content(row, cell, files_);
    if (bytes.ok()) brightest_ = std::max(brightest_, BrightestOf16Bits(*bytes));
    return {};
  }

  absl::Status Finish(std::vector<std::string>& notes) override {
    if (brightest_ == 0 || white() == kFullWhite) return {};
    column_.white = white();
    notes.push_back(
        Text(white(), " as white in 16-bit images, since none is brighter than ", brightest_));
    return {};
  }

 private:
  static constexpr int64_t kSampledImages = 256;

  // The greatest value of 8, 10, 12, 14 or 16 bits, whichever is the least that is enough.
  int white() const {
    int bits = 8;
    while ((1 << bits) <= brightest_) bits += 2;
    return (1 << bits) - 1;
  }

  Column& column_;
  const ImageEncoder encoder_;
  FileSystem& files_;
  const int64_t stride_;
  int64_t rows_seen_ = 0;
  int brightest_ = 0;
};

// Any folder may have images called 1, 2 and 3, so a column of numbers must have its greatest too.
std::vector<std::string> NamesToLookFor(const ColumnProfile& profile) {
  constexpr double kLargestExact = 1e15;
  std::vector<std::string> names = profile.first_cells;
  const NumberProfile& numbers = profile.numbers;
  if (numbers.count < profile.filled || std::abs(numbers.greatest) > kLargestExact) return names;
  const std::string digits = Text(static_cast<int64_t>(numbers.greatest));
  const size_t width = std::max(numbers.shortest_text, digits.size());
  names.push_back(std::string(width - digits.size(), '0') + digits);
  return names;
}

class ImageColumn final : public ColumnKind {
 public:
  std::string name() const override { return "image"; }

  // Names with no ending look like ids, until their files are found.
  absl::StatusOr<bool> Suits(const ColumnSetup& setup) const override {
    const ColumnProfile& profile = setup.profile;
    if (profile.IsUsual(profile.image_names) || !setup.options.folder.empty()) return true;
    const RowSet& rows = setup.table->data.row_set();
    const std::string& table = rows.sources[0]->path;
    const bool may_be_names =
        profile.numbers.count == 0 ? profile.IsUnique() : profile.LooksLikeId(setup.name);
    if (setup.table->is_plain || table.empty() || !may_be_names) return false;
    const std::vector<std::string> folders =
        FindImageFolders(table, NamesToLookFor(profile), "", *rows.files);
    return std::ranges::any_of(folders, [&](const std::string& folder) {
      const std::optional<std::string> file =
          FindImage(JoinPath(ParentPath(table), folder), profile.first_cells[0], *rows.files);
      return file && HasImageEnding(*file);
    });
  }

  absl::Status Start(const ColumnSetup& setup, Column& column) const override {
    column.image = setup.table->image;
    return ChooseFolder(setup, column);
  }

  std::unique_ptr<ColumnFitter> NewFitter(const ColumnSetup& setup, Column& column) const override {
    if (setup.table->is_plain) return std::make_unique<ColumnFitter>();
    const RawData& data = setup.table->data;
    // A fault in finding the folders is reported when the data is encoded.
    return std::make_unique<WhiteFitter>(column,
                                         FindFolders(data, column).value_or(FolderOfTable()), data);
  }

  std::vector<StoredMember> Members(Column& column) const override {
    ImageOptions& image = column.image;
    return {{"height", &image.height},
            {"width", &image.width},
            {"channels", &image.channels},
            {"stretch", &image.stretch},
            {"mean", &image.mean},
            {"deviation", &image.deviation},
            {"bgr", &image.bgr, 2},
            {"channels_last", &image.channels_last, 2},
            {"folder", &column.folder, 3},
            {"white", &column.white, 3},
            {"crop_share", &image.crop_share, 5},
            {"filter", &image.filter, 5}};
  }

  absl::StatusOr<std::unique_ptr<ColumnEncoder>> NewEncoder(const Column& column,
                                                            ColumnRole) const override {
    SCULL_RETURN_IF_ERROR(CheckImageOptions(column.image));
    SCULL_RETURN_IF_ERROR(CheckRange("white", column.white, 1, kFullWhite));
    return std::make_unique<ImageEncoder>(column, FolderOfTable());
  }

  std::string Describe(const Column& column) const override {
    const ImageOptions& image = column.image;
    return Text(image.channels == 1 ? "a grey" : "a colour", " image, scaled to ", image.height,
                " by ", image.width, column.folder.empty() ? "" : ", from ", column.folder);
  }

  Field PreparedField(Field field, const FieldColumns& columns) const override {
    field.dtype = DType::kFloat32;
    if (Ints& sizes = field.row_dims; columns[0]->image.channels_last && !sizes.empty())
      std::ranges::rotate(sizes, sizes.begin() + 1);
    return field;
  }

  Var Prepared(const Var& bytes, const FieldColumns& columns, ColumnRole) const override {
    const ImageOptions& options = columns[0]->image;
    const auto of_channels = [&](std::vector<double> values) {
      for (double& value : values) value *= 255;
      return Reshape(ListConstant(bytes.builder(), values, DType::kFloat32),
                     {std::ssize(values), 1, 1});
    };
    Var pixels =
        (Cast(bytes, DType::kFloat32) - of_channels(options.mean)) / of_channels(options.deviation);
    if (options.bgr && options.channels == 3)
      pixels =
          Gather(pixels, ListConstant(bytes.builder(), Ints{2, 1, 0}, DType::kInt64), {.axis = 1});
    return options.channels_last ? Transpose(pixels, {0, 2, 3, 1}) : pixels;
  }

  int64_t Width(const Column&) const override { return 0; }
  Vars FeatureParts(const Var&, const Var&, const FieldColumns&) const override { return {}; }
};

}  // namespace

const ColumnKind& ImageKind() {
  static const ImageColumn kind;
  return kind;
}

}  // namespace scull
