#include "scull/executor/cpu/kernels/map/map_values.h"

#include <algorithm>
#include <initializer_list>

#include "scull/executor/cpu/kernels/map/map_loops.h"

namespace scull::cpu {
namespace {

using enum Scalar;

constexpr uint16_t LoopId(Scalar op) { return cpu::LoopId(op, DType::kFloat32); }
using cpu::LoopId;

// Matches one value, whose operands have had their turn, against each wide instruction.
class Widener {
 public:
  Widener(std::span<const MapValue> values, MapValue& value) : values_(values), value_(value) {}

  void Run() {
    const auto [a, b, c, unused] = value_.step.operands;
    if (Is(value_, kAdd)) {
      if (Absorbs(a, kMul) && Absorbs(b, kMul)) return AddProducts(a, b);
      if (Absorbs(a, kMul)) return Become(Wide::kMulAdd, {Of(a, 0), Of(a, 1), b});
      if (Absorbs(b, kMul)) return Become(Wide::kMulAdd, {Of(b, 0), Of(b, 1), a});
    } else if (Is(value_, kSub)) {
      if (Absorbs(b, kMul)) return Become(Wide::kNegMulAdd, {Of(b, 0), Of(b, 1), a});
      if (Absorbs(a, kMul)) return Become(Wide::kMulSub, {Of(a, 0), Of(a, 1), b});
    } else if (Is(value_, kDiv)) {
      Divide(a, b);
    } else if (Is(value_, kSelect) && values_[a].phase == value_.phase) {
      // Comparing again costs less than reading bools, even if something else needs them.
      const auto operands = {Of(a, 0), Of(a, 1), b, c};
      if (Is(values_[a], kEqual)) return Become(Wide::kSelectEqual, operands);
      if (Is(values_[a], kLess)) return Become(Wide::kSelectLess, operands);
      if (Is(values_[a], kLessEqual)) return Become(Wide::kSelectLessEqual, operands);
    }
  }

 private:
  template <typename Op>
  static bool Is(const MapValue& value, Op op) {
    return value.arity > 0 && value.step.loop == LoopId(op);
  }

  // Whether value `id` is an `op` that nothing else needs and that is not hoisted further.
  template <typename Op>
  bool Absorbs(int id, Op op) const {
    return Is(values_[id], op) && values_[id].uses == 1 && values_[id].phase == value_.phase;
  }

  uint8_t Of(int id, int operand) const { return values_[id].step.operands[operand]; }

  void Become(Wide op, std::initializer_list<uint8_t> operands) {
    std::copy(operands.begin(), operands.end(), value_.step.operands);
    value_.arity = static_cast<int>(operands.size());
    value_.step.loop = LoopId(op);
  }

  void AddProducts(int a, int b) {
    for (const int i : {0, 1}) {
      const int factor = Of(b, i);
      if (Absorbs(factor, kMul) && Of(factor, 0) == Of(factor, 1)) {
        return Become(Wide::kProductPlusSquare, {Of(a, 0), Of(a, 1), Of(b, 1 - i), Of(factor, 0)});
      }
    }
    Become(Wide::kTwoProducts, {Of(a, 0), Of(a, 1), Of(b, 0), Of(b, 1)});
  }

  // The step of Adam and its relatives.
  void Divide(uint8_t a, int b) {
    const bool scaled = Absorbs(b, Wide::kMulAdd);
    if (!scaled && !Absorbs(b, kAdd)) return;
    for (const int i : {0, 1}) {
      if (!Absorbs(Of(b, i), kSqrt)) continue;
      const uint8_t square = Of(Of(b, i), 0);
      value_.nanoseconds += values_[Of(b, i)].nanoseconds;
      if (scaled) return Become(Wide::kOverScaledRoot, {a, square, Of(b, 1 - i), Of(b, 2)});
      return Become(Wide::kOverRoot, {a, square, Of(b, 1 - i)});
    }
  }

  std::span<const MapValue> values_;
  MapValue& value_;
};

}  // namespace

void FormWideInstructions(std::span<MapValue> values) {
  for (MapValue& value : values) Widener(values, value).Run();
}

}  // namespace scull::cpu
