#include "scull/tools/conform/op_check.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_join.h"
#include "scull/tools/conform/sweeps.h"

namespace scull {
namespace {

using Reason = std::pair<DType, std::string>;

constexpr int64_t kBatch = 3;

struct Case {
  OpCase op_case;
  DType dtype;
  Form form = Form::kPlain;
  size_t seed = 0;
  // For a sweep's case.
  const Sweep* sweep = nullptr;
  Ints sizes;
};

struct Tried {
  // The failure with the fewest sizes, and then the fewest elements, is the one to shrink.
  auto Bulk() const { return std::pair(tried.sizes.size(), outcome.elements); }

  Case tried;
  CaseOutcome outcome;
};

bool TakesEachType(const OpCase& op_case) {
  return std::ranges::any_of(op_case.inputs, [](const OpInput& input) { return !input.dtype; });
}

// A case's seed does not depend on the other types, so it fails again when its type runs alone.
std::vector<Case> CasesOf(const OpRecord& record, const std::vector<Sweep>& sweeps,
                          const std::vector<DType>& types, bool gradient) {
  std::vector<Case> cases;
  for (const DType dtype : types) {
    const bool taken = Includes(record.takes, dtype) && (!gradient || IsFloat(dtype)) &&
                       (!record.is_mixed || dtype == DType::kFloat32);
    size_t seed = 0;
    for (const OpCase& op_case : record.cases) {
      seed += 2;
      if (TakesEachType(op_case) ? taken : dtype == types[0])
        cases.push_back({op_case, dtype, Form::kPlain, seed});
    }
    for (const Sweep& sweep : sweeps) {
      if (sweep.type != record.type || !taken || !Includes(sweep.takes, dtype)) continue;
      const auto add = [&](const Ints& sizes, Form form) {
        cases.push_back({sweep.make(sizes), dtype, form, seed += 2, &sweep, sizes});
      };
      for (const Ints& sizes : sweep.sizes) add(sizes, Form::kPlain);
      for (const Form form : sweep.views) {
        if (!gradient) add(sweep.sizes[0], form);
      }
    }
  }
  return cases;
}

const char* NoteOn(Form form) {
  switch (form) {
    case Form::kTransposed:
      return "; each is stored with its axes in reverse order";
    case Form::kSliced:
      return "; each has stride -2 along its last axis";
    case Form::kBroadcast:
      return "; each has stride 0 along one axis";
    case Form::kOffset:
      return "; each starts one row into its memory";
    default:
      return "";
  }
}

class RowCheck {
 public:
  RowCheck(const Judge& judge, const OpRecord& record, bool gradient)
      : judge_(judge), record_(record), row_{record.type, gradient} {}

  absl::StatusOr<OpRow> Run(const std::vector<Case>& cases) && {
    std::optional<Tried> failed_sweep;
    for (const Case& tried : cases) {
      SCULL_ASSIGN_OR_RETURN(const CaseOutcome outcome, Try(tried));
      Count(outcome);
      if (!outcome.verdict.failed()) continue;
      KeepIfSmallest(outcome);
      const Tried failed{tried, outcome};
      if (tried.sweep != nullptr && (!failed_sweep || failed.Bulk() < failed_sweep->Bulk()))
        failed_sweep = failed;
    }
    if (failed_sweep) KeepIfSmallest(Shrink(*failed_sweep));
    row_.result = whole_types_.empty() ? "fallback" : "pass";
    if (row_.smallest_failure) row_.result = "fail";
    row_.note = Note(cases);
    return std::move(row_);
  }

 private:
  absl::StatusOr<CaseOutcome> Try(const Case& tried) const {
    const OpTrial trial(record_, tried.op_case, tried.dtype, kBatch, tried.seed);
    SCULL_ASSIGN_OR_RETURN(OpTrial::Built built, trial.Build(tried.form));
    const auto other_values = [&] {
      return OpTrial(record_, tried.op_case, tried.dtype, kBatch, tried.seed + 1)
          .Build(tried.form)
          ->values;
    };
    std::vector<std::string> fetches = ResultNames(built.program);
    std::erase_if(fetches,
                  [&](const std::string& name) { return name.starts_with("d.") != row_.gradient; });
    CaseOutcome outcome{tried.dtype};
    SCULL_ASSIGN_OR_RETURN(
        outcome.verdict,
        judge_.Try({built.program, fetches, std::move(built.values),
                    record_.is_mixed ? Closeness::kMixed : ClosenessFor(record_.type),
                    other_values}));
    outcome.attributes = Describe(trial.attrs());
    for (const Array& x : trial.operands()) {
      outcome.operands += Text(outcome.operands.empty() ? "" : ", ", x.dtype, x.dims);
      outcome.elements += std::ssize(x.values);
    }
    outcome.operands += NoteOn(tried.form);
    return outcome;
  }

