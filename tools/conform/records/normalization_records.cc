// These are the records of batch, group and layer normalisation.
#include <cmath>

#include "scull/tools/conform/op_record.h"

namespace scull {
namespace {

// Where an element of x finds its statistics and its parameters.
struct Places {
  Ints statistic_dims;
  std::function<Ints(const Ints&)> statistic, parameter;
  // Equal for the elements that share statistics.
  std::function<Ints(const Ints&)> population;
  bool centered = true;
  bool across_rows = false;
};
using PlacesRule = Places (*)(const Ints& dims, const Attrs& attrs);

Ints Channel(const Ints& at) { return {at[1]}; }

Ints FilledFrom(Ints values, size_t axis, int64_t fill) {
  for (; axis < values.size(); ++axis) values[axis] = fill;
  return values;
}

Places OfBatch(const Ints& dims, const Attrs&) {
  return {Channel(dims), Channel, Channel, Channel, true, true};
}

Places OfGroup(const Ints& dims, const Attrs& attrs) {
  const int64_t size = dims[1] / attrs.Int("groups");
  return {FilledFrom(dims, 2, 1), std::identity(), Channel,
          [size](const Ints& at) { return Ints{at[0], at[1] / size}; }};
}

Places OfLayer(const Ints& dims, const Attrs& attrs) {
  const size_t axis = (attrs.Int("axis") + dims.size()) % dims.size();
  return {FilledFrom(dims, axis, 1), std::identity(), std::identity(),
          [axis](const Ints& at) { return FilledFrom(at, axis, 0); }, attrs.Flag("centered")};
}

std::vector<Ints> Members(const Array& x, const Places& places, const Ints& of) {
  std::vector<Ints> members;
  ForEachIndex(x.dims, [&](const Ints& at) {
    if (places.population(at) == places.population(of)) members.push_back(at);
  });
  return members;
}

Reference Norm(PlacesRule rule, bool training = true) {
  return [=](const Arrays& in, const Attrs& attrs) -> Arrays {
    const Array& x = in[0];
    const Places places = rule(x.dims, attrs);
    Array means = places.across_rows ? in[3] : Array(x.dtype, places.statistic_dims);
    Array variances = places.across_rows ? in[4] : means;
    const Array y(x.dtype, x.dims, [&](const Ints& at) {
      const std::vector<Ints> members = Members(x, places, at);
      const auto count = static_cast<double>(members.size());
      double& mean = means[places.statistic(at)];
      double variance = variances[places.statistic(at)];
      if (training && (count > 1 || !places.across_rows)) {
        mean = variance = 0;
        for (const Ints& i : members) mean += places.centered ? x[i] / count : 0;
        for (const Ints& i : members) variance += std::pow(x[i] - mean, 2) / count;
        variances[places.statistic(at)] = variance * count / (count - places.across_rows);
      }
      const double unit = (x[at] - mean) / std::sqrt(variance + attrs.Float("epsilon"));
      return unit * in[1][places.parameter(at)] + in[2][places.parameter(at)];
    });
    return {y, means, variances};
  };
}

// The Jacobian, one element at a time.
Reference NormGrad(PlacesRule rule) {
  return [rule](const Arrays& in, const Attrs& attrs) -> Arrays {
    const Array &x = in[0], &weight = in[1], &dy = in[4];
    const Places places = rule(x.dims, attrs);
    Array dweight(x.dtype, weight.dims), dbias = dweight;
    const Array dx(x.dtype, x.dims, [&](const Ints& at) {
      const double deviation = std::sqrt(in[3][places.statistic(at)] + attrs.Float("epsilon"));
      const auto unit = [&](const Ints& i) {
        return (x[i] - in[2][places.statistic(i)]) /
               std::sqrt(in[3][places.statistic(i)] + attrs.Float("epsilon"));
      };
      dweight[places.parameter(at)] += dy[at] * unit(at);
      dbias[places.parameter(at)] += dy[at];
      const std::vector<Ints> members = Members(x, places, at);
      const auto count = static_cast<double>(members.size());
      const double share = count > 1 || !places.across_rows ? 1 / count : 0;
      double sum = 0;
      for (const Ints& i : members) {
        const double slope = (i == at) - share * (places.centered + unit(i) * unit(at));
        sum += dy[i] * weight[places.parameter(i)] * slope / deviation;
      }
      return sum;
    });
    return {dx, dweight, dbias};
  };
}

OpCase Forward(const Shape& x, const Shape& parameter, const Attrs& attrs) {
  return {{In(x), In(parameter), In(parameter)}, attrs.With("epsilon", 0.125)};
}

OpCase Backward(const Shape& x, const Shape& parameter, const Shape& statistic,
                const Attrs& attrs = {}) {
  return {{In(x), In(parameter), In(statistic), In(statistic, 0.5, 2), In(x)},
          attrs.With("epsilon", 0.125)};
}

OpCase BatchCase(const Shape& x) {
  OpCase op_case = Forward(x, {x[1]}, {});
  op_case.inputs.insert(op_case.inputs.end(), {In({x[1]}), In({x[1]}, 0.5, 2)});
  return op_case;
}

OpRecord BatchNormRecord(const char* type, const std::vector<OpCase>& cases) {
  OpRecord record = {type, kFloats, kDifferentiable, Norm(OfBatch), cases};
  record.test_reference = Norm(OfBatch, false);
  return record;
}

OpCase RunBy(const std::string& kernel, OpCase op_case) {
  op_case.kernel = kernel;
  return op_case;
}

bool IsCentered(const Arrays& /*x*/, const Attrs& attrs) { return attrs.Flag("centered"); }

}  // namespace

std::vector<OpRecord> NormalizationRecords() {
  const Attrs last_axis = {{"axis", -1}, {"centered", true}};
  const Attrs uncentered = {{"axis", 1}, {"centered", false}};
  const Attrs rms = last_axis.With("centered", false);
  return {
      BatchNormRecord("batch_norm", {BatchCase({"n", 3}), BatchCase({"n", 3, 2, 2})}),
      {"batch_norm_grad",
       kFloats,
       kNoGradient,
       NormGrad(OfBatch),
       {Backward({"n", 3}, {3}, {3}), Backward({"n", 3, 2, 2}, {3}, {3})}},
      BatchNormRecord("sync_batch_norm", {BatchCase({"n", 3, 2})}),
      {"sync_batch_norm_grad",
       kFloats,
       kNoGradient,
       NormGrad(OfBatch),
       {Backward({"n", 3, 2}, {3}, {3})}},
      {"group_norm",
       kFloats,
       kDifferentiable,
       Norm(OfGroup),
       {Forward({"n", 4, 3}, {4}, {{"groups", 2}}), Forward({"n", 2, 2, 2}, {2}, {{"groups", 2}})}},
      {"group_norm_grad",
       kFloats,
       kNoGradient,
       NormGrad(OfGroup),
       {Backward({"n", 4, 3}, {4}, {"n", 4, 1}, {{"groups", 2}})}},
      {"layer_norm",
       kFloats,
       kDifferentiable,
       Norm(OfLayer),
       {Forward({"n", 19}, {19}, last_axis),
        RunBy("rms_norm", Forward({"n", 2, 3}, {2, 3}, uncentered)),
        RunBy("rms_norm", Forward({"n", 3, 19}, {19}, rms))},
       IsCentered},
      {"layer_norm_grad",
       kFloats,
       kNoGradient,
       NormGrad(OfLayer),
       {Backward({"n", 19}, {19}, {"n", 1}, last_axis),
        RunBy("rms_norm_grad", Backward({"n", 2, 3}, {2, 3}, {"n", 1, 1}, uncentered)),
        RunBy("rms_norm_grad", Backward({"n", 3, 19}, {19}, {"n", 3, 1}, rms))},
       IsCentered},
  };
}

}  // namespace scull
