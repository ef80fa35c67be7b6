#include "scull/operators/nn/members.h"

#include <cmath>

#include "scull/framework/primitives.h"
#include "scull/operators/families.h"
#include "scull/operators/nn/activations.h"
#include "scull/operators/nn/initializers.h"
#include "scull/operators/nn/layer_parameters.h"
#include "scull/operators/tensor/reductions.h"

namespace scull {
namespace {

// The sizes of one MemberLinear.
struct MemberSizes {
  int64_t members = 0;
  int64_t inputs = 0;
  int64_t units = 0;
};

// A parameter with the first values that a Linear of that many inputs has.
Var LinearParameter(const Var& x, const char* name, const Ints& dims, int64_t inputs) {
  const double bound = 1 / std::sqrt(std::max(static_cast<double>(inputs), 1.0));
  return x.builder().Parameter(name, dims, UniformInit({-bound, bound}), x.dtype());
}

Var TimesOwnMatrices(const Var& x, const MemberSizes& sizes) {
  const auto& [members, inputs, units] = sizes;
  const Var weight = LinearParameter(x, "weight", {members * units, inputs}, inputs);
  // Where all members read the same input, one wide product serves them all.
  if (x.rank() == 2) return Reshape(Affine(x, weight, Var()), {x.dim(0), members, units});
  const Var by_member = Matmul(Transpose(x, {1, 0, 2}), Reshape(weight, {members, units, inputs}),
                               {.transpose_b = true});
  return Transpose(by_member, {1, 0, 2});
}

Var TimesSharedMatrix(const Var& x, const MemberSizes& sizes) {
  const auto& [members, inputs, units] = sizes;
  Builder builder = x.builder();
  // Members that read the same input must differ from the start; later layers begin alike.
  const bool is_first = x.rank() == 2;
  const Var input_scale = builder.Parameter("input_scale", {members, inputs},
                                            is_first ? NormalInit() : ConstantInit(1), x.dtype());
  const Var weight = LinearParameter(x, "weight", {units, inputs}, inputs);
  const Var output_scale =
      builder.Parameter("output_scale", {members, units}, ConstantInit(1), x.dtype());
  const Var scaled = (is_first ? Unsqueeze(x, 1) : x) * input_scale;
  return Affine(scaled, weight, Var()) * output_scale;
}

// log(mean(exp(x))) over the members, in a form that neither overflows nor underflows.
Var LogMeanExp(const Var& x) {
  const Var largest = StopGradient(ReduceMax(x, {1}));
  return largest + Log(ReduceMean(Exp(x - Unsqueeze(largest, 1)), {1}));
}

}  // namespace

Var MemberLinear(const std::string& name, const Arg& x, const MemberLinearOptions& options) {
  Builder builder = x.builder();
  const auto in_scope = builder.InScope(name);
  const bool has_members = x.rank() == 3 && x.dim(1).is_constant();
  CheckOption(builder, options.units > 0, "units", options.units, "1 or more");
  CheckOption(builder, x.rank() == 2 || has_members, "the input", x.type(),
              "[batch, inputs] or [batch, members, inputs]");
  if (!HasFixedFeatures(x, -1)) return builder.Fail(builder.status());
  const MemberSizes sizes{has_members ? x.dim(1).value() : options.members, x.dim(-1).value(),
                          options.units};
  const bool members_fit =
      sizes.members > 0 && (options.members == 0 || options.members == sizes.members);
  if (!CheckOption(builder, members_fit, "members", options.members,
                   has_members ? Text(sizes.members, ", as in the input") : "1 or more"))
    return builder.Fail(builder.status());
  if (!(Dim(sizes.members) * sizes.units).is_valid())
    return builder.Fail(Text(sizes.members, " members of ", sizes.units, " units are too many"));

  const Var product = options.shared ? TimesSharedMatrix(x, sizes) : TimesOwnMatrices(x, sizes);
  return product + LinearParameter(x, "bias", {sizes.members, sizes.units}, sizes.inputs);
}

Var AverageMembers(const Arg& x, const AverageMembersOptions& options) {
  const bool is_softmax = options.of == "softmax";
  CheckOption(x.builder(), x.rank() >= (is_softmax ? 3 : 2), "the input", x.type(),
              "[batch, members, outputs]");
  if (is_softmax) return LogMeanExp(LogSoftmax(x));
  if (options.of == "sigmoid") {
    const Var log_of_yes = LogMeanExp(-Softplus(-x));
    const Var log_of_no = LogMeanExp(-Softplus(x));
    return log_of_yes - log_of_no;
  }
  CheckOption(x.builder(), options.of == "values", "of", options.of, "values, softmax or sigmoid");
  return ReduceMean(x, {1});
}

void AddMemberLayers(Catalogue& catalogue) {
  catalogue.AddLayer<MemberLinearOptions>(
      "member_linear", "A fully connected layer for each of several members.", MemberLinear);
  catalogue.AddLayer<AverageMembersOptions>(
      "average_members", "The mean of the members' values or probabilities.", AverageMembers);
}

}  // namespace scull
