#include "scull/estimator/config/tasks/linear_probe.h"

#include <cmath>
#include <limits>

namespace scull {
namespace {

// Each fit takes this many steps of Adam on all rows at once.
constexpr int64_t kSteps = 150;
// The first rate is this over the root of the number of features.
constexpr double kRateScale = 0.3;
// The sum of the squared weights is multiplied by one of these, and divided by the number of rows.
constexpr float kPenalties[] = {1000, 100, 10, 1, 0.1F};
constexpr int64_t kFolds = 4;
// With more rows than this, one fold judges well enough.
constexpr int64_t kMostRowsForAllFolds = 1000;

// A fitted layer beats a rival only if its loss is less than this share of the rival's.
constexpr double kShareOfRivalLoss = 0.9;

// What was done to the columns of a matrix. One scale for all keeps the distances that pretraining
// has taught.
struct Scaling {
  std::vector<double> means;
  double deviation = 1;
};

Scaling Standardize(std::vector<float>& matrix, int64_t rows) {
  const size_t width = matrix.size() / rows;
  Scaling scaling{std::vector<double>(width)};
  for (size_t at = 0; at < matrix.size(); ++at)
    scaling.means[at % width] += matrix[at] / static_cast<double>(rows);
  double squares = 0;
  for (size_t at = 0; at < matrix.size(); ++at) {
    matrix[at] -= static_cast<float>(scaling.means[at % width]);
    squares += matrix[at] * matrix[at];
  }
  if (squares > 0) scaling.deviation = std::sqrt(squares / static_cast<double>(matrix.size()));
  for (float& value : matrix) value /= static_cast<float>(scaling.deviation);
  return scaling;
}

// The scaling that undoes this one.
Scaling Inverse(Scaling scaling) {
  for (double& mean : scaling.means) mean /= -scaling.deviation;
  scaling.deviation = 1 / scaling.deviation;
  return scaling;
}

// `layer` maps scaled features to scaled targets. The result maps them as they were before.
LinearProbe Unscaled(const LinearProbe& layer, const Scaling& features, const Scaling& targets) {
  LinearProbe result{layer.weight.Clone(), layer.bias.Clone()};
  const size_t width = features.means.size();
  for (size_t output = 0; output < targets.means.size(); ++output) {
    float& bias = result.bias.mutable_data<float>()[output];
    double offset = bias * targets.deviation + targets.means[output];
    for (size_t input = 0; input < width; ++input) {
      float& weight = result.weight.mutable_data<float>()[output * width + input];
      weight = static_cast<float>(weight * targets.deviation / features.deviation);
      offset -= weight * features.means[input];
    }
    bias = static_cast<float>(offset);
  }
  return result;
}

class Fitting {
 public:
  static absl::StatusOr<Fitting> Of(const ProbeData& data, int64_t outputs,
                                    const std::function<Var(const LossCall&)>& loss,
                                    const TrainerOptions& options) {
    Ints target_dims = data.target_dims;
    target_dims.insert(target_dims.begin(), data.rows);
    TensorMap batch;
    SCULL_ASSIGN_OR_RETURN(batch["x"], Tensor::FromValues({data.rows, data.width}, data.features));
    SCULL_ASSIGN_OR_RETURN(batch["target"], Tensor::FromValues(target_dims, data.targets));
    SCULL_ASSIGN_OR_RETURN(batch["counts"], Tensor::Zeros(DType::kFloat32, {data.rows}));
    batch["penalty"] = batch["counts"].Clone();
    const double rate = kRateScale / std::sqrt(static_cast<double>(data.width));
    const ModelFunction model = [=](const Features& in, Mode mode) {
      const Initializer zeros = ConstantInit(0);
      const Var scores =
          Linear("probe", in["x"], {.units = outputs, .weight_init = zeros, .bias_init = zeros});
      if (mode == Mode::kPredict) return ModelSpec{.predictions = {{"scores", scores}}};
      const Var size = ReduceSum(Square(in.builder().Find("probe.weight")));
      ModelSpec spec{.loss = loss({scores, in["target"], in["counts"]}) +
                             size * ReduceMean(in["penalty"])};
      const Schedule falling = CosineDecay({.rate = rate, .total_steps = kSteps});
      if (mode == Mode::kTrain)
        Minimize(spec.loss, Adam({.learning_rate = falling, .beta2 = 0.99}));
      return spec;
    };
    SCULL_ASSIGN_OR_RETURN(Trainer trainer, Trainer::Create(model, batch, options));
    SCULL_ASSIGN_OR_RETURN(Checkpoint start, trainer.ToCheckpoint());
    return Fitting(std::move(trainer), std::move(start), std::move(batch));
  }

