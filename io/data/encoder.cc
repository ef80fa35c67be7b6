// An Encoder turns raw data into a Dataset. The dataset holds no tensors: its iterators read the
// rows of each batch from the files, and encode them column by column.
#include <algorithm>

#include "scull/io/bytes/running_checksum.h"
#include "scull/io/data/columns/column_encoder.h"
#include "scull/io/data/rows/labelled_rows.h"
#include "scull/io/data/rows/row_stream.h"
#include "scull/io/datasets/epoch_cursor.h"
#include "scull/io/datasets/shuffle.h"

namespace scull {

struct Encoder::Impl {
  Preprocessing preprocessing;
  std::vector<ColumnEncoder> encoders;  // The features', then the labels'.
  int threads = 0;
};

namespace {

// What a dataset and its iterators share. A row has a cell for each encoder, then the kept cells.
struct Encoding {
  // Fills kNumbersField, which all features that are numbers or dates share.
  absl::Status EncodeNumbers(const EncodingJob& job, TensorMap& tensors) const {
    std::vector<float> numbers;
    for (const RowView& row : job.rows) {
      for (size_t cell = 0; cell < encoders.size(); ++cell) {
        if (!encoders[cell]->is_among_numbers()) continue;
        SCULL_ASSIGN_OR_RETURN(numbers.emplace_back(),
                               NumberIn(row, cell, encoders[cell]->column().type));
      }
    }
    if (numbers.empty()) return {};
    const int64_t rows = std::ssize(job.rows);
    SCULL_ASSIGN_OR_RETURN(tensors[kNumbersField],
                           Tensor::FromValues({rows, std::ssize(numbers) / rows}, numbers));
    return {};
  }

  absl::Status Fill(std::span<const RowView> rows, uint64_t seed, Batch& batch) const {
    EncodingJob job{rows, *reader.data().row_set().files, {}, owner->threads};
    if (use == DataUse::kTraining) job.augment_seed = SeededRandom(seed, batch.epoch).Next();
    SCULL_RETURN_IF_ERROR(EncodeNumbers(job, batch.tensors));
    for (size_t cell = 0; cell < encoders.size(); ++cell) {
      if (!encoders[cell]->is_among_numbers())
        SCULL_RETURN_IF_ERROR(encoders[cell]->Encode(job, cell, batch.tensors));
    }
    for (const RowView& row : rows) {
      batch.source_rows.push_back(row.index);
      for (size_t i = 0; i < kept.size(); ++i)
        batch.kept[kept[i]].emplace_back(row.cells[encoders.size() + i]);
    }
    return {};
  }

  // Reads all rows, so that a bad cell stops a run before it starts. Images are not opened, since
  // that would take too long.
  absl::Status CheckCells() const {
    return reader.ReadAll([this](const RowView& row) -> absl::Status {
      for (size_t cell = 0; cell < encoders.size(); ++cell)
        SCULL_RETURN_IF_ERROR(encoders[cell]->Check(row, cell));
      return {};
    });
  }

  // Adds a note for each column of text that has rows beyond its max_length.
  absl::Status NoteCutTexts(std::vector<std::string>& notes) const {
    if (std::ranges::none_of(encoders, &ColumnEncoder::is_text)) return {};
    Ints counts(encoders.size());
    std::vector<std::string> first_places(encoders.size());
    SCULL_RETURN_IF_ERROR(reader.ReadAll([&](const RowView& row) {
      for (size_t cell = 0; cell < encoders.size(); ++cell) {
        if (encoders[cell]->Cuts(row.cells[cell]) && counts[cell]++ == 0)
          first_places[cell] = row.Where(cell);
      }
      return absl::OkStatus();
    }));
    for (size_t cell = 0; cell < encoders.size(); ++cell) {
      if (counts[cell] == 0) continue;
      notes.push_back(Text("only the start of each text that is longer than max_length, ",
                           encoders[cell]->column().max_length, " tokens (", counts[cell], " of ",
                           reader.data().row_count(), " rows), such as ", first_places[cell]));
    }
    return {};
  }

  // A checksum of the cells in use as they stand in the data, so that it does not depend on how
  // they are encoded. An image counts by its contents, and not by its path. Checkpoints store the
  // result, so it must not change between releases.
  absl::StatusOr<std::string> ChecksumOfCells() const {
    RunningChecksum sum;
    SCULL_RETURN_IF_ERROR(reader.ReadAll([&](const RowView& row) -> absl::Status {
      for (size_t cell = 0; cell < encoders.size(); ++cell) {
        if (encoders[cell]->column().type != ColumnType::kImage) {
          sum.Add(Trimmed(row.cells[cell]));
          continue;
        }
        SCULL_ASSIGN_OR_RETURN(const std::string image,
                               ReadImageBytes(row, cell, *reader.data().row_set().files));
        sum.Add(image);
      }
      return {};
    }));
    return sum.ToText();
  }

  std::shared_ptr<const Encoder::Impl> owner;  // Keeps `encoders` alive.
  DataUse use;
  std::vector<const ColumnEncoder*> encoders;
  std::vector<std::string> kept;
  ColumnReader reader;
};

class EncodedIterator final : public BatchIterator {
 public:
  EncodedIterator(std::shared_ptr<const Encoding> encoding, const BatchOptions& options,
                  int64_t position)
      : encoding_(std::move(encoding)),
        options_(options),
        cursor_(encoding_->reader.data().row_count(), options, position),
        stream_(encoding_->reader, options.shuffle, options.seed) {}

