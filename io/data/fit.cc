#include "scull/io/data/fit.h"

#include <algorithm>
#include <set>

#include "scull/io/data/columns/column_fitter.h"
#include "scull/io/data/columns/spellings.h"
#include "scull/io/data/forecast/fit_forecast.h"
#include "scull/io/data/rows/labelled_rows.h"
#include "scull/io/data/rows/summary_rows.h"
#include "scull/io/data/splits/held_out_rows.h"
#include "scull/io/data/text/unicode.h"

namespace scull {
namespace {

constexpr char kIdReason[] = "it looks like an id";
// A wide table may have something to say about each of thousands of columns.
constexpr size_t kMostColumnNotes = 20;

bool HasClasses(const Column& label) { return label.type == ColumnType::kCategory; }

absl::Status DropSummaryRows(FittedData& data) {
  if (!data.preprocessing.skips_summary_rows) return {};
  SCULL_ASSIGN_OR_RETURN(data.train, WithoutSummaryRows(data.train, data.notes));
  return {};
}

absl::Status DropUnlabelledRows(FittedData& data) {
  SCULL_ASSIGN_OR_RETURN(data.train,
                         LabelledRows(data.train, data.preprocessing.labels, data.notes));
  return {};
}

// A row whose class the label does not have is not counted.
absl::Status CountClasses(FittedData& data) {
  std::vector<std::string> names;
  std::vector<CategoryFinder> finders;
  std::vector<Ints*> counts;
  for (const Column& label : data.preprocessing.labels) {
    if (!HasClasses(label)) continue;
    names.push_back(label.name);
    finders.emplace_back(label, /*is_label=*/true);
    counts.push_back(&data.class_counts[label.field]);
    counts.back()->resize(std::max(counts.back()->size(), label.vocabulary.size()));
  }
  if (names.empty()) return {};
  SCULL_ASSIGN_OR_RETURN(const ColumnReader reader, ColumnReader::Of(data.train, names));
  return reader.ReadAll([&](const RowView& row) {
    for (size_t i = 0; i < finders.size(); ++i) {
      if (const int64_t place = finders[i].Find(row.cells[i]); place >= 0) ++(*counts[i])[place];
    }
    return absl::OkStatus();
  });
}

// So that "Home City" and "home_city" give the same model.
std::string FieldNameOf(const std::string& column) {
  std::string name = Lowercase(column);
  std::ranges::replace_if(name, [](char c) { return c == ' ' || c == '-' || c == ':'; }, '_');
  return name;
}

// A feature or a label while it is fitted.
struct Candidate {
  const ColumnKind& kind() const { return KindOf(column.type); }

  ColumnSetup setup;
  Column column;
};

absl::StatusOr<ColumnType> InferType(const ColumnSetup& setup) {
  for (const ColumnType type : AllColumnTypes()) {
    if (setup.is_label() && !KindOf(type).can_be_label()) continue;
    SCULL_ASSIGN_OR_RETURN(const bool suits, KindOf(type).Suits(setup));
    if (suits) return type;
  }
  return InvalidArgument("no type suits the column ", Quoted(setup.name));
}

// One call of Fit. Run lists its stages.
class Fitting {
 public:
  Fitting(const RawData& data, const FitOptions& options)
      : options_(options),
        result_{.train = data, .notes = data.notes()},
        table_{.data = data,
               .is_plain = options.plain,
               .label_type = options.positive.empty() ? options.label_type : ColumnType::kCategory,
               .image = options.image} {
    if (options.forecast) table_.label_type = ColumnType::kNumber;
    result_.preprocessing.skips_summary_rows = !options.plain && !is_folder();
    std::ranges::transform(options.missing, std::back_inserter(missing_), SpellingOf);
  }

  absl::StatusOr<FittedData> Run() && {
    SCULL_RETURN_IF_ERROR(DropSummaryRows(result_));
    SCULL_RETURN_IF_ERROR(ChooseSplit());
    SCULL_RETURN_IF_ERROR(AssignRoles());
    SCULL_RETURN_IF_ERROR(Profile());
    SCULL_RETURN_IF_ERROR(ChooseFeatures());
    SCULL_RETURN_IF_ERROR(StartColumns());
    SCULL_RETURN_IF_ERROR(NameFields());
    result_.preprocessing.labels = ColumnsOf(labels_);
    SCULL_RETURN_IF_ERROR(DropUnlabelledRows(result_));
    const RawData labelled = result_.train;
    SCULL_RETURN_IF_ERROR(HoldOut());
    SCULL_RETURN_IF_ERROR(FitColumns());
    SCULL_RETURN_IF_ERROR(PutPositiveLast());
    result_.preprocessing.features = ColumnsOf(features_);
    result_.preprocessing.labels = ColumnsOf(labels_);
    SCULL_RETURN_IF_ERROR(CountClasses(result_));
    if (options_.forecast)
      SCULL_RETURN_IF_ERROR(FinishForecast(labelled, *options_.forecast, result_));
    return std::move(result_);
  }

