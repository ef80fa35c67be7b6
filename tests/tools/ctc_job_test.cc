// A config whose loss is CTC learns to spell, and its export gives the labels.
#include <random>

#include "scull/estimator/predictor.h"
#include "scull/io/safetensors.h"
#include "scull/tests/support/matchers.h"
#include "scull/tests/tools/run_scull.h"

namespace scull {
namespace {

TEST(CtcJobTest, TheExportSpellsTheLabels) {
  constexpr int64_t kRows = 200, kLength = 10, kLetters = 3, kBlank = kLetters;
  std::mt19937 random(1);
  // Each letter shows for one or two positions, after a pause.
  std::vector<float> sounds(kRows * kLength * kLetters);
  Ints labels(kRows * kLength, -1);
  for (int64_t row = 0; row < kRows; ++row) {
    int64_t position = row * kLength;
    for (int64_t i = 0; i <= row % 3; ++i) {
      const int64_t letter = labels[row * kLength + i] = static_cast<int64_t>(random() % kLetters);
      ++position;
      for (auto repeats = 1 + random() % 2; repeats > 0; --repeats)
        sounds[position++ * kLetters + letter] = 1;
    }
  }
  const TensorMap rows = {{"x", *Tensor::FromValues({kRows, kLength, kLetters}, sounds)},
                          {"label", *Tensor::FromValues({kRows, kLength}, labels)}};
  const TempDir dir;
  ASSERT_OK(WriteSafetensors(dir.Path("rows.safetensors"), rows));
  const std::string job = dir.Write("job.yaml", Text(R"(
model: {layers: [{type: linear, units: 4}]}
data: {train: rows.safetensors}
optimizer: {type: adam, learning_rate: 0.05}
run: {max_steps: 300}
loss: {type: ctc, blank: )",
                                                     kBlank, "}"));
  const Outcome trained = Scull({"train", job, "run.model_dir=" + dir.Path("out")});
  ASSERT_EQ(trained.status, 0) << trained.err;
  EXPECT_EQ(Predictor::Load(dir.Path("out/export/final"))->Predict(rows)->at("labels"),
            rows.at("label"));
}

}  // namespace
}  // namespace scull