  absl::StatusOr<std::optional<Batch>> Next() override {
    const std::optional<EpochCursor::Range> range = cursor_.Next();
    if (!range) return std::nullopt;
    rows_.Clear();
    // A batch too short for every part to have rows is encoded whole, and cut afterwards.
    const int64_t size = range->end - range->begin;
    const BatchPart part = size >= options_.part.count ? options_.part : BatchPart();
    for (int64_t index = range->begin + part.Begin(size); index < range->begin + part.End(size);
         ++index) {
      SCULL_ASSIGN_OR_RETURN(const RowView row, stream_.At(range->epoch, index));
      rows_.Add(row);
    }
    Batch batch{.epoch = range->epoch,
                .position = cursor_.position(),
                .whole_size = part.count > 1 ? size : 0};
    SCULL_RETURN_IF_ERROR(encoding_->Fill(rows_.All(), options_.seed, batch));
    return batch;
  }

 private:
  const std::shared_ptr<const Encoding> encoding_;
  const BatchOptions options_;
  EpochCursor cursor_;
  RowStream stream_;
  RowStore rows_;
};

class EncodedDataset final : public Dataset {
 public:
  explicit EncodedDataset(Encoding encoding)
      : encoding_(std::make_shared<const Encoding>(std::move(encoding))) {
    int64_t numbers = 0;
    for (const ColumnEncoder* encoder : encoding_->encoders) {
      numbers += encoder->is_among_numbers();
      if (!encoder->is_among_numbers())
        std::ranges::copy(encoder->Fields(), std::back_inserter(fields_));
    }
    if (numbers > 0) fields_.push_back({kNumbersField, DType::kFloat32, {numbers}});
    std::ranges::sort(fields_, {}, &Field::name);
  }

  const std::vector<Field>& fields() const override { return fields_; }
  std::optional<int64_t> row_count() const override { return encoding_->reader.data().row_count(); }
  absl::StatusOr<DataFingerprint> Fingerprint() const override {
    SCULL_ASSIGN_OR_RETURN(std::string checksum, encoding_->ChecksumOfCells());
    return DataFingerprint{.checksum = std::move(checksum), .is_complete = true};
  }

 private:
  absl::StatusOr<std::unique_ptr<BatchIterator>> OpenAt(const BatchOptions& options,
                                                        int64_t position) const override {
    return std::make_unique<EncodedIterator>(encoding_, options, position);
  }

  std::shared_ptr<const Encoding> encoding_;
  std::vector<Field> fields_;
};

// The column of the data that feeds `column`. If the data is just images, they feed the model's
// image column whatever that was called.
std::string SourceColumn(const Column& column, const RawData& data) {
  const RowSource::Kind kind = data.row_set().sources[0]->kind;
  const bool has_images =
      kind == RowSource::Kind::kImagePaths || kind == RowSource::Kind::kImageBytes;
  return has_images && column.type == ColumnType::kImage ? kPathColumn : column.name;
}

}  // namespace

absl::StatusOr<Encoder> Encoder::Create(Preprocessing preprocessing, int threads) {
  auto impl = std::make_shared<Impl>(Impl{std::move(preprocessing), {}, threads});
  for (const bool is_label : {false, true}) {
    for (const Column& column :
         is_label ? impl->preprocessing.labels : impl->preprocessing.features) {
      SCULL_ASSIGN_OR_RETURN(ColumnEncoder encoder, ColumnEncoder::Create(column, is_label));
      impl->encoders.push_back(std::move(encoder));
    }
  }
  return Encoder(std::move(impl));
}

const Preprocessing& Encoder::preprocessing() const { return impl_->preprocessing; }

absl::StatusOr<std::shared_ptr<const Dataset>> Encoder::Encode(
    const RawData& data, DataUse use, const std::optional<std::vector<std::string>>& fields,
    std::vector<std::string>* notes) const {
  if (data.row_count() == 0) return InvalidArgument("the data has no rows");
  const bool predicts = use == DataUse::kPrediction;
  const auto is_wanted = [&](const Field& field) {
    return !fields || std::ranges::count(*fields, field.name) > 0;
  };
  std::vector<const ColumnEncoder*> encoders;
  std::vector<std::string> columns, kept, unwanted_notes;
  for (const ColumnEncoder& encoder : impl_->encoders) {
    if ((predicts && encoder.is_label()) || std::ranges::none_of(encoder.Fields(), is_wanted))
      continue;
    encoders.push_back(&encoder);
    columns.push_back(SourceColumn(encoder.column(), data));
  }
  const bool has_paths = data.row_set().sources[0]->kind != RowSource::Kind::kImageBytes;
  for (const std::string& name : impl_->preprocessing.kept) {
    if (predicts && has_paths && FindColumn(data.columns(), name) >= 0)
      columns.push_back(kept.emplace_back(name));
  }
  SCULL_ASSIGN_OR_RETURN(const RawData rows,
                         predicts ? data
                                  : LabelledRows(data, impl_->preprocessing.labels,
                                                 notes != nullptr ? *notes : unwanted_notes));
  SCULL_ASSIGN_OR_RETURN(ColumnReader reader, ColumnReader::Of(rows, columns));
  Encoding encoding{impl_, use, std::move(encoders), std::move(kept), std::move(reader)};
  if (use == DataUse::kEvaluation) SCULL_RETURN_IF_ERROR(encoding.CheckCells());
  if (notes != nullptr) SCULL_RETURN_IF_ERROR(encoding.NoteCutTexts(*notes));
  return std::make_shared<const EncodedDataset>(std::move(encoding));
}

}  // namespace scull
