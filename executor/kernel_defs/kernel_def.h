// A KernelDef is all that the executor knows about one kernel: which ops it runs and in what
// layouts, what it costs, how the CPU calls it, and how a chip is asked for it. The passes read
// these fields, so adding a kernel changes none of them. docs/reference/extending.md has an
// example.
//
// The definitions are constants in this folder's source files, and kernel_list.h names them all. A
// comment above each gives its operands as "inputs -> outputs". An optional operand is left off the
// end, or is a default View; the kernel then gets a null pointer.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string_view>

#include "scull/executor/chip/chip_call.h"
#include "scull/executor/cpu/kernels/support/entry.h"
#include "scull/executor/kernel_defs/cost.h"
#include "scull/executor/kernel_defs/kernel_spec.h"
#include "scull/executor/plan/view.h"
#include "scull/framework/types/attrs.h"

// The value of KernelDef::cpu for a function in cpu/kernels that has a SCULL_KERNEL_ENTRY.
#define SCULL_CPU_KERNEL(Function) {cpu::scull_kernel_##Function, "scull_kernel_" #Function}

namespace scull {

struct KernelDef;

// A kernel, and what it is to compute.
struct KernelCall {
  const KernelDef* kernel;
  KernelSpec spec;
};

// A call made ready for one device.
struct BoundKernel {
  const KernelDef* kernel = nullptr;
  KernelSpec params;  // For the CPU.
  size_t scratch_bytes = 0;
  std::shared_ptr<ScullKernel> on_chip;  // For a chip.
};

// One op of a program, as a KernelDef sees it. All its shapes are known.
struct OpUse {
  struct Operand {
    DType dtype;
    Ints dims;

    int64_t size() const { return ElementCount(dims); }
  };

  const std::string& type;
  const Attrs& attrs;
  std::vector<Operand> inputs, outputs;
};

// What a KernelDef may do to add an op's steps to a plan. FlowWriter implements it.
class StepWriter {
 public:
  virtual ~StepWriter() = default;

  // New memory that holds `dims` densely in `order`.
  virtual View Temporary(DType dtype, const Ints& dims, const AxisOrder& order) = 0;
  virtual View Constant(const Tensor& value) = 0;
  // The same values, dense in `order`. They are copied only if they do not lie so already, and a
  // copy that is needed twice is made once.
  virtual View Dense(const View& view, const AxisOrder& order) = 0;
  View RowMajorOf(const View& view) { return Dense(view, RowMajor(view.dims.size())); }
  // The same values with any strides, but in memory, which those of a View::kIndex are not.
  virtual View InMemory(const View& view) = 0;
  // Adds a map that applies `op` to the operands, broadcast to `dims`, and returns its result.
  virtual View ElementWise(Scalar op, DType dtype, const Ints& dims, Views operands) = 0;
  // Adds a step, unless it would write no element. Each output is the whole of its buffer.
  virtual void Emit(const KernelCall& call, Views inputs, const Views& outputs) = 0;
  // Adds a step that refuses the run where the first operand is false. `message` shows the others
  // as {0}, {1} and so on. All are row-major.
  virtual void Check(const std::string& message, Views operands) = 0;
};

// A set of positions among a kernel's inputs, or among its outputs.
class Positions {
 public:
  constexpr Positions(std::initializer_list<int> positions = {}) {
    for (const int position : positions) bits_ |= 1U << position;
  }
  // A loop or a branch may have more operands than a set can name.
  bool Has(int position) const { return position < 32 && (bits_ >> position & 1) != 0; }
  bool empty() const { return bits_ == 0; }

 private:
  unsigned bits_ = 0;
};

// Where a float32 kernel can use bfloat16, if its `supports` agrees.
struct MixedOperands {
  Mixed& (*in)(KernelSpec& spec) = nullptr;  // The member of its spec that says so.
  Positions inputs, outputs;                 // Those that may be stored as bfloat16.
  // For a kernel that can multiply in bfloat16: the inputs that it would round.
  Positions factors;
};

// Only `name` is needed in every definition.
struct KernelDef {
  const char* name;  // As profiles and listings show it.

