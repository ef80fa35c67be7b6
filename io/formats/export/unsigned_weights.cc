#include "scull/io/formats/export/unsigned_weights.h"

#include <algorithm>
#include <set>
#include <string>

namespace scull::exporting {
namespace {

constexpr int kShift = 128;

absl::StatusOr<Tensor> Shifted(const Tensor& levels) {
  SCULL_ASSIGN_OR_RETURN(Tensor shifted, Tensor::Allocate(DType::kUInt8, levels.dims()));
  std::ranges::transform(levels.data<int8_t>(), shifted.mutable_data<uint8_t>().begin(),
                         [](int8_t level) { return static_cast<uint8_t>(level + kShift); });
  return shifted;
}

// The int8 states and constants that nothing reads but dequantize ops.
std::set<std::string> SignedWeights(const ProgramDesc& program) {
  std::set<std::string> names;
  for (const VarDesc& var : program.block.vars) {
    if (var.kind == VarKind::kState && var.type.dtype == DType::kInt8) names.insert(var.name);
  }
  for (const OpDesc& op : program.block.ops) {
    if (op.type == "constant" && op.attrs.TensorOf("value").dtype() == DType::kInt8)
      names.insert(op.outputs[0]);
    if (op.type == "dequantize") continue;
    for (const std::string& input : op.inputs) names.erase(input);
  }
  for (const Signature& signature : program.signatures) {
    for (const auto& [output, var] : signature.outputs) names.erase(var);
  }
  return names;
}

}  // namespace

absl::Status MakeWeightsUnsigned(ProgramDesc& program, TensorMap& weights) {
  const std::set<std::string> names = SignedWeights(program);
  for (VarDesc& var : program.block.vars) {
    if (!names.contains(var.name)) continue;
    var.type.dtype = DType::kUInt8;
    if (var.kind != VarKind::kState) continue;
    SCULL_ASSIGN_OR_RETURN(weights.at(var.name), Shifted(weights.at(var.name)));
  }
  for (OpDesc& op : program.block.ops) {
    if (op.type == "dequantize" && names.contains(op.inputs[0])) {
      op.attrs.Set("zero_point", op.attrs.Int("zero_point") + kShift);
    } else if (op.type == "constant" && names.contains(op.outputs[0])) {
      SCULL_ASSIGN_OR_RETURN(const Tensor shifted, Shifted(op.attrs.TensorOf("value")));
      op.attrs.Set("value", shifted);
    }
  }
  return {};
}

}  // namespace scull::exporting
