#include "scull/io/data/language/token_dataset.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>

#include "scull/io/bytes/running_checksum.h"
#include "scull/io/data/columns/column.h"
#include "scull/io/datasets/epoch_cursor.h"
#include "scull/io/datasets/shuffle.h"
#include "scull/io/formats/decoder.h"

namespace scull {
namespace {

constexpr int64_t kLengthMultiple = 32, kShortestPack = 128;
// In a small model, attention costs about as much as all else in rows of this length.
constexpr double kLengthOfEqualCost = 2048;
// A length is chosen by packing at most this many rows.
constexpr size_t kMostTriedRows = 4096;

// For each row of a dataset, the numbers of its TokenRows.
using Packs = std::vector<Ints>;

int64_t RoundedUp(int64_t value, int64_t multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

Ints LengthsOf(const TokenRows& rows) {
  Ints lengths;
  for (const TokenRow& row : rows) lengths.push_back(row.size());
  return lengths;
}

// From the longest down, each goes into the fullest pack that has room for it. Equal lengths come
// in a fixed random order, so that neighbours in a sorted file do not stay together.
Packs BestFit(const Ints& lengths, int64_t capacity) {
  Ints order = ShuffledOrder(std::ssize(lengths), /*seed=*/0, /*stream=*/0);
  std::ranges::stable_sort(order, std::greater(), [&](int64_t row) { return lengths[row]; });
  Packs packs;
  std::multimap<int64_t, size_t> by_room;
  for (const int64_t row : order) {
    auto open = by_room.lower_bound(lengths[row]);
    if (open == by_room.end()) {
      open = by_room.emplace(capacity, packs.size());
      packs.emplace_back();
    }
    const auto [room, pack] = *open;
    by_room.erase(open);
    by_room.emplace(room - lengths[row], pack);
    packs[pack].push_back(row);
  }
  return packs;
}

Packs InOrder(const Ints& lengths, int64_t capacity) {
  Packs packs;
  int64_t room = 0;
  for (int64_t row = 0; row < std::ssize(lengths); ++row) {
    if (packs.empty() || lengths[row] > room) {
      packs.emplace_back();
      room = capacity;
    }
    packs.back().push_back(row);
    room -= lengths[row];
  }
  return packs;
}

struct BatchLayout {
  int64_t TokensIn(int64_t pack) const {
    int64_t tokens = 0;
    for (const int64_t row : packs[pack]) tokens += (*rows)[row].size();
    return tokens;
  }

  // Four lengths lie between one power of two and the next.
  int64_t LengthFor(const Ints& batch) const {
    if (is_packed) return length;
    int64_t longest = 1;
    for (const int64_t pack : batch) longest = std::max(longest, TokensIn(pack));
    const auto step = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(longest)) / 4);
    return std::min(length, RoundedUp(longest, std::max(step, kLengthMultiple)));
  }

  absl::StatusOr<TensorMap> TensorsOf(const Ints& batch) const {
    const Ints dims = {std::ssize(batch), LengthFor(batch)};
    SCULL_ASSIGN_OR_RETURN(Tensor ids, Tensor::Zeros(DType::kInt64, dims));
    SCULL_ASSIGN_OR_RETURN(Tensor labels, Tensor::Zeros(DType::kInt64, dims));
    SCULL_ASSIGN_OR_RETURN(Tensor positions, Tensor::Zeros(DType::kInt64, dims));
    SCULL_ASSIGN_OR_RETURN(Tensor counts, Tensor::Zeros(DType::kInt64, {dims[0]}));
    const std::span<int64_t> all_ids = ids.mutable_data<int64_t>(),
                             all_labels = labels.mutable_data<int64_t>(),
                             all_positions = positions.mutable_data<int64_t>();
    std::ranges::fill(all_labels, kNoLabel);
    for (int64_t place = 0; place < dims[0]; ++place) {
      counts.mutable_data<int64_t>()[place] = TokensIn(batch[place]);
      int64_t at = place * dims[1];
      for (const int64_t number : packs[batch[place]]) {
        const TokenRow& row = (*rows)[number];
        for (int64_t position = 0; position < row.size(); ++position, ++at) {
          all_ids[at] = row.ids[position];
          all_positions[at] = position;
          if (position > 0 && row.trained[position]) all_labels[at] = row.ids[position];
        }
      }
    }
    TensorMap tensors = {
        {kTokenIdsField, ids}, {kTokenLabelsField, labels}, {kTokenCountField, counts}};
    if (is_packed) tensors[kPositionsInput] = positions;
    return tensors;
  }

