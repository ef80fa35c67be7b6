#include "scull/framework/types/attrs.h"

#include "scull/framework/program.h"

namespace scull {

Attr::Attr(Block value) : value_(std::make_shared<const Block>(std::move(value))) {}

absl::StatusOr<Attr> Attr::ConvertTo(AttrKind kind) const {
  if (kind == this->kind()) return *this;
  if (kind == AttrKind::kFloat && this->kind() == AttrKind::kInt) {
    return Attr(static_cast<double>(as<int64_t>()));
  }
  if (kind == AttrKind::kShape && this->kind() == AttrKind::kInts) return Attr(ToShape(as<Ints>()));
  constexpr const char* kNames[] = {"an integer", "a number", "a string", "a list of integers",
                                    "a shape",    "a tensor", "a block"};
  return InvalidArgument("expected ", kNames[static_cast<int>(kind)], ", got ", *this);
}

std::string ToString(const Attr& attr) {
  switch (attr.kind()) {
    case AttrKind::kInt:
      return Text(attr.as<int64_t>());
    case AttrKind::kFloat:
      return Text(attr.as<double>());
    case AttrKind::kString:
      return Text('"', attr.as<std::string>(), '"');
    case AttrKind::kInts:
      return Text(attr.as<Ints>());
    case AttrKind::kShape:
      return Text(attr.as<Shape>());
    case AttrKind::kBlock:
      return Text("a block of ", attr.as<BlockPointer>()->ops.size(), " ops");
    case AttrKind::kTensor:
      break;
  }
  const auto& tensor = attr.as<Tensor>();
  if (tensor.size() != 1) return Text(tensor);
  return VisitDType(tensor.dtype(),
                    [&]<typename T>(T) { return Text(tensor, " ", tensor.data<T>()[0]); });
}

Attrs Attrs::With(const std::string& name, Attr value) const {
  Attrs result = *this;
  result.Set(name, std::move(value));
  return result;
}

Attrs Attrs::Without(const std::string& name) const {
  Attrs result = *this;
  result.values_.erase(name);
  return result;
}

const Block& Attrs::BlockOf(const std::string& name) const {
  static const Block empty;
  const auto& block = Get(name).as<BlockPointer>();
  return block == nullptr ? empty : *block;
}

const Attr& Attrs::Get(const std::string& name) const {
  static const Attr missing;
  const auto found = values_.find(name);
  return found == values_.end() ? missing : found->second;
}

Attrs Substitute(const Attrs& attrs, const SymbolValues& values) {
  Attrs result = attrs;
  for (const auto& [name, attr] : attrs.values()) {
    if (attr.kind() == AttrKind::kShape) result.Set(name, Substitute(attr.as<Shape>(), values));
    if (attr.kind() == AttrKind::kBlock) result.Set(name, Substitute(attrs.BlockOf(name), values));
  }
  return result;
}

std::set<std::string> SymbolsOf(const Attrs& attrs) {
  std::set<std::string> symbols;
  for (const auto& [name, attr] : attrs.values()) {
    for (const Dim& dim : attr.as<Shape>()) symbols.merge(dim.Symbols());
    for (const OpDesc& op : attrs.BlockOf(name).ops) symbols.merge(SymbolsOf(op.attrs));
  }
  return symbols;
}

}  // namespace scull