  // Fits to the rows that are not of that fold; -1 is none.
  absl::Status Fit(float penalty, int64_t fold) {
    SCULL_RETURN_IF_ERROR(trainer_.Restore(start_));
    Count([fold](int64_t row) { return row % kFolds != fold; }, penalty);
    for (int64_t step = 0; step < kSteps; ++step)
      SCULL_RETURN_IF_ERROR(trainer_.Step(batch_).status());
    return {};
  }

  absl::StatusOr<double> LossOn(int64_t fold) {
    Count([fold](int64_t row) { return row % kFolds == fold; }, 0);
    return trainer_.Forward(batch_);
  }

  // The sum of that layer's losses on the first folds.
  absl::StatusOr<double> LossOf(const LinearProbe& layer, int64_t folds) {
    SCULL_RETURN_IF_ERROR(
        trainer_.SetWeights({{"probe.weight", layer.weight}, {"probe.bias", layer.bias}}));
    double total = 0;
    for (int64_t fold = 0; fold < folds; ++fold) {
      SCULL_ASSIGN_OR_RETURN(const double loss, LossOn(fold));
      total += loss;
    }
    return total;
  }

  absl::StatusOr<LinearProbe> Layer() const {
    SCULL_ASSIGN_OR_RETURN(TensorMap weights, trainer_.GetWeights());
    return LinearProbe{weights["probe.weight"], weights["probe.bias"]};
  }

 private:
  Fitting(Trainer trainer, Checkpoint start, TensorMap batch)
      : trainer_(std::move(trainer)), start_(std::move(start)), batch_(std::move(batch)) {}

  void Count(const std::function<bool(int64_t)>& counts, float penalty) {
    const std::span<float> weights = batch_["counts"].mutable_data<float>();
    for (int64_t row = 0; row < std::ssize(weights); ++row) weights[row] = counts(row) ? 1 : 0;
    std::ranges::fill(batch_["penalty"].mutable_data<float>(),
                      penalty / static_cast<float>(weights.size()));
  }

  Trainer trainer_;
  Checkpoint start_;
  TensorMap batch_;
};

}  // namespace

absl::StatusOr<std::optional<LinearProbe>> FitLinearProbe(
    ProbeData data, int64_t outputs, const std::function<Var(const LossCall&)>& loss,
    const TrainerOptions& options, const std::optional<LinearProbe>& rival) {
  const Scaling features = Standardize(data.features, data.rows);
  const Scaling targets =
      data.targets_are_numbers && std::ssize(data.targets) == data.rows * outputs
          ? Standardize(data.targets, data.rows)
          : Scaling{std::vector<double>(outputs)};
  SCULL_ASSIGN_OR_RETURN(Fitting fitting, Fitting::Of(data, outputs, loss, options));
  const int64_t folds = data.rows > kMostRowsForAllFolds ? 1 : kFolds;
  float best_penalty = kPenalties[0];
  double least_loss = std::numeric_limits<double>::infinity();
  for (const float penalty : kPenalties) {
    double total = 0;
    for (int64_t fold = 0; fold < folds; ++fold) {
      SCULL_RETURN_IF_ERROR(fitting.Fit(penalty, fold));
      SCULL_ASSIGN_OR_RETURN(const double held_out_loss, fitting.LossOn(fold));
      total += held_out_loss;
    }
    if (total >= least_loss) break;  // Weaker penalties would only overfit more.
    least_loss = total;
    best_penalty = penalty;
  }
  if (rival) {
    SCULL_ASSIGN_OR_RETURN(
        const double rival_loss,
        fitting.LossOf(Unscaled(*rival, Inverse(features), Inverse(targets)), folds));
    if (least_loss >= kShareOfRivalLoss * rival_loss) return std::nullopt;
  }
  SCULL_RETURN_IF_ERROR(fitting.Fit(best_penalty, /*fold=*/-1));
  SCULL_ASSIGN_OR_RETURN(const LinearProbe fitted, fitting.Layer());
  return Unscaled(fitted, features, targets);
}

}  // namespace scull
