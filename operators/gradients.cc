#include "scull/operators/gradients.h"

#include <algorithm>
#include <set>

#include "scull/framework/ir/editor.h"
#include "scull/framework/primitives.h"
#include "scull/operators/losses/weighted_mean.h"
#include "scull/operators/nn/initializers.h"
#include "scull/operators/tensor/concatenation.h"
#include "scull/operators/training/optimizer_names.h"

namespace scull {
namespace {

// The terms that were added up to give a gradient.
struct Terms {
  Vars values, rows;  // Of each sparse term.
  bool has_dense = false;
};

Terms TermsOf(const Var& gradient) {
  Terms terms;
  std::set<std::string> seen;  // A sum that is reached twice is not opened again.
  for (Vars pending = {gradient}; !pending.empty();) {
    const Var term = pending.back();
    pending.pop_back();
    const Vars sum = term.builder().InputsOf(term, "add");
    if (const Vars sparse = term.builder().InputsOf(term, "sparse_rows"); !sparse.empty()) {
      terms.values.push_back(sparse[0]);
      terms.rows.push_back(sparse[1]);
    } else if (!sum.empty() && sum[0].shape() == sum[1].shape() &&
               seen.insert(term.name()).second) {
      pending.insert(pending.end(), sum.begin(), sum.end());
    } else {
      terms.has_dense = true;
    }
  }
  return terms;
}

// Sorts the list, so that each run of equal rows can be summed into one place. The list keeps its
// length, as every shape must; a negative row is dropped.
ParameterGradient Coalesced(const Var& parameter, const Var& rows, const Var& values) {
  const Dim count = rows.dim(0);
  const Var order = ArgSort(rows, 0);
  const Var sorted = Maximum(GatherAlong(rows, order, 0) + 1, 0);  // From 1, so that 0 is no row.
  const Var starts = NotEqual(sorted, GatherAlong(sorted, Iota(rows.builder(), {count}, 0) - 1, 0));
  const Var place = CumSum(Cast(starts, DType::kInt64), 0) - 1;
  const Var sorted_values = GatherAlong(values, Unsqueeze(order, 1), 0);
  return {parameter, ScatterAlong(sorted_values, Unsqueeze(place, 1), 0, count),
          ScatterAlong(Where(starts, sorted, 0), place, 0, count) - 1};
}

// How much this run's loss counts among the runs; absent if losses simply add.
Var ShareOf(const Var& loss) {
  if (const MeanParts parts = PartsOfMean(loss); parts.weight)
    return Cast(parts.weight, DType::kFloat64);
  if (IsSum(loss)) return {};
  return BatchRows(loss.builder());
}

// Adds `value` to the state "name", which starts again after each run that is `ready`.
Var RunningSum(const std::string& name, const Var& value, const Var& ready) {
  Builder builder = value.builder();
  const Var before = builder.State(name, ToInts(value.shape()), ConstantInit(0), value.dtype());
  Var sum = before + value;
  builder.Assign(before, Where(ready, 0, sum));
  return sum;
}

// Builds in the optimize role and the root scope while it lives.
struct Stage {
  explicit Stage(Builder builder)
      : role(builder.InRole(Role::kOptimize)), root(builder.InRootScope()) {}
  Builder::Guard role, root;
};

void CheckLimit(const Builder& builder, const char* name, double limit) {
  CheckOption(builder, limit > 0, name, limit, "more than 0");
}

}  // namespace

ParameterGradients SparseForm(const ParameterGradients& gradients) {
  ParameterGradients result = gradients;
  for (ParameterGradient& pair : result) {
    Builder builder = pair.parameter.builder();
    const Terms terms = pair.rows ? Terms() : TermsOf(pair.gradient);
    if (terms.rows.empty()) continue;
    if (terms.has_dense) {
      builder.Warn(
          Text("'", pair.parameter.name(), "' is also read whole, so its update is dense"));
      continue;
    }
    const Stage stage(builder);
    const auto in_scope = builder.InScope(pair.parameter.name());
    const Var rows = Concat(terms.rows, {0});
    pair = Coalesced(pair.parameter, rows, Concat(terms.values, {0}));
  }
  return result;
}

Var DenseGradient(const ParameterGradient& pair) {
  if (!pair.rows) return pair.gradient;
  return ScatterAlong(pair.gradient, Unsqueeze(pair.rows, 1), 0, pair.parameter.dim(0));
}

Var IsAccumulationReady(const Builder& builder) {
  const Var wanted = builder.Find(kRunsPerUpdateName);
  return wanted ? builder.Find(kAccumulatedRunsName) + 1 >= wanted : Var();
}

void CheckRunsPerUpdate(Builder builder, int64_t runs) {
  const Var wanted = builder.Find(kRunsPerUpdateName);
  if (!wanted && OptimizersOf(builder).empty()) return;
  const Node* constant = wanted ? ProducerOf(wanted, "constant") : nullptr;
  const double before = constant ? constant->op.attrs.values().at("value").as<Tensor>().At(0) : 1;
  if (before == static_cast<double>(runs)) return;
  builder.Fail(Text("this optimizer takes ", runs, " runs for an update, but an earlier one takes ",
                    before, "; give all of a model's optimizers the same accumulate"));
}

Accumulated AccumulateGradients(const Arg& loss, const ParameterGradients& gradients, int64_t runs,
                                const std::string& optimizer) {
  Builder builder = loss.builder();
  const Stage stage(builder);
  CheckOption(builder, runs >= 1, "accumulate", runs, "1 or more");
  CheckRunsPerUpdate(builder, runs);
  Var ready = IsAccumulationReady(builder);
  if (!ready) {
    const Var done = builder.State(kAccumulatedRunsName, {}, ConstantInit(0), DType::kInt64);
    builder.Name(kRunsPerUpdateName, builder.Constant(Tensor::Scalar(runs)));
    ready = IsAccumulationReady(builder);
    builder.Assign(done, Where(ready, 0, done + 1));
  }
  const std::string name = NameOfNextOptimizer(builder, optimizer);
  const auto in_optimizer = builder.InScope(ScopeOfOptimizer(name));
  const Var share = ShareOf(loss);
  if (share && name.empty()) builder.Name(kLossShareName, share);
  const char* total_name = name.empty() ? "scull.accumulated_weight" : "scull.weight.accumulated";
  const Var total = share ? RunningSum(total_name, share, ready) : Var();
  const Var scale = share ? Where(Equal(total, 0), 0, 1 / total) : Var();

  Accumulated result{{}, ready};
  for (const ParameterGradient& pair : gradients) {
    const auto in_scope = builder.InScope(pair.parameter.name());
    const auto times = [](const Var& x, const Var& factor) {
      return factor ? x * Cast(factor, x.dtype()) : x;
    };
    ParameterGradient& combined = result.gradients.emplace_back(ParameterGradient{pair.parameter});
    combined.gradient =
        times(RunningSum("accumulated", times(DenseGradient(pair), share), ready), scale);
    if (!pair.rows) continue;
    // Every row gets a place in the list, and those that no run touched are marked as unused.
    const Dim length = pair.parameter.dim(0);
    const Var touched =
        RunningSum("touched", ScatterAlong(FullLike(pair.rows, 1), pair.rows, 0, length), ready) >
        0;
    combined.rows = Where(touched, Iota(builder, {length}, 0), -1);
    builder.Warn(Text("with accumulation, the update of '", pair.parameter.name(),
                      "' takes as long as a dense one"));
  }
  return result;
}

bool IsSum(const Var& loss) {
  const Builder builder = loss.builder();
  std::set<std::string> seen;
  for (Vars pending = {loss}; !pending.empty();) {
    const Var term = pending.back();
    pending.pop_back();
    if (!seen.insert(term.name()).second || !builder.InputsOf(term, "reduce_sum").empty()) continue;
    if (const Vars sum = builder.InputsOf(term, "add"); !sum.empty()) {
      pending.insert(pending.end(), sum.begin(), sum.end());
    } else if (const Vars product = builder.InputsOf(term, "mul");
               std::ranges::any_of(product, IsLiteral)) {
      pending.push_back(product[IsLiteral(product[0]) ? 1 : 0]);
    } else {
      return false;
    }
  }
  return true;
}

Var BatchRows(Builder builder) {
  for (const Var& input : builder.Inputs()) {
    if (input.rank() > 0 && !input.dim(0).is_constant())
      return DimValue(builder, input.dim(0), DType::kFloat64);
  }
  return builder.Scalar(1, DType::kFloat64);
}

bool IsAccumulator(const std::string& name) {
  return name.starts_with("scull.accumulated_") || name.ends_with(".accumulated") ||
         name.ends_with(".touched");
}

ParameterGradients ClipByValue(const ParameterGradients& gradients, double limit) {
  ParameterGradients result = gradients;
  for (ParameterGradient& pair : result) {
    const Stage stage(pair.parameter.builder());
    CheckLimit(pair.parameter.builder(), "clip_value", limit);
    pair.gradient = Minimum(Maximum(pair.gradient, -limit), limit);
  }
  return result;
}

ParameterGradients ClipByGlobalNorm(const ParameterGradients& gradients, double limit) {
  if (gradients.empty()) return {};
  Builder builder = gradients[0].parameter.builder();
  const Stage stage(builder);
  const auto in_scope = builder.InScope("clip");
  CheckLimit(builder, "clip_norm", limit);
  Var squares = builder.Scalar(0, DType::kFloat64);
  for (const ParameterGradient& pair : gradients)
    squares = squares + Cast(ReduceSum(Square(pair.gradient)), DType::kFloat64);
  const Var norm = Sqrt(squares);
  constexpr double kPyTorchEpsilon = 1e-6;
  const Var factor =
      Minimum(limit / (Checked(norm, IsFinite(norm), "the gradients' norm is {0}", {norm}) +
                       kPyTorchEpsilon),
              1);
  ParameterGradients result = gradients;
  for (ParameterGradient& pair : result)
    pair.gradient = pair.gradient * Cast(factor, pair.gradient.dtype());
  return result;
}

}  // namespace scull