 private:
  bool is_folder() const { return result_.train.is_image_files(); }

  static std::vector<Column> ColumnsOf(const std::vector<Candidate>& candidates) {
    std::vector<Column> columns;
    std::ranges::transform(candidates, std::back_inserter(columns), &Candidate::column);
    return columns;
  }

  // The features, then the labels.
  std::vector<Candidate*> All() {
    std::vector<Candidate*> all;
    for (Candidate& feature : features_) all.push_back(&feature);
    for (Candidate& label : labels_) all.push_back(&label);
    return all;
  }

  // Visits each cell of each training row; `cell` is the column's place in All.
  absl::Status ReadCells(const std::function<absl::Status(const RowView&, size_t cell)>& visit) {
    std::vector<std::string> names;
    for (const Candidate* candidate : All()) names.push_back(candidate->column.name);
    SCULL_ASSIGN_OR_RETURN(const ColumnReader reader, ColumnReader::Of(result_.train, names));
    return reader.ReadAll([&](const RowView& row) -> absl::Status {
      for (size_t cell = 0; cell < names.size(); ++cell) SCULL_RETURN_IF_ERROR(visit(row, cell));
      return {};
    });
  }

  Candidate CandidateFor(const std::string& name, ColumnRole role) const {
    const auto listed = settings_.find(name);
    const bool is_listed = listed != settings_.end();
    return {{&table_, name, role, is_listed ? listed->second : ColumnOptions(), is_listed},
            {.name = name, .missing = missing_}};
  }

  // Plain preprocessing must stay the text that the first release stored, which had no such list.
  void LeaveOut(const std::string& name, const std::string& reason) {
    if (!options_.plain) result_.preprocessing.left_out.push_back({name, reason});
  }

  absl::Status ChooseSplit() {
    if (options_.forecast) return StartForecast(options_, result_);
    SCULL_ASSIGN_OR_RETURN(result_.preprocessing.split, SplitFor(result_.train, options_));
    return {};
  }

  absl::Status HoldOut() {
    if (options_.validation == 0) return {};
    const RowSplit& split = result_.preprocessing.split;
    if (split.by == SplitBy::kRandom && !options_.split && !options_.plain)
      SCULL_RETURN_IF_ERROR(HoldOutLatestIfOrdered(options_, result_));
    if (result_.held_out) return {};
    return HoldOutRows(split, options_.validation, options_.stratify, result_);
  }

  // The columns that arrange the rows are no features, but for those that name a forecast's series.
  void AssignRolesOfSplit(std::set<std::string>& taken) {
    const RowSplit& split = result_.preprocessing.split;
    if (!split.group.empty() && !settings_.contains(split.group) &&
        taken.insert(split.group).second)
      LeaveOut(split.group, "it names the groups");
    if (options_.keeps_groups_together) {
      const std::string group = ColumnNamed(result_.train, options_.group).value_or(options_.group);
      result_.preprocessing.group = group;
      if (!settings_.contains(group) && taken.insert(group).second)
        LeaveOut(group, "it names the groups");
    }
    if (!options_.forecast) return;
    for (const std::string& name : split.time.names) {
      if (taken.insert(name).second) LeaveOut(name, "it is the forecast's time");
    }
    for (const std::string& name : result_.preprocessing.forecast->series) {
      std::optional<ColumnType>& type = settings_[name].type;
      if (!type) type = ColumnType::kCategory;
    }
    // A column that is listed is never taken for an id.
    for (const std::string& given : options_.forecast->known)
      settings_.try_emplace(ColumnNamed(result_.train, given).value_or(given));
  }

