// These rules import the ops that differ between training and inference. Whichever of the two a
// file was exported for, they follow the mode of the program.
#include "scull/framework/ir/editor.h"
#include "scull/io/formats/rules/families.h"
#include "scull/operators/control_flow.h"
#include "scull/operators/tensor/random.h"
#include "scull/operators/tensor/reductions.h"

namespace scull {
namespace {

RuleResult BatchNormalized(const NodeUse& use) {
  if (!use.Flag("spatial", true)) return Unsupported("spatial 0");
  Builder builder = use.builder();
  // The inputs are x, the scale, the bias, the running mean and the running variance.
  Vars in = use.inputs();
  if (in[0].rank() < 2) return Unsupported("an input of ", in[0].shape());
  if (in[1].rank() == 1) in[0] = NodeUse::WithSize(in[0], 1, in[1].dim(0));
  for (Var& operand : in) operand = Cast(operand, in[0].dtype());
  constexpr double kUsualMomentum = 0.9;
  const double epsilon = use.Float("epsilon", 1e-5);
  double momentum = use.Float("momentum", kUsualMomentum);
  // The results are y, and the batch's mean and variance.
  const Vars seen = builder.OpOutputs("batch_norm", in, {{"epsilon", epsilon}});
  SCULL_RETURN_IF_ERROR(builder.status());
  const auto moved = [&](const Var& before, const Var& batch) {
    return before + (batch - before) * (1 - momentum);
  };

  if (use.IsState(in[3]) && use.IsState(in[4])) {
    if (!(momentum >= 0 && momentum <= 1))
      return InvalidArgument("momentum is ", momentum, ", expected 0 to 1");
    // Statistics that never moved would not fit the layers that training changes before them.
    if (momentum == 1) {
      momentum = kUsualMomentum;
      use.Note("a batch norm with momentum 1 gets 0.9; to keep its statistics, freeze it");
    }
    const auto in_training = builder.InTrainingOnly();
    builder.Assign(in[3], moved(WithdrawAssign(in[3]), seen[1]));
    builder.Assign(in[4], moved(WithdrawAssign(in[4]), seen[2]));
    // Old exporters name these outputs, and nothing reads them.
    return Vars{seen[0], in[3], in[4], seen[1], seen[2]};
  }
  // Statistics that are fed or computed cannot be updated, so the node means what it says.
  Shape per_channel(in[0].rank() - 1, 1);
  per_channel[0] = in[0].dim(1);
  const auto spread = [&](const Var& vector) { return Reshape(vector, per_channel); };
  const auto normalized = [&](const Var& mean, const Var& variance) {
    return (in[0] - spread(mean)) * spread(in[1] / Sqrt(variance + epsilon)) + spread(in[2]);
  };
  if (!(use.opset() >= 14 ? use.Flag("training_mode") : use.wants(1)))
    return Vars{normalized(in[3], in[4])};
  Ints others = AxisRange(2, in[0].rank());
  others.insert(others.begin(), 0);
  const Var mean = ReduceMean(in[0], others);
  const Var variance = ReduceMean(Square(in[0] - spread(mean)), others);
  return Vars{normalized(mean, variance), moved(in[3], mean), moved(in[4], variance)};
}

RuleResult Dropped(const NodeUse& use) {
  Builder builder = use.builder();
  const Var x = use.x();
  const Var ratio = use.x(1) ? Reshape(use.x(1), {}) : builder.Scalar(use.Float("ratio", 0.5));
  const Var fed_mode = use.x(2) && !use.IfConstant(use.x(2)) ? Reshape(use.x(2), {}) : Var();
  if (const auto rate = use.IfConstant(ratio); rate && !fed_mode && !use.wants(1))
    return Vars{Dropout(x, rate->At(0))};
  const Var rate = fed_mode ? Where(fed_mode, ratio, 0) : IfTraining(ratio, FullLike(ratio, 0));
  const Var kept = RandomUniform(builder, x.shape()) >= Cast(rate, DType::kFloat32);
  return Vars{Where(kept, x / Cast(1 - rate, x.dtype()), 0),
              use.opset() < 10 ? Cast(kept, x.dtype()) : kept};
}

}  // namespace

Rules ModeRules() {
  return {
      {"BatchNormalization", 5, 5, "epsilon momentum training_mode spatial is_test consumed_inputs",
       BatchNormalized},
      {"Dropout", 1, 3, "ratio seed is_test consumed_inputs", Dropped},
  };
}

}  // namespace scull
