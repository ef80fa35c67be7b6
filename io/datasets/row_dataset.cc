#include "scull/io/datasets/row_dataset.h"

#include <algorithm>

#include "scull/framework/primitives/scalar.h"
#include "scull/io/bytes/running_checksum.h"
#include "scull/io/datasets/shuffle.h"

namespace scull {
namespace {

// The batch size at which ReadEpoch reads a dataset that only gives batches.
constexpr int64_t kRowsAtOnce = 64;

bool Fits(const Tensor& row, const Field& field) {
  const auto allows = [](int64_t wanted, int64_t size) {
    return wanted == kAnyLength || wanted == size;
  };
  return row.dtype() == field.dtype && std::ranges::equal(field.row_dims, row.dims(), allows);
}

// Copies an array into the first corner of one that is at least as large on every axis.
void CopyPadded(const std::byte* from, std::span<const int64_t> from_dims, std::byte* to,
                std::span<const int64_t> to_dims, size_t element_bytes) {
  const auto bytes = [&](std::span<const int64_t> dims) {
    return element_bytes * ElementCount({dims.begin(), dims.end()});
  };
  if (from_dims.empty() || std::ranges::equal(from_dims.subspan(1), to_dims.subspan(1))) {
    std::copy_n(from, bytes(from_dims), to);
    return;
  }
  for (int64_t i = 0; i < from_dims[0]; ++i) {
    CopyPadded(from + i * bytes(from_dims.subspan(1)), from_dims.subspan(1),
               to + i * bytes(to_dims.subspan(1)), to_dims.subspan(1), element_bytes);
  }
}

absl::StatusOr<Tensor> StackedField(const Field& field, const std::vector<SourceRow>& rows,
                                    const Padding& padding) {
  Ints dims = field.row_dims;
  for (const SourceRow& row : rows) {
    const auto found = row.example.find(field.name);
    if (found == row.example.end())
      return InvalidArgument("row ", row.source_row, " has no field '", field.name, "'");
    if (!Fits(found->second, field)) {
      return InvalidArgument("in row ", row.source_row, ", '", field.name, "' is ", found->second,
                             ", expected ", field.dtype, field.row_dims);
    }
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      const int64_t step = field.row_dims[axis] == kAnyLength ? padding.multiple : 1;
      dims[axis] = std::max(dims[axis], (found->second.dims()[axis] + step - 1) / step * step);
    }
  }
  dims.insert(dims.begin(), std::ssize(rows));
  SCULL_ASSIGN_OR_RETURN(Tensor stacked, Tensor::Zeros(field.dtype, dims));
  if (const auto value = padding.values.find(field.name); value != padding.values.end()) {
    VisitDType(field.dtype, [&]<typename T>(T) {
      std::ranges::fill(stacked.mutable_data<T>(), CastScalar<T>(value->second));
    });
  }
  std::byte* out = stacked.mutable_bytes();
  for (const SourceRow& row : rows) {
    const Tensor& value = row.example.at(field.name);
    CopyPadded(value.bytes(), value.dims(), out, std::span(dims).subspan(1), SizeOf(field.dtype));
    out += stacked.byte_size() / rows.size();
  }
  return stacked;
}

// The arguments of DatasetOfRows.
struct RowRecipe {
  std::vector<DatasetPtr> sources;
  std::vector<Field> fields;
  std::optional<int64_t> row_count;
  EpochOpener open;
  Padding padding;
};

class RowIterator final : public BatchIterator {
 public:
  RowIterator(RowRecipe recipe, const BatchOptions& options, int64_t start)
      : recipe_(std::move(recipe)), options_(options), start_(start) {
    if (recipe_.row_count.value_or(0) == 0) return;
    epoch_ = start / *recipe_.row_count;
    position_ = epoch_ * *recipe_.row_count;
  }

  absl::StatusOr<std::optional<Batch>> Next() override {
    while (!has_ended_ && epoch_ < options_.epochs.value_or(epoch_ + 1)) {
      Batch batch{.epoch = epoch_};
      SCULL_ASSIGN_OR_RETURN(const std::vector<SourceRow> rows, ReadRows());
      if (std::ssize(rows) < Fewest()) continue;
      SCULL_ASSIGN_OR_RETURN(batch.tensors, Stacked(recipe_.fields, rows, recipe_.padding));
      for (const SourceRow& row : rows) {
        batch.source_rows.push_back(row.source_row);
        for (const auto& [name, text] : row.kept) batch.kept[name].push_back(text);
      }
      batch.position = position_;
      return batch;
    }
    return std::nullopt;
  }

 private:
  // A batch with fewer rows than this is dropped.
  int64_t Fewest() const { return options_.drop_remainder ? options_.batch_size : 1; }

