// This file gives attention in bfloat16 to the back end's library, which never stores the scores.
#include "scull/executor/gpu/codegen/staged.h"

namespace scull::gpu {
namespace {

constexpr int64_t kVectorElements = kVectorBytes / 2;

// The operand as [batch, heads, rows, features].
Staged StagedHeads(Plan& plan, const ScullExtent& batch, Operand start, const ScullMatrices& layout,
                   int64_t rows, int64_t features) {
  Ints dims = {1, 1, rows, features}, strides = {0, 0, layout.row_stride, 1};
  std::copy_n(batch.dims, batch.rank, dims.begin());
  std::copy_n(layout.batch_strides, batch.rank, strides.begin());
  bool has_aligned_rows = true;
  for (size_t axis = 0; axis + 1 < dims.size(); ++axis) {
    if (dims[axis] == 1) strides[axis] = DenseStrides(dims)[axis];
    has_aligned_rows &= strides[axis] > 0 && strides[axis] % kVectorElements == 0;
  }
  return {plan, dims, {start, strides}, has_aligned_rows};
}

LibraryAttention::Tensor TensorOf(const Staged& staged) {
  return {staged.used().start, staged.dims(), staged.used().strides};
}

}  // namespace

bool AddLibraryAttention(Plan& plan, const ScullAttention& attention) {
  const ScullExtent& batch = attention.batch;
  const int64_t queries = attention.queries, keys = attention.keys;
  const int64_t features = attention.features, value_features = attention.value_features;
  if (!plan.limits().library_attention || !plan.rounds() || attention.causal != 0 ||
      attention.has_mask != 0 || attention.dropout != 0 || batch.rank > 2 ||
      features % kVectorElements != 0 || value_features % kVectorElements != 0) {
    return false;
  }
  const Staged query = StagedHeads(plan, batch, plan.Input(0), attention.query, queries, features);
  const Staged key = StagedHeads(plan, batch, plan.Input(1), attention.key, keys, features);
  const Staged value =
      StagedHeads(plan, batch, plan.Input(2), attention.value, keys, value_features);
  const Staged y = StagedHeads(plan, batch, plan.Output(0), attention.y, queries, value_features);
  for (const Staged* input : {&query, &key, &value}) input->Fill();
  plan.Add(LibraryAttention{TensorOf(query), TensorOf(key), TensorOf(value), TensorOf(y),
                            plan.Output(1), attention.scale});
  y.Deliver();
  return true;
}

}  // namespace scull::gpu
