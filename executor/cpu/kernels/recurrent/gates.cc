#include "scull/executor/cpu/kernels/recurrent/gates.h"

#include "scull/executor/cpu/kernels/gemm/tiles.h"

#define HWY_TARGET_INCLUDE "scull/executor/cpu/kernels/recurrent/gates.cc"
#include "hwy/foreach_target.h"
#include "scull/executor/cpu/kernels/gemm/partial-inl.h"
#include "scull/executor/cpu/kernels/support/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace scull::cpu::dense::HWY_NAMESPACE {
namespace {

using cpu::HWY_NAMESPACE::Exp;
using cpu::HWY_NAMESPACE::Splat;
using cpu::HWY_NAMESPACE::Tanh;

HWY_INLINE Vector Sigmoid(Vector x) { return Splat(1) / (Splat(1) + Exp(hn::Neg(x))); }

// The slopes of the activations, from their results.
HWY_INLINE Vector SigmoidSlope(Vector y) { return y * (Splat(1) - y); }
HWY_INLINE Vector TanhSlope(Vector y) { return hn::NegMulAdd(y, y, Splat(1)); }

// A gradient that fades along a long sequence would end as denormal numbers, on which many
// processors are a hundred times slower. It is set to 0 well before that.
HWY_INLINE Vector UnlessFaded(Vector gradient) {
  constexpr float kFaded = 0x1p-100F;
  return hn::IfThenZeroElse(hn::Lt(hn::Abs(gradient), Splat(kFaded)), gradient);
}

// One vector of one row's units, in operands whose rows have one or more parts of all the units.
struct Place {
  HWY_INLINE Vector Load(const float* operand, int64_t parts = 1, int64_t part = 0) const {
    return LoadUpTo(d, operand + (row * parts + part) * units + unit, count);
  }
  HWY_INLINE void Store(Vector value, float* operand, int64_t parts = 1, int64_t part = 0) const {
    StoreUpTo(value, d, operand + (row * parts + part) * units + unit, count);
  }

  int64_t units, row, unit, count;
  bool is_real;
};

template <typename F>
HWY_INLINE void ForPlaces(int64_t all_units, const bool* real, Range rows, Range units,
                          const F& visit) {
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const bool is_real = real == nullptr || real[row];
    ForVectors(units.size(), [&](int64_t first, int64_t count) SCULL_INLINE_LAMBDA {
      visit(Place{all_units, row, units.begin + first, count, is_real});
    });
  }
}

constexpr int64_t kLstmParts = 6, kGruGates = 3, kGruParts = 5;

// The structs are passed by value in these functions. Copies stay in registers, whereas a vector
// store might alias the caller's.
void ForwardOnTarget(const RecurrentSpec spec, const ForwardTurn turn, Range rows, Range units,
                     const float* sums, int64_t sums_stride) {
  const int64_t gates = spec.gates();
  const auto of_hidden = [&](const Place& at, int gate) SCULL_INLINE_LAMBDA {
    const int64_t lane = at.unit & (kStrip - 1), strips_before = at.unit - lane - units.begin;
    return hn::LoadU(d, sums + (at.row - rows.begin) * sums_stride + strips_before * gates +
                            gate * kStrip + lane);
  };
  const auto of_input = [&](const Place& at, int gate) SCULL_INLINE_LAMBDA {
    return at.Load(turn.projected, gates, spec.gate_places[gate]);
  };
  const auto lstm = [&](const Place& at) SCULL_INLINE_LAMBDA {
    const Vector input = Sigmoid(of_input(at, 0) + of_hidden(at, 0));
    const Vector forget = Sigmoid(of_input(at, 1) + of_hidden(at, 1));
    const Vector candidate = Tanh(of_input(at, 2) + of_hidden(at, 2));
    const Vector output = Sigmoid(of_input(at, 3) + of_hidden(at, 3));
    const Vector hidden_before = at.Load(turn.hidden_before), cell_before = at.Load(turn.cell);
    const Vector cell = hn::MulAdd(forget, cell_before, input * candidate);
    at.Store(at.is_real ? output * Tanh(cell) : hidden_before, turn.hidden);
    if (at.is_real) at.Store(cell, turn.cell);
    if (turn.trace == nullptr) return;
    const Vector parts[] = {hidden_before, cell_before, input, forget, candidate, output};
    SCULL_UNROLLED for (int i = 0; i < kLstmParts; ++i) {
      at.Store(parts[i], turn.trace, kLstmParts, i);
    }
  };
  const auto gru = [&](const Place& at) SCULL_INLINE_LAMBDA {
    const Vector reset = Sigmoid(of_input(at, 0) + of_hidden(at, 0));
    const Vector update = Sigmoid(of_input(at, 1) + of_hidden(at, 1));
    const Vector recalled = of_hidden(at, 2), before = at.Load(turn.hidden_before);
    const Vector candidate = Tanh(hn::MulAdd(reset, recalled, of_input(at, 2)));
    at.Store(at.is_real ? hn::MulAdd(update, before - candidate, candidate) : before, turn.hidden);
    if (turn.trace == nullptr) return;
    const Vector parts[] = {before, recalled, reset, update, candidate};
    SCULL_UNROLLED for (int i = 0; i < kGruParts; ++i) {
      at.Store(parts[i], turn.trace, kGruParts, i);
    }
  };
  spec.is_lstm ? ForPlaces(spec.units, turn.real, rows, units, lstm)
               : ForPlaces(spec.units, turn.real, rows, units, gru);
}