  void Count(const CaseOutcome& outcome) {
    const Verdict& verdict = outcome.verdict;
    row_.cases += !verdict.chip_kernels.empty() || verdict.failed();
    row_.largest_error = std::max(row_.largest_error, verdict.largest_error);
    kernels_.insert(verdict.chip_kernels.begin(), verdict.chip_kernels.end());
    if (!verdict.reason.empty()) {
      reasons_.emplace_back(outcome.dtype, verdict.reason);
    } else if (!verdict.chip_kernels.empty()) {
      whole_types_.insert(outcome.dtype);
    }
  }

  void KeepIfSmallest(const CaseOutcome& failure) {
    if (!row_.smallest_failure || failure.elements < row_.smallest_failure->elements)
      row_.smallest_failure = failure;
  }

  // Takes `smaller` if it is a valid case, and fails too.
  bool Replace(Tried& failed, Case smaller) const {
    smaller.op_case = smaller.sweep->make(smaller.sizes);
    const bool is_empty = std::ranges::any_of(smaller.op_case.inputs, [](const OpInput& input) {
      return std::ranges::any_of(ToInts(input.shape), [](int64_t size) { return size < 1; });
    });
    if (is_empty) return false;
    const absl::StatusOr<CaseOutcome> outcome = Try(smaller);
    if (!outcome.ok() || !outcome->verdict.failed()) return false;
    failed = {std::move(smaller), *outcome};
    return true;
  }

  // Bisects each size in turn, until none gets smaller.
  CaseOutcome Shrink(Tried failed) const {
    Case plain = failed.tried;
    plain.form = Form::kPlain;
    if (failed.tried.form != Form::kPlain) Replace(failed, plain);
    for (Ints before; before != failed.tried.sizes;) {
      before = failed.tried.sizes;
      for (size_t i = 0; i < before.size(); ++i) {
        for (int64_t passing = 0; passing + 1 < failed.tried.sizes[i];) {
          Case smaller = failed.tried;
          smaller.sizes[i] = passing == 0 ? 1 : (passing + smaller.sizes[i]) / 2;
          if (!Replace(failed, smaller)) passing = smaller.sizes[i];
        }
      }
    }
    return failed.outcome;
  }

  std::string Note(const std::vector<Case>& cases) const {
    if (reasons_.empty()) return row_.cases == 0 ? "it needs no kernel" : "";
    const std::string commonest =
        std::ranges::max(reasons_, {}, [&](const auto& one) {
          return std::ranges::count(reasons_, one.second, &Reason::second);
        }).second;
    if (kernels_.empty()) return commonest;
    if (whole_types_.empty())
      return Text("only ", absl::StrJoin(kernels_, ", "), " ran on the chip: ", commonest);
    std::set<std::string> declined;
    std::string of_types, of_parts;
    int64_t parts = 0;
    for (const auto& [dtype, reason] : reasons_) {
      const bool is_part = whole_types_.contains(dtype);
      if (!is_part) declined.insert(DTypeName(dtype));
      parts += is_part;
      std::string& first = is_part ? of_parts : of_types;
      if (first.empty()) first = reason;
    }
    std::vector<std::string> notes;
    if (!declined.empty())
      notes.push_back(Text("not ", absl::StrJoin(declined, ", "), ": ", of_types));
    if (parts > 0) {
      const auto count = std::ranges::count_if(
          cases, [&](const Case& tried) { return whole_types_.contains(tried.dtype); });
      notes.push_back(Text(parts, " of ", count, " cases used the CPU: ", of_parts));
    }
    return absl::StrJoin(notes, "; ");
  }

  const Judge& judge_;
  const OpRecord& record_;
  OpRow row_;
  std::set<std::string> kernels_;
  std::set<DType> whole_types_;  // With a case wholly on the chip.
  std::vector<Reason> reasons_;  // For each case that used the CPU.
};

}  // namespace

absl::StatusOr<std::vector<OpRow>> CheckOp(const Judge& judge, const OpRecord& record,
                                           const std::vector<DType>& types) {
  const std::vector<Sweep> sweeps = Sweeps();
  std::vector<OpRow> rows;
  for (const bool gradient : {false, true}) {
    if (gradient && record.derivative != kDifferentiable) continue;
    const std::vector<Case> cases = CasesOf(record, sweeps, types, gradient);
    if (cases.empty()) continue;
    SCULL_ASSIGN_OR_RETURN(rows.emplace_back(), RowCheck(judge, record, gradient).Run(cases));
  }
  return rows;
}

}  // namespace scull
