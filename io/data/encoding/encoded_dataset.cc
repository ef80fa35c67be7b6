#include "scull/io/data/encoding/encoded_dataset.h"

#include <algorithm>
#include <atomic>
#include <cstring>

#include "scull/io/data/rows/row_stream.h"
#include "scull/io/datasets/epoch_cursor.h"

namespace scull {
namespace {

absl::StatusOr<Tensor> TensorFor(const Field& field, int64_t rows) {
  Ints dims = field.row_dims;
  dims.insert(dims.begin(), rows);
  return Tensor::Allocate(field.dtype, std::move(dims));
}

size_t RowBytes(const Field& field) { return ElementCount(field.row_dims) * SizeOf(field.dtype); }

// Rows with no cells, in blocks of the same sizes as those of `data`. A RowStream therefore gives
// them in the same order, and each one's index is the place of its twin among the rows of `data`.
absl::StatusOr<ColumnReader> PlacesOf(const RawData& data) {
  auto places = std::make_shared<RowSet>();
  RowSource source;
  for (const RowSet::Block& block : data.row_set().blocks) {
    places->blocks.push_back({0, source.block_rows.size(), places->row_count, block.rows});
    source.block_rows.push_back(block.rows);
    places->row_count += block.rows;
  }
  source.read = [sizes = source.block_rows](size_t block, const RowVisitor& visit) -> absl::Status {
    for (int64_t line = 1; line <= sizes[block]; ++line) SCULL_RETURN_IF_ERROR(visit(line, {}));
    return {};
  };
  places->sources = {std::make_shared<const RowSource>(std::move(source))};
  return ColumnReader::Of(RawData(std::move(places)), {});
}

// All rows of an encoding, as tensors.
class KeptRows {
 public:
  static bool Fit(const RowEncoding& encoding, int64_t most_bytes) {
    if (!encoding.arrangement.is_plain()) return false;
    if (!std::ranges::all_of(encoding.encoders, &ColumnEncoder::can_be_kept)) return false;
    size_t row_bytes = sizeof(int64_t);  // For its place in the data.
    for (const Field& field : encoding.layout.fields) row_bytes += RowBytes(field);
    return encoding.reader.data().row_count() <= most_bytes / static_cast<int64_t>(row_bytes);
  }

  static absl::StatusOr<KeptRows> Of(const RowEncoding& encoding) {
    const RawData& data = encoding.reader.data();
    SCULL_ASSIGN_OR_RETURN(ColumnReader places, PlacesOf(data));
    KeptRows kept(encoding.layout.fields, std::move(places));
    for (const Field& field : kept.fields_) {
      SCULL_ASSIGN_OR_RETURN(kept.tensors_.emplace_back(), TensorFor(field, data.row_count()));
    }
    // A block of a wide table has few rows, so rows are gathered across blocks.
    constexpr int64_t kRowsAtOnce = 64;
    RowStore waiting;
    int64_t seen = 0;
    SCULL_RETURN_IF_ERROR(encoding.reader.ReadAll([&](const RowView& row) -> absl::Status {
      waiting.Add(row);
      if (++seen % kRowsAtOnce != 0 && seen < data.row_count()) return {};
      Batch batch;
      SCULL_RETURN_IF_ERROR(encoding.Fill(waiting.All(), /*seed=*/0, batch));
      kept.Append(batch);
      waiting.Clear();
      return {};
    }));
    return kept;
  }

  const ColumnReader& places() const { return places_; }

  // As RowEncoding::Fill, for rows of places().
  absl::Status Fill(std::span<const RowView> rows, Batch& batch) const {
    for (size_t i = 0; i < fields_.size(); ++i) {
      SCULL_ASSIGN_OR_RETURN(Tensor tensor, TensorFor(fields_[i], std::ssize(rows)));
      const size_t bytes = RowBytes(fields_[i]);
      std::byte* const start = tensor.mutable_bytes();
      for (size_t at = 0; at < rows.size(); ++at)
        std::memcpy(start + at * bytes, tensors_[i].bytes() + rows[at].index * bytes, bytes);
      batch.tensors[fields_[i].name] = std::move(tensor);
    }
    for (const RowView& row : rows) batch.source_rows.push_back(source_rows_[row.index]);
    return {};
  }

 private:
  KeptRows(std::vector<Field> fields, ColumnReader places)
      : fields_(std::move(fields)), places_(std::move(places)) {}

