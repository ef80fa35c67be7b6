// A Pointwise writes a kernel that does the same at every point of a walk, whose operands may have
// any strides and element types. Each item takes a run of points along the last axis, and moves it
// whole wherever an operand's elements are adjacent and aligned.
#pragma once

#include <string>

#include "scull/executor/gpu/codegen/plan.h"

namespace scull::gpu {

// `operand` is always a position in the walk's strides. `dtype` is the type in memory.
class Pointwise {
 public:
  Pointwise(Plan& plan, const std::string& name, const Walk& walk);

  Kernel& kernel() { return *kernel_; }

  // These give expressions for the current point: the operand's element, and its ulong offset.
  // Call only one of them, once, for each operand.
  std::string Read(int operand, Operand start, int32_t dtype);
  std::string OffsetOf(int operand);
  // These add to the code for each point. An item stores nothing until all its loads are done.
  void Do(const std::string& code) { at_each_point_ += code + "\n"; }
  void Write(int operand, Operand start, int32_t dtype, const std::string& value);

  // Completes the kernel.
  void Finish();

 private:
  // Declares where the operand's run starts, and gives the expression for the current point's
  // offset.
  std::string Locate(int operand, bool is_long = false);
  bool MovesWhole(int operand, Operand start, int32_t dtype) const;

  Walk walk_;  // Merged, with at least one axis.
  int64_t run_;
  Kernel* kernel_;
  std::vector<Kernel::Offset> offsets_;
  std::string loads_, at_each_point_, stores_;
};

}  // namespace scull::gpu
