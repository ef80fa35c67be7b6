#include "scull/operators/families.h"

#include "glog/logging.h"
#include "scull/framework/primitives.h"
#include "scull/operators/standard_ops.h"

namespace scull {

void AddOps(Catalogue& catalogue, const std::vector<OpDef>& ops) {
  for (const OpDef& def : ops) CHECK(catalogue.ops.Add(def).ok()) << def.type();
}

const Catalogue& StandardCatalogue() {
  static const Catalogue catalogue = [] {
    Catalogue all{PrimitiveOps()};
    AddOps(all, {AllReduceOp()});
    AddActivations(all);
    AddAttention(all);
    AddOps(all, {AttentionWithCacheOp()});
    AddRotary(all);
    AddConcatenation(all);
    AddControlFlow(all);
    AddConvolutions(all);
    AddCtc(all);
    AddDenseLayers(all);
    AddElementWiseLayers(all);
    AddEmbeddings(all);
    AddFakeQuant(all);
    AddIndexing(all);
    AddInitializers(all);
    AddLosses(all);
    AddMemberLayers(all);
    AddNormalization(all);
    AddNumberLayers(all);
    AddOptimizers(all);
    AddPooling(all);
    AddRandomLayers(all);
    AddRecurrentLayers(all);
    AddReductions(all);
    AddResize(all);
    AddSchedules(all);
    AddSelection(all);
    AddShapeLayers(all);
    AddTensorLayer(all);
    return all;
  }();
  return catalogue;
}

const OpRegistry& StandardOps() { return StandardCatalogue().ops; }

}  // namespace scull
