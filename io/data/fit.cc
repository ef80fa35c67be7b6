#include "scull/io/data/fit.h"

#include <algorithm>
#include <set>

#include "scull/io/data/columns/column_encoder.h"
#include "scull/io/data/columns/column_fitter.h"
#include "scull/io/data/columns/column_profile.h"
#include "scull/io/data/rows/labelled_rows.h"
#include "scull/io/data/text/unicode.h"

namespace scull {
namespace {

using enum ColumnType;

// Leaves the labelled rows that are not held out in `data.train`.
absl::Status SplitRows(double validation, bool stratify, FittedData& data) {
  const std::vector<Column>& labels = data.preprocessing.labels;
  SCULL_ASSIGN_OR_RETURN(data.train, LabelledRows(data.train, labels, data.notes));
  if (validation == 0) return {};
  const bool stratifies = stratify && !labels.empty() && labels[0].type == kCategory;
  SCULL_ASSIGN_OR_RETURN(data.held_out,
                         HeldOutRows(data.train, validation, stratifies ? labels[0].name : ""));
  data.train = OtherRows(data.train, *data.held_out);
  return {};
}

// A row whose class the label does not have is not counted.
absl::StatusOr<Ints> CountClasses(const RawData& data, const Column& label) {
  SCULL_ASSIGN_OR_RETURN(const ColumnEncoder encoder, ColumnEncoder::Create(label, true));
  SCULL_ASSIGN_OR_RETURN(const ColumnReader reader, ColumnReader::Of(data, {label.name}));
  Ints counts(label.vocabulary.size());
  SCULL_RETURN_IF_ERROR(reader.ReadAll([&](const RowView& row) {
    if (const int64_t place = encoder.Find(CategoryOf(row.cells[0])); place >= 0) ++counts[place];
    return absl::OkStatus();
  }));
  return counts;
}

// One call of Fit. Run lists its stages.
class Fitting {
 public:
  Fitting(const RawData& data, const FitOptions& options)
      : options_(options), result_{.train = data, .notes = data.notes()} {}

  absl::StatusOr<FittedData> Run() && {
    SCULL_RETURN_IF_ERROR(AssignRoles());
    SCULL_RETURN_IF_ERROR(InferTypes());
    SCULL_RETURN_IF_ERROR(NameFields());
    SCULL_RETURN_IF_ERROR(SplitRows(options_.validation, options_.stratify, result_));
    SCULL_RETURN_IF_ERROR(FitColumns());
    return std::move(result_);
  }

 private:
  std::vector<Column>& features() { return result_.preprocessing.features; }
  std::vector<Column>& labels() { return result_.preprocessing.labels; }
  bool is_folder() const { return result_.train.is_image_files(); }

  // The features, then the labels.
  std::vector<Column*> AllColumns() {
    std::vector<Column*> all;
    for (Column& column : features()) all.push_back(&column);
    for (Column& column : labels()) all.push_back(&column);
    return all;
  }

  // Visits each cell of each training row; `cell` is the column's place in AllColumns.
  absl::Status ReadCells(const std::function<absl::Status(const RowView&, size_t cell)>& visit) {
    std::vector<std::string> names;
    for (const Column* column : AllColumns()) names.push_back(column->name);
    SCULL_ASSIGN_OR_RETURN(const ColumnReader reader, ColumnReader::Of(result_.train, names));
    return reader.ReadAll([&](const RowView& row) -> absl::Status {
      for (size_t cell = 0; cell < names.size(); ++cell) SCULL_RETURN_IF_ERROR(visit(row, cell));
      return {};
    });
  }

