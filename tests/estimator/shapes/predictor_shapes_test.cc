// How many plans a Predictor compiles, and how it joins requests and warms up.
#include <numeric>
#include <thread>

#include "scull/estimator/shapes/standard_sizes.h"
#include "scull/tests/estimator/shapes/models.h"

namespace scull {
namespace {

Vars Table(Inputs& in) { return {Deep(in.row(), 2)}; }

TEST(StandardSizes, WasteLittleAndAreFew) {
  std::set<std::pair<int64_t, int64_t>> shapes;
  double real = 0, run = 0;
  for (int64_t length = 5; length <= 500; ++length) {
    const int64_t padded = StandardLength(length);
    ASSERT_GE(padded, length);
    ASSERT_EQ(StandardLength(padded), padded);
    for (int64_t rows = 1; rows <= 100; ++rows) {
      const Ints pieces = RowCounts::ForLength(padded, 4096).Pieces(rows);
      const int64_t total = std::accumulate(pieces.begin(), pieces.end(), int64_t{0});
      ASSERT_GE(total, rows);
      ASSERT_LT(total - pieces.back(), rows);
      for (const int64_t piece : pieces) shapes.emplace(piece, padded);
      real += static_cast<double>(rows * length);
      run += static_cast<double>(total * padded);
    }
  }
  EXPECT_LT(run / real, 1.055);
  EXPECT_LE(shapes.size(), 180);
  for (const auto& [rows, length] : shapes) EXPECT_LE(rows * length, 4096);
}

TEST(PredictorShapes, AWarmEncoderCompilesNothingUpToTheEndOfItsPositions) {
  const Predictors encoder(SmallEncoder);
  ASSERT_OK(encoder.shaped.Warm({.most_rows = 70, .longest = 100}));
  const int64_t warmed = encoder.compilations();
  EXPECT_LE(warmed, 16 * 7);  // The standard lengths, and the row counts of each.
  std::mt19937 random(1);
  for (const int length : {1, 97, 100}) encoder.ExpectExact(RandomCall(70, length, random));
  for (int call = 0; call < 40; ++call) {
    const auto rows = static_cast<int64_t>(1 + random() % 70);
    encoder.ExpectExact(RandomCall(rows, static_cast<int64_t>(1 + random() % 100), random));
  }
  EXPECT_EQ(encoder.compilations(), warmed);

  const TensorMap too_long = RandomCall(3, 101, random);
  EXPECT_ERROR(encoder.shaped.Predict(too_long), "id 100", "[0, 100)");
  encoder.ExpectExact(too_long);
}

TEST(PredictorShapes, ASmallTableKeepsAPlanAndTheSameBitsForEachRowCount) {
  const Predictors table(Table);
  ASSERT_OK(table.shaped.Warm());
  std::mt19937 random(2);
  for (int rows = 1; rows <= 128; ++rows) {
    const TensorMap call = RandomCall(rows, 1, random);
    ASSERT_TRUE(table.shaped.Predict(call).value() == table.exact.Predict(call).value());
  }
  EXPECT_EQ(table.compilations(), 128);
  for (int call = 0; call < 200; ++call)
    table.ExpectExact(RandomCall(static_cast<int64_t>(129 + random() % 3968), 1, random));
  EXPECT_LE(table.compilations(), 128 + 20);
}

// Padded as a length, these row counts would all run at 8, on one plan.
TEST(PredictorShapes, RowsAreNotPaddedBecauseAnotherInputIsAScalar) {
  Builder builder(StandardOps());
  const Var x = builder.Input("x", DType::kFloat32, {"batch", 2});
  const Var y = x * builder.Input("scale", DType::kFloat32, {});
  const InferenceModel model{
      *WithSignatures(builder.Build()->main, {{"predict", {{"y", y.name()}}}})};
  ASSERT_OK_AND_ASSIGN(const Predictor predictor, Predictor::Create(model));
  for (const int64_t rows : {5, 6, 7})
    ASSERT_OK(predictor.Predict(
        {{"x", *Tensor::Zeros(DType::kFloat32, {rows, 2})}, {"scale", Tensor::Scalar(2.0F)}}));
  EXPECT_EQ(predictor.executor().compilations(), 3);
}

TEST(PredictorShapes, ALargeProgramHasFewRowCounts) {
  const Predictors large([](Inputs& in) -> Vars { return {Deep(in.row(), 200)}; });
  EXPECT_TRUE(large.shaped.HasIndependentRows());
  std::mt19937 random(3);
  for (int rows = 32; rows <= 40; ++rows)
    ASSERT_OK(large.shaped.Predict(RandomCall(rows, 1, random)));
  EXPECT_EQ(large.compilations(), 7);  // 1 to 5, 32 and 40.
  for (const int rows : {35, 39}) large.ExpectExact(RandomCall(rows, 1, random));
}

TEST(PredictorShapes, AWarmRecurrentModelCompilesNothingMore) {
  const Predictors tagger([](Inputs& in) -> Vars {
    const Var words = Embedding("words", in.ids(), {.rows = kVocabulary, .units = kWidth});
    const auto run = Lstm("lstm", words, {.units = 4, .bidirectional = true});
    return {Linear("tags", run.sequence, {.units = 3}), run.hidden};
  });
  ASSERT_OK(tagger.shaped.Warm({.most_rows = 8, .longest = 40}));
  const int64_t warm = tagger.compilations();
  std::mt19937 random(5);
  for (int trial = 0; trial < 20; ++trial) {
    const auto rows = static_cast<int64_t>(1 + random() % 8);
    tagger.ExpectExact(RandomCall(rows, static_cast<int64_t>(1 + random() % 40), random));
  }
  EXPECT_EQ(tagger.compilations(), warm);
}

TEST(PredictorShapes, DependentRowsAreNeverCutOrJoined) {
  const Predictors centred([](Inputs& in) -> Vars {
    const Var row = in.row();
    return {row - ReduceMean(row, {0}, true)};
  });
  std::mt19937 random(4);
  const std::vector<TensorMap> requests = {RandomCall(3, 1, random), RandomCall(3, 1, random),
                                           RandomCall(201, 1, random)};
  const auto results = centred.shaped.PredictTogether(requests);
  for (size_t i = 0; i < requests.size(); ++i)
    EXPECT_TRUE(results[i].value() == centred.exact.Predict(requests[i]).value());
  EXPECT_EQ(centred.compilations(), 2);
}

TEST(PredictorShapes, AnInputWithoutRowsKeepsRequestsApart) {
  const Predictors scaled([](Inputs& in) -> Vars {
    return {in.row() * in.builder.Input("scale", DType::kFloat32, {})};
  });
  EXPECT_FALSE(scaled.shaped.HasIndependentRows());
  const Tensor row = RandomTensor({1, kWidth}, 1);
  const std::vector<TensorMap> requests = {{{"row", row}, {"scale", Tensor::Scalar(2.0F)}},
                                           {{"row", row}, {"scale", Tensor::Scalar(3.0F)}}};
  const auto results = scaled.shaped.PredictTogether(requests);
  for (size_t i = 0; i < requests.size(); ++i) scaled.ExpectExact(requests[i], results[i]);
}

TEST(PredictorShapes, RequestsOfSeveralLengthsShareOneRun) {
  const Predictors encoder(SmallEncoder);
  std::mt19937 random(5);
  ASSERT_OK(encoder.shaped.Predict(RandomCall(8, 16, random)));
  std::vector<TensorMap> requests;
  for (const int length : {9, 16, 5, 12}) requests.push_back(RandomCall(2, length, random));
  const auto results = encoder.shaped.PredictTogether(requests);
  for (size_t i = 0; i < requests.size(); ++i) encoder.ExpectExact(requests[i], results[i]);
  EXPECT_EQ(encoder.compilations(), 1);
}

TEST(PredictorShapes, ABadRequestFailsAloneWithItsOwnMessage) {
  const Predictors encoder(SmallEncoder);
  std::mt19937 random(6);
  std::vector<TensorMap> requests;
  for (int i = 0; i < 60; ++i) requests.push_back(RandomCall(3, 10, random));
  requests[1]["ids"].mutable_data<int64_t>()[25] = kVocabulary;
  requests[2].erase("mask");
  requests[3]["mask"] = RandomCall(3, 9, random)["mask"];
  requests[4]["ids"] = RandomTensor({3, 10}, 1);
  requests[5]["ids"] = *requests[5]["ids"].Cast(DType::kInt32);
  const auto results = encoder.shaped.PredictTogether(requests);
  for (size_t i = 0; i < requests.size(); ++i) {
    EXPECT_EQ(results[i].ok(), i < 1 || i > 4) << i;
    encoder.ExpectExact(requests[i], results[i]);
  }
  EXPECT_THAT(encoder.shaped.PredictTogether({}), testing::IsEmpty());
  EXPECT_ERROR(encoder.shaped.PredictTogether(requests, "other").at(59), "no signature 'other'");
  EXPECT_FALSE(encoder.shaped.HasIndependentRows("other"));
}

TEST(PredictorShapes, BadRequestsOfManyShapesLeaveTheWarmPlansInTheCache) {
  const Predictors encoder(SmallEncoder);
  const WarmOptions limits{.most_rows = 16, .longest = 32};
  ASSERT_OK(encoder.shaped.Warm(limits));
  std::mt19937 random(10);
  for (int rows = 1; rows <= 16; ++rows) {
    for (int length = 1; length <= 20; ++length) {
      TensorMap bad = RandomCall(rows, length, random);
      bad["ids"].mutable_data<int64_t>()[0] = -1;
      EXPECT_ERROR(encoder.shaped.Predict(bad), "id -1");
    }
  }
  const int64_t compiled = encoder.compilations();
  ASSERT_OK(encoder.shaped.Warm(limits));
  EXPECT_EQ(encoder.compilations(), compiled);
}

TEST(PredictorShapes, BitsDependOnNeitherTheCacheNorTheThreadsNorTheOtherRows) {
  const InferenceModel model = ModelOf(SmallEncoder);
  ASSERT_OK_AND_ASSIGN(const Predictor cold, Predictor::Create(model, {{.threads = 1}}));
  ASSERT_OK_AND_ASSIGN(const Predictor warm, Predictor::Create(model, {{.threads = 3}}));
  std::mt19937 random(7);
  const TensorMap call = RandomCall(21, 37, random);
  const TensorMap expected = cold.Predict(call).value();
  std::jthread warming([&] { EXPECT_OK(warm.Warm({.most_rows = 32, .longest = 48})); });
  EXPECT_TRUE(warm.Predict(call).value() == expected);
  warming.join();
  ASSERT_OK(warm.Compile(call));
  EXPECT_TRUE(warm.Predict(call).value() == expected);

  const TensorMap row = RandomCall(1, 40, random);
  EXPECT_TRUE(warm.PredictTogether({row, RandomCall(3, 35, random)})[0].value() ==
              warm.PredictTogether({row, RandomCall(3, 38, random)})[0].value());
}

TEST(PredictorShapes, WarmingStopsWhenToldAndStartsWithTheSmallest) {
  const Predictors table(Table);
  ASSERT_OK(table.shaped.Warm({.most_seconds = 0}));
  EXPECT_EQ(table.compilations(), 0);
  ASSERT_OK(table.shaped.Warm({.should_stop = [&] { return table.compilations() == 3; }}));
  std::mt19937 random(8);
  for (const int rows : {1, 2, 3}) table.ExpectExact(RandomCall(rows, 1, random));
  EXPECT_EQ(table.compilations(), 3);
  EXPECT_ERROR(table.shaped.Warm({.most_rows = 0}), "most_rows is 0");
  EXPECT_ERROR(table.shaped.Warm({.longest = -1}), "longest is -1");
  EXPECT_ERROR(table.shaped.Warm({.most_seconds = -1}), "most_seconds");
  EXPECT_ERROR(table.shaped.Warm({}, "other"), "no signature 'other'");
}

TEST(PredictorShapes, AnExampleGivesTheSizesThatCannotBePadded) {
  const Predictors sorted([](Inputs& in) -> Vars { return {ArgSort(in.x(), 1)}; });
  ASSERT_OK(sorted.shaped.Warm());
  EXPECT_EQ(sorted.compilations(), 1);
  std::mt19937 random(9);
  ASSERT_OK(sorted.shaped.Warm({.most_rows = 4, .example = RandomCall(1, 13, random)}));
  sorted.ExpectExact(RandomCall(4, 13, random));
  EXPECT_EQ(sorted.compilations(), 1 + 4);
  EXPECT_ERROR(sorted.shaped.Warm({.example = {{"x", RandomTensor({2}, 1)}}}), "feed 'x'");
}

}  // namespace
}  // namespace scull
