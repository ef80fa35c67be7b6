#include "scull/operators/nn/embedding.h"

#include <limits>

#include "scull/framework/primitives.h"
#include "scull/operators/families.h"
#include "scull/operators/nn/initializers.h"
#include "scull/operators/tensor/indexing.h"

namespace scull {
namespace {

using C = const OpContext&;
using G = const GradContext&;

// Both ops take a matrix and int64 row numbers, and give a matrix of `rows` rows.
absl::StatusOr<Types> InferRows(const Types& in, const Shape& rows) {
  if (in[0].shape.size() != 2 || !IsFloat(in[0].dtype) || in[1].shape.size() != 1 ||
      in[1].dtype != DType::kInt64 || rows.size() != 1) {
    return InvalidArgument("it takes a float matrix, an int64 list and one number of rows");
  }
  return Types{{in[0].dtype, {rows[0], in[0].shape[1]}}};
}

absl::StatusOr<Types> InferSparseRows(const Types& in, const Attrs& attrs) {
  SCULL_ASSIGN_OR_RETURN(const Types listed, InferRows(in, in[1].shape));
  SCULL_RETURN_IF_ERROR(ExpectType("the values", in[0], listed[0]));
  return InferRows(in, attrs.ShapeOf("rows"));
}

Var Column(C op) { return Unsqueeze(op.x(1), 1); }

}  // namespace

Var Embedding(const std::string& name, const Arg& ids, const EmbeddingOptions& options) {
  Builder builder = ids.builder();
  const auto in_scope = builder.InScope(name);
  const int64_t padding = options.padding_index.value_or(0);
  CheckOption(builder, options.rows > 0, "rows", options.rows, "1 or more");
  CheckOption(builder, options.units > 0, "units", options.units, "1 or more");
  CheckOption(builder, padding >= 0 && padding < options.rows, "padding_index", padding,
              Text("an id below ", options.rows));
  const Var table = builder.Parameter("weight", {options.rows, options.units},
                                      options.weight_init ? options.weight_init : NormalInit());

  Var rows = Reshape(CheckedIndex(ids, options.rows, "id"), {Product(ids.shape())});
  if (options.padding_index) rows = Where(Equal(rows, padding), -1, rows);
  Shape shape = ids.shape();
  shape.emplace_back(options.units);
  // Of a table that is kept in a narrower type, only the rows that are read are widened.
  if (const Vars stored = builder.InputsOf(table, "cast"); !stored.empty())
    return Reshape(Cast(GatherAlong(stored[0], Unsqueeze(rows, 1), 0), table.dtype()), shape);
  return Reshape(options.sparse ? builder.Op("sparse_lookup", {table, rows})
                                : GatherAlong(table, Unsqueeze(rows, 1), 0),
                 shape);
}

Var EmbeddingBag(const std::string& name, const Arg& ids, const EmbeddingBagOptions& options) {
  Builder builder = ids.builder();
  const Var vectors = Embedding(
      name, ids,
      {options.rows, options.units, options.padding_index, options.sparse, options.weight_init});
  const auto in_scope = builder.InScope(name);
  CheckOption(builder, ids.rank() > 0, "the ids' shape", ids.shape(), "at least one axis");
  if (options.mode == "sum") return ReduceSum(vectors, {-2});
  const Var counts =
      Unsqueeze(NotEqual(Cast(ids, DType::kInt64), options.padding_index.value_or(-1)), -1);
  const Var size = ReduceSum(Cast(counts, vectors.dtype()), {-2});
  if (options.mode == "max") {
    const Var largest =
        ReduceMax(Where(counts, vectors, -std::numeric_limits<double>::infinity()), {-2});
    return Where(size > 0, largest, 0);
  }
  CheckOption(builder, options.mode == "mean", "mode", options.mode, "mean, sum or max");
  const Var sum = ReduceSum(vectors, {-2});
  return sum / Maximum(size, 1);
}

void AddEmbeddings(Catalogue& catalogue) {
  // A gather and a scatter of rows, under names by which SparseForm recognises the gradient.
  AddOps(catalogue,
         {
             OpDef("sparse_lookup")
                 .Inputs(2)
                 .Infers([](const Types& in, const Attrs&) { return InferRows(in, in[1].shape); })
                 .Decomposes([](C op) -> Vars { return {GatherAlong(op.x(), Column(op), 0)}; })
                 .Gradient([](G g) -> Vars {
                   return {g.builder().Op("sparse_rows", {g.dy(), g.x(1)},
                                          {{"rows", Shape{g.x().dim(0)}}})};
                 }),
             OpDef("sparse_rows")
                 .Inputs(2)
                 .RequiredAttr("rows", AttrKind::kShape)
                 .Infers(InferSparseRows)
                 .Decomposes([](C op) -> Vars {
                   return {ScatterAlong(op.x(), Column(op), 0, op.attrs().ShapeOf("rows")[0])};
                 }),
         });
  catalogue.AddLayer<EmbeddingOptions>("embedding", "A learned vector for each id.", Embedding);
  catalogue.AddLayer<EmbeddingBagOptions>(
      "embedding_bag", "The mean, sum or maximum of each row's embeddings.", EmbeddingBag);
}

}  // namespace scull
