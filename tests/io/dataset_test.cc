#include <algorithm>
#include <atomic>
#include <cmath>
#include <numeric>
#include <set>
#include <stdexcept>

#include "scull/io/datasets/prefetch.h"
#include "scull/io/in_memory_dataset.h"
#include "scull/tests/io/file_bytes.h"
#include "scull/tests/support/matchers.h"
#include "scull/tests/support/temp_dir.h"

namespace scull {
namespace {

Ints FirstNumbers(int64_t count) {
  Ints values(count);
  std::iota(values.begin(), values.end(), 0);
  return values;
}

// Row i holds id = i and pair = (2i, 2i + 1).
std::shared_ptr<InMemoryDataset> Numbered(int64_t rows) {
  const Tensor pairs = Tensor::FromValues({rows, 2}, FirstNumbers(2 * rows)).value();
  return InMemoryDataset::FromTensors(
             {{"id", Tensor::FromValues({rows}, FirstNumbers(rows)).value()},
              {"pair", pairs.Cast(DType::kFloat32).value()}})
      .value();
}

struct Reading {
  Ints rows, sizes, epochs, positions;
  friend bool operator==(const Reading&, const Reading&) = default;
};

// Also checks that each row's values are those of its source row.
Reading ReadBatches(const Dataset& data, const BatchOptions& options, int64_t position = 0) {
  const auto batches = data.Open(options, position).value();
  Reading reading;
  while (const std::optional<Batch> batch = batches->Next().value()) {
    EXPECT_EQ(batch->tensors.at("pair").dims(), (Ints{batch->size(), 2}));
    for (int64_t i = 0; i < batch->size(); ++i) {
      const int64_t row = reading.rows.emplace_back(batch->source_rows[i]);
      EXPECT_EQ(batch->tensors.at("id").At(i), row);
      EXPECT_EQ(batch->tensors.at("pair").At(2 * i + 1), 2 * row + 1);
    }
    reading.sizes.push_back(batch->size());
    reading.epochs.push_back(batch->epoch);
    reading.positions.push_back(batch->position);
  }
  EXPECT_FALSE(batches->Next()->has_value());
  return reading;
}

TEST(Dataset, BatchesNeverSpanEpochs) {
  EXPECT_EQ(ReadBatches(*Numbered(5), {.batch_size = 3, .epochs = 2}),
            (Reading{{0, 1, 2, 3, 4, 0, 1, 2, 3, 4}, {3, 2, 3, 2}, {0, 0, 1, 1}, {3, 5, 8, 10}}));
  EXPECT_EQ(ReadBatches(*Numbered(5), {.batch_size = 3, .epochs = 2, .drop_remainder = true}),
            (Reading{{0, 1, 2, 0, 1, 2}, {3, 3}, {0, 1}, {3, 8}}));
}

TEST(Dataset, EachEpochAndSeedHasItsOwnOrderOfAllRows) {
  std::set<Ints> orders;
  for (const uint64_t seed : {0, 1, 2}) {
    for (const int64_t epoch : {0, 1, 2}) {
      Ints rows = ReadBatches(*Numbered(20), {.shuffle = true, .seed = seed, .epochs = epoch + 1},
                              epoch * 20)
                      .rows;
      orders.insert(rows);
      std::ranges::sort(rows);
      EXPECT_EQ(rows, FirstNumbers(20));
    }
  }
  EXPECT_EQ(orders.size(), 9);
}

// A changed order would break the exact resume of runs that an earlier release began.
TEST(Dataset, TheOrderIsFixedForAllTime) {
  EXPECT_EQ(ReadBatches(*Numbered(8), {.shuffle = true, .seed = 1, .epochs = 2}).rows,
            (Ints{4, 2, 0, 5, 6, 1, 7, 3, 3, 5, 6, 7, 2, 0, 4, 1}));
}

TEST(Dataset, AllOrdersAreEquallyLikely) {
  const Ints rows = ReadBatches(*Numbered(3), {.shuffle = true, .epochs = 1200}).rows;
  std::map<int64_t, int> counts;
  for (size_t i = 0; i < rows.size(); i += 3) ++counts[rows[i] * 3 + rows[i + 1]];
  EXPECT_EQ(counts.size(), 6);
  for (const auto& [order, count] : counts) EXPECT_NEAR(count, 200, 52);  // Four deviations.
}

TEST(Dataset, ReopeningAtAPositionContinuesExactlyWithAnyBatchSize) {
  const auto data = Numbered(11);
  for (const bool drop_remainder : {false, true}) {
    BatchOptions options{4, /*shuffle=*/true, /*seed=*/7, /*epochs=*/3, drop_remainder};
    const Reading whole = ReadBatches(*data, options);
    options.prefetch = true;
    auto rest = whole.rows.begin();
    for (size_t i = 0; i < whole.positions.size(); ++i) {
      rest += whole.sizes[i];
      options.batch_size = drop_remainder ? 4 : static_cast<int64_t>(i) + 1;
      EXPECT_EQ(ReadBatches(*data, options, whole.positions[i]).rows, Ints(rest, whole.rows.end()));
    }
  }
}

TEST(Dataset, ASplitIsSeededDisjointAndKeepsSourceRows) {
  const DatasetSplit split = Numbered(50)->Split(0.2, 1).value();
  const Ints held_out = ReadBatches(*split.held_out, {}).rows;
  EXPECT_EQ(held_out.size(), 10);
  EXPECT_EQ(held_out, ReadBatches(*Numbered(50)->Split(0.2, 1)->held_out, {}).rows);
  EXPECT_NE(held_out, ReadBatches(*Numbered(50)->Split(0.2, 2)->held_out, {}).rows);

  const DatasetSplit again = split.train->Split(0.001, 1).value();
  EXPECT_EQ(again.held_out->row_count(), 1);
  Ints all = ReadBatches(*again.train, {.shuffle = true}).rows;
  all.push_back(ReadBatches(*again.held_out, {}).rows[0]);
  all.insert(all.end(), held_out.begin(), held_out.end());
  std::ranges::sort(all);
  EXPECT_EQ(all, FirstNumbers(50));
}

TEST(Dataset, ReadsTheCallersMemoryInPlace) {
  const float values[] = {1, 2, 3, 4};
  auto data = InMemoryDataset::FromTensors({{"x", Tensor::Borrow({2, 2}, values).value()}}).value();
  EXPECT_TRUE(data->fields() == (std::vector<Field>{{"x", DType::kFloat32, {2}}}));
  const auto batches = data->Open({.batch_size = 1}, 1).value();
  data.reset();
  EXPECT_EQ(batches->Next().value()->tensors.at("x").data<float>().data(), values + 2);
}

TEST(Dataset, EmptyDataAndLengthsThatDisagreeAreRefusedByFile) {
  const TempDir dir;
  const std::string two = dir.Write("two.gz", Gzipped(IdxBytes(8, {2}, "ab")));
  const std::string three = dir.Write("three.npy", NpyBytes("|u1", "(3,)", "abc"));
  EXPECT_EQ(InMemoryDataset::FromFiles({{"x", two}, {"y", two}}).value()->row_count(), 2);
  EXPECT_EQ(InMemoryDataset::FromFile(three).value()->fields()[0].name, "three");
  EXPECT_ERROR(InMemoryDataset::FromFiles({{"x", two}, {"y", three}}), two, three, "'y' has 3 rows",
               "'x' has 2");
  EXPECT_ERROR(InMemoryDataset::FromFiles({{"x", dir.Path("gone")}}), "field 'x'", "gone");
  for (const std::string& bytes : {IdxBytes(8, {0, 28}, ""), SafetensorsBytes("{}", ""),
                                   ZipBytes({}), NpyBytes("<f4", "(1000000000000, 0)", "")}) {
    EXPECT_ERROR(InMemoryDataset::FromFile(dir.Write("file", bytes)), dir.Path("file"), "is empty");
  }
  EXPECT_ERROR(InMemoryDataset::FromTensors({{"x", Tensor::Scalar(1)}}), "'x' is a scalar");
}

TEST(Dataset, BadOptionsAreRefused) {
  const auto data = Numbered(3);
  EXPECT_ERROR(data->Open({.batch_size = 0}), "batch_size is 0");
  EXPECT_ERROR(data->Open({.epochs = -1}), "epochs is -1");
  EXPECT_ERROR(data->Open({}, -1), "position is -1");
  EXPECT_ERROR(data->Open({.batch_size = 4, .drop_remainder = true}), "3 rows", "is 4");
  EXPECT_ERROR(data->Select({3}), "row 3");
  for (const double fraction : {0.0, 1.0, std::nan("")}) {
    EXPECT_ERROR(data->Split(fraction, 0), "between 0 and 1");
  }
  EXPECT_ERROR(Numbered(1)->Split(0.5, 0), "one row");
}

// Yields `tensor` a number of times, then fails.
struct ScriptedSource final : BatchIterator {
  absl::StatusOr<std::optional<Batch>> Next() override {
    const int64_t position = ++*calls;
    calls->notify_all();
    if (position <= good_batches) return Batch{{{"x", tensor}}, {0}, 0, position};
    if (throws) throw std::runtime_error("bad row");
    return InvalidArgument("bad row");
  }

