// Defines the steps that no device computes. PlanRun carries them out itself.
#include "scull/executor/kernel_defs/layouts.h"

namespace scull::kernels {
namespace {

Cost OnlyTraffic(const KernelSpec&, const Traffic& traffic) { return {0, traffic.bytes()}; }

// The op passes its first input on. No kernel can leave its operands' bounds, so the readers of
// that value need not wait for the check.
Written WriteCheck(const OpUse& op, KernelCall, Views in, StepWriter& out) {
  Views operands;
  for (size_t i = 1; i < in.size(); ++i) operands.push_back(out.RowMajorOf(in[i]));
  out.Check(op.attrs.String("message"), operands);
  return Views{in[0]};
}

Written WriteAllReduce(const OpUse& op, KernelCall send, Views in, StepWriter& out) {
  return EmitOne(op, {&kReceive}, EmitOne(op, send, {out.RowMajorOf(in[0])}, out), out);
}

}  // namespace

// the CPU's buffer -> the chip's
constexpr KernelDef kUpload = {.name = "upload", .cost = OnlyTraffic};

// the chip's buffer -> the CPU's
constexpr KernelDef kDownload = {.name = "download", .cost = OnlyTraffic};

// condition, shown values -> nothing
constexpr KernelDef kCheck = {.name = "check", .write = WriteCheck};

// x -> memory in which its sum over the ranks will be
constexpr KernelDef kSend = {.name = "send",
                             .ops = {"all_reduce"},
                             .write = WriteAllReduce,
                             .cost = OnlyTraffic,
                             .works_in_place = true,
                             .is_collective = true};

// that memory -> the sum
constexpr KernelDef kReceive = {
    .name = "receive", .cost = OnlyTraffic, .works_in_place = true, .is_collective = true};

// It has no operands. It refuses the run on every rank if it has failed on any.
constexpr KernelDef kAgree = {.name = "agree", .is_collective = true};

// These two have any number of operands, which Step::control describes.
constexpr KernelDef kLoop = {.name = "loop"};
constexpr KernelDef kBranch = {.name = "branch"};

}  // namespace scull::kernels
