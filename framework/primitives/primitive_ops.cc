#include "scull/framework/primitives/primitive_ops.h"

#include "glog/logging.h"
#include "scull/framework/primitives.h"

namespace scull {

OpDef Primitive(std::string type) {
  OpDef def(std::move(type));
  def.primitive_ = true;
  return def;
}

OpRegistry WithOps(OpRegistry base, const std::vector<std::vector<OpDef>>& families) {
  for (const std::vector<OpDef>& family : families) {
    for (const OpDef& def : family) {
      const absl::Status status = base.Add(def);
      CHECK(status.ok()) << status;
    }
  }
  return base;
}

const OpRegistry& PrimitiveOps() {
  static const OpRegistry registry =
      WithOps({}, {ElementWisePrimitives(), ViewPrimitives(), ReductionPrimitives(),
                   IndexingPrimitives(), SourceAndEffectPrimitives()});
  return registry;
}

}  // namespace scull
