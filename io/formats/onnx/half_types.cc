#include "scull/io/formats/onnx/half_types.h"

#include <set>

#include "scull/io/formats/onnx/onnx.pb.h"
#include "scull/io/formats/onnx/wire.h"

namespace scull {

void HalfTypes::Declare(const std::string& value, int64_t type) {
  if (onnx::IsHalf(type)) types_[value] = type;
}

void HalfTypes::Follow(const onnx::Node& stored, NetNode& node) {
  const int64_t type = TypeOfResult(stored, node);
  if (node.type == "CastLike" && type != 0) node.attrs["to"] = type;
  for (const std::string& output : node.outputs) Declare(output, type);
}

int64_t HalfTypes::TypeOfInput(const NetNode& node, size_t index) const {
  return index < node.inputs.size() ? ValueOr(types_, node.inputs[index]) : 0;
}

// Integers and bools that come from a 16-bit value are marked too. That does no harm, because they
// become floats again only through the ops that are named here.
int64_t HalfTypes::TypeOfResult(const onnx::Node& stored, const NetNode& node) const {
  for (const onnx::Attribute& attribute : stored.attribute()) {
    if (attribute.name() == "to" || attribute.name() == "dtype") return attribute.i();
    if (attribute.has_t()) return attribute.t().data_type();
  }
  if (node.type == "CastLike" || node.type == "Where" || node.type == "DequantizeLinear")
    return TypeOfInput(node, 1);
  static const std::set<std::string> unrelated = {"ConstantOfShape", "If", "Loop", "OneHot",
                                                  "Scan"};
  return unrelated.contains(node.type) ? 0 : TypeOfInput(node, 0);
}

}  // namespace scull
