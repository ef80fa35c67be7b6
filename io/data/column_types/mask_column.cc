// The type `mask`, for a label that names a PNG with a class for each pixel of the row's image. It
// becomes int64[height, width], at the size to which the image is scaled.
#include <algorithm>
#include <map>

#include "scull/io/data/images/encode_images.h"
#include "scull/io/data/images/image_files.h"
#include "scull/io/data/images/mask.h"

namespace scull {
namespace {

constexpr size_t kMostClasses = 4096;
// Masks that number their classes from 0 give this value to the pixels that do not count.
constexpr MaskValue kVoid = 255;

using PixelCounts = std::map<MaskValue, int64_t>;

// With values such as 0 and 255, or 0, 128 and 255, the last is a class like the others.
bool HasVoid(const PixelCounts& pixels) {
  if (pixels.size() < 3 || pixels.rbegin()->first != kVoid) return false;
  const MaskValue last_class = std::next(pixels.rbegin())->first;
  return last_class < 2 * std::ssize(pixels) || last_class < kVoid / 4;
}

// Scaling or painting a mask with soft edges gives it many values that hardly any pixel has.
absl::Status CheckIsSharp(const PixelCounts& pixels, const Column& column) {
  constexpr size_t kFewestSuspect = 32, kMainValues = 8;
  constexpr double kMainShare = 0.9;
  Ints counts;
  for (const auto& [value, count] : pixels) counts.push_back(count);
  std::ranges::sort(counts, std::greater());
  double total = 0, main = 0;
  for (size_t rank = 0; rank < counts.size(); ++rank) {
    total += static_cast<double>(counts[rank]);
    if (rank < kMainValues) main = total;
  }
  // Numbered classes may be as unequal, but they do not reach up to white.
  const bool nears_white = pixels.contains(kVoid - 1) || pixels.rbegin()->first >= kColorFlag;
  const size_t suspect = pixels.rbegin()->first >= kColorFlag ? kVoid : kFewestSuspect;
  if (counts.size() < suspect || !nears_white || main < kMainShare * total) return {};
  return InvalidArgument("the masks of ", Quoted(column.name), " have ", counts.size(),
                         " values, most of them rare, as soft edges give; save each with one value "
                         "for each class, and scale masks by the nearest pixel");
}

class MaskEncoder final : public ImageFileEncoder {
 public:
  using ImageFileEncoder::ImageFileEncoder;

  std::vector<Field> Fields() const override {
    return {{column().field, DType::kInt64, {column().image.height, column().image.width}}};
  }

  absl::StatusOr<std::unique_ptr<ColumnEncoder>> For(const RawData& data, DataUse) const override {
    SCULL_ASSIGN_OR_RETURN(FolderOfTable folders, FindFolders(data, column()));
    return std::make_unique<MaskEncoder>(column(), std::move(folders));
  }

 private:
  absl::StatusOr<std::vector<Tensor>> EncodeFiles(const EncodingJob& job) const override {
    return EncodeMasks(job, column());
  }
};

// A rare class may be only in the rows that are held out, so this reads all masks.
class MaskFitter final : public ColumnFitter {
 public:
  MaskFitter(const RawData& data, Column& column) : data_(data), column_(column) {}

  absl::Status Finish(std::vector<std::string>& notes) override {
    SCULL_ASSIGN_OR_RETURN(FolderOfTable folders, FindFolders(data_, column_));
    const MaskEncoder encoder(column_, std::move(folders));
    SCULL_ASSIGN_OR_RETURN(const ColumnReader reader, ColumnReader::Of(data_, {column_.name}));
    SCULL_RETURN_IF_ERROR(reader.ReadAll([&](const RowView& row) -> absl::Status {
      if (MaskKind().LacksLabel(column_, row.cells[0])) return {};
      SCULL_ASSIGN_OR_RETURN(const std::string bytes,
                             encoder.Content(row, 0, *data_.row_set().files));
      const absl::Status counted = Count(bytes);
      return counted.ok() ? counted : AboutImage(counted, row);
    }));
    if (pixels_.size() < 2)
      return InvalidArgument("all pixels of the masks of ", Quoted(column_.name), " are alike");
    SCULL_RETURN_IF_ERROR(CheckIsSharp(pixels_, column_));
    for (const auto& [value, count] : pixels_) column_.codes.push_back(MaskCode(value));
    column_.vocabulary = column_.codes;
    if (!HasVoid(pixels_)) return {};
    column_.vocabulary.pop_back();
    notes.push_back(Text("no label for the pixels that are ", kVoid, " in their mask"));
    return {};
  }

