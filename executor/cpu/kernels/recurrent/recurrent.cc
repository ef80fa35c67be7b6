#include "scull/executor/cpu/kernels/recurrent/recurrent.h"

#include <algorithm>

#include "scull/executor/cpu/kernels/gemm/packing.h"
#include "scull/executor/cpu/kernels/recurrent/gates.h"

namespace scull::cpu {
namespace dense {
namespace {

// A block is the rows and units of one product and the gates after it. It has at most this many
// rows.
constexpr int64_t kBlockRows = 48;
// Fewer rows would leave most of a tile idle, so they get no worker of their own.
constexpr int64_t kLeastTaskRows = 4;
// A weight of more floats than this does not stay in a core's own cache.
constexpr int64_t kCachedFloats = 128 << 10;
// With this many rows, a worker's arithmetic hides the time to fetch such a weight at each turn.
constexpr int64_t kRowsThatHideFetching = 24;
// The forward pass has as many units in a block as need about this many floats of the weight.
constexpr int64_t kBlockFloats = 16 << 10;
// The backward pass sums at most this many terms at once, so that their weights stay in the cache.
constexpr int64_t kPassDepth = 512;

int64_t WeightFloats(const RecurrentSpec& spec) { return spec.gates() * spec.units * spec.units; }

// Calls `visit(turn, rows, units, worker)` for the blocks of each turn in [0, turns). A block is
// visited after all the blocks of earlier turns that share rows with it.
template <typename F>
void ForBlocks(const RecurrentSpec& spec, int64_t turns, int64_t block_units,
               const Parallel& parallel, const F& visit) {
  const int64_t unit_blocks = DivideUp(spec.units, block_units);
  const auto visit_blocks = [&](int64_t turn, Range rows, Range blocks, int worker) {
    for (int64_t i = 0; i < blocks.size(); ++i) {
      // Every other turn goes backwards, and so starts on the weights that are still in the cache.
      const int64_t first = (turn % 2 == 0 ? blocks.begin + i : blocks.end - 1 - i) * block_units;
      visit(turn, rows, Range{first, std::min(first + block_units, spec.units)}, worker);
    }
  };

  const int64_t workers = parallel.workers;
  const int64_t turn_work = std::max(spec.batch, kTileRows) * WeightFloats(spec);
  const int64_t unit_tasks = std::min({workers, unit_blocks, turn_work / kTaskWork});
  if (unit_tasks > 1 && WeightFloats(spec) > kCachedFloats &&
      spec.batch < unit_tasks * kRowsThatHideFetching) {
    const int64_t row_blocks = DivideUp(spec.batch, kBlockRows);
    for (int64_t turn = 0; turn < turns; ++turn) {
      parallel.For(unit_tasks, [&](int64_t task, int worker) {
        for (int64_t block = 0; block < row_blocks; ++block) {
          visit_blocks(turn, Piece(spec.batch, row_blocks, block),
                       Piece(unit_blocks, unit_tasks, task), worker);
        }
      });
    }
    return;
  }

  const int64_t sharers = std::clamp<int64_t>(
      std::min(spec.batch / kLeastTaskRows, turns * turn_work / kTaskWork), 1, workers);
  const int64_t row_blocks = RoundUp(DivideUp(spec.batch, kBlockRows), sharers);
  parallel.For(row_blocks, [&](int64_t block, int worker) {
    const Range rows = Piece(spec.batch, row_blocks, block);
    for (int64_t turn = 0; turn < turns; ++turn) visit_blocks(turn, rows, {0, unit_blocks}, worker);
  });
}

// An optional operand from one of its elements on.
template <typename T>
T* From(T* operand, int64_t offset) {
  return operand == nullptr ? nullptr : operand + offset;
}

// A block's rows at one position of an operand that has `parts` of the units in each row. A narrow
// layer's turns are so short that it would wait for that memory, so its product asks for it.
// Nothing is asked for in a layer of several blocks of units.
Lookahead RowsAt(const RecurrentSpec& spec, const float* operand, int64_t parts, int64_t position,
                 Range rows, Range units, Lookahead* then = nullptr) {
  if (operand == nullptr || units.size() < spec.units) return {};
  const int64_t width = parts * spec.units;
  return {operand + (position * spec.batch + rows.begin) * width, rows.size() * width, 1, 0, then};
}

class ForwardPass {
 public:
  explicit ForwardPass(const RecurrentSpec& spec)
      : spec_(spec),
        unit_strips_(DivideUp(spec.units, kStrip)),
        strip_floats_(OddLines(spec.units * kStrip)),
        block_strips_(
            std::clamp<int64_t>(kBlockFloats / (spec.gates() * strip_floats_), 1, unit_strips_)),
        sums_stride_(block_strips_ * spec.gates() * kStrip),
        weight_(layout_.Shared<float>(unit_strips_ * spec.gates() * strip_floats_)),
        bias_(layout_.Shared<float>(unit_strips_ * spec.gates() * kStrip)),
        sums_(layout_.PerWorker<float>(std::min(spec.batch, kBlockRows) * sums_stride_)) {}

