// Internal. Each family of operators adds its ops and its catalogue entries in one function.
#pragma once

#include <vector>

#include "scull/operators/catalogue.h"

namespace scull {

// The ops are Scull's own, so a refusal is a bug.
void AddOps(Catalogue& catalogue, const std::vector<OpDef>& ops);

std::vector<OpDef> AttentionOps();
std::vector<OpDef> ConvolutionOps();
OpDef ScanOp();
OpDef AllReduceOp();
std::vector<OpDef> LossOps();
std::vector<OpDef> NormalizationOps();
std::vector<OpDef> PoolingOps();
std::vector<OpDef> QuantizationOps();

void AddActivations(Catalogue& catalogue);
void AddAttention(Catalogue& catalogue);
void AddConcatenation(Catalogue& catalogue);
void AddControlFlow(Catalogue& catalogue);
void AddConvolutions(Catalogue& catalogue);
void AddDenseLayers(Catalogue& catalogue);
void AddElementWiseLayers(Catalogue& catalogue);
void AddEmbeddings(Catalogue& catalogue);
void AddFakeQuant(Catalogue& catalogue);
void AddIndexing(Catalogue& catalogue);
void AddInitializers(Catalogue& catalogue);
void AddLosses(Catalogue& catalogue);
void AddNormalization(Catalogue& catalogue);
void AddOptimizers(Catalogue& catalogue);
void AddPooling(Catalogue& catalogue);
void AddRandomLayers(Catalogue& catalogue);
void AddRecurrentLayers(Catalogue& catalogue);
void AddReductions(Catalogue& catalogue);
void AddResize(Catalogue& catalogue);
void AddSchedules(Catalogue& catalogue);
void AddSelection(Catalogue& catalogue);
void AddShapeLayers(Catalogue& catalogue);
void AddTensorLayer(Catalogue& catalogue);

}  // namespace scull