  Tensor tensor;
  int64_t good_batches = 1000;
  bool throws = false;
  std::shared_ptr<std::atomic<int>> calls = std::make_shared<std::atomic<int>>(0);
};

TEST(Prefetch, YieldsTheSameBatchesAndStopsMidway) {
  const auto data = Numbered(101);
  EXPECT_EQ(ReadBatches(*data, {.batch_size = 2, .shuffle = true, .epochs = 5, .prefetch = true}),
            ReadBatches(*data, {.batch_size = 2, .shuffle = true, .epochs = 5}));
  for (const int count : {0, 1, 200}) {
    const auto endless = data->Open({101, true, 0, std::nullopt, false, true}).value();
    for (int i = 0; i < count; ++i) ASSERT_EQ(endless->Next().value()->epoch, i);
  }
}

TEST(Prefetch, PassesOnAnErrorAfterTheBatchesBeforeIt) {
  for (const bool throws : {false, true}) {
    auto source = std::make_unique<ScriptedSource>();
    source->good_batches = 3;
    source->throws = throws;
    const auto batches = Prefetch(std::move(source)).value();
    for (const int position : {1, 2, 3}) EXPECT_EQ(batches->Next().value()->position, position);
    EXPECT_ERROR(batches->Next(), "bad row");
    EXPECT_ERROR(batches->Next(), "bad row");
  }
}

TEST(Prefetch, ReadsAheadUpToItsLimits) {
  const std::pair<int64_t, int> kBytesAndLimit[] = {
      {1, kPrefetchBatches}, {kPrefetchBytes / 8, 8}, {kPrefetchBytes * 2, 2}};
  for (const auto& [bytes, limit] : kBytesAndLimit) {
    auto source = std::make_unique<ScriptedSource>();
    source->tensor = Tensor::Allocate(DType::kUInt8, {1, bytes}).value();
    const auto calls = source->calls;
    auto batches = Prefetch(std::move(source)).value();
    for (int seen = 0; seen < limit; seen = *calls) calls->wait(seen);
    batches.reset();
    EXPECT_EQ(*calls, limit);
  }
}

}  // namespace
}  // namespace scull