  size_t ScratchBytes(int workers) const { return layout_.Bytes(workers); }

  // `all` points at position 0, and its `hidden_before` is the first state.
  void Run(const float* weight, const float* bias, const ForwardTurn& all, float* last_hidden,
           const Workspace& work) const {
    Pack(weight, bias, work);
    const int64_t gates = spec_.gates(), state = spec_.batch * spec_.units;
    const auto position = [&](int64_t turn) {
      return spec_.reverse ? spec_.length - 1 - turn : turn;
    };
    const auto run_block = [&](int64_t turn, Range rows, Range units, int worker) {
      const int64_t at = position(turn), strip = units.begin / kStrip * gates;
      const float* before = turn == 0 ? all.hidden_before : all.hidden + position(turn - 1) * state;
      float* sums = layout_.Get(work, sums_, worker);
      Lookahead trace = RowsAt(spec_, all.trace, spec_.trace_parts(), at, rows, units);
      Lookahead ahead = RowsAt(spec_, all.projected, gates, at, rows, units, &trace);
      Multiply({.rows = rows.size(),
                .columns = RoundUp(units.size(), kStrip) * gates,
                .depth = spec_.units,
                .a = before + rows.begin * spec_.units,
                .a_row = spec_.units,
                .b = layout_.Get(work, weight_) + strip * strip_floats_,
                .b_strip = strip_floats_,
                .c = sums,
                .c_row = sums_stride_,
                .column_bias = bias ? layout_.Get(work, bias_) + strip * kStrip : nullptr,
                .ahead = &ahead,
                .ahead_lines = ahead.lines()});
      ForwardGates(spec_,
                   {.projected = all.projected + at * state * gates,
                    .hidden_before = before,
                    .real = From(all.real, at * spec_.batch),
                    .cell = all.cell,
                    .hidden = all.hidden + at * state,
                    .trace = From(all.trace, at * state * spec_.trace_parts())},
                   rows, units, sums, sums_stride_);
    };
    ForBlocks(spec_, spec_.length, block_strips_ * kStrip, work.parallel, run_block);
    std::copy_n(all.hidden + position(spec_.length - 1) * state, state, last_hidden);
  }

 private:
  // Puts the strips of all the gates of the same units side by side, so that one tile sums them.
  void Pack(const float* weight, const float* bias, const Workspace& work) const {
    const int64_t gates = spec_.gates(), units = spec_.units;
    const auto pack = [&](int64_t strip, int) {
      const int64_t unit = strip / gates * kStrip, width = std::min(kStrip, units - unit);
      const int64_t row = spec_.gate_places[strip % gates] * units + unit;
      PackStrips({weight + row * units, 1, units}, units, width,
                 layout_.Get(work, weight_) + strip * strip_floats_);
      if (bias == nullptr) return;
      float* to = layout_.Get(work, bias_) + strip * kStrip;
      std::fill(std::copy_n(bias + row, width, to), to + kStrip, 0.0F);
    };
    ForItems(work.parallel, unit_strips_ * gates, WeightFloats(spec_) * kPackingWork, pack);
  }

  const RecurrentSpec& spec_;
  const int64_t unit_strips_, strip_floats_, block_strips_, sums_stride_;
  ScratchLayout layout_;
  const Slot<float> weight_, bias_, sums_;
};

class BackwardPass {
 public:
  explicit BackwardPass(const RecurrentSpec& spec)
      : spec_(spec), depth_(spec.gates() * spec.units), strip_floats_(OddLines(depth_ * kStrip)) {}

  size_t ScratchBytes() const {
    return DivideUp(spec_.units, kStrip) * strip_floats_ * sizeof(float);
  }

