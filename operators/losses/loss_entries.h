// The losses that add their own entries to a catalogue. AddLosses calls these.
#pragma once

#include "scull/operators/catalogue.h"

namespace scull {

void AddEmbeddingLosses(Catalogue& catalogue);
void AddRankingLosses(Catalogue& catalogue);

}  // namespace scull
