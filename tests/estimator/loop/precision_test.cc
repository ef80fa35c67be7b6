// The run's precision, and data and weights that are stored as 16-bit floats.
#include "scull/estimator/estimator.h"
#include "scull/io/in_memory_dataset.h"
#include "scull/io/safetensors.h"
#include "scull/io/tensor_file.h"
#include "scull/tests/executor/chip/mock_chip.h"
#include "scull/tests/support/programs.h"
#include "scull/tests/support/temp_dir.h"

namespace scull {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::Not;

struct NoteList : Hook {
  void OnNote(const std::string& message) override { notes.push_back(message); }
  std::vector<std::string> notes;
};

// Its values are large enough to be stored as bfloat16, and to be split among threads.
ModelSpec WideModel(const Features& in, Mode mode) {
  const Var hidden = Dropout(Gelu(Linear("fc", in["x"], {.units = 256})), 0.25);
  const Var y = Linear("head", Relu(Linear("middle", hidden, {.units = 256})), {.units = 1});
  ModelSpec spec{.predictions = {{"y", y}}};
  if (mode == Mode::kPredict) return spec;
  spec.loss = ReduceMean(Square(y - in["target"]));
  if (mode == Mode::kTrain) Minimize(spec.loss, Adam({.learning_rate = 0.001}));
  return spec;
}

class PrecisionTest : public testing::Test {
 protected:
  RunConfig ConfigOf(const std::string& run, int64_t steps, std::optional<RunPrecision> precision) {
    hook_ = std::make_shared<NoteList>();
    return {.model_dir = dir_.Path(run),
            .max_steps = steps,
            .batch_size = 128,
            .threads = 1,
            .hooks = {hook_},
            .precision = precision};
  }
  // Gives the last checkpoint.
  Checkpoint Train(const RunConfig& config) const {
    EXPECT_OK(Estimator(WideModel, config).Train(*data_));
    return LoadLatestCheckpoint(JoinPath(config.model_dir, kCheckpointsFolder)).value().checkpoint;
  }

  TempDir dir_;
  TensorMap rows_ = {{"x", RandomTensor({256, 128}, 1)}, {"target", RandomTensor({256, 1}, 2)}};
  std::shared_ptr<InMemoryDataset> data_ = *InMemoryDataset::FromTensors(rows_);
  std::shared_ptr<NoteList> hook_;
};

TEST_F(PrecisionTest, ABFloat16RunResumesInItToTheSameBitsOnOtherThreads) {
  const Checkpoint whole = Train(ConfigOf("whole", 4, RunPrecision::kBFloat16));
  Train(ConfigOf("parts", 2, RunPrecision::kBFloat16));
  RunConfig unset = ConfigOf("parts", 4, std::nullopt);
  unset.threads = 3;
  const Checkpoint resumed = Train(unset);
  EXPECT_TRUE(resumed.tensors == whole.tensors);
  EXPECT_EQ(resumed.state.at("run.precision"), "bfloat16");
  EXPECT_THAT(hook_->notes, Not(Contains(HasSubstr("goes on in"))));
  for (const auto& [name, tensor] : resumed.tensors) EXPECT_FALSE(IsHalf(tensor.dtype())) << name;
}

TEST_F(PrecisionTest, ACheckpointMovesBetweenPrecisions) {
  Train(ConfigOf("moved", 2, std::nullopt));
  Train(ConfigOf("moved", 4, RunPrecision::kBFloat16));
  EXPECT_THAT(hook_->notes, Contains(HasSubstr("float32 up to step 2, and goes on in bfloat16")));
  EXPECT_EQ(Train(ConfigOf("moved", 6, RunPrecision::kFloat32)).step, 6);
  EXPECT_THAT(hook_->notes, Contains(HasSubstr("bfloat16 up to step 4, and goes on in float32")));

  Train(ConfigOf("plain", 6, std::nullopt));
  const auto loss_of = [&](const std::string& run) {
    const Estimator estimator(WideModel, ConfigOf(run, 6, std::nullopt));
    return estimator.Evaluate(*data_).value().metrics.at(kLossMetric);
  };
  EXPECT_NEAR(loss_of("moved") / loss_of("plain"), 1, 0.01);
}

TEST_F(PrecisionTest, AChipWithoutBFloat16IsRefusedIt) {
  const MockChip chip;
  RunConfig config = ConfigOf("run", 1, RunPrecision::kBFloat16);
  config.device = "mock";
  EXPECT_ERROR(Estimator(WideModel, config).Train(*data_), "bfloat16", "'mock'");
  EXPECT_ERROR(Trainer::Create(WideModel, rows_, TrainerOptionsOf(config)), "bfloat16", "'mock'");
}

TEST_F(PrecisionTest, SixteenBitDataAndWeightsTrainAsTheirFloat32ValuesDo) {
  TensorMap narrow_rows, narrow_weights = *Trainer::Create(WideModel, rows_, {7})->GetWeights();
  for (const auto& [name, tensor] : rows_) narrow_rows[name] = *tensor.Cast(DType::kFloat16);
  for (auto& [name, tensor] : narrow_weights) tensor = *tensor.Cast(DType::kBFloat16);
  const auto train = [&](const std::string& run, int64_t steps, const TensorMap& weights) {
    RunConfig config = ConfigOf(run, steps, std::nullopt);
    config.warm_start.from = dir_.Path("start.safetensors");
    EXPECT_OK(WriteSafetensors(config.warm_start.from, weights));
    return Train(config).tensors;
  };
  data_ = *InMemoryDataset::FromTensors(*WidenHalves(narrow_rows));
  const TensorMap expected = train("wide", 2, *WidenHalves(narrow_weights));
  train("resumed", 1, *WidenHalves(narrow_weights));

  // A run that began with the float32 values goes on from the 16-bit files.
  ASSERT_OK(WriteSafetensors(dir_.Path("rows.safetensors"), narrow_rows));
  data_ = *InMemoryDataset::FromFile(dir_.Path("rows.safetensors"));
  EXPECT_TRUE(train("resumed", 2, narrow_weights) == expected);
  data_ = *InMemoryDataset::FromTensors(narrow_rows);
  EXPECT_TRUE(train("narrow", 2, narrow_weights) == expected);
}

}  // namespace
}  // namespace scull