  // Decides which columns are labels, which are features, and which are kept or ignored.
  absl::Status AssignRoles() {
    const RawData& data = result_.train;
    for (const auto& [given, settings] : options_.columns) {
      SCULL_ASSIGN_OR_RETURN(const std::string name, ColumnNamed(data, given));
      settings_[name] = settings;
    }
    std::set<std::string> taken;
    for (const std::string& given : options_.labels) {
      SCULL_ASSIGN_OR_RETURN(const std::string name, ColumnNamed(data, given));
      if (!taken.insert(name).second)
        return InvalidArgument("the label ", Quoted(name), " is given twice");
      labels().push_back({.name = name, .field = given});
    }
    for (const auto* list : {&options_.keep, &options_.ignore}) {
      for (const std::string& given : *list) {
        SCULL_ASSIGN_OR_RETURN(const std::string name, ColumnNamed(data, given));
        taken.insert(name);
        if (list == &options_.keep) result_.preprocessing.kept.push_back(given);
      }
    }
    if (is_folder()) {
      settings_[kPathColumn].type = kImage;
      settings_[kFolderColumn].type = kCategory;
      taken.insert(kFolderColumn);
      taken.erase(kPathColumn);
      if (options_.keep.empty()) result_.preprocessing.kept = {kPathColumn};
    }
    std::vector<std::string> unlisted;
    for (const std::string& name : data.columns()) {
      if (taken.contains(name)) continue;
      if (options_.only_listed && !settings_.contains(name)) {
        unlisted.push_back(name);
      } else {
        features().push_back({.name = name});
      }
    }
    if (!unlisted.empty())
      result_.notes.push_back(Text("only the listed columns, and not ", NameList(unlisted)));
    // By name, so that the order of a file's columns changes nothing.
    std::ranges::stable_sort(features(), {}, [](const Column& c) { return FoldedName(c.name); });
    return {};
  }

  absl::Status InferTypes() {
    std::vector<ColumnProfile> profiles(features().size() + labels().size());
    SCULL_RETURN_IF_ERROR(ReadCells([&](const RowView& row, size_t cell) {
      profiles[cell].Add(row, cell);
      return absl::OkStatus();
    }));
    auto profile = profiles.begin();
    std::vector<Column> typed;
    for (Column& column : features()) {
      const std::optional<ColumnType> given = settings_[column.name].type;
      const std::optional<ColumnType> type = given ? given : profile->FeatureType();
      std::string doubt;
      if (!given)
        doubt = type ? profile->Doubt(column.name, *type) : "it is empty, so it is ignored";
      if (!doubt.empty())
        result_.warnings.push_back(Text("column ", Quoted(column.name), ": ", doubt));
      column.type = type.value_or(kNumber);
      if (type == kImage) column.image = options_.image;
      if (type) typed.push_back(std::move(column));
      ++profile;
    }
    features() = std::move(typed);
    if (features().empty()) return InvalidArgument("no column is left to be a feature");
    const std::optional<ColumnType> hint =
        options_.positive.empty() ? options_.label_type : kCategory;
    for (Column& label : labels()) {
      label.type = settings_[label.name].type.value_or(profile->LabelType(hint));
      label.holds_numbers = (profile++)->HoldsNumbers();
      if (label.type == kNumber || label.type == kCategory) continue;
      return InvalidArgument("the label ", Quoted(label.name), " is given the type ", label.type,
                             ", but a label is a number or a category");
    }
    return {};
  }

  // Gives each feature the name of the field that it fills.
  absl::Status NameFields() {
    std::set<std::string> taken = {kNumbersField, kTokenIdsField, kAttentionMaskField,
                                   kTokenTypesField, "features"};
    for (const Column& label : labels()) {
      if (!taken.insert(label.field).second)
        return InvalidArgument("a label may not be called ", Quoted(label.field),
                               ", which is the name of an input; write it with a capital letter");
    }
    taken.insert("label");  // Like "features", a field that Preprocessed derives.
    if (std::ranges::count(features(), kWordPieces, &Column::type) > 1)
      return InvalidArgument("only one column can be split into word pieces");
    for (Column& column : features()) {
      if (IsNumeric(column.type) || column.type == kWordPieces) {
        column.field = IsNumeric(column.type) ? kNumbersField : kTokenIdsField;
        continue;
      }
      column.field = is_folder() ? "image" : FieldNameOf(column.name);
      while (!taken.insert(column.field).second) column.field += "_column";
    }
    return {};
  }