  // `all` points at position 0, and its states' gradients are those of the last states.
  void Run(const float* weight, const BackwardTurn& all, const Workspace& work) const {
    auto* packed = static_cast<float*>(work.scratch);
    const auto pack = [&](int64_t strip, int) {
      PackStrips({weight + strip * kStrip, spec_.units, 1}, depth_,
                 std::min(kStrip, spec_.units - strip * kStrip), packed + strip * strip_floats_);
    };
    ForItems(work.parallel, DivideUp(spec_.units, kStrip), WeightFloats(spec_) * kPackingWork,
             pack);

    const int64_t state = spec_.batch * spec_.units, passes = DivideUp(depth_, kPassDepth);
    const auto position = [&](int64_t turn) {
      return spec_.reverse ? turn : spec_.length - 1 - turn;
    };
    // A turn first adds what flows through the weight from the turn before, since that needs all of
    // that turn's units. One more turn at the end does only that.
    const auto run_block = [&](int64_t turn, Range rows, Range units, int) {
      const int64_t at = position(std::min(turn, spec_.length - 1));
      Lookahead results = RowsAt(spec_, all.dprojected, spec_.gates(), at, rows, units);
      Lookahead ahead = RowsAt(spec_, all.trace, spec_.trace_parts(), at, rows, units, &results);
      for (int64_t pass = 0; turn > 0 && pass < passes; ++pass) {
        const Range terms = Piece(depth_, passes, pass);
        const int64_t first_row = position(turn - 1) * spec_.batch + rows.begin;
        Multiply({.rows = rows.size(),
                  .columns = units.size(),
                  .depth = terms.size(),
                  .a = all.dproduct + first_row * depth_ + terms.begin,
                  .a_row = depth_,
                  .b = packed + units.begin / kStrip * strip_floats_ + terms.begin * kStrip,
                  .b_strip = strip_floats_,
                  .c = all.dhidden + rows.begin * spec_.units + units.begin,
                  .c_row = spec_.units,
                  .accumulate = true,
                  .ahead = &ahead,
                  .ahead_lines = ahead.lines()});
      }
      if (turn == spec_.length) return;
      BackwardGates(spec_,
                    {.trace = all.trace + at * state * spec_.trace_parts(),
                     .dy = all.dy + at * spec_.dy_strides[0],
                     .real = From(all.real, at * spec_.batch),
                     .dhidden = all.dhidden,
                     .dcell = all.dcell,
                     .dprojected = all.dprojected + at * state * spec_.gates(),
                     .dproduct = all.dproduct + at * state * spec_.gates()},
                    rows, units);
    };
    ForBlocks(spec_, spec_.length + 1, kPanel, work.parallel, run_block);
  }

 private:
  const RecurrentSpec& spec_;
  const int64_t depth_, strip_floats_;
};

}  // namespace
}  // namespace dense

size_t RecurrentScratchBytes(const RecurrentSpec& spec, int workers) {
  return dense::ForwardPass(spec).ScratchBytes(workers);
}

void Lstm(const RecurrentSpec& spec, const float* projected, const float* weight,
          const float* first_hidden, const float* first_cell, const float* bias, const bool* real,
          float* last_hidden, float* last_cell, float* y, float* trace, const Workspace& work) {
  std::copy_n(first_cell, spec.batch * spec.units, last_cell);
  dense::ForwardPass(spec).Run(weight, bias, {projected, first_hidden, real, last_cell, y, trace},
                               last_hidden, work);
}

void Gru(const RecurrentSpec& spec, const float* projected, const float* weight,
         const float* first_hidden, const float* bias, const bool* real, float* last_hidden,
         float* y, float* trace, const Workspace& work) {
  dense::ForwardPass(spec).Run(weight, bias, {projected, first_hidden, real, nullptr, y, trace},
                               last_hidden, work);
}

size_t RecurrentGradScratchBytes(const RecurrentSpec& spec, int /*workers*/) {
  return dense::BackwardPass(spec).ScratchBytes();
}

void LstmGrad(const RecurrentSpec& spec, const float* trace, const float* weight,
              const float* dlast_hidden, const float* dlast_cell, const float* dy, const bool* real,
              float* dfirst_hidden, float* dfirst_cell, float* dprojected, const Workspace& work) {
  std::copy_n(dlast_hidden, spec.batch * spec.units, dfirst_hidden);
  std::copy_n(dlast_cell, spec.batch * spec.units, dfirst_cell);
  dense::BackwardPass(spec).Run(
      weight, {trace, dy, real, dfirst_hidden, dfirst_cell, dprojected, dprojected}, work);
}

void GruGrad(const RecurrentSpec& spec, const float* trace, const float* weight,
             const float* dlast_hidden, const float* dy, const bool* real, float* dfirst_hidden,
             float* dprojected, float* dproduct, const Workspace& work) {
  std::copy_n(dlast_hidden, spec.batch * spec.units, dfirst_hidden);
  dense::BackwardPass(spec).Run(
      weight, {trace, dy, real, dfirst_hidden, nullptr, dprojected, dproduct}, work);
}

}  // namespace scull::cpu