void BackwardOnTarget(const RecurrentSpec spec, const BackwardTurn turn, Range rows, Range units) {
  const auto whole_dhidden = [&](const Place& at) SCULL_INLINE_LAMBDA {
    const Vector dy = LoadUpTo(d, turn.dy + at.row * spec.dy_strides[1] + at.unit, at.count);
    return UnlessFaded(at.Load(turn.dhidden) + dy);
  };
  const auto store_gate = [&](const Place& at, Vector gradient, float* to,
                              int gate) SCULL_INLINE_LAMBDA {
    at.Store(at.is_real ? gradient : hn::Zero(d), to, spec.gates(), spec.gate_places[gate]);
  };
  const auto lstm = [&](const Place& at) SCULL_INLINE_LAMBDA {
    const auto part = [&](int i) SCULL_INLINE_LAMBDA { return at.Load(turn.trace, kLstmParts, i); };
    const Vector before = part(1), input = part(2), forget = part(3), candidate = part(4),
                 output = part(5);
    const Vector shown = Tanh(hn::MulAdd(forget, before, input * candidate));
    const Vector dhidden = whole_dhidden(at);
    const Vector dcell =
        UnlessFaded(hn::MulAdd(dhidden * output, TanhSlope(shown), at.Load(turn.dcell)));
    store_gate(at, dcell * candidate * SigmoidSlope(input), turn.dprojected, 0);
    store_gate(at, dcell * before * SigmoidSlope(forget), turn.dprojected, 1);
    store_gate(at, dcell * input * TanhSlope(candidate), turn.dprojected, 2);
    store_gate(at, dhidden * shown * SigmoidSlope(output), turn.dprojected, 3);
    at.Store(at.is_real ? hn::Zero(d) : dhidden, turn.dhidden);
    if (at.is_real) at.Store(dcell * forget, turn.dcell);
  };
  const auto gru = [&](const Place& at) SCULL_INLINE_LAMBDA {
    const auto part = [&](int i) SCULL_INLINE_LAMBDA { return at.Load(turn.trace, kGruParts, i); };
    const Vector before = part(0), recalled = part(1), reset = part(2), update = part(3),
                 candidate = part(4);
    const Vector dhidden = whole_dhidden(at);
    const Vector dcandidate = dhidden * (Splat(1) - update) * TanhSlope(candidate);
    const Vector dgates[] = {dcandidate * recalled * SigmoidSlope(reset),
                             dhidden * (before - candidate) * SigmoidSlope(update), dcandidate};
    SCULL_UNROLLED for (int gate = 0; gate < kGruGates; ++gate) {
      store_gate(at, dgates[gate], turn.dprojected, gate);
      store_gate(at, gate == 2 ? dcandidate * reset : dgates[gate], turn.dproduct, gate);
    }
    at.Store(at.is_real ? dhidden * update : dhidden, turn.dhidden);
  };
  spec.is_lstm ? ForPlaces(spec.units, turn.real, rows, units, lstm)
               : ForPlaces(spec.units, turn.real, rows, units, gru);
}

}  // namespace
}  // namespace scull::cpu::dense::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace scull::cpu::dense {

void ForwardGates(const RecurrentSpec& spec, const ForwardTurn& turn, Range rows, Range units,
                  const float* sums, int64_t sums_stride) {
  SCULL_DISPATCH(ForwardOnTarget)(spec, turn, rows, units, sums, sums_stride);
}

void BackwardGates(const RecurrentSpec& spec, const BackwardTurn& turn, Range rows, Range units) {
  SCULL_DISPATCH(BackwardOnTarget)(spec, turn, rows, units);
}

}  // namespace scull::cpu::dense
#endif
