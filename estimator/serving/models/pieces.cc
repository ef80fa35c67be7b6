#include "scull/estimator/serving/models/pieces.h"

#include <cstring>
#include <numeric>

#include "absl/strings/str_replace.h"

namespace scull::serving {
namespace {

size_t RowBytes(const Tensor& tensor) { return tensor.byte_size() / tensor.dims()[0]; }

// The number of real tokens in each row. It is empty unless the padding can be cut off, which needs
// inputs that all have the mask's shape, and outputs that do not depend on that shape.
Ints TextLengths(const TensorMap& inputs, const SignatureTypes& types) {
  const auto mask = inputs.find(kAttentionMaskField);
  if (mask == inputs.end() || mask->second.dtype() != DType::kInt64 || mask->second.rank() != 2)
    return {};
  for (const auto& [name, type] : types.inputs) {
    if (inputs.at(name).dims() != mask->second.dims() || type.shape[1].is_constant()) return {};
  }
  for (const auto& [name, type] : types.outputs) {
    if (type.shape.empty() ||
        !std::all_of(type.shape.begin() + 1, type.shape.end(), std::mem_fn(&Dim::is_constant)))
      return {};
  }
  const int64_t padded = mask->second.dims()[1];
  Ints lengths(mask->second.dims()[0]);
  for (int64_t row = 0; row < std::ssize(lengths); ++row) {
    const std::span<const int64_t> flags =
        mask->second.data<int64_t>().subspan(row * padded, padded);
    lengths[row] = std::max<int64_t>(1, std::ranges::count(flags, 1));
  }
  return lengths;
}

class Pieces : public std::enable_shared_from_this<Pieces> {
 public:
  Pieces(Prediction whole, Ints lengths, int64_t most_rows, Batcher& batcher)
      : whole_(std::move(whole)),
        lengths_(std::move(lengths)),
        order_(RowsIn(whole_.inputs)),
        most_rows_(most_rows),
        batcher_(batcher) {
    std::iota(order_.begin(), order_.end(), 0);
    if (!lengths_.empty())
      std::ranges::stable_sort(order_, std::greater(), [&](int64_t row) { return lengths_[row]; });
  }

  absl::Status AddNext() {
    const std::span<const int64_t> rows = NextRows();
    TensorMap inputs;
    for (const auto& [name, whole] : whole_.inputs) {
      Ints dims = whole.dims();
      dims[0] = std::ssize(rows);
      if (!lengths_.empty()) dims[1] = lengths_[rows[0]];
      SCULL_ASSIGN_OR_RETURN(Tensor piece, Tensor::Allocate(whole.dtype(), dims));
      const size_t bytes = RowBytes(piece);
      for (size_t i = 0; i < rows.size() && bytes > 0; ++i)
        std::memcpy(piece.mutable_bytes() + i * bytes, whole.bytes() + rows[i] * RowBytes(whole),
                    bytes);
      inputs[name] = std::move(piece);
    }
    batcher_.Add({whole_.predictor, whole_.signature, std::move(inputs), whole_.is_abandoned,
                  [self = shared_from_this(), rows](const absl::StatusOr<TensorMap>& outputs) {
                    const absl::Status status = self->Continue(rows, outputs);
                    if (!status.ok()) self->whole_.finish(status);
                  }});
    return {};
  }

 private:
  // A text joins a piece only while it is at least half as long as the piece's first.
  std::span<const int64_t> NextRows() {
    const std::span<const int64_t> rest = std::span(order_).subspan(taken_);
    int64_t count = std::min(most_rows_, std::ssize(rest));
    while (!lengths_.empty() && 2 * lengths_[rest[count - 1]] < lengths_[rest[0]]) --count;
    taken_ += count;
    return rest.first(count);
  }

  absl::Status Continue(std::span<const int64_t> rows, const absl::StatusOr<TensorMap>& outputs) {
    if (const std::optional<int64_t> row = BatchRowOf(outputs.status());
        row && *row < std::ssize(rows)) {
      const auto place = [](int64_t index) { return Text("in row ", index, " of the batch"); };
      return {outputs.status().code(),
              absl::StrReplaceAll(outputs.status().message(), {{place(*row), place(rows[*row])}})};
    }
    SCULL_RETURN_IF_ERROR(outputs.status());
    for (const auto& [name, piece] : *outputs) {
      if (!outputs_.contains(name)) {
        Ints dims = piece.dims();
        dims[0] = std::ssize(order_);
        SCULL_ASSIGN_OR_RETURN(outputs_[name], Tensor::Allocate(piece.dtype(), dims));
      }
      const size_t bytes = RowBytes(piece);
      for (size_t i = 0; i < rows.size() && bytes > 0; ++i)
        std::memcpy(outputs_[name].mutable_bytes() + rows[i] * bytes, piece.bytes() + i * bytes,
                    bytes);
    }
    if (taken_ < order_.size()) return AddNext();
    whole_.finish(std::move(outputs_));
    return {};
  }

  const Prediction whole_;
  const Ints lengths_;
  Ints order_;  // The rows, from the longest.
  size_t taken_ = 0;
  const int64_t most_rows_;
  Batcher& batcher_;
  TensorMap outputs_;
};

}  // namespace

absl::Status AddInPieces(Prediction prediction, int64_t most_rows, bool has_padded_texts,
                         Batcher& batcher) {
  const int64_t rows = RowsIn(prediction.inputs);
  const auto has_rows = [&](const auto& input) {
    return input.second.rank() > 0 && input.second.dims()[0] == rows;
  };
  if ((rows > most_rows || has_padded_texts) && std::ranges::all_of(prediction.inputs, has_rows) &&
      prediction.predictor->HasIndependentRows(prediction.signature)) {
    SCULL_ASSIGN_OR_RETURN(const SignatureTypes types,
                           prediction.predictor->Types(prediction.signature));
    std::erase_if(prediction.inputs,
                  [&](const auto& input) { return !types.inputs.contains(input.first); });
    Ints lengths = has_padded_texts && prediction.inputs.size() == types.inputs.size()
                       ? TextLengths(prediction.inputs, types)
                       : Ints();
    return std::make_shared<Pieces>(std::move(prediction), std::move(lengths), most_rows, batcher)
        ->AddNext();
  }
  batcher.Add(std::move(prediction));
  return {};
}

}  // namespace scull::serving
