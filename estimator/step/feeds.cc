#include "scull/estimator/step/feeds.h"

#include <algorithm>
#include <cmath>

namespace scull {
namespace {

const VarDesc* FindInput(const Program& program, const std::string& name) {
  const VarDesc* var = program.FindVar(name);
  return var != nullptr && var->kind == VarKind::kInput ? var : nullptr;
}

// A program that tests an input for NaN expects some there.
bool ExpectsNan(const Program& program, const std::string& input) {
  return std::ranges::any_of(program.ops(), [&](const OpDesc& op) {
    return op.type == "equal" && op.inputs == std::vector{input, input};
  });
}

// Whether `to` holds every value of `from`.
bool Widens(DType from, DType to) {
  return from == DType::kBool || (IsFloat(to) && SizeOf(from) < SizeOf(to));
}

// The first element that changes by more than a float's rounding, or -1. The way back catches
// rounding; comparing values catches a change of sign, which the way back would undo.
int64_t FirstChanged(const Tensor& original, const Tensor& converted, const Tensor& back) {
  return VisitDType(original.dtype(), [&]<typename T>(T) -> int64_t {
    const std::span<const T> before = original.data<T>();
    const std::span<const T> after = back.data<T>();
    for (int64_t i = 0; i < std::ssize(before); ++i) {
      const auto value = static_cast<double>(before[i]);
      if (IsFloat(original.dtype()) && IsFloat(converted.dtype()) &&
          std::isinf(value) == std::isinf(converted.At(i)))
        continue;
      if (before[i] != after[i] || value != converted.At(i)) return i;
    }
    return -1;
  });
}

absl::StatusOr<Tensor> Converted(const Tensor& feed, const VarDesc& input) {
  const DType dtype = input.type.dtype;
  if (feed.dtype() == dtype) return feed;
  SCULL_ASSIGN_OR_RETURN(Tensor converted, feed.Cast(dtype));
  if (Widens(feed.dtype(), dtype)) return converted;
  SCULL_ASSIGN_OR_RETURN(const Tensor back, converted.Cast(feed.dtype()));
  const int64_t changed = FirstChanged(feed, converted, back);
  if (changed < 0) return converted;
  absl::Status error =
      InvalidArgument("input '", input.name, "' is ", feed, " but the model takes ", input.type,
                      ", which cannot hold ", feed.At(changed));
  if (feed.rank() == 0) return error;
  return WithBatchRow(std::move(error), changed / (feed.size() / feed.dims()[0]));
}

}  // namespace

bool AreFeeds(const Program& program, const TensorMap& batch) {
  return std::ranges::all_of(batch, [&](const auto& entry) {
    const VarDesc* input = FindInput(program, entry.first);
    return input != nullptr && input->type.dtype == entry.second.dtype();
  });
}

absl::StatusOr<TensorMap> ToFeeds(const Program& program, const TensorMap& batch) {
  TensorMap feeds;
  for (const auto& [name, tensor] : batch) {
    if (const VarDesc* input = FindInput(program, name)) {
      SCULL_ASSIGN_OR_RETURN(feeds[name], Converted(tensor, *input));
    }
  }
  return feeds;
}

absl::Status WithNonFiniteInput(const absl::Status& status, const Program& program,
                                const TensorMap& batch) {
  if (BatchRowOf(status)) return status;
  for (const auto& [name, tensor] : batch) {
    if (FindInput(program, name) == nullptr || !IsFloat(tensor.dtype()) || tensor.rank() == 0)
      continue;
    const bool expects_nan = ExpectsNan(program, name);
    for (int64_t i = 0; i < tensor.size(); ++i) {
      if (std::isfinite(tensor.At(i)) || (expects_nan && std::isnan(tensor.At(i)))) continue;
      const int64_t row = i / (tensor.size() / tensor.dims()[0]);
      const std::string cause =
          Text("input '", name, "' holds ", tensor.At(i), " in row ", row, " of the batch");
      return WithBatchRow(WithContext(status, cause), row);
    }
  }
  return status;
}

absl::Status WithSourceRow(const absl::Status& status, const Batch& batch, const char* data) {
  const std::optional<int64_t> row = BatchRowOf(status);
  if (!row || *row < 0 || *row >= batch.size()) return status;
  return WithContext(status, Text("row ", batch.source_rows[*row], " of ", data, " (from 0)"));
}

absl::Status ForEachBatch(const Dataset& data, int64_t batch_size,
                          const std::function<absl::Status(const Batch&)>& visit, BatchPart part) {
  SCULL_ASSIGN_OR_RETURN(const auto batches,
                         data.Open({.batch_size = batch_size, .prefetch = true, .part = part}));
  for (bool first = true;; first = false) {
    SCULL_ASSIGN_OR_RETURN(const std::optional<Batch> batch, batches->Next());
    if (!batch) return first ? InvalidArgument("the data has no rows") : absl::OkStatus();
    if (batch->size() > 0) SCULL_RETURN_IF_ERROR(WithSourceRow(visit(*batch), *batch, "the data"));
  }
}

}  // namespace scull
