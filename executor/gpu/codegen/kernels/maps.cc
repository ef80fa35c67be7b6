// This file plans element-wise work. A map becomes one kernel with a line of source for each
// instruction.
#include "scull/executor/gpu/codegen/pointwise.h"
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
  Walk walk{DimsOf(map.extent)};
  for (int i = 0; i < map.input_count; ++i)
    walk.strides.push_back(StridesOver(map.extent, map.strides[i]));
  walk.strides.insert(walk.strides.end(), map.output_count, DenseStrides(walk.dims));
  Pointwise points(plan, "map", walk);
  Kernel& kernel = points.kernel();

  std::vector<std::string> inputs(map.input_count);  // The expression for each, once it is used.
  for (int i = 0; i < map.instruction_count; ++i) {
    const ScullInstruction& instruction = map.instructions[i];
    const int32_t dtype = instruction.dtype, input = instruction.operands[0];
    std::string value;
    switch (instruction.kind) {
      case SCULL_LOAD:
        if (inputs[input].empty()) inputs[input] = points.Read(input, plan.Input(input), dtype);
        value = inputs[input];
        break;
      case SCULL_INDEX:
        if (inputs[input].empty()) inputs[input] = points.OffsetOf(input);
        kernel.Constant(Text("first", i), SCULL_UINT64, instruction.bits);
        value = Text("as_long(first", i, " + ", inputs[input], ")");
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
    points.Do(Text("const ", kernel.Type(dtype), " ", Value(i), " = ", value, ";"));
  }
  for (int i = 0; i < map.output_count; ++i) {
    points.Write(map.input_count + i, plan.Output(i), map.instructions[map.outputs[i]].dtype,
                 Value(map.outputs[i]));
  }
  points.Finish();
}

// It follows the order of the result's memory, since scattered writes cost more than scattered
// reads.
void AddCopy(Plan& plan, int32_t dtype, const Ints& dims, const Strided& from, const Strided& to) {
  std::vector<size_t> axes(dims.size());
  std::iota(axes.begin(), axes.end(), 0);
  std::ranges::stable_sort(axes, std::greater(), [&](size_t axis) { return to.strides[axis]; });
  Walk walk{{}, {{}, {}}};
  for (const size_t axis : axes) {
    walk.dims.push_back(dims[axis]);
    walk.strides[0].push_back(from.strides[axis]);
    walk.strides[1].push_back(to.strides[axis]);
  }
  const int32_t read = from.start.Stored(dtype), written = to.start.Stored(dtype);
  Pointwise points(plan, "copy", walk);
  if (read != written) points.kernel().Define(kBFloat16);
  points.Write(1, to.start, written, Cast(written, read, points.Read(0, from.start, read)));
  points.Finish();
}

void AddCopy(Plan& plan, int32_t dtype, const Ints& dims, const Strided& from, Operand to) {
  AddCopy(plan, dtype, dims, from, {to, DenseStrides(dims)});
}

void AddZeros(Plan& plan, int32_t dtype, int64_t count, Operand to) {
  Pointwise points(plan, "zeros", {{count}, {{1}}});
  points.Write(0, to, BitsOf(dtype), "0");
  points.Finish();
}

void AddInto(Plan& plan, int64_t count, Operand terms, Operand to) {
  plan.Add("add_into", count).Reads("terms", terms).Writes("y", to).Do("y[i] += terms[i];");
}

}  // namespace scull::gpu
