// These are the records of the ops "lstm" and "gru" and their gradients, whose operands
// operators/nn/recurrent_ops.cc describes.
#include <cmath>

#include "scull/tools/conform/op_record.h"

namespace scull {
namespace {

constexpr int64_t kLstmGates = 4, kGruGates = 3;

double Logistic(double x) { return 1 / (1 + std::exp(-x)); }

// What both passes know of one use of an op.
struct Recurrence {
  Recurrence(int64_t gate_count, const Arrays& x, const Attrs& attrs)
      : gates(gate_count),
        states(gates - 2),
        length(x[0].dims[0]),
        batch(x[0].dims[1]),
        units(x[1].dims[1]),
        reverse(attrs.Flag("reverse")),
        order(gates == kGruGates ? (attrs.Flag("onnx_order") ? "zrn" : "rzn")
                                 : (attrs.Flag("onnx_order") ? "iofg" : "ifgo")),
        real(x.back().dtype == DType::kBool ? x.back() : Array(DType::kBool, {}, 1)) {}

  // The column of a unit's gate, which is named by its usual letter.
  int64_t Column(char gate, int64_t unit) const {
    return static_cast<int64_t>(order.find(gate)) * units + unit;
  }

  int64_t gates, states, length, batch, units;
  bool reverse;
  std::string order;
  Array real;
};

Arrays Forward(int64_t gates, const Arrays& x, const Attrs& attrs) {
  const Recurrence op(gates, x, attrs);
  const size_t first_optional = 2 + op.states;
  const bool has_bias = x.size() > first_optional && x[first_optional].dtype != DType::kBool;
  Arrays states(x.begin() + 2, x.begin() + 2 + op.states);
  Array y(x[0].dtype, {op.length, op.batch, op.units});
  Array trace(y.dtype, With(y.dims, 2, (gates + 2) * op.units));
  for (int64_t turn = 0; turn < op.length; ++turn) {
    const int64_t t = op.reverse ? op.length - 1 - turn : turn;
    const Arrays before = states;
    ForEachIndex({op.batch, op.units}, [&](const Ints& at) {
      const int64_t row = at[0], unit = at[1];
      const auto input = [&](char gate) { return x[0][{t, row, op.Column(gate, unit)}]; };
      const auto recalled = [&](char gate) {
        double sum = has_bias ? x[first_optional][{op.Column(gate, unit)}] : 0;
        for (int64_t k = 0; k < op.units; ++k)
          sum += x[1][{op.Column(gate, unit), k}] * before[0][{row, k}];
        return sum;
      };
      const auto opened = [&](char gate) { return Logistic(input(gate) + recalled(gate)); };
      std::vector<double> next, parts;
      if (gates == kLstmGates) {
        const double g = std::tanh(input('g') + recalled('g'));
        const double cell = opened('f') * before[1][at] + opened('i') * g;
        next = {opened('o') * std::tanh(cell), cell};
        parts = {before[0][at], before[1][at], opened('i'), opened('f'), g, opened('o')};
      } else {
        const double n = std::tanh(input('n') + opened('r') * recalled('n'));
        next = {(1 - opened('z')) * n + opened('z') * before[0][at]};
        parts = {before[0][at], recalled('n'), opened('r'), opened('z'), n};
      }
      for (int64_t i = 0; op.real[{t, row, 0}] != 0 && i < op.states; ++i) states[i][at] = next[i];
      for (int64_t i = 0; i < gates + 2; ++i) trace[{t, row, i * op.units + unit}] = parts[i];
      y[{t, row, unit}] = states[0][at];
    });
  }
  states.insert(states.end(), {y, trace});
  return states;
}

Arrays Backward(int64_t gates, const Arrays& x, const Attrs& attrs) {
  const Recurrence op(gates, x, attrs);
  Arrays dstates(x.begin() + 2, x.begin() + 2 + op.states);
  Array dweight(x[1].dtype, x[1].dims), dbias(x[1].dtype, {gates * op.units});
  Array dprojected(x[1].dtype, {op.length, op.batch, gates * op.units});
  for (int64_t turn = 0; turn < op.length; ++turn) {
    const int64_t t = op.reverse ? turn : op.length - 1 - turn;
    const Arrays after = dstates;
    dstates[0] = Array(after[0].dtype, after[0].dims);
    ForEachIndex({op.batch, op.units}, [&](const Ints& at) {
      const int64_t row = at[0], unit = at[1];
      const double dh = after[0][at] + x[2 + op.states][{t, row, unit}];
      const auto part = [&](int64_t i) { return x[0][{t, row, i * op.units + unit}]; };
      // `share` is the factor on the hidden state's product within the gate.
      const auto give = [&](char gate, double gradient, double share = 1) {
        const int64_t column = op.Column(gate, unit);
        dprojected[{t, row, column}] = gradient;
        dbias[{column}] += gradient * share;
        for (int64_t k = 0; k < op.units; ++k) {
          dweight[{column, k}] += gradient * share * x[0][{t, row, k}];
          dstates[0][{row, k}] += gradient * share * x[1][{column, k}];
        }
      };
      if (op.real[{t, row, 0}] == 0) {
        dstates[0][at] = dh;
      } else if (gates == kLstmGates) {
        const double c = part(1), i = part(2), f = part(3), g = part(4), o = part(5);
        const double shown = std::tanh(f * c + i * g);
        const double dc = after[1][at] + dh * o * (1 - shown * shown);
        give('i', dc * g * i * (1 - i));
        give('f', dc * c * f * (1 - f));
        give('g', dc * i * (1 - g * g));
        give('o', dh * shown * o * (1 - o));
        dstates[1][at] = dc * f;
      } else {
        const double r = part(2), z = part(3), n = part(4), dn = dh * (1 - z) * (1 - n * n);
        give('r', dn * part(1) * r * (1 - r));
        give('z', dh * (part(0) - n) * z * (1 - z));
        give('n', dn, r);
        dstates[0][at] += dh * z;
      }
    });
  }
  if (attrs.Flag("weight_gradient")) dstates.push_back(dweight);
  if (attrs.Flag("bias_gradient")) dstates.push_back(dbias);
  dstates.push_back(dprojected);
  return dstates;
}

// The mask has gaps anywhere, and not only at the ends of rows.
OpInput Real(int64_t length) { return In({length, "n", 1}, -1, 2, DType::kBool); }

std::vector<OpCase> ForwardCases(int64_t gates) {
  const auto make = [&](int64_t length, int64_t units, const std::vector<OpInput>& optional,
                        const Attrs& attrs) {
    std::vector<OpInput> inputs = {In({length, "n", gates * units}),
                                   In({gates * units, units}, -0.5, 0.5)};
    inputs.insert(inputs.end(), gates - 2, In({"n", units}, -1, 1));
    inputs.insert(inputs.end(), optional.begin(), optional.end());
    return OpCase{inputs, attrs};
  };
  return {make(2, 2, {}, {}), make(3, 3, {In({gates * 3})}, {{"onnx_order", true}}),
          make(3, 1, {Real(3)}, {}), make(3, 2, {In({gates * 2}), Real(3)}, {{"reverse", true}})};
}

std::vector<OpCase> BackwardCases(int64_t gates) {
  const auto make = [&](int64_t length, int64_t units, bool has_real, const Attrs& attrs) {
    std::vector<OpInput> inputs = {In({length, "n", (gates + 2) * units}, 0, 1),
                                   In({gates * units, units}, -0.5, 0.5)};
    inputs.insert(inputs.end(), gates - 2, In({"n", units}));
    inputs.push_back(In({length, "n", units}));
    if (has_real) inputs.push_back(Real(length));
    return OpCase{inputs, attrs};
  };
  return {
      make(2, 2, false, {}), make(3, 3, false, {{"onnx_order", true}, {"weight_gradient", true}}),
      make(3, 1, true, {{"bias_gradient", true}}),
      make(3, 2, true, {{"reverse", true}, {"weight_gradient", true}, {"bias_gradient", true}})};
}

}  // namespace

std::vector<OpRecord> RecurrentRecords() {
  std::vector<OpRecord> records;
  for (const int64_t gates : {kLstmGates, kGruGates}) {
    const std::string type = gates == kLstmGates ? "lstm" : "gru";
    records.push_back({type, kFloats, kDifferentiable, std::bind_front(Forward, gates),
                       ForwardCases(gates), Always});
    records.push_back({type + "_grad", kFloats, kNoGradient, std::bind_front(Backward, gates),
                       BackwardCases(gates), Always});
  }
  return records;
}

}  // namespace scull