  std::shared_ptr<const TokenRows> rows;
  Packs packs;
  int64_t length = 0;  // That of every row if they are packed, and otherwise the greatest.
  bool is_packed = false;
};

class TokenIterator final : public BatchIterator {
 public:
  TokenIterator(std::shared_ptr<const BatchLayout> layout, const BatchOptions& options,
                int64_t position)
      : layout_(std::move(layout)),
        options_(options),
        cursor_(std::ssize(layout_->packs), options, position) {}

  absl::StatusOr<std::optional<Batch>> Next() override {
    const std::optional<EpochCursor::Range> range = cursor_.Next();
    if (!range) return std::nullopt;
    Batch batch{.epoch = range->epoch, .position = cursor_.position()};
    if (options_.shuffle && batch.epoch != order_epoch_) {
      order_ = ShuffledOrder(std::ssize(layout_->packs), options_.seed, batch.epoch);
      order_epoch_ = batch.epoch;
    }
    for (int64_t place = range->begin; place < range->end; ++place)
      batch.source_rows.push_back(options_.shuffle ? order_[place] : place);
    SCULL_ASSIGN_OR_RETURN(batch.tensors, layout_->TensorsOf(batch.source_rows));
    return batch;
  }

 private:
  const std::shared_ptr<const BatchLayout> layout_;
  const BatchOptions options_;
  EpochCursor cursor_;
  Ints order_;
  int64_t order_epoch_ = -1;
};

class TokenDataset final : public Dataset {
 public:
  explicit TokenDataset(BatchLayout layout)
      : layout_(std::make_shared<BatchLayout>(std::move(layout))) {
    const Ints dims = {layout_->is_packed ? layout_->length : kAnyLength};
    fields_ = {{kTokenIdsField, DType::kInt64, dims, "length"},
               {kTokenLabelsField, DType::kInt64, dims, "length"},
               {kTokenCountField, DType::kInt64}};
    if (layout_->is_packed) fields_.push_back({kPositionsInput, DType::kInt64, dims, "length"});
  }

  const std::vector<Field>& fields() const override { return fields_; }
  std::optional<int64_t> row_count() const override { return std::ssize(layout_->packs); }

  absl::StatusOr<DataFingerprint> Fingerprint() const override {
    RunningChecksum sum;
    for (int64_t pack = 0; pack < std::ssize(layout_->packs); ++pack) {
      SCULL_ASSIGN_OR_RETURN(const TensorMap tensors, layout_->TensorsOf({pack}));
      for (const auto& [name, tensor] : tensors) sum.AddElements(tensor);
    }
    return DataFingerprint{sum.ToText(), /*is_complete=*/true};
  }

 private:
  absl::StatusOr<std::unique_ptr<BatchIterator>> OpenAt(const BatchOptions& options,
                                                        int64_t position) const override {
    return std::make_unique<TokenIterator>(layout_, options, position);
  }

  std::shared_ptr<const BatchLayout> layout_;
  std::vector<Field> fields_;
};

}  // namespace

int64_t ChoosePackLength(const TokenRows& rows, int64_t most_tokens) {
  const Ints lengths = LengthsOf(rows);
  const int64_t longest = lengths.empty() ? 0 : std::ranges::max(lengths);
  Ints tried = ShuffledOrder(std::ssize(rows), /*seed=*/0, /*stream=*/0);
  tried.resize(std::min(tried.size(), kMostTriedRows));
  for (int64_t& row : tried) row = lengths[row];

  const int64_t most = std::max(most_tokens, longest);
  const int64_t least =
      std::min(most, std::max(kShortestPack, RoundedUp(longest, kLengthMultiple)));
  // Rows of more than half the length would each leave the rest of a pack empty, so longer packs
  // may cost less.
  int64_t best = least;
  double least_cost = HUGE_VAL;
  for (int64_t length = least; length <= std::min(most, 2 * least); length += kLengthMultiple) {
    const auto tokens = static_cast<double>(std::ssize(BestFit(tried, length)) * length);
    const double cost = tokens * (kLengthOfEqualCost + static_cast<double>(length));
    if (cost >= least_cost) continue;
    least_cost = cost;
    best = length;
  }
  return best;
}

DatasetPtr PackedTokens(std::shared_ptr<const TokenRows> rows, int64_t length, bool keeps_order) {
  const Ints lengths = LengthsOf(*rows);
  length = std::max(length, std::ranges::max(lengths));
  Packs packs = keeps_order ? InOrder(lengths, length) : BestFit(lengths, length);
  return std::make_shared<TokenDataset>(
      BatchLayout{std::move(rows), std::move(packs), length, /*is_packed=*/true});
}

DatasetPtr PaddedTokens(std::shared_ptr<const TokenRows> rows) {
  const Ints lengths = LengthsOf(*rows);
  return std::make_shared<TokenDataset>(
      BatchLayout{std::move(rows), InOrder(lengths, /*capacity=*/0), std::ranges::max(lengths)});
}

}  // namespace scull
