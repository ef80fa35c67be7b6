// A trainer from a config has the bits of the same model in C++, and its outputs can be written.
#include "scull/estimator/trainer.h"
#include "scull/tests/estimator/c/handles.h"
#include "scull/tests/support/temp_dir.h"

namespace scull {
namespace {

constexpr char kLayers[] = "model.layers=[{type: linear, name: fc, units: 2}]";

TensorMap Rows() {
  return {{"x", *Tensor::FromValues({3, 2}, std::vector<float>{1, 2, -1, 0.5, 3, -2})},
          {"label", *Tensor::FromValues({3}, Ints{0, 1, 1})}};
}

absl::StatusOr<CTrainer> Configure(const std::vector<const char*>& overrides,
                                   const char* path = nullptr, const TensorMap& example = Rows()) {
  return Make(scull_trainer_free, scull_trainer_configure, path, overrides.data(), overrides.size(),
              Views(example).data(), example.size());
}

class CConfigure : public testing::Test {
 protected:
  void SetUp() override {
    if (SCULL_WITH_C_CONFIGS) return;
    EXPECT_ERROR(Configure({kLayers}), "code 4", "SCULL_WITH_C_CONFIGS");
    GTEST_SKIP() << "this build's C library reads no configs";
  }
};

TEST_F(CConfigure, TrainsAsTheSameModelFunctionDoes) {
  const TempDir dir;
  const std::string path = dir.Path("job.yaml");
  SetFileContents(path,
                  "data: {train: absent.npz, eval: absent.npz, validation: 0.5}\n"
                  "optimizer: {type: sgd, learning_rate: 0.5}\nexport: {best: {metric: loss}}\n");
  ASSERT_OK_AND_ASSIGN(const CTrainer trainer, Configure({kLayers, "run.seed=3"}, path.c_str()));
  const ModelFunction model = [](const Features& in, Mode mode) {
    const Var logits = Linear("fc", in["x"], {.units = 2});
    ModelSpec spec{.predictions = {{"logits", logits}}};
    if (mode == Mode::kTrain)
      Minimize(spec.loss = SoftmaxCrossEntropy(logits, in["label"]), Sgd({.learning_rate = 0.5}));
    return spec;
  };
  ASSERT_OK_AND_ASSIGN(Trainer twin, Trainer::Create(model, Rows(), {.seed = 3}));
  for (int i = 0; i < 3; ++i) EXPECT_EQ(Step(trainer, Rows()).value(), twin.Step(Rows()).value());

  ASSERT_OK(scull_trainer_export(trainer.get(), dir.Path("model").c_str()));
  ASSERT_OK_AND_ASSIGN(const CPredictor predictor, LoadPredictor(dir.Path("model")));
  EXPECT_EQ(Predict(predictor, Rows())->at("logits"), twin.Predict(Rows())->at("logits"));

  const ScullWarmOptions few{.size = sizeof few, .most_rows = 2};
  EXPECT_EQ(scull_predictor_warm(predictor.get(), nullptr, &few), SCULL_OK);
  EXPECT_ERROR(scull_predictor_warm(predictor.get(), "other", &few), "other");
  const ScullWarmOptions negative{.size = sizeof negative, .longest = -1};
  EXPECT_ERROR(scull_predictor_warm(predictor.get(), nullptr, &negative), "longest");
  EXPECT_ERROR(scull_predictor_warm(nullptr, nullptr, nullptr), "predictor is NULL");
}

TEST_F(CConfigure, RefusesWhatItCannotTrain) {
  const char* const decay = "optimizer={type: sgd, learning_rate: {type: cosine, rate: 0.1}}";
  EXPECT_ERROR(Configure({kLayers, decay}), "run.max_steps");
  ASSERT_OK(Configure({kLayers, decay, "run.max_steps=100"}));
  EXPECT_ERROR(Configure({"model.layers=[linaer]"}), "linaer");
  EXPECT_ERROR(Configure({kLayers, nullptr}), "overrides[1] is NULL");
  EXPECT_ERROR(Configure({kLayers}, nullptr, {}), "the example");
}

TEST_F(CConfigure, WritingToAWeightLeavesTheModelAsItIs) {
  ASSERT_OK_AND_ASSIGN(const CTrainer trainer, Configure({kLayers}));
  const auto get = [&] {
    return Make(scull_tensors_free, scull_trainer_get_weights, trainer.get(), "fc.weight").value();
  };
  const TensorMap before = Copied(get().get());
  const auto weights = get();
  ASSERT_OK(scull_tensors_make_writable(weights.get()));
  EXPECT_EQ(Copied(weights.get()), before);
  *static_cast<float*>(const_cast<void*>(scull_tensors_at(weights.get(), 0)->data)) = 99;
  EXPECT_EQ(Copied(get().get()), before);
  EXPECT_ERROR(scull_tensors_make_writable(nullptr), "tensors is NULL");
}

}  // namespace
}  // namespace scull
