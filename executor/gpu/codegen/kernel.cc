#include "scull/executor/gpu/codegen/kernel.h"

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "scull/executor/gpu/codegen/dialects.h"
#include "scull/executor/gpu/codegen/text.h"

namespace scull::gpu {

Kernel::Kernel(const Limits& limits, const std::string& name, int64_t items)
    : limits_(limits), name_("scull_" + name), items_(items) {
  Int("items", items);
}

Kernel& Kernel::InWholeGroups(std::optional<int64_t> group) {
  limits_.group = group.value_or(limits_.group);
  in_whole_groups_ = true;
  return Define(Text("#define GROUP ", limits_.group));
}

Kernel& Kernel::InRuns(int64_t run) {
  run_ = run;
  return Define(Text("#define RUN ", run, R"(
#define FOR_RUN _Pragma("unroll") for (int e = 0; e < RUN; ++e)
typedef struct { float of[RUN]; } Floats;)"));
}

int64_t Kernel::RunAlignment(int32_t dtype) const {
  return std::min(kVectorBytes, run_ * SizeOf(dtype));
}

std::string Kernel::RunType(int32_t dtype) {
  std::string name = Text("Run_", Type(dtype));
  Define(Text("typedef struct __attribute__((aligned(", RunAlignment(dtype), "))) { ", Type(dtype),
              " of[RUN]; } ", name, ";"));
  return name;
}

Kernel& Kernel::LoadsRuns(const std::string& name, Operand operand) {
  if (operand.is_narrow) Define(kBFloat16);
  const int32_t stored = operand.Stored();
  const std::string type = RunType(stored);
  const bool is_whole = operand.Alignment() >= RunAlignment(stored);
  const std::string function = Text(is_whole ? "load_whole_" : "load_each_", Type(stored));
  Define(Text("Floats ", function, "(GLOBAL const ", Type(stored), "* from) {\n",
              is_whole ? Text("  const ", type, " run = *(GLOBAL const ", type, "*)from;\n") : "",
              "  Floats values;\n  FOR_RUN values.of[e] = ",
              Cast(SCULL_FLOAT32, stored, is_whole ? "run.of[e]" : "from[e]"),
              ";\n  return values;\n}"));
  return Reads(Text(name, "_in"), operand, stored)
      .Do(Text("#define ", name, "(at) ", function, "(", name, "_in + (at))"));
}

Kernel& Kernel::StoresRuns(const std::string& name, Operand operand) {
  if (operand.is_narrow) Define(kBFloat16);
  const int32_t stored = operand.Stored();
  const std::string type = RunType(stored);
  const bool is_whole = operand.Alignment() >= RunAlignment(stored);
  const std::string function = Text(is_whole ? "store_whole_" : "store_each_", Type(stored));
  Define(Text("void ", function, "(GLOBAL ", Type(stored), "* to, Floats values) {\n  ", type,
              " run;\n  FOR_RUN run.of[e] = ", Cast(stored, SCULL_FLOAT32, "values.of[e]"), ";\n  ",
              is_whole ? Text("*(GLOBAL ", type, "*)to = run") : "FOR_RUN to[e] = run.of[e]",
              ";\n}"));
  return Writes(Text(name, "_out"), operand, stored)
      .Do(Text("#define store_", name, "(at, values) ", function, "(", name,
               "_out + (at), values)"));
}

Kernel& Kernel::Reads(const std::string& name, Operand operand, int32_t dtype) {
  return Pointer(name, operand, Text("const ", Type(dtype)));
}

Kernel& Kernel::Writes(const std::string& name, Operand operand, int32_t dtype) {
  return Pointer(name, operand, Type(dtype));
}

Kernel& Kernel::Loads(const std::string& name, Operand operand, int32_t dtype) {
  if (operand.is_narrow) Define(kBFloat16);
  const std::string value = Cast(dtype, operand.Stored(dtype), Text(name, "_in[at]"));
  return Reads(Text(name, "_in"), operand, operand.Stored(dtype))
      .Do(Text("#define ", name, "(at) ", value));
}

Kernel& Kernel::Stores(const std::string& name, Operand operand, int32_t dtype) {
  if (operand.is_narrow) Define(kBFloat16);
  const std::string stored = Cast(operand.Stored(dtype), dtype, "(value)");
  return Writes(Text(name, "_out"), operand, operand.Stored(dtype))
      .Do(Text("#define store_", name, "(at, value) ", name, "_out[at] = ", stored));
}

Kernel& Kernel::Float(const std::string& name, float value) {
  return Constant(name, SCULL_FLOAT32, std::bit_cast<uint32_t>(value));
}

Kernel& Kernel::Pointer(const std::string& name, Operand operand, const std::string& type) {
  CountParameter(sizeof(int64_t));  // The buffer.
  CountParameter(sizeof(int64_t));  // Its offset.
  operands_.push_back(operand);
  operand_parameters_ += Text("GLOBAL ", type, "* ", name, ", ulong ", name, "_offset, ");
  preamble_ += Text(name, " += ", name, "_offset / sizeof(*", name, ");\n");
  return *this;
}

Kernel& Kernel::Int(const std::string& name, int64_t value) {
  return Constant(name, SCULL_INT32, Narrow(value));
}

Kernel& Kernel::Shape(const std::string& name, int64_t value) {
  if (run_ == 1) return Int(name, value);
  preamble_ += Text("const int ", name, " = ", Narrow(value), ";\n");
  return *this;
}

Kernel& Kernel::Constant(const std::string& name, int32_t dtype, int64_t bits) {
  const std::string parameter = Text("const ", Type(dtype), " ", name);
  if (!declared_.insert(parameter).second) return *this;
  CountParameter(SizeOf(dtype));
  number_parameters_ += Text(numbers_.empty() ? "" : ", ", parameter);
  numbers_.push_back({SizeOf(dtype), bits});
  return *this;
}

void Kernel::CountParameter(int64_t bytes) {
  constexpr int64_t kSpareBytes = 16;  // A driver may align the arguments differently.
  parameter_bytes_ = RoundUp(parameter_bytes_, bytes) + bytes;
  if (parameter_bytes_ + kSpareBytes > limits_.parameter_bytes)
    throw Declined("its kernel would have more arguments than the device allows");
}

Kernel& Kernel::Offsets(const std::string& position, const Ints& dims,
                        const std::vector<Offset>& offsets) {
  Walk walk{dims};
  for (const Offset& offset : offsets) walk.strides.push_back(offset.strides);
  walk = Merged(walk);
  const size_t rank = walk.dims.size();
  std::string declarations;
  bool needs_coordinates = false;
  for (size_t i = 0; i < offsets.size(); ++i) {
    const auto& [name, unmerged, is_long] = offsets[i];
    const Ints& strides = walk.strides[i];
    std::string sum = "0";
    if (strides == DenseStrides(walk.dims)) {
      sum = position;
    } else if (strides != Ints(rank)) {
      needs_coordinates = true;
      int64_t reach = 0;
      for (size_t axis = 0; axis < rank; ++axis) {
        const std::string stride = Text(name, "_stride", axis);
        Constant(stride, is_long ? SCULL_UINT64 : SCULL_INT32, strides[axis]);
        if (!is_long) reach = Narrow(reach + Count({std::abs(strides[axis]), walk.dims[axis] - 1}));
        sum += Text(" + (int)point", axis, " * ", stride);
      }
    }
    declarations += Text("const ", is_long ? "ulong " : "int ", name, " = ", sum, ";\n");
  }
  if (needs_coordinates) {
    Do(Text("uint point0 = ", position, ";"));
    for (size_t axis = rank - 1; axis > 0; --axis) {
      Constant(Text("size", axis), SCULL_UINT32, walk.dims[axis]);
      Do(Text("const uint point", axis, " = point0 % size", axis, "; point0 /= size", axis, ";"));
    }
  }
  return Do(declarations);
}

Kernel& Kernel::Element(int32_t dtype) {
  return Define(Text("typedef ", Type(dtype), " T;\n", "T sum(T a, T b) { return ",
                     Compute(SCULL_ADD, dtype, "a", "b"), "; }\n", "T product(T a, T b) { return ",
                     Compute(SCULL_MUL, dtype, "a", "b"), "; }"));
}

Kernel& Kernel::Define(const std::string& code) {
  if (definitions_.find(code) == std::string::npos) definitions_ += code + "\n";
  return *this;
}

Kernel& Kernel::Do(const std::string& code) {
  body_ += code + "\n";
  return *this;
}

const char* Kernel::Type(int32_t dtype) const {
  if (dtype == SCULL_FLOAT64 && !limits_.float64) throw Declined("the device has no float64");
  return TypeName(dtype);
}

std::string Kernel::Source() const {
  return Text(PreludeOf(limits_.dialect), definitions_, "KERNEL void ", name_, "(",
              operand_parameters_, number_parameters_, ") {\nconst int i = GLOBAL_ID;\n",
              in_whole_groups_ ? "" : "if (i >= items) return;\n", preamble_, body_, "}\n");
}

}  // namespace scull::gpu