  // Decides which columns are labels, which may be features, and which are kept or ignored.
  absl::Status AssignRoles() {
    const RawData& data = result_.train;
    for (const auto& [given, settings] : options_.columns) {
      SCULL_ASSIGN_OR_RETURN(const std::string name, ColumnNamed(data, given));
      settings_[name] = settings;
    }
    if (is_folder()) {
      settings_[kPathColumn].type = ColumnType::kImage;
      const bool has_masks = data.row_set().sources[0]->has_masks;
      settings_[kFolderColumn].type = has_masks ? ColumnType::kMask : ColumnType::kCategory;
    }
    std::set<std::string> taken;
    for (const std::string& given : options_.labels) {
      SCULL_ASSIGN_OR_RETURN(const std::string name, ColumnNamed(data, given));
      if (!taken.insert(name).second)
        return InvalidArgument("the label ", Quoted(name), " is given twice");
      labels_.push_back(CandidateFor(name, ColumnRole::kLabel));
      labels_.back().column.field = given;
    }
    for (const std::string& given : options_.keep) {
      SCULL_ASSIGN_OR_RETURN(const std::string name, ColumnNamed(data, given));
      taken.insert(name);
      result_.preprocessing.kept.push_back(given);
    }
    for (const std::string& given : options_.ignore) {
      SCULL_ASSIGN_OR_RETURN(const std::string name, ColumnNamed(data, given));
      if (taken.insert(name).second) LeaveOut(name, "the job ignores it");
    }
    if (is_folder()) {
      taken.insert(kFolderColumn);
      taken.erase(kPathColumn);
      if (options_.keep.empty()) result_.preprocessing.kept = {kPathColumn};
    }
    for (auto& [name, settings] : settings_) {
      for (std::string& partner : settings.partners) {
        SCULL_ASSIGN_OR_RETURN(partner, ColumnNamed(data, partner));
        if (partner == name || !taken.insert(partner).second)
          return InvalidArgument("the column ", Quoted(partner), " is given two roles");
      }
    }
    AssignRolesOfSplit(taken);
    std::vector<std::string> unlisted;
    for (const std::string& name : OrderedColumns(taken)) {
      if (taken.contains(name)) continue;
      if (options_.only_listed && !settings_.contains(name)) {
        unlisted.push_back(name);
        LeaveOut(name, "the job does not list it");
      } else {
        features_.push_back(CandidateFor(name, ColumnRole::kFeature));
      }
    }
    if (!unlisted.empty())
      result_.notes.push_back(Text("only the listed columns, and not ", NameList(unlisted)));
    return {};
  }

  // A list that the job names, such as "tags", takes the place of "tags.0" and its other items.
  std::vector<std::string> OrderedColumns(const std::set<std::string>& taken) const {
    const ColumnIndex& index = *result_.train.row_set().column_index;
    std::vector<std::string> names;
    for (const std::string& name : result_.train.columns()) {
      const std::string list = name.substr(0, name.rfind('.'));
      const bool is_item =
          (taken.contains(list) || settings_.contains(list)) && index.Find(list) < 0;
      if (!is_item) names.push_back(name);
      if (is_item && name == list + ".0") names.push_back(list);
    }
    if (options_.plain) std::ranges::stable_sort(names, {}, FoldedName);
    return names;
  }

  absl::Status Profile() {
    const std::vector<Candidate*> all = All();
    table_.data = result_.train;
    table_.column_count = all.size();
    return ReadCells([&](const RowView& row, size_t cell) {
      ColumnSetup& setup = all[cell]->setup;
      if (!IsMissing(row.cells[cell]) && !IsAmong(missing_, row.cells[cell]))
        setup.profile.Add(row.cells[cell], row.Mark(cell), setup.is_label());
      return absl::OkStatus();
    });
  }

  static absl::Status SetType(Candidate& candidate) {
    const std::optional<ColumnType> given = candidate.setup.options.type;
    SCULL_ASSIGN_OR_RETURN(candidate.column.type,
                           given ? absl::StatusOr<ColumnType>(*given) : InferType(candidate.setup));
    return {};
  }

  // Gives each feature its type, and leaves out those that can teach nothing.
  absl::Status ChooseFeatures() {
    std::vector<std::string> empty, ids;
    for (Candidate& feature : std::exchange(features_, {})) {
      const ColumnSetup& setup = feature.setup;
      if (setup.profile.filled == 0 && !setup.options.type) {
        empty.push_back(Quoted(setup.name));
        LeaveOut(setup.name, "it is empty");
        continue;
      }
      SCULL_RETURN_IF_ERROR(SetType(feature));
      if (!options_.plain && !setup.is_listed && feature.kind().IsId(setup)) {
        ids.push_back(Quoted(setup.name));
        LeaveOut(setup.name, kIdReason);
        continue;
      }
      features_.push_back(std::move(feature));
    }
    const bool lacks_features = features_.empty() && !options_.forecast;
    if (lacks_features && !ids.empty()) {
      return InvalidArgument("no column is left to be a feature, as each row has its own value of ",
                             NameList(ids),
                             ", like an id; if that is a measurement, or names "
                             "images, give it a type in data.columns");
    }
    if (lacks_features) return InvalidArgument("no column is left to be a feature");
    if (!empty.empty())
      result_.warnings.push_back(
          Text("these columns are empty, and so are left out: ", NameList(empty)));
    if (!ids.empty()) {
      result_.notes.push_back(
          Text("the table without ", NameList(ids),
               ids.size() == 1 ? ", which looks like an id" : ", which look like ids",
               " (to use such a column, give it a type in data.columns)"));
    }
    return {};
  }

