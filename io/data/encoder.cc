// An Encoder chooses the columns and the rows that a use needs, checks their cells, and makes a
// Dataset of them. The parts are in encoding/.
#include <algorithm>

#include "scull/io/data/columns/column_kind.h"
#include "scull/io/data/encoding/cell_survey.h"
#include "scull/io/data/encoding/encoded_dataset.h"
#include "scull/io/data/encoding/group_encoder.h"
#include "scull/io/data/forecast/window_dataset.h"
#include "scull/io/data/rows/labelled_rows.h"
#include "scull/io/data/rows/summary_rows.h"

namespace scull {

struct Encoder::Impl {
  Preprocessing preprocessing;
  int threads = 0;
  EncoderOptions options;
  std::vector<std::unique_ptr<ColumnEncoder>> features, labels;
  Column group_column;
  GroupEncoder group{group_column};
};

namespace {

absl::StatusOr<std::vector<std::unique_ptr<ColumnEncoder>>> EncodersOf(
    const std::vector<Column>& columns, ColumnRole role) {
  std::vector<std::unique_ptr<ColumnEncoder>> encoders;
  for (const Column& column : columns) {
    if (role == ColumnRole::kLabel) SCULL_RETURN_IF_ERROR(CheckLabelType(column));
    auto encoder = KindOf(column.type).NewEncoder(column, role);
    if (!encoder.ok()) return WithContext(encoder.status(), Text("column ", Quoted(column.name)));
    encoders.push_back(*std::move(encoder));
  }
  return encoders;
}

std::vector<const ColumnEncoder*> WantedEncoders(
    const Encoder::Impl& all, DataUse use, const std::optional<std::vector<std::string>>& fields) {
  std::vector<std::string_view> names;
  if (fields) names.assign(fields->begin(), fields->end());
  std::ranges::sort(names);
  const auto is_named = [&](const Field& field) {
    return std::ranges::binary_search(names, field.name);
  };
  std::vector<const ColumnEncoder*> wanted;
  for (const auto* encoders : {&all.features, &all.labels}) {
    if (encoders == &all.labels && use == DataUse::kPrediction) continue;
    for (const auto& encoder : *encoders) {
      if (!fields || std::ranges::any_of(encoder->Fields(), is_named))
        wanted.push_back(encoder.get());
    }
  }
  const bool has_groups = !all.preprocessing.group.empty() && use != DataUse::kPrediction;
  if (has_groups && (!fields || is_named({kGroupField}))) wanted.push_back(&all.group);
  return wanted;
}

absl::StatusOr<RawData> RowsFor(DataUse use, RawData data, const Preprocessing& preprocessing,
                                std::vector<std::string>& notes) {
  if (use == DataUse::kPrediction) return data;
  // A selection of rows comes from a fit, which has left the summaries out.
  if (preprocessing.skips_summary_rows && data.row_set().chosen.empty()) {
    SCULL_ASSIGN_OR_RETURN(data, WithoutSummaryRows(data, notes));
  }
  return LabelledRows(data, preprocessing.labels, notes);
}

absl::StatusOr<RowEncoding> EncodingOf(const std::shared_ptr<const Encoder::Impl>& impl,
                                       std::vector<const ColumnEncoder*> encoders,
                                       const RawData& rows, DataUse use) {
  std::vector<std::shared_ptr<const void>> owners = {impl};
  std::vector<std::string> columns, kept;
  std::vector<size_t> first_cells;
  Arrangement arrangement;
  std::string tagged_text;
  columns.reserve(encoders.size());
  first_cells.reserve(encoders.size() + 1);
  for (const ColumnEncoder*& encoder : encoders) {
    SCULL_ASSIGN_OR_RETURN(std::shared_ptr<const ColumnEncoder> adapted, encoder->For(rows, use));
    if (adapted != nullptr) {
      encoder = adapted.get();
      owners.push_back(std::move(adapted));
    }
    const size_t first = first_cells.emplace_back(columns.size());
    columns.push_back(encoder->SourceColumn(rows));
    std::ranges::copy(encoder->Partners(), std::back_inserter(columns));
    if (encoder == &impl->group) arrangement.group_cell = first;
    for (size_t cell = first; encoder->column().groups_by_length && cell < columns.size(); ++cell)
      arrangement.text_cells.push_back(cell);
    if (encoder->column().text_layout == kAsWords) tagged_text = columns[first];
  }
  first_cells.push_back(columns.size());
  if (use == DataUse::kPrediction && !tagged_text.empty()) {
    columns.push_back(tagged_text);
    kept.emplace_back(kKeptTextKey);
  }
  const bool has_paths = rows.row_set().sources[0]->kind != RowSource::Kind::kImageBytes;
  for (const std::string& name : impl->preprocessing.kept) {
    if (use == DataUse::kPrediction && has_paths && FindColumn(rows.columns(), name) >= 0)
      columns.push_back(kept.emplace_back(name));
  }
  SCULL_ASSIGN_OR_RETURN(FieldLayout layout, FieldLayout::Of(encoders));
  SCULL_ASSIGN_OR_RETURN(ColumnReader reader, ColumnReader::Of(rows, columns));
  return RowEncoding{.owners = std::move(owners),
                     .encoders = std::move(encoders),
                     .first_cells = std::move(first_cells),
                     .layout = std::move(layout),
                     .kept = std::move(kept),
                     .reader = std::move(reader),
                     .augments = use == DataUse::kTraining,
                     .threads = impl->threads,
                     .arrangement = std::move(arrangement)};
}

absl::Status Survey(const RowEncoding& encoding, DataUse use, const EncoderOptions& options,
                    std::vector<std::string>& notes) {
  // The fit has read the training rows already.
  if (use == DataUse::kTraining && std::ranges::none_of(encoding.encoders, &ColumnEncoder::may_cut))
    return {};
  SCULL_ASSIGN_OR_RETURN(const CellSurvey survey, CellSurvey::Of(encoding));
  if (use != DataUse::kPrediction) SCULL_RETURN_IF_ERROR(survey.CheckNoWordIsCut());
  survey.NoteCutTexts(notes);
  if (use == DataUse::kTraining || use == DataUse::kHeldOut) return {};
  survey.NoteLostCells(notes);
  return options.allow_changed_columns ? absl::OkStatus() : survey.CheckNoColumnChanged();
}

absl::StatusOr<DatasetPtr> EncodeWindows(const Encoder::Impl& impl, const RawData& rows,
                                         DataUse use, std::vector<std::string>& notes) {
  std::optional<RawData> history;
  if (impl.options.history && (use == DataUse::kHeldOut || use == DataUse::kEvaluation)) {
    std::vector<std::string> unwanted_notes;
    SCULL_ASSIGN_OR_RETURN(history,
                           RowsFor(use, *impl.options.history, impl.preprocessing, unwanted_notes));
  }
  return WindowsOf(rows, history, use, impl.preprocessing, impl.options, notes);
}

}  // namespace

absl::StatusOr<Encoder> Encoder::Create(Preprocessing preprocessing, int threads,
                                        const EncoderOptions& options) {
  for (Column& label : preprocessing.labels) {
    SCULL_RETURN_IF_ERROR(WithContext(KindOf(label.type).Follow(label, preprocessing.features),
                                      Text("column ", Quoted(label.name))));
  }
  const auto impl = std::make_shared<Impl>();
  impl->group_column = {.name = preprocessing.group, .type = ColumnType::kHash};
  impl->preprocessing = std::move(preprocessing);
  impl->threads = threads;
  impl->options = options;
  SCULL_ASSIGN_OR_RETURN(impl->features,
                         EncodersOf(impl->preprocessing.features, ColumnRole::kFeature));
  SCULL_ASSIGN_OR_RETURN(impl->labels, EncodersOf(impl->preprocessing.labels, ColumnRole::kLabel));
  if (impl->preprocessing.forecast) {
    SCULL_RETURN_IF_ERROR(CheckForecast(impl->preprocessing));
    SCULL_RETURN_IF_ERROR(
        EncodersOf(impl->preprocessing.forecast->known, ColumnRole::kFeature).status());
  }
  return Encoder(impl);
}

const Preprocessing& Encoder::preprocessing() const { return impl_->preprocessing; }

absl::StatusOr<std::shared_ptr<const Dataset>> Encoder::Encode(
    const RawData& data, DataUse use, const std::optional<std::vector<std::string>>& fields,
    std::vector<std::string>* notes) const {
  if (data.row_count() == 0) return InvalidArgument("the data has no rows");
  std::vector<std::string> unwanted_notes;
  if (notes == nullptr) notes = &unwanted_notes;
  SCULL_ASSIGN_OR_RETURN(const RawData rows, RowsFor(use, data, impl_->preprocessing, *notes));
  if (impl_->preprocessing.forecast) return EncodeWindows(*impl_, rows, use, *notes);
  SCULL_ASSIGN_OR_RETURN(RowEncoding encoding,
                         EncodingOf(impl_, WantedEncoders(*impl_, use, fields), rows, use));
  SCULL_RETURN_IF_ERROR(Survey(encoding, use, impl_->options, *notes));
  // Rows are predicted only once, so keeping them would gain nothing.
  return EncodedDatasetOf(std::move(encoding),
                          use == DataUse::kPrediction ? 0 : impl_->options.most_kept_bytes);
}

}  // namespace scull
