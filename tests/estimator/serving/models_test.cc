// Batches, and following a run.
#include <filesystem>

#include "scull/estimator/serving/models/pieces.h"
#include "scull/tests/estimator/serving/serving_test.h"

namespace scull {
namespace {

TEST(BatcherTest, WhatWaitsRunsTogetherAndFailsAlone) {
  const Predictor once = *Predictor::Create(LineModel(1)), twice = *Predictor::Create(LineModel(2));
  std::deque<serving::Task> tasks;
  serving::Counters counters;
  serving::Batcher batcher([&](serving::Task task) { tasks.push_back(std::move(task)); },
                           /*most_rows=*/4, counters);
  std::map<int, absl::StatusOr<TensorMap>> results;
  for (int i = 0; i < 7; ++i) {
    batcher.Add(
        {.predictor = i < 6 ? &once : &twice,
         .inputs = {{"x", *Tensor::FromValues<float>({1, 2}, {static_cast<float>(i), 0})},
                    {"id", *Tensor::FromValues<int64_t>({1}, {i == 1 ? 9 : 0})}},
         .is_abandoned = [i] { return i == 2; },
         .finish = [&, i](absl::StatusOr<TensorMap> outputs) { results[i] = std::move(outputs); }});
  }
  for (; !tasks.empty(); tasks.pop_front()) tasks.front()();
  EXPECT_EQ(counters.batches, 3);
  EXPECT_EQ(counters.rows, 6);
  EXPECT_TRUE(absl::IsInvalidArgument(results[1].status())) << results[1].status();
  EXPECT_TRUE(absl::IsCancelled(results[2].status()));
  for (const int i : {0, 3, 4, 5, 6})
    EXPECT_EQ(results[i]->at("y").At(0), 100 + (i < 6 ? i : 2 * i));
}

TEST(BatcherTest, PiecesTakeTurnsWithOthersAndNameTheRequestsOwnRows) {
  const Predictor predictor = *Predictor::Create(LineModel());
  std::deque<serving::Task> tasks;
  serving::Counters counters;
  serving::Batcher batcher([&](serving::Task task) { tasks.push_back(std::move(task)); },
                           /*most_rows=*/0, counters);
  std::vector<absl::StatusOr<TensorMap>> results;
  const auto add = [&](const Ints& ids, const std::function<bool()>& is_abandoned) {
    const TensorMap inputs = {{"x", *Tensor::Zeros(DType::kFloat32, {std::ssize(ids), 2})},
                              {"id", *Tensor::FromValues({std::ssize(ids)}, ids)}};
    const auto keep = [&](absl::StatusOr<TensorMap> outputs) {
      results.push_back(std::move(outputs));
    };
    EXPECT_OK(serving::AddInPieces({&predictor, "", inputs, is_abandoned, keep}, /*most_rows=*/2,
                                   false, batcher));
  };
  const auto stays = [] { return false; };
  add({0, 1, 2, 1, 0}, stays);
  add({0, 0, 0, 7}, stays);
  add(Ints(100), [&] { return counters.batches > 6; });
  add({2}, stays);
  for (; !tasks.empty(); tasks.pop_front()) tasks.front()();
  ASSERT_EQ(results.size(), 4);
  EXPECT_EQ(results[0]->at("y").At(0), 300);
  EXPECT_ERROR(results[1], "in row 3 of the batch");
  EXPECT_EQ(results[2]->at("y"), *Tensor::FromValues<float>({5}, {100, 200, 300, 200, 100}));
  EXPECT_TRUE(absl::IsCancelled(results[3].status()));
}

class FollowTest : public ServingTest {
 protected:
  FollowTest() { options.follow_seconds = 0.002; }
  bool ReachesVersion(int number) const {
    return Eventually([&] { return Metric(R"(scull_model_version{model="m"})") >= number; });
  }
  double Answer() const { return FirstOutput(Post(kInfer, LineRequest(1, 0, 0))); }

