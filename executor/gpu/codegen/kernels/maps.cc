// This file plans element-wise work. A map becomes one kernel with an item for each point and a
// line of source for each instruction.
#include "scull/executor/gpu/codegen/plan.h"
#include "scull/executor/gpu/codegen/text.h"

namespace scull::gpu {
namespace {

std::string Value(int32_t instruction) { return Text("v", instruction); }

std::string Computed(Kernel& kernel, const ScullMap& map, const ScullInstruction& instruction) {
  const auto [a, b, c] = instruction.operands;
  const int32_t op = instruction.op, dtype = map.instructions[a].dtype;
  if (dtype == SCULL_BFLOAT16 || instruction.dtype == SCULL_BFLOAT16) kernel.Define(kBFloat16);
  if (op == SCULL_CAST) return Cast(instruction.dtype, dtype, Value(a));
  if (op == SCULL_HASH || op == SCULL_UNIFORM) kernel.Define(kThreefry);
  return Compute(op, dtype, Value(a), Value(b), Value(c));
}

}  // namespace

void AddMap(Plan& plan, const ScullMap& map) {
  Kernel& kernel = plan.Add(Count(DimsOf(map.extent)));
  std::vector<Kernel::Offset> offsets;
  for (int i = 0; i < map.input_count; ++i)
    offsets.push_back({Text("at", i), StridesOver(map.extent, map.strides[i])});
  std::vector<bool> is_declared(map.input_count);

  std::string code;
  for (int i = 0; i < map.instruction_count; ++i) {
    const ScullInstruction& instruction = map.instructions[i];
    const int32_t dtype = instruction.dtype, input = instruction.operands[0];
    std::string value;
    switch (instruction.kind) {
      case SCULL_LOAD:
        if (!is_declared[input]) kernel.Reads(Text("x", input), plan.Input(input), dtype);
        is_declared[input] = true;
        value = Text("x", input, "[at", input, "]");
        break;
      case SCULL_INDEX:
        offsets[input].is_long = true;
        kernel.Constant(Text("first", i), SCULL_UINT64, instruction.bits);
        value = Text("as_long(first", i, " + at", input, ")");
        break;
      case SCULL_CONSTANT:
        kernel.Constant(Value(i), dtype, instruction.bits);
        continue;
      case SCULL_COMPUTE:
        value = Computed(kernel, map, instruction);
        break;
      default:
        throw Declined("the kind of instruction is unknown");
    }
    code += Text("const ", kernel.Type(dtype), " ", Value(i), " = ", value, ";\n");
  }
  for (int i = 0; i < map.output_count; ++i) {
    kernel.Writes(Text("y", i), plan.Output(i), map.instructions[map.outputs[i]].dtype);
    code += Text("y", i, "[i] = ", Value(map.outputs[i]), ";\n");
  }
  kernel.Offsets("i", DimsOf(map.extent), offsets).Do(code);
}

void AddCopy(Plan& plan, int32_t dtype, const Ints& dims, const Strided& from, const Strided& to) {
  plan.Add(Count(dims))
      .Loads("x", from.start, dtype)
      .Stores("y", to.start, dtype)
      .Offsets("i", dims, {{"from", from.strides}, {"to", to.strides}})
      .Do("store_y(to, x(from));");
}

void AddCopy(Plan& plan, int32_t dtype, const Ints& dims, const Strided& from, Operand to) {
  AddCopy(plan, dtype, dims, from, {to, DenseStrides(dims)});
}

void AddZeros(Plan& plan, int32_t dtype, int64_t count, Operand to) {
  plan.Add(count).Writes("y", to, BitsOf(dtype)).Do("y[i] = 0;");
}

void AddInto(Plan& plan, int64_t count, Operand terms, Operand to) {
  plan.Add(count).Reads("terms", terms).Writes("y", to).Do("y[i] += terms[i];");
}

}  // namespace scull::gpu
