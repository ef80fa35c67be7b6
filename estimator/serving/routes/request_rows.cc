#include "scull/estimator/serving/routes/request_rows.h"

#include <ranges>
#include <set>

#include "absl/strings/escaping.h"
#include "scull/estimator/serving/routes/json_body.h"
#include "scull/io/data/tables/json_cells.h"

namespace scull::serving {
namespace {

// Splitting a text into tokens takes about a hundred times its size in memory.
constexpr size_t kLongestText = size_t{1} << 20, kMostText = size_t{8} << 20;
// Rows that each have keys of their own would make a table that is mostly empty cells.
constexpr size_t kMostCells = size_t{1} << 22;
// An image may have the first number of pixels, and no more than its share of the second.
constexpr int64_t kPixelsInImage = int64_t{1} << 26, kPixelsInRequest = int64_t{1} << 31;
// For all of a request's images, at the size that the model takes.
constexpr int64_t kScaledImageBytes = int64_t{256} << 20;
// TensorFlow Serving's clients write bytes as {"b64": "..."}.
constexpr std::string_view kBase64Key = "b64";

std::vector<std::string> ImageColumns(const Preprocessing& preprocessing) {
  std::vector<std::string> names;
  for (const Column& column : preprocessing.features) {
    if (column.type == ColumnType::kImage) names.push_back(column.name);
  }
  return names;
}

// Takes base64, alone or in a data URL.
absl::StatusOr<std::string> ImageBytes(std::string_view cell) {
  constexpr std::string_view kMark = ";base64,";
  if (const size_t mark = cell.find(kMark);
      cell.starts_with("data:") && mark != std::string_view::npos)
    cell.remove_prefix(mark + kMark.size());
  std::string bytes;
  if (absl::Base64Unescape({cell.data(), cell.size()}, &bytes)) return bytes;
  return InvalidArgument(
      Quoted(cell),
      " is not base64; send an image's contents, since the server opens no file and no address");
}

class RowReader {
 public:
  explicit RowReader(const Preprocessing& preprocessing)
      : lone_(LoneColumn(preprocessing)), images_(ImageColumns(preprocessing)) {}

  absl::StatusOr<RawRow> Read(JsonCells cells) const {
    RawRow row;
    for (auto& [key, cell] : cells) {
      SCULL_ASSIGN_OR_RETURN(const std::string name, ColumnOf(key));
      if (std::ranges::count(images_, name) > 0) {
        absl::StatusOr<std::string> bytes = ImageBytes(cell);
        if (!bytes.ok()) return WithContext(bytes.status(), Text("column ", Quoted(name)));
        cell = *std::move(bytes);
      }
      if (!row.emplace(name, std::move(cell)).second)
        return InvalidArgument("the key ", Quoted(name), " is given twice");
    }
    return row;
  }

 private:
  absl::StatusOr<std::string> ColumnOf(const std::string& key) const {
    if (key.empty() && lone_ == nullptr)
      return InvalidArgument(
          "the model reads several columns, so a row must be an object that names them");
    if (key.empty()) return lone_->name;
    if (images_.empty()) return key;
    std::string name = key;
    if (name.ends_with(Text(".", kBase64Key))) name.resize(name.rfind('.'));
    // A model of an image folder calls its column "path", which would be a strange name to ask for.
    if (lone_ != nullptr && (name == kBase64Key || name == "image")) return lone_->name;
    const int image = FindColumn(images_, name);
    return image < 0 ? key : images_[image];
  }