  // Reads up to a batch of rows, all from one epoch, and skips those before the starting position.
  absl::StatusOr<std::vector<SourceRow>> ReadRows() {
    if (!reader_) {
      SCULL_ASSIGN_OR_RETURN(reader_, recipe_.open(options_, epoch_));
      epoch_start_ = position_;
    }
    std::vector<SourceRow> rows;
    while (std::ssize(rows) < options_.batch_size) {
      SCULL_ASSIGN_OR_RETURN(std::optional<SourceRow> row, reader_());
      if (!row) {
        // If a whole epoch gives no batch, endless epochs would never give one either.
        has_ended_ = position_ - epoch_start_ < Fewest();
        reader_ = nullptr;
        ++epoch_;
        break;
      }
      if (++position_ > start_) rows.push_back(*std::move(row));
    }
    return rows;
  }

  const RowRecipe recipe_;
  const BatchOptions options_;
  const int64_t start_;
  RowReader reader_;
  int64_t epoch_ = 0, epoch_start_ = 0, position_ = 0;
  bool has_ended_ = false;
};

class RowDataset final : public Dataset {
 public:
  explicit RowDataset(RowRecipe recipe) : recipe_(std::move(recipe)) {}

  const std::vector<Field>& fields() const override { return recipe_.fields; }
  std::optional<int64_t> row_count() const override { return recipe_.row_count; }
  absl::StatusOr<DataFingerprint> Fingerprint() const override {
    return FingerprintOfSources(recipe_.sources);
  }
  const EpochOpener& opener() const { return recipe_.open; }

 private:
  absl::StatusOr<std::unique_ptr<BatchIterator>> OpenAt(const BatchOptions& options,
                                                        int64_t position) const override {
    return std::make_unique<RowIterator>(recipe_, options, position);
  }

  RowRecipe recipe_;
};

absl::StatusOr<SourceRow> RowOf(const Batch& batch, int64_t index) {
  SourceRow row{.source_row = batch.source_rows[index]};
  for (const auto& [name, tensor] : batch.tensors) {
    SCULL_ASSIGN_OR_RETURN(const Tensor one, tensor.Rows(index, index + 1));
    // A copy, so that a row which waits in a buffer does not keep its whole batch.
    SCULL_ASSIGN_OR_RETURN(row.example[name],
                           one.Clone().Reshape({one.dims().begin() + 1, one.dims().end()}));
  }
  for (const auto& [name, texts] : batch.kept) row.kept[name] = texts[index];
  return row;
}

}  // namespace

DatasetPtr DatasetOfRows(std::vector<DatasetPtr> sources, std::vector<Field> fields,
                         std::optional<int64_t> row_count, EpochOpener open, Padding padding) {
  return std::make_shared<const RowDataset>(RowRecipe{
      std::move(sources), std::move(fields), row_count, std::move(open), std::move(padding)});
}

absl::StatusOr<DataFingerprint> FingerprintOfSources(const std::vector<DatasetPtr>& sources) {
  RunningChecksum sum;
  for (const DatasetPtr& source : sources) {
    SCULL_ASSIGN_OR_RETURN(const DataFingerprint fingerprint, source->Fingerprint());
    sum.Add(fingerprint.checksum);
  }
  return DataFingerprint{.checksum = sum.ToText()};
}

absl::StatusOr<RowReader> ReadEpoch(const Dataset& data, const BatchOptions& options,
                                    int64_t epoch) {
  if (const auto* rows = dynamic_cast<const RowDataset*>(&data))
    return rows->opener()(options, epoch);
  // Without a row count the position of an epoch is not known. The first epoch is then read
  // instead, with a seed that depends on the one that was asked for.
  const std::optional<int64_t> count = data.row_count();
  const bool is_padded = std::ranges::any_of(data.fields(), &Field::has_any_length);
  const BatchOptions once{.batch_size = is_padded ? 1 : kRowsAtOnce,
                          .shuffle = options.shuffle,
                          .seed = count ? options.seed : SeededRandom(options.seed, epoch).Next(),
                          .epochs = count ? epoch + 1 : 1};
  SCULL_ASSIGN_OR_RETURN(const std::shared_ptr<BatchIterator> batches,
                         data.Open(once, epoch * count.value_or(0)));
  return [batches, batch = Batch(),
          next = int64_t{0}]() mutable -> absl::StatusOr<std::optional<SourceRow>> {
    if (next == batch.size()) {
      SCULL_ASSIGN_OR_RETURN(std::optional<Batch> more, batches->Next());
      if (!more) return std::nullopt;
      batch = *std::move(more);
      next = 0;
    }
    return RowOf(batch, next++);
  };
}

absl::StatusOr<TensorMap> Stacked(const std::vector<Field>& fields,
                                  const std::vector<SourceRow>& rows, const Padding& padding) {
  TensorMap tensors;
  for (const Field& field : fields) {
    SCULL_ASSIGN_OR_RETURN(tensors[field.name], StackedField(field, rows, padding));
  }
  return tensors;
}

}  // namespace scull