  // ---- From an op to steps ----

  // The types of op that it can run, if they are not just the one with the kernel's own name.
  std::array<std::string_view, 3> ops;
  // For a fast kernel: its spec for this op, or nothing if it cannot run it, and the op is then
  // replaced by its decomposition. Kernels that share a type of op must not claim the same op. A
  // primitive has no `claim`, because it must run all of its ops; its `write` makes the spec.
  std::optional<KernelSpec> (*claim)(const OpUse& op) = nullptr;
  // Brings the op's inputs into the layouts that the kernel needs, emits `call`, and returns the
  // op's outputs. layouts.h has the usual ones. A kernel that only a pass introduces has none.
  absl::StatusOr<Views> (*write)(const OpUse& op, KernelCall call, Views in,
                                 StepWriter& out) = nullptr;

  // ---- For the passes ----

  // If null, it costs its traffic, and one operation for each element of its first input.
  Cost (*cost)(const KernelSpec& spec, const Traffic& traffic) = nullptr;
  // Its first output may be the memory of an input of the same size. Any output of a map may be.
  bool works_in_place = false;
  // It is one quick pass, and its gradient keeps its inputs anyway. So its first output is computed
  // again for the backward pass, and not kept.
  bool is_cheap_to_repeat = false;
  // It writes only a part of its output, which must therefore hold a value already.
  bool updates_output = false;
  // Its last output is left out if nothing reads it.
  bool last_output_is_optional = false;
  // It lays out weights for another kernel, so its result is worth keeping however large it is.
  bool packs_weights = false;
  // It talks to the other ranks, so it is never folded, dropped or skipped.
  bool is_collective = false;
  // For a product or convolution, which FuseKernels gives the work around it: the Fusion in its
  // spec, and the innermost size of its result.
  Fusion& (*fusion)(KernelSpec& spec) = nullptr;
  int64_t (*channels)(const KernelSpec& spec) = nullptr;

  // For mixed precision. If empty, all its operands stay float32.
  MixedOperands mixed;

  // ---- On the CPU ----

  // The function, and the name by which a bundle calls it. Empty for a step that the executor runs
  // itself.
  struct {
    cpu::Entry* entry = nullptr;
    const char* symbol = nullptr;
  } cpu;
  // Whether the function can run this spec. If null, it can run any.
  bool (*supports)(const KernelSpec& spec) = nullptr;
  // Turns the spec, once for each plan, into the function's parameters. If null, it takes the spec.
  KernelSpec (*prepare)(const KernelSpec& spec) = nullptr;
  // The bytes of cpu::Workspace::scratch that it needs. If null, none.
  size_t (*scratch)(const KernelSpec& params, int workers) = nullptr;
  // How it would like its second input laid out, if that will be used many times.
  std::optional<PackSpec> (*packing)(const KernelSpec& spec) = nullptr;

  // ---- On a chip ----

  // Its number in scull_chip.h, and the function that fills in the rest of a ScullCall. Empty if no
  // chip can be asked to run it.
  struct {
    int32_t code = -1;
    void (*spell)(const KernelSpec& spec, ChipCall& chip) = nullptr;
  } chip;
  // For a fast kernel: the primitives that do most of the work of its op's decomposition. If a chip
  // declines the kernel but takes these, the op is decomposed so that it can run there. A kernel
  // that has a `claim` and names none lowers to the usual two, kMap and kReduce.
  std::array<const KernelDef*, 3> lowers_to = {};
  // For a primitive that a `lowers_to` names: an ordinary spec, with which to ask a chip whether it
  // takes the primitive at all.
  KernelSpec (*sample)() = nullptr;
};

// The value of MixedOperands::in for a spec with a member named `mixed`.
template <typename Spec>
Mixed& MixedIn(KernelSpec& spec) {
  return spec.Edit<Spec>().mixed;
}

// The value of KernelDef::fusion for a spec with a member of that name.
template <typename Spec>
Fusion& FusionIn(KernelSpec& spec) {
  return spec.Edit<Spec>().fusion;
}

}  // namespace scull
