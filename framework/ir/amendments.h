// An amendment changes the results of ops as a model is built, as an Editor's interceptor changes
// their inputs. That is how low-rank adapters come to be added to a model's products.
#pragma once

#include <functional>

#include "scull/framework/builder.h"
#include "scull/framework/ir/graph.h"

namespace scull {

// Called when the builder has added `node`. The caller gets whatever it leaves in `results`.
using Amendment = std::function<void(const Node& node, Vars& results)>;

// Calls `amend` until the guard goes. Of several, the newest is called first, and the next sees
// what it has made of the results. None sees the ops of bodies, of decompositions or of appended
// programs, nor those that an amendment builds.
Builder::Guard Amend(const Builder& builder, Amendment amend);

}  // namespace scull