  const Column* lone_;
  const std::vector<std::string> images_;
};

// A key finds its column in any spelling, but only one spelling would be read for all the rows.
absl::Status CheckSpellings(const std::set<std::string_view>& keys,
                            const std::vector<RawRow>& rows) {
  std::map<std::string, std::string> by_folded_name;
  for (const std::string_view key : keys) {
    const auto [first, is_new] = by_folded_name.try_emplace(FoldedName(key), key);
    const std::string& other = first->second;
    const auto has_both = [&](const RawRow& row) {
      return row.contains(other) && row.contains(Text(key));
    };
    if (!is_new && std::ranges::none_of(rows, has_both))
      return InvalidArgument("some rows have the key ", Quoted(other), " and others ", Quoted(key),
                             "; spell it in one way");
  }
  return {};
}

// The columns whose cells the model reads.
std::vector<std::string> ColumnsRead(const Preprocessing& preprocessing) {
  std::vector<std::string> names;
  const auto add = [&](const std::vector<Column>& columns) {
    for (const Column& column : columns) {
      names.push_back(column.name);
      names.insert(names.end(), column.partners.begin(), column.partners.end());
    }
  };
  add(preprocessing.features);
  if (preprocessing.forecast) {
    add(preprocessing.labels);
    add(preprocessing.forecast->known);
    std::ranges::copy(preprocessing.forecast->series, std::back_inserter(names));
  }
  return names;
}

// "tags" for "tags.0", which is an item of that list. Any other key is returned as it is.
std::string_view WithoutItemIndex(std::string_view key) {
  const size_t dot = key.find_last_not_of("0123456789");
  const bool is_item = dot != std::string_view::npos && dot + 1 < key.size() && key[dot] == '.';
  return is_item ? key.substr(0, dot) : key;
}

// A column that only some rows lack is a missing value in those rows, so a misspelled key would
// change a prediction unnoticed. A key that the model does not know is therefore refused if no row
// has both it and that column.
absl::Status CheckNoKeyIsMisspelled(const std::vector<RawRow>& rows,
                                    const Preprocessing& preprocessing) {
  if (std::ranges::all_of(rows, [&](const RawRow& row) {
        return std::ranges::equal(std::views::keys(row), std::views::keys(rows[0]));
      }))
    return {};
  // These hold folded names, since a key finds its column in any spelling.
  std::map<std::string, std::string> read;
  std::set<std::string> known = {FoldedName(preprocessing.group)};
  for (const std::string& name : ColumnsRead(preprocessing)) read[FoldedName(name)] = name;
  for (const auto& names :
       {NamesOf(preprocessing.labels), NamesOf(preprocessing.left_out), preprocessing.kept}) {
    for (const std::string& name : names) known.insert(FoldedName(name));
  }

  using RowIndices = std::set<size_t>;
  std::map<std::string_view, RowIndices> rows_by_key;
  for (size_t i = 0; i < rows.size(); ++i) {
    for (const auto& [key, cell] : rows[i]) rows_by_key[key].insert(i);
  }
  std::map<std::string_view, RowIndices> rows_by_column, rows_by_unknown_key;
  for (auto& [key, indices] : rows_by_key) {
    const std::string name = FoldedName(key), list = FoldedName(WithoutItemIndex(key));
    if (const auto column = read.find(read.contains(name) ? name : list); column != read.end()) {
      rows_by_column[column->second].merge(indices);
    } else if (!known.contains(name) && !known.contains(list)) {
      rows_by_unknown_key[WithoutItemIndex(key)].merge(indices);
    }
  }
  std::erase_if(rows_by_column,
                [&](const auto& entry) { return entry.second.size() == rows.size(); });

  std::set<RowIndices> checked;
  for (const auto& [key, with_key] : rows_by_unknown_key) {
    if (!checked.insert(with_key).second) continue;
    std::vector<std::string> lacked;
    for (const auto& entry : rows_by_column) {
      if (std::ranges::none_of(with_key, [&](size_t row) { return entry.second.contains(row); }))
        lacked.push_back(Quoted(entry.first));
    }
    if (lacked.empty()) continue;
    return InvalidArgument("row ", *with_key.begin() + 1, " lacks ", NameList(lacked),
                           " and has the key ", Quoted(key),
                           ", which the model does not know; correct the key, or write a missing "
                           "value as null");
  }
  return {};
}

absl::Status CheckRows(const std::vector<RawRow>& rows, const std::vector<std::string>& images) {
  std::set<std::string_view> names;
  size_t all_text = 0;
  for (size_t i = 0; i < rows.size(); ++i) {
    for (const auto& [name, cell] : rows[i]) {
      if (rows.size() > 1) names.insert(name);
      if (std::ranges::count(images, name) > 0) continue;
      all_text += cell.size();
      if (cell.size() > kLongestText)
        return absl::ResourceExhaustedError(
            Text("row ", i + 1, ": column ", Quoted(name), " has over ", kLongestText, " bytes"));
    }
  }
  if (all_text > kMostText)
    return absl::ResourceExhaustedError(Text("the rows have over ", kMostText, " bytes of text"));
  if (names.size() * rows.size() > kMostCells)
    return absl::ResourceExhaustedError(
        Text("the rows and their keys make over ", kMostCells, " cells"));
  return CheckSpellings(names, rows);
}

}  // namespace

const Column* LoneColumn(const Preprocessing& preprocessing) {
  if (preprocessing.features.size() != 1 || preprocessing.forecast) return nullptr;
  const Column& column = preprocessing.features[0];
  const bool is_pair = column.text_layout == kOneSequence && !column.partners.empty();
  return is_pair ? nullptr : &column;
}

absl::StatusOr<std::vector<RawRow>> ReadRows(const Call& call, const Preprocessing& preprocessing) {
  const HttpRequest& request = call.request();
  const std::string_view type = request.Header("content-type");
  if (type.starts_with("multipart/"))
    return InvalidArgument("a form is not read; send JSON, or an image as the whole body");
  if (type.starts_with("image/")) {
    const Column* column = LoneColumn(preprocessing);
    if (column == nullptr || column->type != ColumnType::kImage)
      return InvalidArgument(R"(the model does not read a lone image; send {"instances": [...]})");
    return std::vector<RawRow>{{{column->name, request.body}}};
  }
  SCULL_RETURN_IF_ERROR(CheckJsonSize(request.body));
  absl::StatusOr<std::vector<JsonCells>> instances =
      CellsOfJsonRows(request.body, "instances", call.limits().rows);
  if (!instances.ok() && !request.body.starts_with('{') && call.version().reads_images)
    return InvalidArgument(instances.status().message(),
                           "; if the body is an image, send 'Content-Type: image/png' or the like");
  SCULL_RETURN_IF_ERROR(instances.status());
  const RowReader reader(preprocessing);
  std::vector<RawRow> rows;
  for (JsonCells& cells : *instances) {
    absl::StatusOr<RawRow> row = reader.Read(std::move(cells));
    if (!row.ok()) return WithContext(row.status(), Text("row ", rows.size() + 1));
    rows.push_back(*std::move(row));
  }
  return rows;
}

absl::StatusOr<Batch> EncodeRequest(const Predictor& predictor, const std::vector<RawRow>& rows,
                                    std::vector<std::string>& notes) {
  if (rows.empty()) return InvalidArgument("the request has no rows");
  const std::vector<std::string> images = ImageColumns(*predictor.preprocessing());
  SCULL_RETURN_IF_ERROR(CheckRows(rows, images));
  SCULL_RETURN_IF_ERROR(CheckNoKeyIsMisspelled(rows, *predictor.preprocessing()));
  int64_t row_bytes = 0;
  for (const Column& column : predictor.preprocessing()->features) {
    if (column.type == ColumnType::kImage)
      row_bytes += column.image.height * column.image.width * column.image.channels;
  }
  if (rows.size() > 1 && row_bytes > kScaledImageBytes / std::ssize(rows))
    return absl::ResourceExhaustedError(Text("the model's images are large, so send at most ",
                                             std::max<int64_t>(1, kScaledImageBytes / row_bytes),
                                             " in a request"));
  const int64_t most_pixels = std::min(kPixelsInImage, kPixelsInRequest / std::ssize(rows));
  SCULL_ASSIGN_OR_RETURN(
      Batch batch,
      predictor.EncodeRows(RawData::FromRowsWithImages(rows, most_pixels), "", &notes));
  for (const std::string& name : images) batch.kept.erase(name);  // It would be sent back whole.
  return batch;
}

}  // namespace scull::serving
