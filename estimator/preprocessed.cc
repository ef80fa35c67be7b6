#include "scull/estimator/preprocessed.h"

#include <algorithm>

#include "scull/estimator/forecast/window_features.h"
#include "scull/io/data/columns/column_kind.h"

namespace scull {
namespace {

using ColumnsByField = std::map<std::string, FieldColumns>;

const ColumnKind& KindOf(const FieldColumns& columns) { return KindOf(columns[0]->type); }

ColumnsByField ByField(const std::vector<Column>& columns) {
  ColumnsByField by_field;
  for (const Column& column : columns) by_field[column.field].push_back(&column);
  return by_field;
}

// The labels that kLabelsField joins: all of them, if they are several of one type that
// is a float32 for each row.
FieldColumns JoinedLabels(const std::vector<Column>& labels) {
  FieldColumns joined;
  for (const Column& label : labels) {
    const bool is_float = label.type == ColumnType::kNumber || label.type == ColumnType::kYesNo;
    if (!is_float || label.type != labels[0].type || label.field == kLabelsField) return {};
    joined.push_back(&label);
  }
  return joined.size() > 1 ? joined : FieldColumns();
}

FieldColumns LabelsIn(const std::string& field, const std::vector<Column>& labels) {
  const auto own = std::ranges::find(labels, field, &Column::field);
  if (own != labels.end()) return {&*own};
  return field == kLabelsField ? JoinedLabels(labels) : FieldColumns();
}

// What the fields that Preprocessed derives refer to, since they are built later.
struct FittedColumns {
  explicit FittedColumns(Preprocessing given) : preprocessing(std::move(given)) {}

