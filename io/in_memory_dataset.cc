#include "scull/io/in_memory_dataset.h"

#include <algorithm>
#include <cmath>

#include "scull/io/bytes/running_checksum.h"
#include "scull/io/datasets/epoch_cursor.h"
#include "scull/io/datasets/stratified.h"
#include "scull/io/tensor_file.h"
#include "scull/io/tensors/stored_array.h"

namespace scull {
namespace {

// Consecutive rows are shared, not copied.
absl::StatusOr<Tensor> GatherRows(const Tensor& source, const Ints& rows) {
  const auto count = static_cast<int64_t>(rows.size());
  const auto is_gap = [](int64_t row, int64_t next) { return next != row + 1; };
  if (std::ranges::adjacent_find(rows, is_gap) == rows.end()) {
    return source.Rows(rows.front(), rows.front() + count);
  }
  Ints dims = source.dims();
  const size_t row_bytes = source.byte_size() / dims[0];
  dims[0] = count;
  SCULL_ASSIGN_OR_RETURN(Tensor result, Tensor::Allocate(source.dtype(), std::move(dims)));
  std::byte* out = result.mutable_bytes();
  for (const int64_t row : rows)
    out = std::copy_n(source.bytes() + row * row_bytes, row_bytes, out);
  return result;
}

}  // namespace

class InMemoryDataset::Iterator final : public BatchIterator {
 public:
  Iterator(InMemoryDataset data, const BatchOptions& options, int64_t position)
      : data_(std::move(data)), options_(options), cursor_(data_.row_count_, options, position) {}

  absl::StatusOr<std::optional<Batch>> Next() override {
    const std::optional<EpochCursor::Range> range = cursor_.Next();
    if (!range) return std::nullopt;
    Batch batch{.epoch = range->epoch, .position = cursor_.position()};
    if (options_.shuffle && batch.epoch != order_epoch_) {
      order_ = ShuffledOrder(data_.row_count_, options_.seed, batch.epoch);
      order_epoch_ = batch.epoch;
    }
    batch.source_rows.reserve(range->end - range->begin);
    for (int64_t index = range->begin; index < range->end; ++index)
      batch.source_rows.push_back(data_.SourceRow(options_.shuffle ? order_[index] : index));
    for (const auto& [name, tensor] : data_.tensors_) {
      SCULL_ASSIGN_OR_RETURN(batch.tensors[name], GatherRows(tensor, batch.source_rows));
    }
    return batch;
  }

