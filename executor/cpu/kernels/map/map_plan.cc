// PrepareMap turns a MapSpec into steps. It joins float32 instructions into wide ones, moves values
// that do not vary out of the loop over tiles, gives each value a slot, and chooses the size of a
// tile.
#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <span>

#include "scull/executor/cpu/kernels/gemm/blocking.h"
#include "scull/executor/cpu/kernels/map/map.h"
#include "scull/executor/cpu/kernels/map/map_loops.h"

namespace scull::cpu {
namespace {

using enum Scalar;

constexpr int64_t kCacheLine = 64;
constexpr int64_t kWidestVector = 16;  // In float32 lanes.
// What one tile may touch: most of a small L1 cache.
constexpr int64_t kTileBytes = 24 << 10;
constexpr int64_t kMinTilePoints = 256;
// The longest repeating input that is worth a tile of its own length.
constexpr int64_t kMaxPeriod = 4096;
// A tile outgrows L1 up to this size so that a transposed input is read in whole cache lines.
constexpr int64_t kMaxTransposedTile = 64 << 10;

// Rough times for one element, which decide when threads pay. Float32 has vector loops for most
// instructions, and the other types have plain ones.
constexpr double kCheapNanoseconds = 0.04, kPlainCheapNanoseconds = 0.1;
constexpr double kDivideNanoseconds = 0.08, kPlainDivideNanoseconds = 1;
constexpr double kFunctionNanoseconds = 0.25, kPlainFunctionNanoseconds = 5;
constexpr double kPowerNanoseconds = 4, kRandomNanoseconds = 0.5, kStridedReadNanoseconds = 0.15;
constexpr double kByteNanoseconds = 0.004;  // For each byte of a dense input or an output.

double Nanoseconds(Scalar op, DType dtype) {
  const bool tuned = dtype == DType::kFloat32;
  if (op == kPow || op == kRem) return kPowerNanoseconds;
  if (op == kHash || op == kUniform) return kRandomNanoseconds;
  if (op >= kExp && op <= kCos) return tuned ? kFunctionNanoseconds : kPlainFunctionNanoseconds;
  if (op == kDiv || op == kSqrt) return tuned ? kDivideNanoseconds : kPlainDivideNanoseconds;
  return tuned ? kCheapNanoseconds : kPlainCheapNanoseconds;
}

// How often a value changes.
enum class Phase : uint8_t {
  kUniform,    // The same at every point.
  kInvariant,  // The same in every tile.
  kVarying,
};

// An instruction on its way to being a step. A loop's operands name values until they get slots.
struct MapValue {
  MapStep step;
  DType dtype;
  Phase phase;
  int arity;
  bool in_place;  // A dense input, which needs no step.
  double nanoseconds;
  int uses;

