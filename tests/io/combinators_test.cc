#include "scull/io/combinators.h"

#include <numeric>

#include "scull/io/in_memory_dataset.h"
#include "scull/tests/support/matchers.h"

namespace scull {
namespace {

using testing::ElementsAre;

DatasetPtr Range(int64_t begin, int64_t end) {
  Ints values(end - begin);
  std::iota(values.begin(), values.end(), begin);
  return InMemoryDataset::FromTensors({{"x", *Tensor::FromValues({end - begin}, values)}}).value();
}

// Row i holds i + 1, as many times.
DatasetPtr Ragged(int64_t rows) {
  return Generate({{"x", DType::kInt64, {kAnyLength}}},
                  [rows](int64_t) -> absl::StatusOr<ExampleSource> {
                    return [rows, row = int64_t{0}]() mutable -> std::optional<Example> {
                      if (row++ == rows) return std::nullopt;
                      return Example{{"x", *Tensor::FromValues({row}, Ints(row, row))}};
                    };
                  });
}

Ints Read(const absl::StatusOr<DatasetPtr>& data, const BatchOptions& options = {3},
          int64_t position = 0) {
  Ints all;
  const auto batches = data.value()->Open(options, position).value();
  while (const std::optional<Batch> batch = batches->Next().value())
    std::ranges::copy(batch->tensors.at("x").data<int64_t>(), std::back_inserter(all));
  return all;
}

bool IsOdd(const Example& row) { return row.at("x").data<int64_t>()[0] % 2 == 1; }

TensorMap Doubled(TensorMap batch) {
  for (int64_t& value : batch["x"].mutable_data<int64_t>()) value *= 2;
  return batch;
}

TEST(Combinators, EachDoesItsOneThing) {
  EXPECT_THAT(Read(Map(Range(0, 4), Doubled)), ElementsAre(0, 2, 4, 6));
  EXPECT_THAT(Read(Filter(Range(0, 8), IsOdd)), ElementsAre(1, 3, 5, 7));
  EXPECT_THAT(Read(Shard(Range(0, 8), 3, 1)), ElementsAre(1, 4, 7));
  EXPECT_EQ(Shard(Range(0, 8), 3, 2).value()->row_count(), 2);
  EXPECT_THAT(Read(Interleave({Range(0, 5), Range(10, 11), Range(20, 23)}, 2)),
              ElementsAre(0, 1, 10, 20, 21, 2, 3, 22, 4));
  EXPECT_THAT(Read(Repeat(Range(0, 2), 3)), ElementsAre(0, 1, 0, 1, 0, 1));
  EXPECT_THAT(Read(Batched(Range(0, 7), 2)), ElementsAre(0, 1, 2, 3, 4, 5));
  EXPECT_THAT(Batched(Range(0, 7), 2).value()->fields()[0].row_dims, ElementsAre(2));
  EXPECT_THAT(Read(Prefetched(Range(0, 4))), ElementsAre(0, 1, 2, 3));
  EXPECT_THAT(Read(Ragged(3), {2}), ElementsAre(1, 0, 2, 2, 3, 3, 3));
  EXPECT_THAT(Read(Padded(Ragged(3), {{{"x", -1}}, 2}), {2}),
              ElementsAre(1, -1, 2, 2, 3, 3, 3, -1));
  EXPECT_THAT(Map(Ragged(3), Doubled).value()->fields()[0].row_dims, ElementsAre(kAnyLength));

  const Ints shuffled = Read(Shuffle(Range(0, 100), 10));
  EXPECT_TRUE(std::ranges::is_permutation(shuffled, Read(Range(0, 100))));
  EXPECT_NE(shuffled, Read(Shuffle(Range(0, 100), 10), {.seed = 1}));
  for (int64_t i = 0; i < 100; ++i) EXPECT_LT(shuffled[i], i + 10);
}

TEST(Combinators, APipelineResumesExactlyAtAnyRowWithOrWithoutACount) {
  for (const DatasetPtr& source : {Range(0, 20), Filter(Range(0, 40), IsOdd)}) {
    const auto data =
        Shuffle(*Repeat(*Map(*Interleave({*Shard(source, 2, 0), Range(50, 53)}), Doubled), 2), 5);
    const Ints whole = Read(data, {4, true, 7, 3});
    ASSERT_EQ(whole.size(), 78);
    EXPECT_NE(Ints(whole.begin(), whole.begin() + 26),
              Ints(whole.begin() + 26, whole.begin() + 52));
    for (int64_t position = 0; position <= 78; ++position)
      ASSERT_EQ(Read(data, {5, true, 7, 3}, position), Ints(whole.begin() + position, whole.end()))
          << position;
  }
}

TEST(Combinators, BadUseIsRefusedAndNoRowsNeverHangs) {
  EXPECT_THAT(Read(Filter(Range(0, 1), IsOdd), {.epochs = std::nullopt}), ElementsAre());
  EXPECT_THAT(
      Read(Filter(Range(0, 10), IsOdd), {.batch_size = 2, .epochs = 2, .drop_remainder = true}),
      ElementsAre(1, 3, 5, 7, 1, 3, 5, 7));
  EXPECT_ERROR(Shard(Range(0, 2), 2, 2), "no shard 2 of 2");
  EXPECT_ERROR(Shuffle(Range(0, 2), 0), "buffer_rows is 0");
  EXPECT_ERROR(Interleave({Range(0, 2), Ragged(2)}), "other fields");
  EXPECT_ERROR(Padded(Ragged(2), {{{"y", 0}}}), "no field 'y'");
  EXPECT_ERROR(
      Map(Range(0, 2), [](const TensorMap&) { return TensorMap{{"x", Tensor::Scalar(1.0F)}}; }),
      "Map gave 'x'");
  const DatasetPtr wrong = Generate({{"x"}}, [](int64_t) -> absl::StatusOr<ExampleSource> {
    return [] { return std::optional(Example{{"x", Tensor::Scalar(1.0)}}); };
  });
  EXPECT_ERROR(wrong->Open({}).value()->Next(), "in row 0, 'x' is float64[], expected float32[]");
}

TEST(Dataset, AStratifiedSplitGivesEachClassItsShare) {
  Ints labels(100, 0);
  std::fill_n(labels.begin(), 10, 1);
  const auto data =
      InMemoryDataset::FromTensors({{"x", *Tensor::FromValues({100}, labels)}}).value();
  for (uint64_t seed = 0; seed < 10; ++seed) {
    const Ints held_out = Read(DatasetPtr(data->Split(0.2, seed, "x")->held_out));
    EXPECT_EQ(held_out.size(), 20);
    EXPECT_EQ(std::ranges::count(held_out, 1), 2);
  }
  EXPECT_ERROR(data->Split(0.2, 0, "y"), "one integer in each row of 'y'");
}

}  // namespace
}  // namespace scull