  void Append(const Batch& batch) {
    for (size_t i = 0; i < fields_.size(); ++i) {
      const Tensor& part = batch.tensors.at(fields_[i].name);
      std::memcpy(tensors_[i].mutable_bytes() + source_rows_.size() * RowBytes(fields_[i]),
                  part.bytes(), part.byte_size());
    }
    source_rows_.insert(source_rows_.end(), batch.source_rows.begin(), batch.source_rows.end());
  }

  std::vector<Field> fields_;
  ColumnReader places_;
  std::vector<Tensor> tensors_;  // For each field.
  Ints source_rows_;
};

// What a dataset and its iterators share.
struct Rows {
  Rows(RowEncoding given, std::optional<KeptRows> kept_rows)
      : encoding(std::move(given)), kept(std::move(kept_rows)) {}

  // Kept rows do not need their files, but a run whose data has been edited cannot be resumed, and
  // its user should learn that soon. So each epoch reads one block again, and each in turn.
  absl::Status CheckNextBlock() const {
    const size_t block = checked_blocks++ % encoding.reader.data().row_set().blocks.size();
    return encoding.reader.ReadBlock(block, [](const RowView&) { return absl::OkStatus(); });
  }

  RowEncoding encoding;
  std::optional<KeptRows> kept;
  mutable std::atomic<size_t> checked_blocks = 0;
};

class EncodedIterator final : public BatchIterator {
 public:
  EncodedIterator(std::shared_ptr<const Rows> rows, const BatchOptions& options, int64_t position)
      : rows_(std::move(rows)),
        options_(options),
        cursor_(rows_->encoding.reader.data().row_count(), options, position),
        stream_(rows_->kept ? rows_->kept->places() : rows_->encoding.reader,
                rows_->encoding.arrangement, options) {}

  absl::StatusOr<std::optional<Batch>> Next() override {
    const std::optional<EpochCursor::Range> range = cursor_.Next();
    if (!range) return std::nullopt;
    if (rows_->kept && range->begin == 0) SCULL_RETURN_IF_ERROR(rows_->CheckNextBlock());
    store_.Clear();
    // A batch too short for every part to have rows is encoded whole, and cut afterwards.
    const int64_t size = range->end - range->begin;
    const BatchPart part = size >= options_.part.count ? options_.part : BatchPart();
    for (int64_t index = range->begin + part.Begin(size); index < range->begin + part.End(size);
         ++index) {
      SCULL_ASSIGN_OR_RETURN(const RowView row, stream_.At(range->epoch, index));
      store_.Add(row);
    }
    Batch batch{.epoch = range->epoch,
                .position = cursor_.position(),
                .whole_size = part.count > 1 ? size : 0};
    SCULL_RETURN_IF_ERROR(rows_->kept ? rows_->kept->Fill(store_.All(), batch)
                                      : rows_->encoding.Fill(store_.All(), options_.seed, batch));
    return batch;
  }

 private:
  const std::shared_ptr<const Rows> rows_;
  const BatchOptions options_;
  EpochCursor cursor_;
  ArrangedRows stream_;
  RowStore store_;
};

class EncodedDataset final : public Dataset {
 public:
  explicit EncodedDataset(std::shared_ptr<const Rows> rows) : rows_(std::move(rows)) {}

  const std::vector<Field>& fields() const override { return rows_->encoding.layout.fields; }
  std::optional<int64_t> row_count() const override {
    return rows_->encoding.reader.data().row_count();
  }
  absl::StatusOr<DataFingerprint> Fingerprint() const override {
    SCULL_ASSIGN_OR_RETURN(std::string checksum, rows_->encoding.ChecksumOfCells());
    return DataFingerprint{.checksum = std::move(checksum), .is_complete = true};
  }

 private:
  absl::StatusOr<std::unique_ptr<BatchIterator>> OpenAt(const BatchOptions& options,
                                                        int64_t position) const override {
    return std::make_unique<EncodedIterator>(rows_, options, position);
  }

  std::shared_ptr<const Rows> rows_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<const Dataset>> EncodedDatasetOf(RowEncoding encoding,
                                                                int64_t most_kept_bytes) {
  std::optional<KeptRows> kept;
  if (KeptRows::Fit(encoding, most_kept_bytes)) {
    SCULL_ASSIGN_OR_RETURN(kept, KeptRows::Of(encoding));
  }
  return std::make_shared<const EncodedDataset>(
      std::make_shared<const Rows>(std::move(encoding), std::move(kept)));
}

}  // namespace scull
