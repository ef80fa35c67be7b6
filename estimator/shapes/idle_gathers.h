// An idle gather picks each element of its data from that element's own place. Hugging Face's
// transformers builds its attention masks that way, as mask[row, position], so its ONNX files
// number their rows although no result depends on those numbers. The proofs need such gathers out
// of the way.
#pragma once

#include <string>
#include <vector>

#include "scull/framework/ir/graph.h"
#include "scull/framework/program.h"

namespace scull {

// The graph of what `fetches` need, with each gather that is provably idle made an identity. It has
// all of the program's inputs. For sizes of 1 or more, it gives the same results and errors.
absl::StatusOr<Graph> WithoutIdleGathers(const Program& program,
                                         const std::vector<std::string>& fetches);

}  // namespace scull
