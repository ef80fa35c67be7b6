#include "scull/executor/runtime/cpu_launcher.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/str_replace.h"
#include "scull/executor/plan/control.h"
#include "scull/operators/control/loop_form.h"

namespace scull {
namespace {

using Base = ControlPlace::Base;

// Finds the first false element of the condition, and shows the values there in the message.
absl::Status RunCheck(const CheckSpec& check, const void* const* inputs) {
  const int64_t count = ElementCount(check.dims);
  const void* fault = std::memchr(inputs[0], 0, count);
  if (fault == nullptr) return {};
  const int64_t at = static_cast<const char*>(fault) - static_cast<const char*>(inputs[0]);

  std::string message = check.message;
  for (size_t i = 0; i < check.shown.size(); ++i) {
    const std::string value = VisitDType(check.shown[i].dtype, [&]<typename T>(T) {
      return Text(static_cast<const T*>(inputs[i + 1])[check.shown[i].is_scalar ? 0 : at]);
    });
    absl::StrReplaceAll({{Text("{", i, "}"), value}}, &message);
  }
  if (check.dims.empty()) return InvalidArgument(message);
  const int64_t row = at / (count / check.dims[0]);
  return WithBatchRow(InvalidArgument(message, ", in row ", row, " of the batch"), row);
}

}  // namespace

// One run of a loop or a branch.
class CpuLauncher::ControlRun {
 public:
  ControlRun(const CpuLauncher& outer, const PlanStep& step)
      : outer_(outer), step_(step), control_(*step.control) {}

  absl::Status RunBranch() const {
    return RunBody(Read<bool>(control_.condition) ? control_.if_true : control_.if_false);
  }

  absl::Status RunLoop() {
    // The limit may be anything, since a check of it need not have run yet.
    const int64_t limit =
        Exists(control_.limit)
            ? std::clamp<int64_t>(Read<int64_t>(control_.limit), 0, control_.positions)
            : control_.positions;
    Copy(control_.before_loop);
    for (; turns_ < limit && (!Exists(control_.condition) || Read<bool>(control_.condition));
         ++turns_) {
      position_ = control_.reverse ? limit - 1 - turns_ : turns_;
      std::memcpy(PointerTo(control_.position), &position_, sizeof(position_));
      Copy(control_.before_turn);
      const absl::Status status = RunBody(control_.turn);
      if (!status.ok()) return WithContext(status, Text("in turn ", position_));
    }
    if (control_.must_stop && Read<bool>(control_.condition))
      return InvalidArgument(absl::StrReplaceAll(kUnfinishedLoop, {{"{0}", Text(turns_)}}));
    Copy(control_.after_loop);
    if (Exists(control_.turns)) std::memcpy(PointerTo(control_.turns), &turns_, sizeof(turns_));
    // In either direction, the positions that were taken are the first ones.
    position_ = turns_;
    for (const ControlPlace& rows : control_.cleared)
      std::memset(PointerTo(rows), 0, (control_.positions - turns_) * rows.row_bytes);
    return {};
  }

 private:
  static bool Exists(const ControlPlace& place) { return place.base != Base::kNowhere; }

  // Not for a constant.
  std::byte* PointerTo(const ControlPlace& place) const {
    if (!Exists(place)) return nullptr;
    const Address& start = place.base == Base::kScratch ? step_.scratch
                           : place.base == Base::kInput ? step_.inputs[place.index]
                                                        : step_.outputs[place.index];
    return outer_.PointerTo(start) + place.offset + position_ * place.row_bytes +
           turns_ % 2 * place.odd_bytes;
  }

  template <typename T>
  T Read(const ControlPlace& place) const {
    return *reinterpret_cast<const T*>(PointerTo(place));
  }

  void Copy(const std::vector<ControlCopy>& copies) const {
    for (const ControlCopy& copy : copies)
      std::memcpy(PointerTo(copy.to), PointerTo(copy.from), copy.bytes);
  }

  absl::Status RunBody(const ControlBody& body) const {
    const bool is_first_turn = turns_ == 0;
    if (is_first_turn && body.preparation != nullptr)
      SCULL_RETURN_IF_ERROR(RunBody(*body.preparation));
    const Plan& plan = *body.plan;
    auto** table = reinterpret_cast<void**>(outer_.PointerTo(step_.scratch) + body.table_offset);
    for (size_t block = 0; block < body.blocks.size(); ++block) {
      const ControlPlace& place = body.blocks[block];
      if (!is_first_turn && place.row_bytes == 0 && place.odd_bytes == 0) continue;
      // CheckPlan has proved that no step writes to a constant.
      table[block] = place.base == Base::kConstant
                         ? const_cast<std::byte*>(plan.externals[place.index].constant.bytes())
                         : PointerTo(place);
    }
    const CpuLauncher inner(outer_.device_, table, outer_.parallel_);
    for (size_t i = 0; i < plan.steps.size(); ++i) {
      const absl::Status status = inner.Launch(plan.steps[i]);
      if (!status.ok()) return WithContext(status, Text("op '", plan.summary.steps[i].name, "'"));
    }
    return {};
  }

  const CpuLauncher& outer_;
  const PlanStep& step_;
  const Control& control_;
  int64_t turns_ = 0;     // Those that have been taken.
  int64_t position_ = 0;  // Of the present turn.
};

absl::Status CpuLauncher::Launch(const PlanStep& step) const {
  if (step.control != nullptr) {
    ControlRun run(*this, step);
    return step.bound.kernel == &kernels::kLoop ? run.RunLoop() : run.RunBranch();
  }
  const void* inputs[kMaxMapInputs] = {};
  void* outputs[kMaxMapOutputs] = {};
  for (size_t i = 0; i < step.inputs.size(); ++i) inputs[i] = PointerTo(step.inputs[i]);
  for (size_t i = 0; i < step.outputs.size(); ++i) outputs[i] = PointerTo(step.outputs[i]);
  if (step.bound.kernel == &kernels::kCheck) return RunCheck(step.check, inputs);
  return device_.Launch(step.bound, inputs, outputs, {PointerTo(step.scratch), parallel_});
}

}  // namespace scull
