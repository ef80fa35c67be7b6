#include "scull/operators/catalogue.h"

#include "scull/framework/primitives.h"
#include "scull/framework/primitives/primitive_ops.h"
#include "scull/operators/families.h"
#include "scull/operators/standard_ops.h"

namespace scull {

bool LayerCall::HasInputs(int least, int most) const {
  if (std::ssize(inputs) >= least && (most < 0 || std::ssize(inputs) <= most)) return true;
  const std::string range = most < 0 ? " or more" : most > least ? Text(" to ", most) : "";
  Builder(builder).Fail(
      Text("layer '", name, "' has ", inputs.size(), " inputs, expected ", least, range));
  return false;
}

void AddOps(Catalogue& catalogue, const std::vector<OpDef>& ops) {
  catalogue.ops = WithOps(std::move(catalogue.ops), {ops});
}

const Catalogue& StandardCatalogue() {
  static const Catalogue catalogue = [] {
    Catalogue all{PrimitiveOps()};
    AddOps(all, {AllReduceOp()});
    AddActivations(all);
    AddAttention(all);
    AddConcatenation(all);
    AddControlFlow(all);
    AddConvolutions(all);
    AddDenseLayers(all);
    AddElementWiseLayers(all);
    AddEmbeddings(all);
    AddFakeQuant(all);
    AddIndexing(all);
    AddInitializers(all);
    AddLosses(all);
    AddNormalization(all);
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
