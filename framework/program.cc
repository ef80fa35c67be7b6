#include "scull/framework/program.h"

#include <xxhash.h>

#include <unordered_map>

namespace scull {

// A constant of more bytes than this enters the fingerprint as a hash of its own.
constexpr size_t kLargestSerialized = 1 << 16;

struct Program::Data {
  ProgramDesc desc;
  OpRegistry registry;
  std::unordered_map<std::string, size_t> var_index;
  uint64_t fingerprint = 0;
};

Program::Program() : data_(std::make_shared<Data>()) {}

Program::Program(ProgramDesc desc, const OpRegistry& registry) {
  const auto data = std::make_shared<Data>(Data{std::move(desc), registry});
  data_ = data;
  for (size_t i = 0; i < vars().size(); ++i) data->var_index[vars()[i].name] = i;
  // Large constants, such as imported weights, are hashed where they lie instead of being copied.
  std::vector<std::pair<Attrs*, Tensor>> large;
  for (OpDesc& op : data->desc.block.ops) {
    const Tensor value = op.attrs.TensorOf("value");
    if (op.type != "constant" || value.byte_size() <= kLargestSerialized) continue;
    large.emplace_back(&op.attrs, value);
    op.attrs.Set("value", Text(value, XXH3_64bits(value.bytes(), value.byte_size())));
    value.Evict();
  }
  const std::string bytes = SerializeProgram(*this, ProgramFormat::kBinary);
  for (const auto& [attrs, value] : large) attrs->Set("value", value);
  data->fingerprint = XXH3_64bits(bytes.data(), bytes.size());
}

const ProgramDesc& Program::desc() const { return data_->desc; }
const OpRegistry& Program::registry() const { return data_->registry; }
uint64_t Program::fingerprint() const { return data_->fingerprint; }

const VarDesc* Program::FindVar(const std::string& name) const {
  const auto found = data_->var_index.find(name);
  return found == data_->var_index.end() ? nullptr : &vars()[found->second];
}

Block Substitute(Block block, const SymbolValues& values) {
  std::erase_if(block.vars, [](const VarDesc& var) { return var.kind == VarKind::kValue; });
  for (VarDesc& var : block.vars) var.type.shape = Substitute(var.type.shape, values);
  for (OpDesc& op : block.ops) op.attrs = Substitute(op.attrs, values);
  return block;
}

std::vector<VarDesc> Program::VarsOfKind(VarKind kind) const {
  std::vector<VarDesc> result;
  for (const VarDesc& var : vars()) {
    if (var.kind == kind) result.push_back(var);
  }
  return result;
}

}  // namespace scull
