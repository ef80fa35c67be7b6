#include "scull/io/data/rows/arranged_rows.h"

#include <xxhash.h>

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "scull/io/datasets/shuffle.h"

namespace scull {
namespace {

// Texts are sorted by length within spans of this many batches.
constexpr int64_t kBatchesInSpan = 50;
// Each length is first changed at random by up to this share, so that the rows of a small data set
// do not meet the same neighbours in every epoch.
constexpr double kLengthNoise = 0.1;

std::vector<int64_t> OrderOf(const std::vector<double>& keys) {
  std::vector<int64_t> order(keys.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int64_t row) { return keys[row]; });
  return order;
}

}  // namespace

int64_t GroupNumber(std::string_view cell) {
  constexpr int kDroppedBits = 11;
  const std::string name = CategoryOf(cell);
  return static_cast<int64_t>(XXH3_64bits(name.data(), name.size()) >> kDroppedBits);
}

ArrangedRows::ArrangedRows(const ColumnReader& reader, Arrangement arrangement,
                           const BatchOptions& options)
    : stream_(reader, options.shuffle && !arrangement.group_cell, options.seed),
      arrangement_(std::move(arrangement)),
      options_(options),
      row_count_(reader.data().row_count()) {
  if (arrangement_.group_cell) {
    span_rows_ = row_count_;
  } else if (options.shuffle && !arrangement_.text_cells.empty()) {
    span_rows_ = kBatchesInSpan * std::min(options.batch_size, row_count_);
  }
}

absl::StatusOr<RowView> ArrangedRows::At(int64_t epoch, int64_t index) {
  if (span_rows_ == 0) return stream_.At(epoch, index);
  const int64_t begin = index - index % span_rows_;
  if (epoch != epoch_ || begin != begin_) SCULL_RETURN_IF_ERROR(Load(epoch, begin));
  return store_.At(order_[index - begin]);
}

absl::Status ArrangedRows::Load(int64_t epoch, int64_t begin) {
  epoch_ = -1;
  store_.Clear();
  for (int64_t index = begin; index < std::min(row_count_, begin + span_rows_); ++index) {
    SCULL_ASSIGN_OR_RETURN(const RowView row, stream_.At(epoch, index));
    store_.Add(row);
  }
  if (arrangement_.group_cell) {
    OrderByGroup(epoch);
  } else {
    OrderByLength(SeededRandom(options_.seed + begin, epoch).Next());
  }
  epoch_ = epoch;
  begin_ = begin;
  return {};
}

// A shuffled epoch mixes the groups, and the rows within each, so that a group that two batches
// share is cut at another place each time.
void ArrangedRows::OrderByGroup(int64_t epoch) {
  const std::vector<RowView> rows = store_.All();
  SeededRandom random(options_.seed, epoch);
  std::unordered_map<int64_t, double> place_of_group;
  std::vector<double> places;
  for (const RowView& row : rows) {
    const auto next_place = static_cast<double>(place_of_group.size());
    const auto [entry, is_new] =
        place_of_group.emplace(GroupNumber(row.cells[*arrangement_.group_cell]), next_place);
    if (is_new && options_.shuffle) entry->second = random.Fraction();
    places.push_back(entry->second);
  }
  if (!options_.shuffle) {
    order_ = OrderOf(places);
    return;
  }
  order_ = ShuffledOrder(std::ssize(rows), random.Next(), epoch);
  std::ranges::stable_sort(order_, {}, [&](int64_t row) { return places[row]; });
}

void ArrangedRows::OrderByLength(uint64_t seed) {
  SeededRandom random(seed, 0);
  std::vector<double> lengths;
  for (const RowView& row : store_.All()) {
    size_t bytes = 0;
    for (const size_t cell : arrangement_.text_cells) bytes += row.cells[cell].size();
    lengths.push_back(static_cast<double>(bytes) *
                      (1 + kLengthNoise * (2 * random.Fraction() - 1)));
  }
  // The rows that do not fill a batch stay last, and are not chosen by their length.
  const int64_t rows = std::ssize(lengths), size = options_.batch_size, batches = rows / size;
  lengths.resize(batches * size);
  const std::vector<int64_t> sorted = OrderOf(lengths);
  order_.clear();
  for (const int64_t batch : ShuffledOrder(batches, seed, 1))
    order_.insert(order_.end(), &sorted[batch * size], &sorted[batch * size] + size);
  while (std::ssize(order_) < rows) order_.push_back(std::ssize(order_));
}

}  // namespace scull
