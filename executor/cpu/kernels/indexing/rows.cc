#include "scull/executor/cpu/kernels/indexing/rows.h"

#include <cstring>

#include "scull/executor/cpu/kernels/support/ranges.h"

namespace scull::cpu {

void PutRows(const PutRowsSpec& spec, const void* list, const int64_t* rows, void* table,
             const Workspace&) {
  for (int64_t i = 0; i < spec.count; ++i) {
    if (rows[i] < 0 || rows[i] >= spec.table_rows) continue;
    std::memcpy(static_cast<char*>(table) + rows[i] * spec.row_bytes,
                static_cast<const char*>(list) + i * spec.row_bytes, spec.row_bytes);
  }
}

void Concat(const ConcatSpec& spec, const void* const* parts, void* whole, const Workspace& work) {
  constexpr double kNanosecondsPerByte = 0.03;
  int64_t whole_row = 0;
  for (int part = 0; part < spec.count; ++part) whole_row += spec.row_bytes[part];
  const double nanoseconds = kNanosecondsPerByte * static_cast<double>(whole_row);
  ForEach(work.parallel, spec.outer, nanoseconds, [&](int64_t row, int) {
    char* out = static_cast<char*>(whole) + row * whole_row;
    for (int part = 0; part < spec.count; ++part) {
      const int64_t bytes = spec.row_bytes[part];
      if (bytes > 0) std::memcpy(out, static_cast<const char*>(parts[part]) + row * bytes, bytes);
      out += bytes;
    }
  });
}

}  // namespace scull::cpu
