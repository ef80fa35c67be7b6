#include "scull/operators/minimize.h"

#include <algorithm>
#include <map>

#include "scull/framework/ir/blame.h"
#include "scull/framework/ir/body.h"
#include "scull/framework/ir/editor.h"
#include "scull/framework/primitives.h"
#include "scull/operators/nn/initializers.h"
#include "scull/operators/ranks.h"
#include "scull/operators/training/finite_checks.h"

namespace scull {
namespace {

constexpr char kAverageSlot[] = "average";

// The Update that rules are given. It must be used in the name scope of its parameter. If `when` is
// present, it writes state only in runs where that bool is true.
class ParameterUpdate : public Update {
 public:
  ParameterUpdate(ParameterGradient pair, Var learning_rate, Var step,
                  std::optional<double> weight_decay, Var when)
      : builder_(step.builder()),
        pair_(std::move(pair)),
        learning_rate_(std::move(learning_rate)),
        step_(std::move(step)),
        weight_decay_(weight_decay),
        when_(std::move(when)) {
    if (pair_.rows && when_) pair_.rows = Where(when_, pair_.rows, -1);
  }

  Var parameter() const override { return Read(pair_.parameter); }
  Var gradient() const override { return pair_.gradient; }
  Var learning_rate() const override { return learning_rate_; }
  Var step() const override { return step_; }
  double WeightDecay(double own) const override { return weight_decay_.value_or(own); }

  Var Slot(const std::string& name, double initial) override {
    return Read(Declare(name, ConstantInit(initial)));
  }

  Var SetSlot(const std::string& name, const Var& value) override {
    Write(Declare(name, ConstantInit(0)), value);
    return value;
  }

  Var AverageSlot() override { return Read(DeclareAverage()); }

  // Writes the parameter's next value, and moves its average if there is a decay.
  void Finish(const Var& next, const ApplyOptions& options) {
    Write(pair_.parameter, next);
    if (!options.average_decay) return;
    if (averages_)
      builder_.Fail("the optimizer already averages the weights, so leave out average_decay");
    // Every row moves towards its weights, touched or not.
    Var whole = next;
    if (pair_.rows) {
      const Dim length = pair_.parameter.dim(0);
      const Var touched = ScatterAlong(FullLike(pair_.rows, 1), pair_.rows, 0, length) > 0;
      const Var placed = DenseGradient({pair_.parameter, next, pair_.rows});
      whole = Where(Unsqueeze(touched, 1), placed, pair_.parameter);
      builder_.Warn(
          Text("averaging '", pair_.parameter.name(), "' takes as long as a dense update"));
    }
    const Var full_decay = builder_.Scalar(*options.average_decay, DType::kFloat64);
    const Var decay = options.average_warmup ? Minimum(full_decay, (step_ - 1) / (step_ + 9))
                                             : Where(step_ > 1, full_decay, 0);
    const Var average = DeclareAverage();
    const Var kept = Narrow(decay) * average;
    builder_.Assign(average, kept + Narrow(1 - decay) * whole, when_);
  }

 private:
  Var Declare(const std::string& name, const Initializer& initializer) {
    return builder_.State(name, ToInts(pair_.parameter.shape()), initializer,
                          pair_.parameter.dtype());
  }

  Var DeclareAverage() {
    averages_ = true;
    Var average = Declare(kAverageSlot, builder_.InitializerOf(pair_.parameter));
    builder_.SetAverage(pair_.parameter, average);
    return average;
  }

  Var Read(const Var& state) const {
    return pair_.rows ? GatherAlong(state, Unsqueeze(pair_.rows, 1), 0) : state;
  }

  void Write(const Var& state, const Var& value) {
    if (pair_.rows) return builder_.AssignRows(state, pair_.rows, value);
    builder_.Assign(state, value, when_);
  }

