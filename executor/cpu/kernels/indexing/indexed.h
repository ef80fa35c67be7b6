// Gather and Scatter move elements by index. Adjacent elements that share an index, such as a row
// of an embedding, move as one run. Each of Scatter's tasks owns some rows of the table and adds to
// them in the list's order, so no two tasks write the same place. Neither kernel needs scratch.
#pragma once

#include "scull/executor/cpu/kernels/support/entry.h"

namespace scull::cpu {

// Moves elements between a table and a list, both dense, that have the same extent except along
// `axis`. int64 indices, read through `index` over the list's extent, say where along that axis of
// the table each element of the list belongs.
//
// Gather writes the list; an index outside [0, table_length) gives 0. Scatter writes the table:
// zeros, plus the list's elements in order; such an index is skipped.
struct IndexedSpec {
  DType dtype;
  Extent list;
  int32_t axis;
  int64_t table_length;
  Strides index;
};

void Gather(const IndexedSpec& spec, const void* table, const int64_t* index, void* list,
            const Workspace& work);
SCULL_KERNEL_ENTRY(Gather)
void Scatter(const IndexedSpec& spec, const void* list, const int64_t* index, void* table,
             const Workspace& work);
SCULL_KERNEL_ENTRY(Scatter)
// As Scatter, but the table starts as `base` and not as zeros. It may be the very memory of `base`.
void ScatterOnto(const IndexedSpec& spec, const void* base, const void* list, const int64_t* index,
                 void* table, const Workspace& work);
SCULL_KERNEL_ENTRY(ScatterOnto)

}  // namespace scull::cpu
