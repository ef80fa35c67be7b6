// Tables of learned vectors, looked up by id. An id out of range refuses the run.
#pragma once

#include <optional>
#include <string>

#include "scull/operators/options.h"

namespace scull {

struct EmbeddingOptions {
  SCULL_OPTIONS((int64_t, rows, 0, "The number of ids. Required."),
                (int64_t, units, 0, "The length of each vector. Required."),
                (std::optional<int64_t>, padding_index, {},
                 "An id that gives zeros and is not trained."),
                (bool, sparse, false, "Update only the rows that a step touches."),
                (Initializer, weight_init, {}, "By default standard normal."));
};
// Adds an axis of `units` to `ids`. "name.weight" is [rows, units].
//
// With `sparse`, a step costs what its rows do, whatever the table's size. The optimizer then
// leaves the other rows alone: they get no weight decay, and their momentum waits.
Var Embedding(const std::string& name, const Arg& ids, const EmbeddingOptions& options);

struct EmbeddingBagOptions {
  SCULL_OPTIONS((int64_t, rows, 0, "The number of ids. Required."),
                (int64_t, units, 0, "The length of each vector. Required."),
                (std::string, mode, "mean", "Or sum, or max."),
                (std::optional<int64_t>, padding_index, {}, "An id that is left out of its bag."),
                (bool, sparse, false, "Update only the rows that a step touches."),
                (Initializer, weight_init, {}, "By default standard normal."));
};
// Combines the vectors along the last axis of `ids`. A bag with only padding gives zeros.
Var EmbeddingBag(const std::string& name, const Arg& ids, const EmbeddingBagOptions& options);

}  // namespace scull
