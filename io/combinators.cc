#include "scull/io/combinators.h"

#include <algorithm>

#include "scull/io/datasets/row_dataset.h"
#include "scull/io/datasets/shuffle.h"

namespace scull {
namespace {

using NextRow = absl::StatusOr<std::optional<SourceRow>>;

absl::Status CheckPositive(const char* name, int64_t value) {
  return value >= 1 ? absl::OkStatus()
                    : InvalidArgument(name, " is ", value, "; expected 1 or more");
}

// Opens an epoch of `source`, and reads it through the reader that `wrap` makes of the source's.
// The seed is inverted so that `wrap` does not draw the numbers that shuffle the source.
EpochOpener Through(DatasetPtr source, std::function<RowReader(RowReader, SeededRandom)> wrap) {
  return [=](const BatchOptions& options, int64_t epoch) -> absl::StatusOr<RowReader> {
    SCULL_ASSIGN_OR_RETURN(RowReader reader, ReadEpoch(*source, options, epoch));
    return wrap(std::move(reader), SeededRandom(~options.seed, epoch));
  };
}

// Reads the rows of `source` that `keeps` accepts. It gets each row with its place in the epoch.
EpochOpener Selecting(DatasetPtr source, std::function<bool(const Example&, int64_t)> keeps) {
  return Through(std::move(source), [keeps](RowReader reader, SeededRandom) {
    return [=, place = int64_t{0}]() mutable -> NextRow {
      for (;;) {
        SCULL_ASSIGN_OR_RETURN(std::optional<SourceRow> row, reader());
        if (!row || keeps(row->example, place++)) return row;
      }
    };
  });
}

// `change` of the source's row count, if that is known.
std::optional<int64_t> CountOf(const DatasetPtr& source, const auto& change) {
  const std::optional<int64_t> count = source->row_count();
  return count ? std::optional<int64_t>(change(*count)) : std::nullopt;
}

// Serves Map, and without a `change` Prefetched. It passes whole batches on, so it resumes as fast
// as its source does.
class BatchwiseDataset final : public Dataset {
 public:
  using Change = std::function<absl::StatusOr<TensorMap>(TensorMap)>;

  BatchwiseDataset(DatasetPtr source, std::vector<Field> fields, Change change)
      : source_(std::move(source)), fields_(std::move(fields)), change_(std::move(change)) {}

  const std::vector<Field>& fields() const override { return fields_; }
  std::optional<int64_t> row_count() const override { return source_->row_count(); }
  absl::StatusOr<DataFingerprint> Fingerprint() const override {
    return change_ ? FingerprintOfSources({source_}) : source_->Fingerprint();
  }

  static absl::Status Apply(const Change& change, Batch& batch) {
    SCULL_ASSIGN_OR_RETURN(batch.tensors, change(std::move(batch.tensors)));
    for (const auto& [name, tensor] : batch.tensors) {
      if (tensor.rank() > 0 && tensor.dims()[0] == batch.size()) continue;
      return InvalidArgument("Map gave '", name, "' as ", tensor, " for ", batch.size(), " rows");
    }
    return {};
  }

 private:
  struct Iterator final : BatchIterator {
    absl::StatusOr<std::optional<Batch>> Next() override {
      SCULL_ASSIGN_OR_RETURN(std::optional<Batch> batch, source->Next());
      if (batch && change) SCULL_RETURN_IF_ERROR(Apply(change, *batch));
      return batch;
    }

    std::unique_ptr<BatchIterator> source;
    Change change;
  };

  absl::StatusOr<std::unique_ptr<BatchIterator>> OpenAt(const BatchOptions& options,
                                                        int64_t position) const override {
    BatchOptions inner = options;
    inner.prefetch = !change_;
    auto iterator = std::make_unique<Iterator>();
    SCULL_ASSIGN_OR_RETURN(iterator->source, source_->Open(inner, position));
    iterator->change = change_;
    return iterator;
  }

