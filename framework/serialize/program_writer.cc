// Writes a program as binary or text protobuf.
#include "google/protobuf/text_format.h"
#include "scull/framework/program.h"
#include "scull/framework/program.pb.h"

namespace scull {
namespace {

void WriteTensor(const Tensor& tensor, proto::TensorDesc& out) {
  constexpr int64_t kMostReadableElements = 16;
  out.set_dtype(DTypeName(tensor.dtype()));
  for (const int64_t dim : tensor.dims()) out.add_dims(dim);
  if (tensor.size() > kMostReadableElements || tensor.dtype() == DType::kUInt64) {
    out.mutable_raw()->assign(reinterpret_cast<const char*>(tensor.bytes()), tensor.byte_size());
    return;
  }
  VisitDType(tensor.dtype(), [&]<typename T>(T) {
    for (const T value : tensor.data<T>()) {
      if constexpr (std::is_floating_point_v<Widened<T>>) {
        out.add_floats(value);
      } else {
        out.add_ints(static_cast<int64_t>(value));
      }
    }
  });
}

int WriteBlock(const Block& block, proto::ProgramDesc& program);

void WriteAttr(const Attr& attr, proto::AttrDesc& out, proto::ProgramDesc& program) {
  switch (attr.kind()) {
    case AttrKind::kBlock:
      return out.set_block(WriteBlock(*attr.as<BlockPointer>(), program));
    case AttrKind::kInt:
      return out.set_int_(attr.as<int64_t>());
    case AttrKind::kFloat:
      return out.set_float_(attr.as<double>());
    case AttrKind::kString:
      return out.set_string(attr.as<std::string>());
    case AttrKind::kTensor:
      return WriteTensor(attr.as<Tensor>(), *out.mutable_tensor());
    case AttrKind::kInts:
      for (const int64_t value : attr.as<Ints>()) out.add_ints(value);
      return;
    case AttrKind::kShape:
      for (const Dim& dim : attr.as<Shape>()) out.add_shape(ToString(dim));
      return;
  }
}

// Defaults are left out, which keeps the text form short.
void WriteVar(const VarDesc& var, proto::VarDesc& out) {
  out.set_name(var.name);
  if (var.kind != VarKind::kValue) out.set_kind(static_cast<proto::VarDesc::Kind>(var.kind));
  out.set_dtype(DTypeName(var.type.dtype));
  for (const Dim& dim : var.type.shape) out.add_shape(ToString(dim));
  if (var.trainable) out.set_trainable(true);
  if (!var.average.empty()) out.set_average(var.average);
}

void WriteOp(const OpDesc& op, proto::OpDesc& out, proto::ProgramDesc& program) {
  out.set_type(op.type);
  out.set_name(op.name);
  if (!op.scope.empty()) out.set_scope(op.scope);
  for (const std::string& name : op.inputs) out.add_inputs(name);
  for (const std::string& name : op.outputs) out.add_outputs(name);
  for (const auto& [name, value] : op.attrs.values()) {
    proto::AttrDesc& attr = *out.add_attrs();
    attr.set_name(name);
    WriteAttr(value, attr, program);
  }
  if (op.role != Role::kForward) out.set_role(static_cast<proto::OpDesc::Role>(op.role));
  if (op.train_only) out.set_train_only(true);
}

// Returns the block's number.
int WriteBlock(const Block& block, proto::ProgramDesc& program) {
  const int number = program.blocks_size();
  proto::BlockDesc& out = *program.add_blocks();
  for (const VarDesc& var : block.vars) WriteVar(var, *out.add_vars());
  for (const OpDesc& op : block.ops) WriteOp(op, *out.add_ops(), program);
  for (const std::string& name : block.outputs) out.add_outputs(name);
  return number;
}

proto::ProgramDesc ToProto(const ProgramDesc& desc) {
  proto::ProgramDesc out;
  out.set_version(kProgramFormatVersion);
  WriteBlock(desc.block, out);
  if (!desc.loss.empty()) out.set_loss(desc.loss);
  for (const GradientDesc& pair : desc.gradients) {
    proto::GradientDesc& gradient = *out.add_gradients();
    gradient.set_parameter(pair.parameter);
    gradient.set_gradient(pair.gradient);
  }
  for (const Signature& signature : desc.signatures) {
    proto::SignatureDesc& stored = *out.add_signatures();
    stored.set_name(signature.name);
    for (const auto& [name, var] : signature.outputs) {
      proto::SignatureDesc::Output& output = *stored.add_outputs();
      output.set_name(name);
      output.set_var(var);
    }
  }
  for (const auto& [key, value] : desc.metadata) {
    proto::MetadataEntry& entry = *out.add_metadata();
    entry.set_key(key);
    entry.set_value(value);
  }
  return out;
}

}  // namespace

std::string SerializeProgram(const Program& program, ProgramFormat format) {
  const proto::ProgramDesc stored = ToProto(program.desc());
  if (format == ProgramFormat::kBinary) return stored.SerializeAsString();
  google::protobuf::TextFormat::Printer printer;
  printer.SetUseShortRepeatedPrimitives(true);
  std::string text;
  static_cast<void>(printer.PrintToString(stored, &text));  // Only a stream can fail.
  return text;
}

}  // namespace scull
