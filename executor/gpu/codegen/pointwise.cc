#include "scull/executor/gpu/codegen/pointwise.h"

#include <cstdlib>

#include "scull/executor/gpu/codegen/text.h"

namespace scull::gpu {

Pointwise::Pointwise(Plan& plan, const std::string& name, const Walk& walk) : walk_(Merged(walk)) {
  if (walk_.dims.empty()) walk_ = {{1}, std::vector<Ints>(walk.strides.size(), {1})};
  const int64_t points = Count(walk_.dims), width = walk_.dims.back();
  run_ = plan.RunFor(points / width, width);
  kernel_ = &plan.Add(name, points / run_).InRuns(run_);
}

std::string Pointwise::Locate(int operand, bool is_long) {
  const std::string first = Text("at", operand), step = Text("step", operand);
  Ints strides = walk_.strides[operand];
  const int64_t along_run = strides.back();
  int64_t reach = 0;
  for (size_t axis = 0; !is_long && axis < strides.size(); ++axis)
    reach = Narrow(reach + Count({std::abs(strides[axis]), walk_.dims[axis] - 1}));
  // Offsets are worked out in runs, so that those of a dense operand need no division.
  const bool counts_runs = strides == DenseStrides(walk_.dims);
  Ints runs = walk_.dims;
  runs.back() /= run_;
  strides.back() = runs.back() > 1 ? along_run * run_ : 0;
  offsets_.push_back({first, counts_runs ? DenseStrides(runs) : strides, is_long});
  if (counts_runs) return Text(first, " * RUN + e");
  if (along_run == 0 || run_ == 1) return Text(first);
  if (along_run == 1) return Text(first, " + e");
  kernel_->Constant(step, is_long ? SCULL_UINT64 : SCULL_INT32, along_run);
  return Text(first, " + e * ", step);
}

bool Pointwise::MovesWhole(int operand, Operand start, int32_t dtype) const {
  const Ints& strides = walk_.strides[operand];
  return run_ > 1 && strides.back() == 1 &&
         start.Alignment(dtype) >= kernel_->RunAlignment(dtype) &&
         std::all_of(strides.begin(), strides.end() - 1,
                     [this](int64_t stride) { return stride % run_ == 0; });
}

std::string Pointwise::Read(int operand, Operand start, int32_t dtype) {
  const std::string array = Text("x", operand), run = Text("run", operand);
  kernel_->Reads(array, start, dtype);
  std::string element = Text(array, "[", Locate(operand), "]");
  if (!MovesWhole(operand, start, dtype)) return element;
  const std::string type = kernel_->RunType(dtype);
  loads_ += Text("const ", type, " ", run, " = *(GLOBAL const ", type, "*)&", element, ";\n");
  return Text(run, ".of[e]");
}

std::string Pointwise::OffsetOf(int operand) { return Locate(operand, true); }

void Pointwise::Write(int operand, Operand start, int32_t dtype, const std::string& value) {
  const std::string array = Text("y", operand), run = Text("run", operand);
  const std::string type = kernel_->Writes(array, start, dtype).RunType(dtype);
  const std::string element = Text(array, "[", Locate(operand), "]");
  loads_ += Text(type, " ", run, ";\n");
  Do(Text(run, ".of[e] = ", value, ";"));
  stores_ += MovesWhole(operand, start, dtype)
                 ? Text("*(GLOBAL ", type, "*)&", element, " = ", run, ";\n")
                 : Text("FOR_RUN ", element, " = ", run, ".of[e];\n");
}

// Outside the loops, `e` stands for the run's first point.
void Pointwise::Finish() {
  Ints runs = walk_.dims;
  runs.back() /= run_;
  kernel_->Offsets("i", runs, offsets_)
      .Do(Text("const int e = 0;\n", loads_, "FOR_RUN {\n", at_each_point_, "}\n", stores_));
}

}  // namespace scull::gpu
