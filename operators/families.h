// Each family of operators has one function that adds its ops and its entries to a catalogue.
// StandardCatalogue() calls them all, so a new family is declared here and called in families.cc.
#pragma once

#include <vector>

#include "scull/operators/catalogue.h"

namespace scull {

// Adds ops to the catalogue's registry. They are Scull's own, so a refusal is a bug and aborts.
void AddOps(Catalogue& catalogue, const std::vector<OpDef>& ops);

// The ops that a family keeps in a file apart from its layers.
std::vector<OpDef> AttentionOps();
OpDef AttentionWithCacheOp();
std::vector<OpDef> ConvolutionOps();
OpDef ScanOp();
OpDef WhileOp();
OpDef AllReduceOp();
std::vector<OpDef> GatedOps();
std::vector<OpDef> LossOps();
OpDef LinearCrossEntropyOp();
std::vector<OpDef> NormalizationOps();
std::vector<OpDef> PoolingOps();
std::vector<OpDef> QuantizationOps();
std::vector<OpDef> RecurrentOps();

void AddActivations(Catalogue& catalogue);
void AddAttention(Catalogue& catalogue);
void AddConcatenation(Catalogue& catalogue);
void AddControlFlow(Catalogue& catalogue);
void AddConvolutions(Catalogue& catalogue);
void AddCtc(Catalogue& catalogue);
void AddDenseLayers(Catalogue& catalogue);
void AddElementWiseLayers(Catalogue& catalogue);
void AddEmbeddings(Catalogue& catalogue);
void AddFakeQuant(Catalogue& catalogue);
void AddIndexing(Catalogue& catalogue);
void AddInitializers(Catalogue& catalogue);
void AddLosses(Catalogue& catalogue);
void AddMemberLayers(Catalogue& catalogue);
void AddNormalization(Catalogue& catalogue);
void AddNumberLayers(Catalogue& catalogue);
void AddOptimizers(Catalogue& catalogue);
void AddPooling(Catalogue& catalogue);
void AddRandomLayers(Catalogue& catalogue);
void AddRecurrentLayers(Catalogue& catalogue);
void AddReductions(Catalogue& catalogue);
void AddResize(Catalogue& catalogue);
void AddRotary(Catalogue& catalogue);
void AddSchedules(Catalogue& catalogue);
void AddSelection(Catalogue& catalogue);
void AddShapeLayers(Catalogue& catalogue);
void AddTensorLayer(Catalogue& catalogue);

}  // namespace scull
