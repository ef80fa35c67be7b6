#include "scull/estimator/shapes/shape_policy.h"

#include <algorithm>

#include "scull/estimator/shapes/idle_gathers.h"
#include "scull/estimator/shapes/standard_sizes.h"
#include "scull/operators/nn/recurrent_ops.h"

namespace scull {
namespace {

// A program of up to this many ops compiles in tens of milliseconds, into a plan of under a
// megabyte. A larger one has a plan for each row count only up to kFewRows.
constexpr int64_t kOpsOfQuickProgram = 1000;
constexpr int64_t kFewRows = 8;

// A run of a program of up to this many ops may take only microseconds, so even with a free length
// its calls are cut as little as those of fixed rows are.
constexpr int64_t kOpsOfTinyProgram = 64;

// The plans that one signature keeps hold up to about this many ops together. The most is above the
// number of standard shapes with up to 128 rows and 512 positions.
constexpr int64_t kKeptOps = 400'000;
constexpr int64_t kMostKeptPlans = 256, kMostKeptTinyPlans = 1024;

// The positions in one piece. These keep the device busy, and more would only take memory.
constexpr int64_t kPositionsOnCpu = 4096, kPositionsOnChip = 32768;

// About the ops in one turn of an lstm or a gru.
constexpr int64_t kOpsOfCell = 20;

// The turns of a scan, an lstm or a gru, and 1 for any other op.
Dim TurnsOf(const Block& block, const OpDesc& op) {
  if (op.type != "scan" && !IsRecurrence(op.type)) return 1;
  // An lstm or a gru carries nothing before its sequence.
  const std::string& sequence = op.inputs[op.attrs.Int("carried")];
  return std::ranges::find(block.vars, sequence, &VarDesc::name)->type.shape[0];
}

// The CPU compiles a loop's body once, but a chip gets a copy for each turn.
std::optional<int64_t> CountOps(const Block& block, bool is_for_chip) {
  int64_t count = 0;
  for (const OpDesc& op : block.ops) {
    int64_t inner = is_for_chip && IsRecurrence(op.type) ? kOpsOfCell : 0;
    for (const auto& [name, attr] : op.attrs.values()) {
      const std::optional<int64_t> body = CountOps(op.attrs.BlockOf(name), is_for_chip);
      if (!body) return std::nullopt;
      inner += *body;
    }
    const Dim copies = is_for_chip ? TurnsOf(block, op) : 1;
    if (!copies.is_constant()) return std::nullopt;
    count += 1 + std::min(copies.value(), kKeptOps) * inner;
  }
  return std::min(count, kKeptOps);
}

}  // namespace

// For a chip, a loop along a free size is unrolled for each value of that size. Such plans are too
// large to keep many of, and cutting a call into pieces would only compile more of them.
ShapePolicy::ShapePolicy(const SignatureRun& run, bool is_exact, bool is_for_chip)
    : run_(run),
      free_sizes_(run.program),
      op_count_(CountOps(run.program.desc().block, is_for_chip)),
      is_exact_(is_exact || !op_count_),
      is_for_chip_(is_for_chip) {}

int ShapePolicy::plans_to_keep() const {
  if (is_exact_ || free_sizes_.symbols().empty()) return 0;
  if (op_count_ <= kOpsOfTinyProgram && free_sizes_.length_count() == 1) return kMostKeptTinyPlans;
  return static_cast<int>(std::min(kKeptOps / (op_count_.value_or(0) + 1), kMostKeptPlans));
}

const ShapePolicy::Proofs& ShapePolicy::Proven() const {
  std::call_once(once_, [this] { proofs_ = Prove(); });
  return proofs_;
}

ShapePolicy::Proofs ShapePolicy::Prove() const {
  if (!free_sizes_.are_plain() || free_sizes_.symbols().empty()) return {};
  const absl::StatusOr<Graph> source = WithoutIdleGathers(run_.program, run_.fetches);
  if (!source.ok()) return {};
  const absl::StatusOr<LoweredGraph> lowered = LoweredGraph::Of(*source);
  if (!lowered.ok()) return {};

  Proofs proofs;
  const std::string& rows = free_sizes_.symbols().front();
  if (free_sizes_.has_rows()) {
    const AxisTrace trace(lowered->graph, rows, AxisUse::kRows);
    const auto has_rows_first = [&](const std::string& name) {
      const int value = lowered->values[source->Find(name)];
      const Shape& shape = lowered->graph.values[value].type.shape;
      return trace.IsProven(value) && !shape.empty() && shape[0].symbol() == rows;
    };
    proofs.has_independent_rows =
        std::ranges::all_of(run_.fetches, has_rows_first) &&
        std::ranges::all_of(NamesOf(free_sizes_.inputs()), has_rows_first);
  }
  // A size that is only ever a first axis counts rows, even if some other input has none. A row may
  // be a whole image, which is far too much to add as padding.
  const std::string& length = free_sizes_.symbols().back();
  const bool is_inner_axis = std::ranges::any_of(free_sizes_.inputs(), [&](const VarDesc& input) {
    const Shape& shape = input.type.shape;
    return !shape.empty() &&
           std::ranges::count(std::span(shape).subspan(1), length, &Dim::symbol) > 0;
  });
  if (free_sizes_.length_count() == 1 && is_inner_axis && !is_exact_) {
    proofs.masked =
        MaskedLength::Of(run_, *source, *lowered, length, proofs.has_independent_rows ? rows : "");
  }
  return proofs;
}

const MaskedLength* ShapePolicy::MaskedFor(const Ints& sizes) const {
  if (is_exact_ || free_sizes_.length_count() != 1) return nullptr;
  const std::optional<MaskedLength>& masked = Proven().masked;
  if (!masked || sizes.back() < masked->least || sizes.back() > masked->most) return nullptr;
  return &*masked;
}

Ints ShapePolicy::WithStandardLength(Ints sizes) const {
  if (const MaskedLength* masked = MaskedFor(sizes))
    sizes.back() = std::min(StandardLength(sizes.back()), masked->most);
  return sizes;
}

int64_t ShapePolicy::MostExactRows() const {
  return op_count_ <= kOpsOfQuickProgram ? kMostJoinedRows : kFewRows;
}

std::vector<int64_t> ShapePolicy::Pieces(const Ints& sizes, bool is_masked) const {
  const int64_t rows = sizes[0];
  if (is_exact_ || (!is_masked && rows <= MostExactRows()) || !HasIndependentRows()) return {rows};
  if (!is_masked) return RowCounts::ForFixedRows(MostExactRows()).Pieces(rows);
  if (op_count_ <= kOpsOfTinyProgram) return RowCounts::ForFixedRows(kFewRows).Pieces(rows);
  return RowCounts::ForLength(sizes.back(), is_for_chip_ ? kPositionsOnChip : kPositionsOnCpu)
      .Pieces(rows);
}

bool ShapePolicy::RunsAsItIs(const Ints& sizes) const {
  if (MaskedFor(sizes) != nullptr) return false;
  return !free_sizes_.has_rows() || sizes[0] <= MostExactRows() ||
         Pieces(sizes, false).front() == sizes[0];
}

}  // namespace scull