  absl::Status StartColumns() {
    const auto is_yes_no = [](Candidate& label) {
      return SetType(label).ok() && label.column.type == ColumnType::kYesNo;
    };
    if (table_.label_type == ColumnType::kYesNo && !std::ranges::all_of(labels_, is_yes_no))
      table_.label_type = ColumnType::kNumber;
    for (Candidate& label : labels_) {
      SCULL_RETURN_IF_ERROR(SetType(label));
      SCULL_RETURN_IF_ERROR(CheckLabelType(label.column));
    }
    for (Candidate* candidate : All())
      SCULL_RETURN_IF_ERROR(candidate->kind().Start(candidate->setup, candidate->column));
    return {};
  }

  // Gives each feature the name of the field that it fills.
  absl::Status NameFields() {
    std::map<ColumnType, size_t> counts;
    for (const Candidate& feature : features_) ++counts[feature.column.type];
    if (counts[ColumnType::kWordPieces] > 1)
      return InvalidArgument("only one column can be split into word pieces");
    std::set<std::string> taken = {kNumbersField,    kTokenIdsField, kAttentionMaskField,
                                   kTokenTypesField, "features",     "number_ranks"};
    if (options_.forecast)
      taken.insert({kHistoryField, kPastField, kCalendarField, kWindowField, kFutureField});
    if (options_.keeps_groups_together) taken.insert(kGroupField);
    for (const Candidate& label : labels_) {
      if (LabelsPositions(label.column)) taken.insert({kWordsField, kImageSizeField});
    }
    for (Candidate& feature : features_) {
      feature.column.field =
          feature.kind().CommonField(counts[feature.column.type], options_.plain);
      if (!feature.column.field.empty()) taken.insert(feature.column.field);
    }
    for (const Candidate& label : labels_) {
      if (!taken.insert(label.column.field).second)
        return InvalidArgument("a label may not be called ", Quoted(label.column.field),
                               ", which is the name of an input; write it with a capital letter");
    }
    taken.insert("label");  // Like "features", a field that Preprocessed derives.
    for (Candidate& feature : features_) {
      Column& column = feature.column;
      if (!column.field.empty() && column.field != kCategoriesField) continue;
      std::string& own = column.field.empty() ? column.field : column.own_field;
      own = is_folder() ? "image" : FieldNameOf(column.name);
      while (!taken.insert(own).second) own += "_column";
    }
    return {};
  }

  absl::Status FitColumns() {
    const std::vector<Candidate*> all = All();
    std::vector<std::unique_ptr<ColumnFitter>> fitters;
    fitters.reserve(all.size());
    for (Candidate* candidate : all)
      fitters.push_back(candidate->kind().NewFitter(candidate->setup, candidate->column));
    SCULL_RETURN_IF_ERROR(ReadCells([&](const RowView& row, size_t cell) -> absl::Status {
      absl::Status status = fitters[cell]->Add(row, cell);
      if (status.ok() || all[cell]->setup.options.type) return status;
      return {status.code(), Text(status.message(), "; or give the column another type")};
    }));
    std::vector<std::string> notes;
    for (const auto& fitter : fitters) SCULL_RETURN_IF_ERROR(fitter->Finish(notes));
    if (const size_t count = notes.size(); count > kMostColumnNotes + 1) {
      notes.resize(kMostColumnNotes);
      notes.push_back(Text("similar choices for ", count - kMostColumnNotes, " more columns"));
    }
    result_.notes.insert(result_.notes.end(), notes.begin(), notes.end());
    return {};
  }

  absl::Status PutPositiveLast() {
    if (options_.positive.empty() || labels_.empty()) return {};
    Column& label = labels_[0].column;
    std::vector<std::string>& classes = label.vocabulary;
    int64_t place = FindColumn(classes, CategoryOf(options_.positive));
    if (place < 0) place = CategoryFinder(label, /*is_label=*/true).Find(options_.positive);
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

  const FitOptions& options_;
  FittedData result_;
  TableSetup table_;
  std::vector<std::string> missing_;               // The spellings of options_.missing.
  std::map<std::string, ColumnOptions> settings_;  // By the data's own spelling.
  std::vector<Candidate> features_, labels_;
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
  SCULL_RETURN_IF_ERROR(DropSummaryRows(result));
  SCULL_RETURN_IF_ERROR(DropUnlabelledRows(result));
  if (validation != 0)
    SCULL_RETURN_IF_ERROR(HoldOutRows(preprocessing.split, validation, stratify, result));
  SCULL_RETURN_IF_ERROR(CountClasses(result));
  return result;
}

absl::StatusOr<FittedData> SplitAnew(const RawData& data, Preprocessing preprocessing,
                                     const FitOptions& options) {
  SCULL_ASSIGN_OR_RETURN(preprocessing.split, SplitFor(data, options));
  return SplitWith(data, preprocessing, options.validation, options.stratify);
}

}  // namespace scull