  DatasetPtr source_;
  std::vector<Field> fields_;
  Change change_;
};

}  // namespace

DatasetPtr Generate(std::vector<Field> fields,
                    std::function<absl::StatusOr<ExampleSource>(int64_t epoch)> open) {
  const auto open_rows = [open](const BatchOptions&, int64_t epoch) -> absl::StatusOr<RowReader> {
    SCULL_ASSIGN_OR_RETURN(ExampleSource next, open(epoch));
    return [next, place = int64_t{0}]() mutable -> NextRow {
      SCULL_ASSIGN_OR_RETURN(std::optional<Example> example, next());
      if (!example) return std::nullopt;
      return SourceRow{*std::move(example), place++};
    };
  };
  return DatasetOfRows({}, std::move(fields), std::nullopt, open_rows);
}

absl::StatusOr<DatasetPtr> Map(DatasetPtr source,
                               std::function<absl::StatusOr<TensorMap>(TensorMap batch)> change) {
  SCULL_ASSIGN_OR_RETURN(const auto batches, source->Open({.batch_size = 1}));
  SCULL_ASSIGN_OR_RETURN(std::optional<Batch> first, batches->Next());
  if (!first) return InvalidArgument("Map's source has no rows");
  const TensorMap before = first->tensors;
  SCULL_RETURN_IF_ERROR(BatchwiseDataset::Apply(change, *first));
  std::vector<Field> fields;
  for (const auto& [name, tensor] : first->tensors) {
    Field field{name, tensor.dtype(), {tensor.dims().begin() + 1, tensor.dims().end()}};
    for (const Field& old : source->fields()) {
      if (old.name != name && before.contains(name)) continue;
      // `old` is the field of the same name or, for a new field, each of the source's in turn.
      for (size_t axis = 0; axis < std::min(old.row_dims.size(), field.row_dims.size()); ++axis) {
        if (old.row_dims[axis] != kAnyLength ||
            field.row_dims[axis] != before.at(old.name).dims()[axis + 1])
          continue;
        field.row_dims[axis] = kAnyLength;
        field.length_name = old.LengthName();
      }
    }
    fields.push_back(std::move(field));
  }
  return std::make_shared<const BatchwiseDataset>(std::move(source), std::move(fields),
                                                  std::move(change));
}

DatasetPtr Filter(DatasetPtr source, std::function<bool(const Example& row)> keeps) {
  return DatasetOfRows(
      {source}, source->fields(), std::nullopt,
      Selecting(source, [keeps](const Example& row, int64_t) { return keeps(row); }));
}

absl::StatusOr<DatasetPtr> Shuffle(DatasetPtr source, int64_t buffer_rows) {
  SCULL_RETURN_IF_ERROR(CheckPositive("buffer_rows", buffer_rows));
  const auto wrap = [buffer_rows](RowReader reader, SeededRandom random) {
    return [=, buffer = std::vector<SourceRow>()]() mutable -> NextRow {
      while (reader && std::ssize(buffer) < buffer_rows) {
        SCULL_ASSIGN_OR_RETURN(std::optional<SourceRow> row, reader());
        if (row) {
          buffer.push_back(*std::move(row));
        } else {
          reader = nullptr;
        }
      }
      if (buffer.empty()) return std::nullopt;
      std::swap(buffer[random.Next() % buffer.size()], buffer.back());
      SourceRow drawn = std::move(buffer.back());
      buffer.pop_back();
      return drawn;
    };
  };
  return DatasetOfRows({source}, source->fields(), source->row_count(), Through(source, wrap));
}

absl::StatusOr<DatasetPtr> Shard(DatasetPtr source, int64_t count, int64_t index) {
  if (index < 0 || index >= count)
    return InvalidArgument("there is no shard ", index, " of ", count);
  return DatasetOfRows(
      {source}, source->fields(),
      CountOf(source, [=](int64_t rows) { return rows / count + (index < rows % count); }),
      Selecting(source, [=](const Example&, int64_t place) { return place % count == index; }));
}

absl::StatusOr<DatasetPtr> Interleave(std::vector<DatasetPtr> sources, int64_t run) {
  SCULL_RETURN_IF_ERROR(CheckPositive("the number of sources", std::ssize(sources)));
  SCULL_RETURN_IF_ERROR(CheckPositive("run", run));
  std::optional<int64_t> total = 0;
  for (size_t i = 0; i < sources.size(); ++i) {
    if (!std::ranges::is_permutation(sources[i]->fields(), sources[0]->fields()))
      return InvalidArgument("source ", i, " has other fields than source 0");
    if (total) total = CountOf(sources[i], [&](int64_t rows) { return *total + rows; });
  }
  const auto open = [=](const BatchOptions& options, int64_t epoch) -> absl::StatusOr<RowReader> {
    std::vector<RowReader> readers;
    for (const DatasetPtr& source : sources) {
      SCULL_ASSIGN_OR_RETURN(readers.emplace_back(), ReadEpoch(*source, options, epoch));
    }
    return [readers, run, turn = size_t{0}, taken = int64_t{0}]() mutable -> NextRow {
      while (!readers.empty()) {
        if (taken == run) {
          ++turn;
          taken = 0;
        }
        turn %= readers.size();
        SCULL_ASSIGN_OR_RETURN(std::optional<SourceRow> row, readers[turn]());
        taken = row ? taken + 1 : 0;
        if (row) return row;
        readers.erase(readers.begin() + static_cast<ptrdiff_t>(turn));
      }
      return std::nullopt;
    };
  };
  return DatasetOfRows(sources, sources[0]->fields(), total, open);
}

absl::StatusOr<DatasetPtr> Repeat(DatasetPtr source, int64_t count) {
  constexpr int64_t kMostRepeats = 1'000'000;
  if (count < 1 || count > kMostRepeats)
    return InvalidArgument("count is ", count, "; expected 1 to ", kMostRepeats);
  const auto open = [=](const BatchOptions& options, int64_t epoch) {
    return [=, reader = RowReader(), pass = int64_t{0}]() mutable -> NextRow {
      for (; pass < count; ++pass) {
        if (!reader) {
          SCULL_ASSIGN_OR_RETURN(reader, ReadEpoch(*source, options, epoch * count + pass));
        }
        SCULL_ASSIGN_OR_RETURN(std::optional<SourceRow> row, reader());
        if (row) return row;
        reader = nullptr;
      }
      return std::nullopt;
    };
  };
  return DatasetOfRows({source}, source->fields(),
                       CountOf(source, [=](int64_t rows) { return rows * count; }), open);
}

absl::StatusOr<DatasetPtr> Batched(DatasetPtr source, int64_t size) {
  SCULL_RETURN_IF_ERROR(CheckPositive("size", size));
  const auto wrap = [size, fields = source->fields()](RowReader reader, SeededRandom) {
    return [=]() -> NextRow {
      std::vector<SourceRow> rows;
      while (std::ssize(rows) < size) {
        SCULL_ASSIGN_OR_RETURN(std::optional<SourceRow> row, reader());
        if (!row) return std::nullopt;
        rows.push_back(*std::move(row));
      }
      SCULL_ASSIGN_OR_RETURN(rows[0].example, Stacked(fields, rows, {}));
      return std::move(rows[0]);
    };
  };
  std::vector<Field> fields = source->fields();
  for (Field& field : fields) field.row_dims.insert(field.row_dims.begin(), size);
  return DatasetOfRows({source}, fields, CountOf(source, [=](int64_t rows) { return rows / size; }),
                       Through(source, wrap));
}

absl::StatusOr<DatasetPtr> Padded(DatasetPtr source, Padding padding) {
  SCULL_RETURN_IF_ERROR(CheckPositive("multiple", padding.multiple));
  for (const auto& [name, value] : padding.values) {
    if (std::ranges::count(source->fields(), name, &Field::name) == 0)
      return InvalidArgument("the data has no field '", name, "' to pad");
  }
  return DatasetOfRows({source}, source->fields(), source->row_count(),
                       Through(source, [](RowReader reader, SeededRandom) { return reader; }),
                       std::move(padding));
}

DatasetPtr Prefetched(DatasetPtr source) {
  return std::make_shared<const BatchwiseDataset>(source, source->fields(), nullptr);
}

}  // namespace scull
