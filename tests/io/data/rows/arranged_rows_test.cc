// Batches whose rows are brought together by their group or by their length.
#include <set>

#include "scull/io/data/fit.h"
#include "scull/tests/support/matchers.h"

namespace scull {
namespace {

constexpr int64_t kRows = 1003, kBatchRows = 8;

// The rows of a group are far apart, and a text has from 1 to 60 words.
DatasetPtr RowsWith(bool groups_by_length, bool keeps_groups) {
  std::vector<RawRow> rows;
  for (int64_t row = 0; row < kRows; ++row) {
    std::string text;
    for (int64_t word = 0; word <= row * 37 % 60; ++word) text += "a ";
    rows.push_back({{"text", text}, {"query", Text("q", row % 200)}, {"y", Text(row % 2)}});
  }
  const ColumnOptions text{.type = ColumnType::kWordPieces,
                           .vocabulary = {"[PAD]", "[UNK]", "[CLS]", "[SEP]", "a"},
                           .pads_to_batch = true,
                           .groups_by_length = groups_by_length};
  const FittedData fitted = Fit(RawData::FromRows(rows), {.labels = {"y"},
                                                          .columns = {{"text", text}},
                                                          .group = "query",
                                                          .keeps_groups_together = keeps_groups})
                                .value();
  const Preprocessing stored = ParsePreprocessing(ToJson(fitted.preprocessing)).value();
  return Encoder::Create(stored)->Encode(fitted.train, DataUse::kTraining).value();
}

std::vector<Batch> BatchesOf(const Dataset& data, bool shuffle, int64_t position = 0) {
  const auto iterator =
      data.Open({.batch_size = kBatchRows, .shuffle = shuffle, .seed = 3, .epochs = 2}, position)
          .value();
  std::vector<Batch> batches;
  while (std::optional<Batch> batch = iterator->Next().value()) batches.push_back(*batch);
  return batches;
}

Ints OrderOf(const std::vector<Batch>& batches, int64_t epoch) {
  Ints order;
  for (const Batch& batch : batches) {
    if (batch.epoch == epoch)
      order.insert(order.end(), batch.source_rows.begin(), batch.source_rows.end());
  }
  return order;
}

TEST(ArrangedRows, EachEpochHasEveryRowOnceInANewOrderThatResumes) {
  for (const bool by_group : {false, true}) {
    const DatasetPtr data = RowsWith(/*groups_by_length=*/true, by_group);
    const std::vector<Batch> batches = BatchesOf(*data, /*shuffle=*/true);
    const Ints first = OrderOf(batches, 0), second = OrderOf(batches, 1);
    EXPECT_EQ(first.size(), kRows);
    EXPECT_EQ(std::set(first.begin(), first.end()).size(), kRows);
    EXPECT_NE(first, second);
    for (const size_t done : {7, 77, 130})
      EXPECT_EQ(BatchesOf(*data, true, batches[done].position)[0].source_rows,
                batches[done + 1].source_rows);
  }
}

TEST(ArrangedRows, GroupingByLengthSavesPaddingOnlyInShuffledEpochs) {
  const auto tokens = [](const DatasetPtr& data) {
    double count = 0;
    for (const Batch& batch : BatchesOf(*data, true))
      count += static_cast<double>(batch.tensors.at(kTokenIdsField).size());
    return count;
  };
  EXPECT_LT(tokens(RowsWith(true, false)), 0.75 * tokens(RowsWith(false, false)));
  EXPECT_TRUE(
      std::ranges::is_sorted(OrderOf(BatchesOf(*RowsWith(true, false), /*shuffle=*/false), 0)));
}

TEST(ArrangedRows, TheRowsOfAGroupFollowOneAnother) {
  for (const bool shuffle : {false, true}) {
    Ints groups;
    for (const Batch& batch : BatchesOf(*RowsWith(false, true), shuffle)) {
      if (batch.epoch == 0)
        std::ranges::copy(batch.tensors.at(kGroupField).data<int64_t>(),
                          std::back_inserter(groups));
    }
    EXPECT_EQ(std::unique(groups.begin(), groups.end()) - groups.begin(), 200);
  }
}

}  // namespace
}  // namespace scull