 private:
  const InMemoryDataset data_;
  const BatchOptions options_;
  EpochCursor cursor_;
  Ints order_;
  int64_t order_epoch_ = -1;
};

absl::StatusOr<std::shared_ptr<InMemoryDataset>> InMemoryDataset::FromTensors(TensorMap tensors) {
  if (tensors.empty()) return InvalidArgument("the data set is empty: it has no fields");
  InMemoryDataset dataset;
  const auto& [first_name, first] = *tensors.begin();
  for (const auto& [name, tensor] : tensors) {
    const Ints& dims = tensor.dims();
    if (dims.empty()) return InvalidArgument("field '", name, "' is a scalar, so it has no rows");
    if (dims[0] != first.dims()[0]) {
      return InvalidArgument("field '", name, "' has ", dims[0], " rows, but field '", first_name,
                             "' has ", first.dims()[0]);
    }
    dataset.fields_.push_back({name, tensor.dtype(), Ints(dims.begin() + 1, dims.end())});
  }
  dataset.row_count_ = first.dims()[0];
  if (dataset.row_count_ == 0) return InvalidArgument("the data set is empty: it has no rows");
  // Rows of no bytes would let a tiny file claim any number of them.
  if (std::ranges::all_of(tensors, [](const auto& field) { return field.second.size() == 0; })) {
    return InvalidArgument("the data set is empty: its rows hold no values");
  }
  dataset.tensors_ = std::move(tensors);
  return std::make_shared<InMemoryDataset>(std::move(dataset));
}

absl::StatusOr<std::shared_ptr<InMemoryDataset>> InMemoryDataset::FromFile(const std::string& path,
                                                                           FileSystem& files) {
  SCULL_ASSIGN_OR_RETURN(TensorMap tensors, ReadTensors(path, files));
  SCULL_ASSIGN_OR_RETURN(tensors, WidenHalves(std::move(tensors)));
  return WithContext(FromTensors(std::move(tensors)), path);
}

absl::StatusOr<std::shared_ptr<InMemoryDataset>> InMemoryDataset::FromShards(
    const std::vector<std::string>& paths, FileSystem& files) {
  if (paths.empty()) return InvalidArgument("no data file is given");
  std::vector<std::shared_ptr<InMemoryDataset>> shards;
  int64_t rows = 0;
  for (const std::string& path : paths) {
    SCULL_ASSIGN_OR_RETURN(shards.emplace_back(), FromFile(path, files));
    if (shards.back()->fields_ != shards[0]->fields_)
      return InvalidArgument(path, " has other fields, types or shapes than ", paths[0]);
    rows += shards.back()->row_count_;
  }
  if (shards.size() == 1) return shards[0];
  TensorMap joined;
  for (Field field : shards[0]->fields_) {
    field.row_dims.insert(field.row_dims.begin(), rows);
    SCULL_ASSIGN_OR_RETURN(joined[field.name], Tensor::Allocate(field.dtype, field.row_dims));
    std::byte* out = joined[field.name].mutable_bytes();
    for (const auto& shard : shards) {
      // Taking the tensor from its shard frees it once it has been copied.
      const Tensor part = std::exchange(shard->tensors_[field.name], {});
      out = std::copy_n(part.bytes(), part.byte_size(), out);
    }
  }
  return FromTensors(std::move(joined));
}

absl::StatusOr<std::shared_ptr<InMemoryDataset>> InMemoryDataset::FromFiles(
    const std::map<std::string, std::string>& path_of_field, FileSystem& files) {
  TensorMap tensors;
  std::string paths;
  for (const auto& [field, path] : path_of_field) {
    SCULL_ASSIGN_OR_RETURN(
        tensors[field], WithContext(ReadTensor(path, field, files), Text("field '", field, "'")));
    SCULL_ASSIGN_OR_RETURN(tensors[field], WidenHalves(tensors[field]));
    paths += Text(paths.empty() ? "" : ", ", path);
  }
  const auto dataset = FromTensors(std::move(tensors));
  return paths.empty() ? dataset : WithContext(dataset, paths);
}

absl::StatusOr<DataFingerprint> InMemoryDataset::Fingerprint() const {
  RunningChecksum sum;
  for (const Field& field : fields_) {
    const Tensor& tensor = tensors_.at(field.name);
    const size_t row_bytes = tensor.byte_size() / tensor.dims()[0];
    sum.Add(Text(field.name, " ", field.dtype, field.row_dims));
    for (int64_t row = 0; row < row_count_; ++row)
      sum.Add(BytesOf(tensor).substr(SourceRow(row) * row_bytes, row_bytes));
  }
  return DataFingerprint{.checksum = sum.ToText(), .is_complete = true};
}

absl::StatusOr<std::shared_ptr<InMemoryDataset>> InMemoryDataset::Select(Ints rows) const {
  if (rows.empty()) return InvalidArgument("the selection has no rows");
  for (int64_t& row : rows) {
    if (row < 0 || row >= row_count_) {
      return InvalidArgument("row ", row, " is outside the data, which has ", row_count_, " rows");
    }
    row = SourceRow(row);
  }
  auto selected = std::make_shared<InMemoryDataset>(*this);
  selected->row_count_ = static_cast<int64_t>(rows.size());
  selected->selection_ = std::make_shared<const Ints>(std::move(rows));
  return selected;
}

absl::StatusOr<DatasetSplit> InMemoryDataset::Split(double fraction, uint64_t seed) const {
  SCULL_RETURN_IF_ERROR(CheckHeldOutFraction(fraction));
  if (row_count_ < 2) return InvalidArgument("the data has one row, which cannot be split");
  const int64_t held_out = std::clamp<int64_t>(
      std::llround(fraction * static_cast<double>(row_count_)), 1, row_count_ - 1);
  Ints order = ShuffledOrder(row_count_, seed, kSplitStream);
  const auto boundary = order.begin() + held_out;
  std::sort(order.begin(), boundary);
  std::sort(boundary, order.end());
  DatasetSplit split;
  SCULL_ASSIGN_OR_RETURN(split.held_out, Select(Ints(order.begin(), boundary)));
  SCULL_ASSIGN_OR_RETURN(split.train, Select(Ints(boundary, order.end())));
  return split;
}

absl::StatusOr<DatasetSplit> InMemoryDataset::Split(double fraction, uint64_t seed,
                                                    const std::string& class_field) const {
  const auto found = tensors_.find(class_field);
  if (found == tensors_.end() || IsFloat(found->second.dtype()) ||
      found->second.size() != found->second.dims()[0]) {
    return InvalidArgument("a stratified split needs one integer in each row of '", class_field,
                           "'");
  }
  const auto class_of = [&](int64_t row) { return found->second.At(SourceRow(row)); };
  std::map<double, int64_t> counts;
  for (int64_t row = 0; row < row_count_; ++row) ++counts[class_of(row)];
  SCULL_ASSIGN_OR_RETURN(auto sampler, StratifiedSampler<double>::Create(counts, fraction, seed));
  Ints train, held_out;
  for (int64_t row = 0; row < row_count_; ++row) {
    Ints& part = sampler.Takes(class_of(row)) ? held_out : train;
    part.push_back(row);
  }
  DatasetSplit split;
  SCULL_ASSIGN_OR_RETURN(split.held_out, Select(std::move(held_out)));
  SCULL_ASSIGN_OR_RETURN(split.train, Select(std::move(train)));
  return split;
}

absl::StatusOr<std::unique_ptr<BatchIterator>> InMemoryDataset::OpenAt(const BatchOptions& options,
                                                                       int64_t position) const {
  return std::make_unique<Iterator>(*this, options, position);
}

}  // namespace scull
