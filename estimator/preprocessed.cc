#include "scull/estimator/preprocessed.h"

#include <algorithm>

#include "scull/io/data/text/tokenizer.h"
#include "scull/operators/tensor/layer_inputs.h"

namespace scull {
namespace {

using enum ColumnType;
using Columns = std::vector<const Column*>;

// A column with more ids than this is embedded, and not one-hot.
constexpr int64_t kLargestOneHot = 64;
// The widths of the embeddings of a category and of a text.
constexpr int64_t kCategoryUnits = 16, kTextUnits = 64;

Columns InField(const std::vector<Column>& columns, const std::string& field) {
  Columns found;
  for (const Column& column : columns) {
    if (column.field == field) found.push_back(&column);
  }
  return found;
}

// The number labels that a field holds.
Columns LabelsIn(const Preprocessing& preprocessing, const std::string& field) {
  Columns labels = InField(preprocessing.labels, field);
  if (labels.empty() && field == kLabelsField && preprocessing.labels.size() > 1) {
    for (const Column& label : preprocessing.labels) labels.push_back(&label);
  }
  const auto is_number = [](const Column* label) { return label->type == kNumber; };
  return std::ranges::all_of(labels, is_number) ? labels : Columns();
}

Var ConstantOf(const Var& like, const Columns& columns, double Column::* member) {
  std::vector<float> values;
  for (const Column* column : columns) values.push_back(static_cast<float>(column->*member));
  return ListConstant(like.builder(), values, like.dtype());
}

Var Standardised(const Var& raw, const Columns& columns) {
  return (raw - ConstantOf(raw, columns, &Column::mean)) /
         ConstantOf(raw, columns, &Column::deviation);
}

Var Normalised(const Var& bytes, const ImageOptions& options) {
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

// Standardised numbers are 0 where a cell is empty. The others are as they stand, NaN included.
Var PreparedNumbers(const Var& raw, const Columns& columns) {
  if (!columns[0]->standardised) return raw;
  return Where(IsNan(raw), 0, Standardised(raw, columns));
}

// How many ids a column that is no number has.
int64_t IdCount(const Column& column) {
  if (column.type == kHash) return column.buckets;
  const int64_t known = std::ssize(column.vocabulary);
  if (column.type == kWords) return known + 2;          // Padding, and an unknown word.
  return column.type == kCategory ? known + 1 : known;  // An unknown category.
}

// How many values the column adds to kFeaturesField. A number that was ever missing has a flag too.
int64_t WidthOf(const Column& column) {
  if (column.type == kNumber || column.type == kDate) return column.was_missing ? 2 : 1;
  if (column.type == kImage) return 0;
  if (column.type == kWords || column.type == kWordPieces) return kTextUnits;
  return IdCount(column) <= kLargestOneHot ? IdCount(column) : kCategoryUnits;
}

// The column's part of kFeaturesField, for a column of ids.
Var VectorOf(const Var& ids, const Column& column) {
  const int64_t rows = IdCount(column), units = WidthOf(column);
  const Initializer small = NormalInit({.stddev = 0.1});
  if (column.type == kWords || column.type == kWordPieces) {
    const auto& words = column.vocabulary;
    const std::string filler = BertTokenizer::PaddingToken(column.special_tokens);
    const int64_t padding =
        column.type == kWords ? 0 : std::ranges::find(words, filler) - words.begin();
    return EmbeddingBag(
        column.field, ids,
        {.rows = rows, .units = units, .padding_index = padding, .weight_init = small});
  }
  // An unknown category adds nothing, since training may never have met one.
  const bool has_unknown = column.type == kCategory;
  if (rows <= kLargestOneHot) {
    const Var one_hot = OneHot(ids, {.classes = rows});
    return has_unknown ? one_hot * Unsqueeze(Cast(NotEqual(ids, 0), DType::kFloat32), 1) : one_hot;
  }
  return Embedding(column.field, ids,
                   {.rows = rows,
                    .units = units,
                    .padding_index = has_unknown ? std::optional<int64_t>(0) : std::nullopt,
                    .weight_init = small});
}

Var AllFeatures(const Features& raw, const Features& prepared, const std::vector<Column>& columns) {
  Builder builder = raw.builder();
  const auto in_scope = builder.InScope(kFeaturesField);
  Vars parts;
  Ints flagged;
  const Columns numbers = InField(columns, kNumbersField);
  for (int64_t i = 0; i < std::ssize(numbers); ++i) {
    if (numbers[i]->was_missing) flagged.push_back(i);
  }
  if (!numbers.empty()) {
    const Var values = prepared[kNumbersField];
    parts.push_back(numbers[0]->standardised
                        ? values
                        : Where(IsNan(values), ConstantOf(values, numbers, &Column::mean), values));
  }
  if (!flagged.empty()) {
    const Var is_missing = Cast(IsNan(raw[kNumbersField]), DType::kFloat32);
    parts.push_back(Gather(is_missing, ListConstant(builder, flagged, DType::kInt64), {.axis = 1}));
  }
  for (const Column& column : columns) {
    if (column.field != kNumbersField && column.type != kImage)
      parts.push_back(VectorOf(raw[column.field], column));
  }
  return parts.size() == 1 ? parts[0] : Concat(parts, {.axis = 1});
}

}  // namespace

Features Preprocessed(const Features& in, const Preprocessing& preprocessing) {
  const auto shared = std::make_shared<const Preprocessing>(preprocessing);
  Features prepared = in;
  for (Field field : in.fields()) {
    const std::string name = field.name;
    const Columns features = InField(shared->features, name), labels = LabelsIn(*shared, name);
    field.dtype = DType::kFloat32;
    if (!features.empty() && features[0]->type == kImage) {
      if (Ints& sizes = field.row_dims; features[0]->image.channels_last && !sizes.empty())
        std::ranges::rotate(sizes, sizes.begin() + 1);
      prepared = prepared.With(field, [in, name, options = features[0]->image] {
        return Normalised(in[name], options);
      });
    } else if (name == kNumbersField && !features.empty()) {
      prepared = prepared.With(
          field, [in, name, features, shared] { return PreparedNumbers(in[name], features); });
    } else if (!labels.empty()) {
      prepared = prepared.With(
          field, [in, name, labels, shared] { return Standardised(in[name], labels); });
    }
  }
  int64_t width = 0;
  for (const Column& column : shared->features) width += WidthOf(column);
  if (width > 0) {
    prepared = prepared.With({kFeaturesField, DType::kFloat32, {width}}, [in, prepared, shared] {
      return AllFeatures(in, prepared, shared->features);
    });
  }
  if (const Columns labels = LabelsIn(*shared, kLabelsField); labels.size() > 1) {
    prepared = prepared.With({kLabelsField, DType::kFloat32, {std::ssize(labels)}},
                             [prepared, labels, shared] {
                               Vars parts;
                               for (const Column* label : labels)
                                 parts.push_back(prepared[label->field]);
                               return Stack(parts, {.axis = 1});
                             });
  }
  return prepared;
}

Var Restored(const Arg& prediction, const Preprocessing& preprocessing, const std::string& field) {
  const Columns labels = LabelsIn(preprocessing, field);
  if (labels.empty()) return prediction;
  return prediction * ConstantOf(prediction, labels, &Column::deviation) +
         ConstantOf(prediction, labels, &Column::mean);
}

ModelInfo WithPreprocessing(ModelInfo info, const Preprocessing& preprocessing) {
  info.metadata[kPreprocessingKey] = ToJson(preprocessing);
  const auto classes = std::ranges::find(preprocessing.labels, kCategory, &Column::type);
  if (classes != preprocessing.labels.end()) info.class_names = classes->vocabulary;
  return info;
}

absl::StatusOr<std::optional<Preprocessing>> StoredPreprocessing(const ModelInfo& info) {
  const auto stored = info.metadata.find(kPreprocessingKey);
  if (stored == info.metadata.end()) return std::nullopt;
  return ParsePreprocessing(stored->second);
}

}  // namespace scull
