#include "scull/framework/primitives/primitive_ops.h"

#include "glog/logging.h"
#include "scull/framework/primitives.h"

namespace scull {

OpDef Primitive(std::string type) {
  OpDef def(std::move(type));
  def.primitive_ = true;
  return def;
}

const OpRegistry& PrimitiveOps() {
  static const OpRegistry registry = [] {
    OpRegistry all;
    for (const auto& family : {ElementWisePrimitives(), ViewPrimitives(), ReductionPrimitives(),
                               IndexingPrimitives(), SourceAndEffectPrimitives()}) {
      for (const OpDef& def : family) CHECK(all.Add(def).ok()) << def.type();
    }
    return all;
  }();
  return registry;
}

}  // namespace scull