  const Preprocessing preprocessing;
  const ColumnsByField features = ByField(preprocessing.features);
  const ColumnsByField labels = ByField(preprocessing.labels);
};

// Each field of `in` that columns fill, as their kind prepares it.
std::vector<Features::Derived> PreparedFields(const std::shared_ptr<const Features>& in,
                                              const std::shared_ptr<const FittedColumns>& fitted) {
  std::vector<Features::Derived> derived;
  for (const Field& field : in->fields()) {
    const bool is_label = fitted->labels.contains(field.name);
    if (!is_label && !fitted->features.contains(field.name)) continue;
    const FieldColumns& columns = (is_label ? fitted->labels : fitted->features).at(field.name);
    const ColumnRole role = is_label ? ColumnRole::kLabel : ColumnRole::kFeature;
    derived.push_back({KindOf(columns).PreparedField(field, columns), [in, fitted, &columns, role] {
                         return KindOf(columns).Prepared((*in)[columns[0]->field], columns, role);
                       }});
    for (int64_t place = 0; place < std::ssize(columns); ++place) {
      if (columns[place]->own_field.empty()) continue;
      derived.push_back({{columns[place]->own_field, field.dtype}, [in, name = field.name, place] {
                           return Squeeze(Slice((*in)[name], 1, place, 1), 1);
                         }});
    }
  }
  return derived;
}

// The numbers come first, and then the other fields in the order of their first columns.
Var AllFeatures(const Features& raw, const Features& prepared, const FittedColumns& fitted) {
  std::vector<const FieldColumns*> fields;
  for (const Column& column : fitted.preprocessing.features) {
    const FieldColumns& columns = fitted.features.at(column.field);
    if (columns[0] != &column || KindOf(columns).Width(column) == 0) continue;
    fields.insert(column.field == kNumbersField ? fields.begin() : fields.end(), &columns);
  }
  const auto in_scope = raw.builder().InScope(kFeaturesField);
  Vars parts;
  for (const FieldColumns* columns : fields) {
    const std::string& name = columns->front()->field;
    const Var values = prepared[name];
    std::ranges::copy(KindOf(*columns).FeatureParts(raw[name], values, *columns),
                      std::back_inserter(parts));
  }
  return parts.size() == 1 ? parts[0] : Concat(parts, {.axis = 1});
}

// Each span between two knots adds an equal share to the rank as the number crosses it.
Var Ranks(const Var& numbers, const std::vector<std::vector<float>>& knots) {
  size_t spans = 1;
  for (const std::vector<float>& own : knots) spans = std::max(spans, own.size() - 1);
  // A number with fewer knots is padded with spans that add nothing.
  std::vector<float> starts(knots.size() * spans, 0), widths(starts.size(), 1), shares = starts;
  for (size_t number = 0; number < knots.size(); ++number) {
    const std::vector<float>& own = knots[number];
    for (size_t span = 0; span + 1 < own.size(); ++span) {
      const size_t at = span * knots.size() + number;
      starts[at] = own[span];
      widths[at] = own[span + 1] - own[span];
      shares[at] = 1 / static_cast<float>(own.size() - 1);
    }
  }
  const auto constant = [&](const std::vector<float>& values) {
    const Ints dims = {static_cast<int64_t>(spans), std::ssize(knots)};
    return numbers.builder().Constant(*Tensor::FromValues(dims, values));
  };
  const auto in_scope = numbers.builder().InScope(kRanksField);
  // Numbers that are not standardised are NaN where a cell is empty.
  const Var filled = Where(IsNan(numbers), 0, numbers);
  const Var from_start = Unsqueeze(filled, 1) - constant(starts);
  const Var crossed = Clamp(from_start / constant(widths), {.min = 0, .max = 1});
  return ReduceSum(crossed * constant(shares), {1});
}

}  // namespace

Features Preprocessed(const Features& in, const Preprocessing& preprocessing) {
  if (preprocessing.forecast) {
    return WindowFeatures(Preprocessed(in, {.features = preprocessing.features}),
                          Preprocessed(KnownRows(in), {.features = preprocessing.forecast->known}),
                          preprocessing);
  }
  const auto fitted = std::make_shared<const FittedColumns>(preprocessing);
  const auto raw = std::make_shared<const Features>(in);
  const auto prepared = std::make_shared<const Features>(in.With(PreparedFields(raw, fitted)));
  std::vector<Features::Derived> joined;
  int64_t width = 0;
  for (const Column& column : preprocessing.features) width += KindOf(column.type).Width(column);
  if (width > 0) {
    joined.push_back({{kFeaturesField, DType::kFloat32, {width}},
                      [raw, prepared, fitted] { return AllFeatures(*raw, *prepared, *fitted); }});
  }
  if (const auto numbers = std::ranges::find(in.fields(), kNumbersField, &Field::name);
      numbers != in.fields().end() && fitted->features.contains(kNumbersField) &&
      !in.contains(kRanksField)) {
    joined.push_back({{kRanksField, DType::kFloat32, numbers->row_dims}, [prepared, fitted] {
                        return Ranks((*prepared)[kNumbersField], KnotsOf(fitted->preprocessing));
                      }});
  }
  if (const FieldColumns labels = JoinedLabels(fitted->preprocessing.labels); !labels.empty()) {
    joined.push_back(
        {{kLabelsField, DType::kFloat32, {std::ssize(labels)}}, [prepared, labels, fitted] {
           Vars parts;
           for (const Column* label : labels) parts.push_back((*prepared)[label->field]);
           return Stack(parts, {.axis = 1});
         }});
  }
  return prepared->With(std::move(joined));
}

Var Restored(const Arg& prediction, const Preprocessing& preprocessing, const std::string& field) {
  if (preprocessing.forecast && field == preprocessing.labels[0].field)
    return RestoredForecast(prediction, preprocessing);
  const FieldColumns labels = LabelsIn(field, preprocessing.labels);
  return labels.empty() ? Var(prediction) : KindOf(labels).Restored(prediction, labels);
}

Var ForecastTarget(const Arg& prediction, const Arg& label) {
  if (prediction.ok() && label.ok() && prediction.shape() != label.shape()) {
    return label.builder().Fail(Text("the model gives ", prediction.shape(),
                                     ", but the forecast needs ", label.dim(1),
                                     " outputs, one for each step of its horizon"));
  }
  // After a flat window, any change is many times the window's scale.
  constexpr double kFarthest = 10;
  return Where(IsNan(label), StopGradient(prediction),
               Clamp(label, {.min = -kFarthest, .max = kFarthest}));
}

std::vector<std::string> TagNames(const Preprocessing& preprocessing, const std::string& field) {
  std::vector<std::string> names;
  for (const Column* label : LabelsIn(field, preprocessing.labels)) {
    if (label->type == ColumnType::kTags) return label->vocabulary;
    if (label->type == ColumnType::kYesNo) names.push_back(label->field);
  }
  return names;
}

ModelInfo WithPreprocessing(ModelInfo info, const Preprocessing& preprocessing) {
  info.metadata[kPreprocessingKey] = ToJson(preprocessing);
  const auto classes = std::ranges::find_if(preprocessing.labels, [](const Column& label) {
    return label.type == ColumnType::kCategory || LabelsPositions(label);
  });
  if (classes != preprocessing.labels.end()) info.class_names = classes->vocabulary;
  const std::vector<Column>& labels = preprocessing.labels;
  const std::vector<std::string> tags =
      TagNames(preprocessing, labels.size() == 1 ? labels[0].field : kLabelsField);
  if (!tags.empty()) info.class_names = tags;
  return info;
}

absl::StatusOr<std::optional<Preprocessing>> StoredPreprocessing(const ModelInfo& info) {
  const auto stored = info.metadata.find(kPreprocessingKey);
  if (stored == info.metadata.end()) return std::nullopt;
  return ParsePreprocessing(stored->second);
}

}  // namespace scull
