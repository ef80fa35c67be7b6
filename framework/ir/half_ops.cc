#include "scull/framework/ir/half_ops.h"

#include <algorithm>
#include <string_view>

#include "scull/framework/op_def.h"
#include "scull/framework/primitives.h"

namespace scull {
namespace {

bool OnlyMovesElements(const std::string& type) {
  constexpr std::string_view kMovers[] = {
      "assign",        "assign_rows", "broadcast",     "cast",     "check",
      "concat",        "gather",      "identity",      "reshape",  "slice",
      "sparse_lookup", "split",       "stop_gradient", "transpose"};
  return std::ranges::count(kMovers, type) > 0;
}

bool HasBodies(const OpDesc& op) {
  return std::ranges::any_of(
      op.attrs.values(), [](const auto& attr) { return attr.second.kind() == AttrKind::kBlock; });
}

}  // namespace

bool NeedsWidening(const Graph& graph, const Node& node) {
  const auto is_half = [&](int id) { return IsHalf(graph.values[id].type.dtype); };
  if (std::ranges::none_of(node.inputs, is_half) || OnlyMovesElements(node.op.type) ||
      HasBodies(node.op))
    return false;
  Types widened = graph.TypesOf(node.inputs);
  for (Type& type : widened) {
    if (IsHalf(type.dtype)) type.dtype = DType::kFloat32;
  }
  return node.def->Infer(widened, node.op.attrs).ok();
}

Vars WidenHalves(Vars values) {
  for (Var& value : values) {
    if (IsHalf(value.dtype())) value = Cast(value, DType::kFloat32);
  }
  return values;
}

}  // namespace scull
