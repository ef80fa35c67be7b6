// PutRows and Concat copy whole rows of bytes, whatever their element type. Neither needs scratch.
#pragma once

#include "scull/executor/cpu/kernels/support/entry.h"

namespace scull::cpu {

// Overwrites rows of a dense [table_rows, row_bytes] in place, from a dense list of `count` rows
// and their dense int64 numbers, in order. A number outside the table is skipped.
struct PutRowsSpec {
  int64_t count, table_rows, row_bytes;
};

// Joins each dense [outer, row_bytes[i]] into one [outer, sum of row_bytes].
struct ConcatSpec {
  int32_t count;
  int64_t outer;
  int64_t row_bytes[kMaxMapInputs];
};

void PutRows(const PutRowsSpec& spec, const void* list, const int64_t* rows, void* table,
             const Workspace& work);
SCULL_KERNEL_ENTRY(PutRows)
void Concat(const ConcatSpec& spec, const void* const* parts, void* whole, const Workspace& work);
SCULL_KERNEL_ENTRY(Concat)

}  // namespace scull::cpu