  Builder builder_;
  ParameterGradient pair_;
  Var learning_rate_;
  Var step_;
  std::optional<double> weight_decay_;
  Var when_;
  bool averages_ = false;
};

Var RateOf(const Optimizer& optimizer, const Var& finished) {
  Builder builder = finished.builder();
  if (!optimizer.rule) return builder.Fail("the optimizer has no rule");
  if (const auto rate = optimizer.learning_rate.constant()) {
    CheckNonNegative(builder, "learning_rate", *rate);
  }
  return Cast(optimizer.learning_rate(Cast(finished, DType::kFloat64)), DType::kFloat64);
}

void CheckOptions(Builder builder, const ParameterGradients& gradients,
                  const ApplyOptions& options) {
  const Editor editor(builder);
  const double decay = options.average_decay.value_or(0);
  CheckOption(builder, decay >= 0 && decay < 1, "average_decay", decay, "at least 0 and below 1");
  std::vector<std::string> names;
  for (const ParameterGradient& pair : gradients) {
    names.push_back(pair.parameter.name());
    if (const int id = editor.IdOf(pair.parameter);
        id >= 0 && editor.graph().values[id].writer >= 0) {
      builder.Fail(Text("the parameter '", names.back(), "' is already updated; give each ",
                        "optimizer its own, as in .parameters = ParametersMatching(builder, ",
                        "\"critic.*\"), or add the losses up and minimize their sum"));
    }
    if (!IsHalf(pair.parameter.dtype())) continue;
    builder.Fail(Text("the parameter '", names.back(), "' is ", pair.parameter.dtype(),
                      ", which would round small updates away; freeze it, or make it float32 and "
                      "set the run's precision to bfloat16"));
  }
  for (const ParameterGroup& group : options.groups) {
    CheckNonNegative(builder, "learning_rate_scale", group.learning_rate_scale.value_or(1));
    if (std::ranges::none_of(
            names, [&](const std::string& name) { return MatchesPattern(name, group.pattern); })) {
      builder.Fail(Text("the pattern '", group.pattern, "' matches no trained parameter",
                        DidYouMean(group.pattern, names)));
    }
  }
}

// One parameter's settings, after the groups that match it have been applied.
struct Settings {
  const Optimizer* optimizer;
  double learning_rate_scale = 1;
  std::optional<double> weight_decay;
};

Settings SettingsFor(const std::string& name, const Optimizer& optimizer,
                     const std::vector<ParameterGroup>& groups) {
  Settings settings{&optimizer};
  for (const ParameterGroup& group : groups) {
    if (!MatchesPattern(name, group.pattern)) continue;
    if (group.optimizer) settings.optimizer = &*group.optimizer;
    if (group.learning_rate_scale) settings.learning_rate_scale = *group.learning_rate_scale;
    if (group.weight_decay) settings.weight_decay = group.weight_decay;
  }
  return settings;
}

Var FinishedSteps(Builder builder, const std::string& name) {
  const auto in_role = builder.InRole(Role::kOptimize);
  const auto in_root = builder.InRootScope();
  return builder.State(StepNameOf(name), {}, ConstantInit(0), DType::kInt64);
}

// FinishedSteps, passed through the checks that guard the updates.
Var CheckedSteps(const Var& loss, const ParameterGradients& gradients, const std::string& name) {
  Builder builder = loss.builder();
  const auto in_role = builder.InRole(Role::kOptimize);
  return CheckedFinite(FinishedSteps(builder, name), loss, gradients, name);
}

// Until the guard goes, checks count only in the optimizer's own turn.
Builder::Guard CheckOnlyInTurn(const Builder& builder, const std::string& name) {
  if (const Var has_turn = builder.Find(HasTurnNameOf(name))) return CheckOnlyIf(has_turn);
  return Builder::Guard([] {});
}

// `checked` is the result of CheckedSteps. The step counter is written from it, so the checks run.
// The options must have the optimizer's final name.
void AppendUpdates(const Var& checked, const ParameterGradients& gradients,
                   const Optimizer& optimizer, ApplyOptions options) {
  Builder builder = checked.builder();
  const auto in_role = builder.InRole(Role::kOptimize);
  const auto in_root = builder.InRootScope();
  const auto in_optimizer = builder.InScope(ScopeOfOptimizer(options.name));
  if (const Var has_turn = builder.Find(HasTurnNameOf(options.name))) {
    AdvanceTurns(builder, IsAccumulationReady(builder));
    options.when = options.when ? options.when & has_turn : has_turn;
  }
  const Var finished = FinishedSteps(builder, options.name);
  builder.Assign(finished, checked + 1, options.when);
  const Var step = Cast(finished + 1, DType::kFloat64);
  std::map<const Optimizer*, Var> rates = {
      {&optimizer, builder.Name(LearningRateNameOf(options.name), RateOf(optimizer, finished))}};

  for (ParameterGradient pair : gradients) {
    const auto in_scope = builder.InScope(pair.parameter.name());
    const Settings settings = SettingsFor(pair.parameter.name(), optimizer, options.groups);
    Var& rate = rates[settings.optimizer];
    if (!rate) rate = RateOf(*settings.optimizer, finished);
    if (!builder.status().ok()) return;
    if (pair.rows && !settings.optimizer->updates_rows) {
      builder.Warn(Text("the optimizer of '", pair.parameter.name(),
                        "' needs all of its rows, so its update is dense"));
      pair = {pair.parameter, DenseGradient(pair)};
    }
    const double scale = settings.learning_rate_scale;
    ParameterUpdate update(pair, scale == 1 ? rate : rate * scale, step, settings.weight_decay,
                           options.when);
    update.Finish(settings.optimizer->rule(update), options);
  }
}

}  // namespace

Vars ParametersMatching(Builder builder, const std::string& pattern, Builder::Caller caller) {
  Vars matching;
  std::vector<std::string> names;
  for (const Var& parameter : builder.Parameters()) {
    names.push_back(parameter.name());
    if (MatchesPattern(parameter.name(), pattern)) matching.push_back(parameter);
  }
  if (!matching.empty()) return matching;
  const auto blame = Blame(builder, caller);
  return {builder.Fail(Text("the pattern '", pattern, "' matches no trainable parameter",
                            DidYouMean(pattern, names)))};
}

void Minimize(const Arg& loss, const Optimizer& optimizer, const MinimizeOptions& options) {
  const Builder builder = loss.builder();
  const BuilderOptions& shared = builder.options();
  const std::string name = NameOfNextOptimizer(builder, options.name);
  const int64_t runs = options.accumulate * shared.batch_parts;
  CheckRunsPerUpdate(builder, runs);
  const Var part = shared.ranks > 1 ? PartOfLoss(loss) : Var(loss);
  Combined whole{SparseForm(AppendBackward(part, options.parameters)), loss};
  if (shared.ranks > 1) whole = CombineAcrossRanks(loss, part, whole.gradients);
  CheckOptions(builder, whole.gradients, {options.groups, options.average_decay});

  const auto in_turn = CheckOnlyInTurn(builder, name);
  // The check comes before the stages that would spread one NaN over every gradient. Clipping by
  // value makes an infinite gradient usable, so only what that leaves must be finite.
  const Var checked = CheckedSteps(
      whole.loss,
      options.clip_value ? ClipByValue(whole.gradients, *options.clip_value) : whole.gradients,
      name);
  Accumulated stage{whole.gradients};
  if (runs != 1) stage = AccumulateGradients(whole.loss, stage.gradients, runs, name);
  if (options.clip_value) stage.gradients = ClipByValue(stage.gradients, *options.clip_value);
  if (options.clip_norm) stage.gradients = ClipByGlobalNorm(stage.gradients, *options.clip_norm);
  AppendUpdates(checked, stage.gradients, optimizer,
                {options.groups, options.average_decay, stage.ready, options.average_warmup, name});
}

void ApplyGradients(const Arg& loss, const ParameterGradients& gradients,
                    const Optimizer& optimizer, const ApplyOptions& options) {
  CheckOptions(loss.builder(), gradients, options);
  ApplyOptions named = options;
  named.name = NameOfNextOptimizer(loss.builder(), options.name);
  const auto in_turn = CheckOnlyInTurn(loss.builder(), named.name);
  AppendUpdates(CheckedSteps(loss, gradients, named.name), gradients, optimizer, named);
}

}  // namespace scull