  std::span<const uint8_t> operands() const { return {step.operands, static_cast<size_t>(arity)}; }
};

// Lets one float32 value take in the work of its operands, if together they match a Wide loop. The
// operands must have had their turn, and their `uses` are out of date afterwards.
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
  static bool Is(const MapValue& value, Wide op) {
    return value.arity > 0 && value.step.loop == LoopId(op);
  }
  static bool Is(const MapValue& value, Scalar op) {
    return value.arity > 0 && value.step.loop == LoopId(op, DType::kFloat32);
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

  // Matches a division by a root plus epsilon, as in the step of Adam and its relatives.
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

class Planner {
 public:
  explicit Planner(const MapSpec& spec) : spec_(spec) {}

  MapParams Plan() {
    params_.points = dense::PointsOf(spec_.extent);
    if (params_.points == 0) return params_;
    params_.input_count = spec_.input_count;
    params_.output_count = spec_.output_count;
    for (int i = 0; i < spec_.input_count; ++i) {
      params_.views[i] = Coalesce(spec_.extent, spec_.inputs[i]);
    }
    for (int i = 0; i < spec_.instruction_count; ++i) values_[i] = Lower(spec_.instructions[i]);
    CountUses();
    for (MapValue& value : values()) Widener(values(), value).Run();
    CountUses();
    const int64_t quantum = AlignTilesWithInputs();
    EmitSteps();
    FindHazards();
    ChooseTile(quantum);
    return params_;
  }

 private:
  std::span<MapValue> values() { return {values_, static_cast<size_t>(spec_.instruction_count)}; }

  MapValue Lower(const MapInstruction& instruction) {
    using Kind = MapInstruction::Kind;
    MapValue value = {.step = {.bits = instruction.bits}, .dtype = instruction.dtype};
    if (instruction.kind == Kind::kConstant) {
      value.step.kind = MapStep::Kind::kConstant;
    } else if (instruction.kind == Kind::kCompute) {
      value.arity = Arity(instruction.op);
      std::copy_n(instruction.operands, value.arity, value.step.operands);
      const DType from = values_[value.operands().back()].dtype;
      value.step.loop = instruction.op == Scalar::kCast ? CastLoopId(from, value.dtype)
                                                        : LoopId(instruction.op, from);
      value.nanoseconds = Nanoseconds(instruction.op, from);
      for (const int operand : value.operands()) {
        value.phase = std::max(value.phase, values_[operand].phase);
      }
    } else {
      const StridedView& view = params_.views[instruction.operands[0]];
      const bool one_row = view.rows() == 1;
      value.step.operands[0] = instruction.operands[0];
      value.phase = one_row && view.column_stride() == 0 ? Phase::kUniform : Phase::kVarying;
      value.nanoseconds =
          std::abs(view.column_stride()) > 1 ? kStridedReadNanoseconds : kCheapNanoseconds;
      if (instruction.kind == Kind::kLoad) {
        value.step.kind = MapStep::Kind::kRead;
        value.step.bits = static_cast<int64_t>(SizeOf(value.dtype));
        value.in_place = one_row && (view.column_stride() == 1 || value.phase == Phase::kUniform);
      } else {
        value.step.kind = MapStep::Kind::kIndex;
      }
    }
    return value;
  }

  // Values that no output needs end with no uses.
  void CountUses() {
    for (MapValue& value : values()) value.uses = 0;
    for (int i = 0; i < spec_.output_count; ++i) ++values_[spec_.outputs[i]].uses;
    for (int i = spec_.instruction_count - 1; i >= 0; --i) {
      if (values_[i].uses == 0) continue;
      for (const int operand : values_[i].operands()) ++values_[operand].uses;
    }
  }

  // Returns a number that the tile must be a multiple of. That makes an input that repeats, such
  // as a bias, the same in every tile, and keeps a transposed one in blocks of whole rows.
  int64_t AlignTilesWithInputs() {
    int64_t quantum = 1;
    const auto align = [&](int64_t points, int64_t limit) {
      if (points > limit || std::lcm(quantum, points) > std::max(limit, quantum)) return false;
      quantum = std::lcm(quantum, points);
      return true;
    };
    for (MapValue& value : values()) {
      if (value.uses == 0 || value.arity > 0 || value.phase == Phase::kUniform) continue;
      const StridedView& view = params_.views[value.step.operands[0]];
      if (view.rows() == 1) continue;
      if (view.strides.of[0] == 0 && align(params_.points / view.extent.dims[0], kMaxPeriod)) {
        value.phase = Phase::kInvariant;
      } else if (view.row_stride() == 1 && std::abs(view.column_stride()) > 1 &&
                 !align(view.rows() * view.columns(), kMaxPeriod)) {
        align(std::min(view.rows(), kWidestVector) * view.columns(), kMaxTransposedTile);
      }
    }
    align(kWidestVector, kMaxPeriod / 2);
    align(4 * kWidestVector, kMinTilePoints);  // Some loops take four vectors at a time.
    return quantum;
  }

  uint8_t NewRegister() { return kFirstRegisterSlot + params_.register_count++; }

  // Appends a step that runs `loop` from one slot to another.
  void EmitUnary(uint16_t loop, uint8_t from, uint8_t to) {
    params_.steps[params_.step_count++] = {
        MapStep::Kind::kLoop, to, {from, from, from, from}, loop};
  }

  void Emit(const MapValue& value) {
    MapStep step = value.step;
    if (value.arity > 0) {
      // Spare operands repeat the last, so that every one names a slot in use.
      for (int i = 0; i < kMaxMapOperands; ++i) {
        step.operands[i] = values_[value.step.operands[std::min(i, value.arity - 1)]].step.result;
      }
    }
    params_.steps[params_.step_count++] = step;
  }

  void EmitSteps() {
    for (MapValue& value : values()) {
      if (value.uses == 0) continue;
      if (value.in_place) {
        value.step.result = value.step.operands[0];
        if (value.phase == Phase::kVarying)
          params_.dense_bytes[value.step.result] = value.step.bits;
      } else if (value.phase == Phase::kUniform) {
        value.step.result = NewRegister();
        Emit(value);
        for (const int operand : value.operands()) --values_[operand].uses;
      }
    }
    params_.uniform_end = params_.step_count;
    for (MapValue& value : values()) {
      if (value.uses > 0) EmitInvariant(value);
    }
    params_.invariant_end = params_.step_count;
    for (int i = 0; i < spec_.instruction_count; ++i) {
      if (values_[i].uses > 0 && values_[i].phase == Phase::kVarying && !values_[i].in_place) {
        EmitVarying(i);
      }
    }
    for (int i = 0; i < spec_.output_count; ++i) {
      const MapValue& value = values_[spec_.outputs[i]];
      params_.outputs[i].element_bytes = SizeOf(value.dtype);
      if (value.step.result == kFirstOutputSlot + i) continue;
      EmitUnary(CastLoopId(value.dtype, value.dtype), value.step.result, kFirstOutputSlot + i);
    }
  }

  // Spreads a uniform value over a register, or reads an invariant one into it.
  void EmitInvariant(MapValue& value) {
    if (value.phase == Phase::kInvariant) {
      value.step.result = NewRegister();
      Emit(value);
    } else if (value.phase == Phase::kUniform && params_.points > 1) {
      const uint8_t source = value.step.result;
      if (value.in_place) value.step.result = NewRegister();
      EmitUnary(FillLoopId(value.dtype), source, value.step.result);
    }
  }

  void EmitVarying(int id) {
    MapValue& value = values_[id];
    // A loop can overwrite its operand only with elements of the same type.
    for (const int operand : value.operands()) {
      if (values_[operand].dtype == value.dtype) Release(values_[operand]);
    }
    const uint8_t* output = std::find(spec_.outputs, spec_.outputs + spec_.output_count, id);
    if (output != spec_.outputs + spec_.output_count) {
      value.step.result = kFirstOutputSlot + (output - spec_.outputs);
    } else {
      value.step.result = free_count_ > 0 ? free_registers_[--free_count_] : NewRegister();
    }
    for (const int operand : value.operands()) {
      if (values_[operand].dtype != value.dtype) Release(values_[operand]);
    }
    Emit(value);
    point_nanoseconds_ += value.nanoseconds;
  }

  void Release(MapValue& value) {
    if (--value.uses == 0 && value.phase == Phase::kVarying &&
        value.step.result >= kFirstRegisterSlot) {
      free_registers_[free_count_++] = value.step.result;
    }
  }

  // Finds the outputs that are written while an input, whose memory they may share, is still
  // needed.
  void FindHazards() {
    uint16_t read_later = 0;
    for (int i = params_.step_count - 1; i >= params_.invariant_end; --i) {
      const MapStep& step = params_.steps[i];
      if (step.result < kFirstRegisterSlot && read_later != 0) {
        MapOutput& output = params_.outputs[step.result - kFirstOutputSlot];
        output.hazards = read_later;
        output.staging = NewRegister();
      }
      if (step.kind != MapStep::Kind::kLoop) continue;
      for (const int slot : step.operands) {
        if (slot < kFirstOutputSlot) read_later |= 1U << slot;
      }
    }
  }

  void ChooseTile(int64_t quantum) {
    int64_t widest = 1;
    for (const MapValue& value : values()) widest = std::max<int64_t>(widest, SizeOf(value.dtype));
    int64_t stream_bytes = 0;
    for (const int bytes : params_.dense_bytes) stream_bytes += bytes;
    for (const MapOutput& output : params_.outputs) stream_bytes += output.element_bytes;
    const int64_t point_bytes =
        std::max<int64_t>(1, stream_bytes + widest * params_.register_count);
    const int64_t wanted = std::max(kMinTilePoints, kTileBytes / point_bytes);
    const int64_t tile = std::min(params_.points, std::max(quantum, wanted - wanted % quantum));
    params_.tile_points = tile;
    params_.tiles = dense::DivideUp(params_.points, tile);
    params_.register_bytes = dense::RoundUp(tile * widest, kCacheLine);
    params_.tile_nanoseconds =
        static_cast<double>(tile) *
        (point_nanoseconds_ + kByteNanoseconds * static_cast<double>(stream_bytes));
  }

  const MapSpec& spec_;
  MapParams params_ = {};
  MapValue values_[kMaxMapInstructions] = {};
  uint8_t free_registers_[kMaxMapInstructions] = {};
  int free_count_ = 0;
  double point_nanoseconds_ = 0;
};

}  // namespace

MapParams PrepareMap(const MapSpec& spec) { return Planner(spec).Plan(); }

}  // namespace scull::cpu