  const std::string best = dir.Path("export/best");
};

// Version n has the scale n. Large bodies go by the worker threads, and small ones stay on the
// listener's.
TEST_F(FollowTest, ThroughManySwapsEachAnswerIsThatOfTheVersionItNames) {
  ASSERT_OK(SaveInferenceModel(best, LineModel(1)));
  Serve(dir.path());
  std::vector<std::jthread> clients;
  for (int index = 0; index < 6; ++index) {
    clients.emplace_back([&, index](const std::stop_token& stop) {
      HttpClient client(port);
      const std::string padding(index % 2 == 0 ? 0 : 10'000, ' ');
      for (int newest = 1, turn = 0; !stop.stop_requested(); ++turn) {
        const bool is_bad = turn % 7 == index;
        Received received = client.Post(kInfer, LineRequest(index, 1, is_bad ? 5 : 2) + padding);
        ASSERT_EQ(received.status, is_bad ? 400 : 200) << received.body;
        const int version = std::stoi(received.headers["scull-model-version"]);
        ASSERT_GE(version, std::exchange(newest, version));
        if (!is_bad) {
          ASSERT_EQ(FirstOutput(received), version * (index + 10) + 300);
        }
      }
    });
  }
  for (int version = 2; version <= 101; ++version) {
    ASSERT_OK(SaveInferenceModel(best, LineModel(static_cast<float>(version))));
    ASSERT_TRUE(ReachesVersion(version));
  }
}

TEST_F(FollowTest, ADamagedExportIsRefusedWhileTheOldOneServes) {
  std::vector<std::string> lines;
  options.log = [&](const std::string& line) { lines.push_back(line); };
  // Its weights are large enough to be mapped, and are then overwritten in place.
  ASSERT_OK(SaveInferenceModel(best, LineModel(1, 256)));
  Serve(best);
  const std::string weights = best + "/weights.safetensors";
  const auto refusals = [&] { return Metric(R"(scull_refused_exports_total{model="m"})"); };
  std::fstream(weights, std::ios::in | std::ios::out | std::ios::binary)
      .seekp(-9, std::ios::end)
      .put('x');
  ASSERT_TRUE(Eventually([&] { return refusals() == 1; }));
  std::filesystem::resize_file(weights, 100);
  ASSERT_TRUE(Eventually([&] { return refusals() > 1; }));
  EXPECT_EQ(Answer(), 101);
  ASSERT_OK(RemoveTree(best));
  EXPECT_EQ(Answer(), 101);

  ASSERT_OK(SaveInferenceModel(best, LineModel(5)));
  ASSERT_TRUE(ReachesVersion(2));
  EXPECT_EQ(Answer(), 105);
  server.reset();
  EXPECT_THAT(lines[1], HasSubstr("m: refused the new export, so version 1 still serves: "));
}

TEST_F(FollowTest, ARunMayBeServedBeforeItsFirstExport) {
  dir.Write("metrics.jsonl", "");
  for (const std::string& path : {best, dir.Path("other"), dir.path()}) {
    options.awaits_paths = path == dir.Path("other");
    Serve(path);
    EXPECT_TRUE(IsRefusal(Post(kInfer, LineRequest(1, 0, 0)), 503, "waiting for its first export"));
    EXPECT_EQ(Get("/v2/health/ready").status, 503);
    EXPECT_EQ(Get("/v2/health/live").status, 200);
  }
  ASSERT_OK(SaveInferenceModel(dir.Path("export/final"), LineModel(3)));
  ASSERT_TRUE(ReachesVersion(1));
  EXPECT_EQ(Answer(), 103);
  EXPECT_EQ(Get("/v2/health/ready").status, 200);
  ASSERT_OK(SaveInferenceModel(best, LineModel(4)));
  ASSERT_TRUE(ReachesVersion(2));
  EXPECT_EQ(Answer(), 104);
  // The final export does not come back while the best is being replaced.
  std::filesystem::rename(best, dir.Path("old"));
  for (int turn = 0; turn < 200; ++turn) ASSERT_EQ(Answer(), 104);
}

}  // namespace
}  // namespace scull
