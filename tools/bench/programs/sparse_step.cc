// Times a training step with a sparse embedding as its table grows: sparse_step.
// The sizes take turns, and each ratio is of times from one round.
#include <algorithm>
#include <cstdio>
#include <random>

#include "scull/estimator/trainer.h"
#include "scull/tools/bench/programs/timing.h"

namespace scull {
namespace {

constexpr int64_t kBatch = 256, kIdsPerRow = 8, kUnits = 32;
constexpr int kRounds = 9, kStepsPerRound = 300;

absl::StatusOr<Trainer> TrainerFor(int64_t rows, bool sparse) {
  const auto model = [=](const Features& in, Mode mode) {
    const Var vectors =
        Flatten(Embedding("table", in["ids"], {.rows = rows, .units = kUnits, .sparse = sparse}));
    const Var logits = Linear("head", Relu(Linear("hidden", vectors, {.units = 64})), {.units = 2});
    ModelSpec spec{.loss = SoftmaxCrossEntropy(logits, in["label"])};
    if (mode == Mode::kTrain) Minimize(spec.loss, Adam());
    return spec;
  };
  return Trainer::Create(model,
                         {{"ids", DType::kInt64, {kIdsPerRow}}, {"label", DType::kInt64, {}}});
}

// Every step draws new ids from the whole table, so that a large one gets no help from the cache.
absl::StatusOr<double> MedianStepMs(Trainer& trainer, int64_t rows, std::mt19937_64& random) {
  std::vector<double> times;
  Ints ids(kBatch * kIdsPerRow), labels(kBatch);
  TensorMap batch;
  SCULL_ASSIGN_OR_RETURN(batch["ids"], Tensor::Borrow({kBatch, kIdsPerRow}, ids.data()));
  SCULL_ASSIGN_OR_RETURN(batch["label"], Tensor::Borrow({kBatch}, labels.data()));
  for (int step = 0; step < kStepsPerRound; ++step) {
    for (int64_t& id : ids) id = static_cast<int64_t>(random() % rows);
    for (int64_t& label : labels) label = static_cast<int64_t>(random() % 2);
    SCULL_ASSIGN_OR_RETURN(times.emplace_back(),
                           Milliseconds([&] { return trainer.Step(batch).status(); }));
  }
  return Median(times);
}

absl::Status CompareSizes() {
  struct Case {
    int64_t rows;
    bool sparse;
    std::vector<double> times, ratios;
  };
  Case cases[] = {{100'000, true}, {1'000'000, true}, {10'000'000, true}, {100'000, false}};
  std::vector<Trainer> trainers;
  for (const Case& c : cases) {
    SCULL_ASSIGN_OR_RETURN(Trainer trainer, TrainerFor(c.rows, c.sparse));
    trainers.push_back(std::move(trainer));
  }
  std::mt19937_64 random;
  for (int round = 0; round < kRounds; ++round) {
    for (Case& c : cases) {
      SCULL_ASSIGN_OR_RETURN(const double time, MedianStepMs(trainers[&c - cases], c.rows, random));
      c.times.push_back(time);
      c.ratios.push_back(time / cases[0].times.back());
    }
  }
  std::puts("| rows | update | step, ms | times the first |\n| --- | --- | --- | --- |");
  for (const Case& c : cases) {
    std::printf("| %s | %s | %.3f | %.2f (%.2f to %.2f) |\n", Text(c.rows).c_str(),
                c.sparse ? "sparse" : "dense", Median(c.times), Median(c.ratios),
                std::ranges::min(c.ratios), std::ranges::max(c.ratios));
  }
  return {};
}

}  // namespace
}  // namespace scull

int main() { return scull::ExitCode(scull::CompareSizes()); }
