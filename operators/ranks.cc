#include "scull/operators/ranks.h"

#include <algorithm>
#include <map>

#include "scull/framework/ir/editor.h"
#include "scull/framework/primitives.h"
#include "scull/operators/families.h"
#include "scull/operators/losses/weighted_mean.h"
#include "scull/operators/tensor/concatenation.h"

namespace scull {
namespace {

// A tensor of this size is a bucket by itself, and so is not copied; smaller ones join up to it.
constexpr int64_t kBucketBytes = 1 << 20;
// Sums and multiples in a loss are taken apart only to this depth.
constexpr int kDeepestTerm = 32;

// Scales a term by this rank's share of the weight. A rank with no rows may have a mean of NaN,
// which must count as 0.
Var Weighted(const Var& term, const Var& weight) {
  const Var own = StopGradient(Cast(weight, DType::kFloat64));
  return Where(Equal(own, 0), 0, term) *
         Cast(Where(Equal(own, 0), 0, own / AllReduce(own)), term.dtype());
}

Var PartOfTerm(const Var& term, int depth) {
  Builder builder = term.builder();
  if (const MeanParts mean = PartsOfMean(term); mean.sum) {
    const Var total = AllReduce(Cast(StopGradient(mean.weight), DType::kFloat64));
    return WeightedMean(mean.sum, Cast(total, mean.weight.dtype()));
  }
  if (const Vars summed = builder.InputsOf(term, "reduce_sum");
      !summed.empty() && !IsConstant(summed[0].shape()))
    return term;
  if (depth < kDeepestTerm) {
    if (const Vars sum = builder.InputsOf(term, "add"); !sum.empty()) {
      const Var first = PartOfTerm(sum[0], depth + 1);
      return first + PartOfTerm(sum[1], depth + 1);
    }
    const Vars product = builder.InputsOf(term, "mul");
    for (size_t i = 0; i < product.size(); ++i) {
      if (IsLiteral(product[i])) return PartOfTerm(product[1 - i], depth + 1) * product[i];
    }
  }
  return Weighted(term, BatchRows(builder));
}

// Values of one element type that travel in one all-reduce.
struct Bucket {
  std::vector<Var*> values;
  int64_t bytes = 0;
};

// Replaces each value in the bucket by its sum over the ranks.
void Reduce(const Bucket& bucket) {
  Vars flat;
  for (const Var* value : bucket.values) flat.push_back(Reshape(*value, {Product(value->shape())}));
  const Var sums = AllReduce(flat.size() == 1 ? flat[0] : Concat(flat, {0}));
  Dim start = 0;
  for (Var* value : bucket.values) {
    const Dim size = Product(value->shape());
    *value = Reshape(Slice(sums, 0, start, size), value->shape());
    start = start + size;
  }
}

void ReduceInBuckets(const std::vector<Var*>& values) {
  std::map<DType, Bucket> open;
  for (Var* value : values) {
    const int64_t bytes =
        Product(value->shape()).value() * static_cast<int64_t>(SizeOf(value->dtype()));
    Bucket alone;
    Bucket& bucket = bytes >= kBucketBytes ? alone : open[value->dtype()];
    bucket.values.push_back(value);
    bucket.bytes += bytes;
    if (bucket.bytes >= kBucketBytes) Reduce(std::exchange(bucket, {}));
  }
  for (const auto& [dtype, rest] : open) {
    if (!rest.values.empty()) Reduce(rest);
  }
}

}  // namespace

OpDef AllReduceOp() {
  return OpDef("all_reduce")
      .Infers(SameAsFloatInput)
      .Decomposes([](const OpContext& op) -> Vars { return {op.x()}; })
      .Gradient([](const GradContext& g) -> Vars { return {AllReduce(g.dy())}; });
}

Var AllReduce(const Arg& x) {
  if (!IsConstant(x.shape()))
    return x.builder().Fail(Text("AllReduce needs a constant shape, not ", x.shape()));
  return x.builder().Op("all_reduce", {x});
}

Var PartOfLoss(const Arg& loss) { return PartOfTerm(Reshape(loss, {}), 0); }

Combined CombineAcrossRanks(const Arg& loss, const Arg& part, const ParameterGradients& gradients) {
  Builder builder = loss.builder();
  const auto in_role = builder.InRole(Role::kOptimize);
  const auto in_root = builder.InRootScope();
  Combined combined{gradients, part};
  if (!builder.status().ok()) return combined;
  std::vector<ParameterGradient*> pairs;
  for (ParameterGradient& pair : combined.gradients) pairs.push_back(&pair);
  // Values are numbered as they are built, so this is the order in which they become ready.
  const Editor editor(builder);
  std::ranges::stable_sort(
      pairs, {}, [&](const ParameterGradient* pair) { return editor.IdOf(pair->gradient); });

  // The ranks' lists of rows differ in length, so a sparse gradient travels whole.
  std::vector<Var*> values = {&combined.loss};
  for (ParameterGradient* pair : pairs) {
    pair->gradient = DenseGradient(*pair);
    values.push_back(&pair->gradient);
    if (!pair->rows) continue;
    const Var uses = Cast(FullLike(pair->rows, 1), pair->gradient.dtype());
    pair->rows = ScatterAlong(uses, pair->rows, 0, pair->parameter.dim(0));
    values.push_back(&pair->rows);
    builder.Warn(Text("on several ranks, the update of '", pair->parameter.name(),
                      "' takes as long as a dense one"));
  }
  ReduceInBuckets(values);
  for (ParameterGradient* pair : pairs) {
    if (pair->rows) pair->rows = Where(pair->rows > 0, Iota(builder, pair->rows.shape(), 0), -1);
  }

  if (!builder.Find(kWholeLossName)) builder.Name(kWholeLossName, combined.loss);
  // The result must again be a sum or a mean, as `loss` is, since accumulation weighs it by that.
  if (IsSum(loss)) {
    combined.loss = ReduceSum(Reshape(combined.loss, {1}));
  } else {
    const MeanParts mean = PartsOfMean(loss);
    const Var own = mean.weight ? Cast(mean.weight, DType::kFloat64) : BatchRows(builder);
    const Var weight = Cast(AllReduce(own), part.dtype());
    combined.loss = WeightedMean(combined.loss * weight, weight);
  }
  return combined;
}

}  // namespace scull
