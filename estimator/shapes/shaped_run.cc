#include "scull/estimator/shapes/shaped_run.h"

#include <algorithm>

#include "scull/estimator/shapes/padding.h"
#include "scull/estimator/shapes/standard_sizes.h"
#include "scull/estimator/step/feeds.h"

namespace scull {

absl::StatusOr<TensorMap> ShapedRun::Run(const TensorMap& inputs) const {
  const SignatureRun& exact = policy_.run();
  const std::optional<Ints> sizes = policy_.free_sizes().Of(inputs);
  if (!sizes || policy_.RunsAsItIs(*sizes)) return exact.Run(executor_, inputs, scope_);

  Call call{.sizes = *sizes};
  SCULL_ASSIGN_OR_RETURN(call.feeds, ToFeeds(exact.program, inputs));
  const MaskedLength* masked = policy_.MaskedFor(*sizes);
  if (policy_.HasIndependentRows()) {
    RunGroup({{&call}, policy_.WithStandardLength(*sizes), masked});
    if (!call.has_failed) return std::move(call.outputs);
    call.outputs.clear();
  } else if (absl::StatusOr<TensorMap> outputs = RunPadded(call, *masked); outputs.ok()) {
    return outputs;
  }
  return exact.Run(executor_, call.feeds, scope_);
}

std::vector<absl::StatusOr<TensorMap>> ShapedRun::RunTogether(
    const std::vector<TensorMap>& requests) const {
  std::vector<Call> calls;
  if (requests.size() > 1 && !policy_.is_exact() && policy_.HasIndependentRows()) {
    calls.reserve(requests.size());
    for (size_t index = 0; index < requests.size(); ++index) {
      std::optional<Ints> sizes = policy_.free_sizes().Of(requests[index]);
      if (!sizes) continue;
      absl::StatusOr<TensorMap> feeds = ToFeeds(policy_.run().program, requests[index]);
      if (feeds.ok()) calls.push_back({index, *std::move(feeds), *std::move(sizes)});
    }
  }
  for (const Group& group : Grouped(calls)) RunGroup(group);

  // A request that was not joined, or that shared a run with a bad one, now runs alone.
  std::vector<absl::StatusOr<TensorMap>> results;
  results.reserve(requests.size());
  auto call = calls.begin();
  for (size_t index = 0; index < requests.size(); ++index) {
    Call* joined = call != calls.end() && call->index == index ? &*call++ : nullptr;
    if (joined != nullptr && !joined->has_failed) {
      results.emplace_back(std::move(joined->outputs));
    } else {
      results.push_back(Run(requests[index]));
    }
  }
  return results;
}

// Takes the calls from the longest to the shortest. Those of one standard length share a group. A
// shorter call joins them only while such padding costs less than another run would.
std::vector<ShapedRun::Group> ShapedRun::Grouped(std::vector<Call>& calls) const {
  const auto lengths = [](const Ints& sizes) { return std::span(sizes).subspan(1); };
  std::vector<Call*> order;
  order.reserve(calls.size());
  for (Call& call : calls) order.push_back(&call);
  std::ranges::stable_sort(order, [&](const Call* a, const Call* b) {
    return std::ranges::lexicographical_compare(lengths(b->sizes), lengths(a->sizes));
  });

  std::vector<Group> groups;
  int64_t wasted = 0;  // The positions that the last group has added to shorter calls.
  for (Call* call : order) {
    const MaskedLength* masked = policy_.MaskedFor(call->sizes);
    Ints sizes = policy_.WithStandardLength(call->sizes);
    bool joins = !groups.empty() && groups.back().masked == masked &&
                 groups.back().sizes[0] + sizes[0] <= kMostJoinedRows;
    if (joins && masked != nullptr && masked->is_per_row) {
      wasted += sizes[0] * (groups.back().sizes.back() - sizes.back());
      joins = wasted <= kPositionsWorthARun;
    } else if (joins) {
      joins = std::ranges::equal(lengths(groups.back().calls[0]->sizes), lengths(call->sizes));
    }
    if (joins) {
      groups.back().calls.push_back(call);
      groups.back().sizes[0] += sizes[0];
    } else {
      groups.push_back({{call}, std::move(sizes), masked});
      wasted = 0;
    }
  }
  return groups;
}

void ShapedRun::RunGroup(const Group& group) const {
  Ints sizes = group.sizes;
  auto call = group.calls.begin();
  int64_t next_row = 0;  // Of that call.
  std::vector<Part> parts;
  for (const int64_t piece_rows : policy_.Pieces(group.sizes, group.masked != nullptr)) {
    parts.clear();
    for (int64_t filled = 0; filled < piece_rows && call != group.calls.end();) {
      const int64_t rows = std::min((*call)->sizes[0] - next_row, piece_rows - filled);
      parts.push_back({*call, next_row, rows, filled});
      filled += rows;
      next_row += rows;
      if (next_row == (*call)->sizes[0]) {
        ++call;
        next_row = 0;
      }
    }
    sizes[0] = piece_rows;
    const bool is_needed =
        std::ranges::any_of(parts, [](const Part& part) { return !part.call->has_failed; });
    if (is_needed && RunPiece(parts, sizes, group.masked).ok()) continue;
    for (const Part& part : parts) part.call->has_failed = true;
  }
}

// The piece's spare rows repeat its last row.
absl::StatusOr<TensorMap> ShapedRun::FeedsOf(std::span<const Part> parts, const Ints& sizes,
                                             const MaskedLength* masked) const {
  const FreeSizes& free = policy_.free_sizes();
  const Part& first = parts.front();
  const bool is_unpadded = first.rows == sizes[0] && std::equal(sizes.begin() + 1, sizes.end(),
                                                                first.call->sizes.begin() + 1);
  const auto rows_to_fill = [&](const Part& part) {
    return &part == &parts.back() ? sizes[0] - part.row_in_piece : part.rows;
  };
  TensorMap feeds;
  for (size_t input = 0; input < free.inputs().size(); ++input) {
    const VarDesc& var = free.inputs()[input];
    Tensor& feed = feeds[var.name];
    if (is_unpadded) {
      const Tensor& whole = first.call->feeds.at(var.name);
      SCULL_ASSIGN_OR_RETURN(feed, whole.Rows(first.first_row, first.first_row + first.rows));
      continue;
    }
    SCULL_ASSIGN_OR_RETURN(feed, Tensor::Allocate(var.type.dtype, free.DimsOf(input, sizes)));
    for (const Part& part : parts) {
      CopyRows(part.call->feeds.at(var.name), part.first_row, feed, part.row_in_piece,
               rows_to_fill(part));
    }
  }
  if (masked == nullptr) return feeds;
  Ints lengths;
  for (const Part& part : parts)
    lengths.insert(lengths.end(), rows_to_fill(part), part.call->sizes.back());
  if (!masked->is_per_row) lengths.resize(1);
  SCULL_ASSIGN_OR_RETURN(feeds[masked->lengths_input],
                         Tensor::FromValues({std::ssize(lengths)}, lengths));
  return feeds;
}

absl::Status ShapedRun::RunPiece(std::span<const Part> parts, const Ints& sizes,
                                 const MaskedLength* masked) const {
  const SignatureRun& run = masked != nullptr ? masked->run : policy_.run();
  SCULL_ASSIGN_OR_RETURN(const TensorMap feeds, FeedsOf(parts, sizes, masked));
  SCULL_ASSIGN_OR_RETURN(const std::vector<Tensor> values,
                         executor_.Run(run.program, feeds, run.fetches, scope_));
  for (size_t output = 0; output < values.size(); ++output) {
    const Tensor& value = values[output];
    for (const Part& part : parts) {
      if (part.call->has_failed) continue;
      Tensor& whole = part.call->outputs[run.outputs[output]];
      if (part.first_row == 0) {
        Ints dims = OutputDims(output, value.dims(), *part.call, masked != nullptr);
        dims[0] = part.call->sizes[0];
        if (part.rows == sizes[0] && dims == value.dims()) {
          whole = value;
          continue;
        }
        SCULL_ASSIGN_OR_RETURN(whole, Tensor::Allocate(value.dtype(), std::move(dims)));
      }
      CopyRows(value, part.row_in_piece, whole, part.first_row, part.rows);
    }
  }
  return {};
}

// For a program whose rows must stay as they are.
absl::StatusOr<TensorMap> ShapedRun::RunPadded(const Call& call, const MaskedLength& masked) const {
  const FreeSizes& free = policy_.free_sizes();
  const Ints sizes = policy_.WithStandardLength(call.sizes);
  TensorMap feeds;
  for (size_t input = 0; input < free.inputs().size(); ++input) {
    const std::string& name = free.inputs()[input].name;
    SCULL_ASSIGN_OR_RETURN(feeds[name], Fitted(call.feeds.at(name), free.DimsOf(input, sizes)));
  }
  SCULL_ASSIGN_OR_RETURN(feeds[masked.lengths_input],
                         Tensor::FromValues({1}, Ints{call.sizes.back()}));
  SCULL_ASSIGN_OR_RETURN(TensorMap outputs, masked.run.Run(executor_, feeds, scope_));
  for (size_t output = 0; output < masked.run.outputs.size(); ++output) {
    Tensor& value = outputs.at(masked.run.outputs[output]);
    SCULL_ASSIGN_OR_RETURN(value, Fitted(value, OutputDims(output, value.dims(), call, true)));
  }
  return outputs;
}

// The `dims` that a run gave an output, with the call's own length in place of the padded one.
Ints ShapedRun::OutputDims(size_t output, Ints dims, const Call& call, bool is_masked) const {
  if (!is_masked) return dims;
  const SignatureRun& run = policy_.run();
  const Shape& shape = run.program.FindVar(run.fetches[output])->type.shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis].symbol() == policy_.free_sizes().symbols().back())
      dims[axis] = call.sizes.back();
  }
  return dims;
}

}  // namespace scull
