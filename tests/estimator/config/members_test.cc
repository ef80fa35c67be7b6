// model.average_members: what the loss reads in training, and what is predicted.
#include <cmath>

#include "scull/estimator/config/job.h"
#include "scull/estimator/trainer.h"
#include "scull/io/safetensors.h"
#include "scull/tests/support/matchers.h"
#include "scull/tests/support/temp_dir.h"

namespace scull {
namespace {

using testing::HasSubstr;

// Two rows. With the weights below, the first member always gives 1 and the second 3.
class MembersTest : public testing::Test {
 protected:
  absl::StatusOr<Trainer> TrainerFor(const std::string& loss, const std::string& layer) {
    SCULL_RETURN_IF_ERROR(WriteSafetensors(dir_.Path("rows.safetensors"), rows_));
    const std::string config = Text("model: {average_members: true, layers: [", layer, "]}\n",
                                    "loss: ", loss, "\ndata: {train: rows.safetensors}");
    SCULL_ASSIGN_OR_RETURN(const Job job, LoadJob(dir_.Write("job.yaml", config)));
    return Trainer::Create(job.model, job.train->fields(), TrainerOptionsOf(job.run));
  }

  // The loss in evaluation, and then in training.
  std::vector<double> Losses(const std::string& loss) {
    Trainer trainer =
        TrainerFor(loss, "{type: member_linear, name: head, input: x, members: 2, units: 1}")
            .value();
    EXPECT_OK(trainer.SetWeights({{"head.bias", Floats({2, 1}, {1, 3})}}));
    const double evaluated = trainer.Evaluate(rows_).value().metrics.at(kLossMetric);
    return {evaluated, trainer.Step(rows_, {}).value().loss};
  }

  static Tensor Floats(const Ints& dims, const std::vector<float>& values) {
    return Tensor::FromValues(dims, values).value();
  }

  TempDir dir_;
  const TensorMap rows_ = {
      {"x", Floats({2, 1}, {0, 0})}, {"label", Floats({2}, {0, 1})}, {"w", Floats({2}, {1, 3})}};
};

TEST_F(MembersTest, EachMemberIsTrainedByItselfAndTheirMeanIsEvaluated) {
  const std::vector<double> losses = Losses("{type: mse, sample_weights: w}");
  EXPECT_NEAR(losses[0], (4 + 3 * 1) / 4.0, 1e-6);
  EXPECT_NEAR(losses[1], ((1 + 9) + 3 * (0 + 4)) / 8.0, 1e-6);
}

TEST_F(MembersTest, ProbabilitiesAreAveragedAndNotLogits) {
  const auto sigmoid = [](double logit) { return 1 / (1 + std::exp(-logit)); };
  const auto loss_of = [](double yes) { return -(std::log(1 - yes) + std::log(yes)) / 2; };
  const std::vector<double> losses = Losses("sigmoid_cross_entropy");
  EXPECT_NEAR(losses[0], loss_of((sigmoid(1) + sigmoid(3)) / 2), 1e-6);
  EXPECT_NEAR(losses[1], (loss_of(sigmoid(1)) + loss_of(sigmoid(3))) / 2, 1e-6);
}

TEST_F(MembersTest, AnOutputWithNoMembersIsRefused) {
  EXPECT_THAT(TrainerFor("mse", "{type: linear, input: x, units: 1}").status().message(),
              HasSubstr("model.average_members needs an output of [batch, members, outputs]"));
}

}  // namespace
}  // namespace scull
