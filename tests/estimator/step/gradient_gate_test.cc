// A step whose loss is finite and whose gradient is not.
#include "scull/estimator/trainer.h"
#include "scull/tests/support/matchers.h"

namespace scull {
namespace {

using Training = std::function<void(const Var& loss)>;

// The distance between two embedded points has no derivative where they meet.
ModelFunction Distance(const Training& train) {
  return [train](const Features& in, Mode mode) {
    Builder builder = in.builder();
    const Var offset = builder.Parameter("offset", {}, ConstantInit(1));
    const Var scale = builder.Parameter("scale", {2}, ConstantInit(1));
    const Var distance = Sqrt(ReduceSum(Square((in["a"] - in["b"]) * scale), {1}));
    ModelSpec spec{.predictions = {{"distance", distance}}, .loss = ReduceMean(distance) + offset};
    if (mode == Mode::kTrain) train(spec.loss);
    return spec;
  };
}

TensorMap Pairs(float last) {
  return {{"a", *Tensor::FromValues<float>({2, 2}, {1, 2, 3, 4})},
          {"b", *Tensor::FromValues<float>({2, 2}, {0, 1, 3, last})}};
}

void ExpectRefused(const Training& train) {
  ASSERT_OK_AND_ASSIGN(Trainer trainer, Trainer::Create(Distance(train), Pairs(0)));
  ASSERT_OK(trainer.Step(Pairs(0)));
  const TensorMap before = trainer.ToCheckpoint()->tensors;
  EXPECT_OK(trainer.Forward(Pairs(4)));
  EXPECT_ERROR(trainer.Step(Pairs(4)), "the gradient of 'scale' is not finite");
  EXPECT_EQ(trainer.ToCheckpoint()->tensors, before);
  EXPECT_OK(trainer.Step(Pairs(0)));
}

TEST(GradientGate, RefusesTheStepAndNamesTheParameterWhateverTheStages) {
  for (const MinimizeOptions& options :
       {MinimizeOptions(), MinimizeOptions{.accumulate = 3}, MinimizeOptions{.clip_value = 1},
        MinimizeOptions{.clip_norm = 1}, MinimizeOptions{.average_decay = 0.9}}) {
    ExpectRefused([&](const Var& loss) { Minimize(loss, Adam({}), options); });
  }
}

TEST(GradientGate, CoversApplyGradientsAndAnUpdateOfTheModelsOwn) {
  ExpectRefused([](const Var& loss) { ApplyGradients(loss, AppendBackward(loss), Adam({})); });
  ExpectRefused([](const Var& loss) {
    for (const ParameterGradient& pair : AppendBackward(loss))
      loss.builder().Assign(pair.parameter, pair.parameter - 0.1 * pair.gradient);
  });
}

// With one row, the weight's gradient is judged by its two factors; with many, by itself.
TEST(GradientGate, CoversAProductAtAnyBatchSize) {
  const ModelFunction model = [](const Features& in, Mode mode) {
    const Var y =
        Linear("fc", in["x"], {.units = 8, .bias = false, .weight_init = ConstantInit(0)});
    ModelSpec spec{.loss = ReduceSum(Sqrt(y + in["shift"]) * in["scale"])};
    if (mode == Mode::kTrain) Minimize(spec.loss, Sgd({}));
    return spec;
  };
  for (const int64_t rows : {1, 16}) {
    // Only the last value of each field is the given one.
    const auto batch = [rows](float x, float shift, float scale) {
      TensorMap fields;
      for (const auto& [name, last] : {std::pair{"x", x}, {"shift", shift}, {"scale", scale}}) {
        std::vector<float> values(rows * 8, 1);
        values.back() = last;
        fields[name] = *Tensor::FromValues({rows, 8}, values);
      }
      return fields;
    };
    ASSERT_OK_AND_ASSIGN(Trainer trainer, Trainer::Create(model, batch(1, 1, 1)));
    EXPECT_ERROR(trainer.Step(batch(1, 0, 1)), "'fc.weight'");           // Infinite.
    EXPECT_ERROR(trainer.Step(batch(1, 0, 0)), "'fc.weight'");           // NaN.
    EXPECT_ERROR(trainer.Step(batch(-1e30F, 1, 1e30F)), "'fc.weight'");  // The product overflows.
    EXPECT_OK(trainer.Step(batch(1e10F, 1, 1e10F)));
  }
}

TEST(GradientGate, AMisspeltFieldCanBeUnstackedAndIndexed) {
  const ModelFunction model = [](const Features& in, Mode) {
    const Vars columns = Unstack(in["aa"], 1);
    return ModelSpec{.loss = ReduceMean(columns.at(0) * columns.at(999))};
  };
  EXPECT_ERROR(Trainer::Create(model, Pairs(0)), "'aa'");
}

}  // namespace
}  // namespace scull
