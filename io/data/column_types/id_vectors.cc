#include "scull/io/data/column_types/id_vectors.h"

#include "scull/operators/nn/embedding.h"
#include "scull/operators/nn/initializers.h"
#include "scull/operators/tensor/indexing.h"
#include "scull/operators/tensor/layer_inputs.h"

namespace scull {
namespace {

constexpr int64_t kLargestOneHot = 64;
constexpr int64_t kCategoryUnits = 16;

Initializer SmallWeights() { return NormalInit({.stddev = 0.1}); }

}  // namespace

int64_t WidthOfIds(int64_t count) { return count <= kLargestOneHot ? count : kCategoryUnits; }

Var VectorOfId(const std::string& name, const Var& ids, int64_t count, bool has_unknown) {
  if (count <= kLargestOneHot) {
    const Var one_hot = OneHot(ids, {.classes = count});
    return has_unknown ? one_hot * Unsqueeze(Cast(NotEqual(ids, 0), DType::kFloat32), 1) : one_hot;
  }
  return Embedding(name, ids,
                   {.rows = count,
                    .units = kCategoryUnits,
                    .padding_index = has_unknown ? std::optional<int64_t>(0) : std::nullopt,
                    .weight_init = SmallWeights()});
}

Vars VectorsOfIds(const std::string& name, const Var& ids, const Ints& counts) {
  // Each one-hot place compares one column with one id. The embedded columns share a table, in
  // which each has its own rows.
  Ints column_of_place, id_of_place, embedded_columns, first_rows;
  int64_t rows = 0;
  for (int64_t column = 0; column < std::ssize(counts); ++column) {
    if (counts[column] > kLargestOneHot) {
      embedded_columns.push_back(column);
      first_rows.push_back(rows);
      rows += counts[column];
      continue;
    }
    for (int64_t id = 0; id < counts[column]; ++id) {
      column_of_place.push_back(column);
      id_of_place.push_back(id == 0 ? -1 : id);
    }
  }
  const auto constant = [&](const Ints& list) {
    return ListConstant(ids.builder(), list, DType::kInt64);
  };
  const Var limits = constant(counts);
  const Var is_not_negative = ids >= 0;
  const Var checked = Checked(ids, is_not_negative & (ids < limits),
                              "the category id {0} is not in its column's vocabulary", {ids});
  Vars parts;
  if (!column_of_place.empty()) {
    const Var spread = Gather(checked, constant(column_of_place), {.axis = 1});
    parts.push_back(Cast(Equal(spread, constant(id_of_place)), DType::kFloat32));
  }
  if (!embedded_columns.empty()) {
    const Var own = Gather(checked, constant(embedded_columns), {.axis = 1});
    const Var shifted = own + constant(first_rows);
    const Var vectors = Embedding(
        name, Where(Equal(own, 0), 0, shifted),
        {.rows = rows, .units = kCategoryUnits, .padding_index = 0, .weight_init = SmallWeights()});
    parts.push_back(Reshape(vectors, {ids.dim(0), std::ssize(embedded_columns) * kCategoryUnits}));
  }
  return parts;
}

Var VectorOfText(const std::string& name, const Var& ids, int64_t count, int64_t padding) {
  return EmbeddingBag(name, ids,
                      {.rows = count,
                       .units = kTextUnits,
                       .padding_index = padding,
                       .weight_init = SmallWeights()});
}

}  // namespace scull