  // So that "Home City" and "home_city" give the same model.
  static std::string FieldNameOf(const std::string& column) {
    std::string name = Lowercase(column);
    std::ranges::replace_if(name, [](char c) { return c == ' ' || c == '-' || c == ':'; }, '_');
    return name;
  }

  absl::Status FitColumns() {
    const std::vector<Column*> columns = AllColumns();
    std::vector<ColumnFitter> fitters;
    for (const Column* column : columns)
      fitters.emplace_back(*column, settings_[column->name], fitters.size() >= features().size());
    SCULL_RETURN_IF_ERROR(ReadCells([&](const RowView& row, size_t cell) -> absl::Status {
      const absl::Status status = fitters[cell].Add(row, cell);
      if (status.ok() || settings_[columns[cell]->name].type) return status;
      return {status.code(), Text(status.message(), "; or give the column another type")};
    }));
    for (size_t i = 0; i < columns.size(); ++i) {
      Column& column = *columns[i];
      column = fitters[i].Finish();
      if (i < features().size()) continue;
      if (i == features().size()) SCULL_RETURN_IF_ERROR(PutPositiveLast(column));
      if (column.type != kCategory) continue;
      SCULL_RETURN_IF_ERROR(CheckClasses(column));
      for (const std::string& name : column.vocabulary)
        result_.class_counts[column.field].push_back(fitters[i].CountOf(name));
    }
    return {};
  }

  absl::Status PutPositiveLast(Column& label) const {
    if (options_.positive.empty()) return {};
    std::vector<std::string>& classes = label.vocabulary;
    const int place = FindColumn(classes, CategoryOf(options_.positive));
    if (place < 0) {
      return InvalidArgument("the positive class ", Quoted(options_.positive), " is not in ",
                             Quoted(label.name), DidYouMean(options_.positive, classes));
    }
    if (classes.size() > 2) {
      return InvalidArgument("a positive class needs two classes, but ", Quoted(label.name),
                             " has ", classes.size(), ", such as ", Quoted(classes[0]), ", ",
                             Quoted(classes[1]), " and ", Quoted(classes[2]));
    }
    std::swap(classes[place], classes.back());
    return {};
  }

  absl::Status CheckClasses(const Column& label) {
    if (label.vocabulary.size() < 2) {
      return InvalidArgument("the label ", Quoted(label.name), " has only one class, ",
                             Quoted(label.vocabulary[0]));
    }
    for (const std::string& name : label.vocabulary) {
      if (!IsMissing(name) || Lowercase(name) == "none" || settings_[label.name].type) continue;
      return InvalidArgument(
          "the label ", Quoted(label.name), " has cells with ", Quoted(name),
          "; if those rows have no label, leave the cells empty, and if that is a "
          "class, give the label the type category under columns");
    }
    std::map<std::string, std::string> spellings;
    for (const std::string& name : label.vocabulary) {
      const auto [other, is_new] = spellings.emplace(Lowercase(name), name);
      if (is_new) continue;
      result_.warnings.push_back(Text("the classes ", Quoted(other->second), " and ", Quoted(name),
                                      " differ only in case, and are kept apart; if they are one "
                                      "class, spell them alike in the data"));
      break;
    }
    return {};
  }

  const FitOptions& options_;
  std::map<std::string, ColumnOptions> settings_;  // By the data's own spelling.
  FittedData result_;
};

}  // namespace

absl::StatusOr<FittedData> Fit(const RawData& data, const FitOptions& options) {
  if (data.row_count() == 0) return InvalidArgument("the data has no rows");
  return Fitting(data, options).Run();
}

absl::StatusOr<FittedData> SplitWith(const RawData& data, const Preprocessing& preprocessing,
                                     double validation, bool stratify) {
  if (data.row_count() == 0) return InvalidArgument("the data has no rows");
  FittedData result{.preprocessing = preprocessing, .train = data, .notes = data.notes()};
  SCULL_RETURN_IF_ERROR(SplitRows(validation, stratify, result));
  for (const Column& label : preprocessing.labels) {
    if (label.type != kCategory) continue;
    SCULL_ASSIGN_OR_RETURN(result.class_counts[label.field], CountClasses(result.train, label));
  }
  return result;
}

}  // namespace scull