 private:
  absl::Status Count(const std::string& bytes) {
    SCULL_ASSIGN_OR_RETURN(const Mask mask, DecodeMask(bytes));
    PixelCounts own;
    for (auto run = mask.values.begin(); run != mask.values.end();) {
      const auto end = std::find_if(run, mask.values.end(), [&](MaskValue v) { return v != *run; });
      own[*run] += end - run;
      run = end;
      if (own.size() > kMostClasses) break;
    }
    for (const auto& [value, count] : own) {
      pixels_[value] += count;
      if (value >= std::ssize(mask.palette)) continue;
      const MaskValue color = mask.palette[value];
      if (const MaskValue usual = colors_.emplace(value, color).first->second; usual != color) {
        return InvalidArgument("its palette has ", MaskCode(color), " at place ", value,
                               ", where another mask has ", MaskCode(usual),
                               "; save the masks with one palette, or in RGB");
      }
    }
    if (pixels_.size() <= kMostClasses) return {};
    return InvalidArgument("the masks have over ", kMostClasses, " values, as photos would");
  }

  const RawData& data_;
  Column& column_;
  PixelCounts pixels_;
  std::map<MaskValue, MaskValue> colors_;  // At each place of a palette that a mask uses.
};

class MaskColumn final : public ColumnKind {
 public:
  std::string name() const override { return "mask"; }
  bool can_be_label() const override { return true; }

  absl::StatusOr<bool> Suits(const ColumnSetup& setup) const override {
    return setup.is_label() && !setup.table->is_plain &&
           setup.profile.IsUsual(setup.profile.image_names);
  }

  absl::Status Start(const ColumnSetup& setup, Column& column) const override {
    if (!setup.is_label()) return InvalidArgument(setup.Key(), ": only a label can be a mask");
    return ChooseFolder(setup, column);
  }

  std::unique_ptr<ColumnFitter> NewFitter(const ColumnSetup& setup, Column& column) const override {
    return std::make_unique<MaskFitter>(setup.table->data, column);
  }

  std::vector<StoredMember> Members(Column& column) const override {
    return {{"vocabulary", &column.vocabulary, 5},
            {"codes", &column.codes, 5},
            {"folder", &column.folder, 5}};
  }

  // Every pixel is to get a class, so the model sees the whole image.
  absl::Status Follow(Column& label, std::vector<Column>& features) const override {
    if (std::ranges::count(features, ColumnType::kImage, &Column::type) != 1)
      return InvalidArgument("a mask needs exactly one column of images");
    ImageOptions& image = std::ranges::find(features, ColumnType::kImage, &Column::type)->image;
    image.stretch = image.reports_size = true;
    image.crop_share = 1;
    label.image = image;
    return {};
  }

  absl::StatusOr<std::unique_ptr<ColumnEncoder>> NewEncoder(const Column& column,
                                                            ColumnRole role) const override {
    if (role != ColumnRole::kLabel) return InvalidArgument("only a label can be a mask");
    const int64_t classes = std::ssize(column.vocabulary);
    SCULL_RETURN_IF_ERROR(
        CheckRange("the number of codes", std::ssize(column.codes), classes, classes + 1));
    for (const std::string& code : column.codes)
      SCULL_RETURN_IF_ERROR(ParseMaskCode(code).status());
    return std::make_unique<MaskEncoder>(column, FolderOfTable());
  }

  std::string Describe(const Column& column) const override {
    return Text("a mask with one of ", column.vocabulary.size(), " classes for each pixel (",
                NameList(column.vocabulary), ")");
  }

  int64_t Width(const Column&) const override { return 0; }
  Vars FeatureParts(const Var&, const Var&, const FieldColumns&) const override { return {}; }
};

}  // namespace

const ColumnKind& MaskKind() {
  static const MaskColumn kind;
  return kind;
}

}  // namespace scull
