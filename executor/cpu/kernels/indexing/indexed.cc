#include "scull/executor/cpu/kernels/indexing/indexed.h"

#include <algorithm>
#include <cstring>

#include "scull/executor/cpu/kernels/map/arithmetic.h"
#include "scull/executor/cpu/kernels/support/odometer.h"
#include "scull/executor/cpu/kernels/support/ranges.h"

namespace scull::cpu {
namespace {

// Rough times: to find a run, to move one of its elements, and to clear an element of the table.
constexpr double kRunNanoseconds = 2, kMoveNanoseconds = 0.1, kClearNanoseconds = 0.04;

// Sees the list as [outer, length, middle] runs of `run` elements that share an index, and the
// table as [outer, table_length, middle] such runs.
struct Runs {
  explicit Runs(const IndexedSpec& indexed) : spec(indexed), rank(spec.list.rank) {
    const int64_t* dims = spec.list.dims;
    while (rank - 1 > spec.axis && (spec.index.of[rank - 1] == 0 || dims[rank - 1] == 1)) {
      run *= dims[--rank];
    }
    for (int axis = 0; axis < spec.axis; ++axis) outer *= dims[axis];
    for (int axis = spec.axis + 1; axis < rank; ++axis) middle *= dims[axis];
    per_outer = dims[spec.axis] * middle;
  }

  double RunNanoseconds() const {
    return kRunNanoseconds + kMoveNanoseconds * static_cast<double>(run);
  }

  // Calls `visit(list_offset, row, table_offset)` for the runs in [begin, end), in order. `row`
  // counts along the table's [outer, table_length], and is -1 for an index out of range.
  template <typename F>
  void ForEach(const int64_t* index, int64_t begin, int64_t end, const F& visit) const {
    if (begin == end) return;
    Odometer at(rank, spec.list.dims, spec.index.of, begin);
    int64_t first_row = begin / per_outer * spec.table_length;
    int64_t in_outer = begin % per_outer;
    int64_t in_middle = begin % middle;
    for (int64_t i = begin; i < end; ++i, at.Advance()) {
      const int64_t position = index[at.offset()];
      const int64_t row = position >= 0 && position < spec.table_length ? first_row + position : -1;
      visit(i * run, row, (row * middle + in_middle) * run);
      if (++in_middle == middle) in_middle = 0;
      if (++in_outer == per_outer) {
        in_outer = 0;
        first_row += spec.table_length;
      }
    }
  }

  const IndexedSpec& spec;
  int rank;  // Of the list, without the axes that make a run.
  int64_t outer = 1, middle = 1, run = 1, per_outer;
};

template <size_t kBytes>
void GatherRuns(const Runs& runs, const std::byte* table, const int64_t* index, std::byte* list,
                int64_t begin, int64_t end) {
  runs.ForEach(index, begin, end, [&](int64_t to, int64_t row, int64_t from) {
    if (row < 0) {
      std::memset(list + to * kBytes, 0, runs.run * kBytes);
    } else if (runs.run == 1) {
      std::memcpy(list + to * kBytes, table + from * kBytes, kBytes);
    } else {
      std::memcpy(list + to * kBytes, table + from * kBytes, runs.run * kBytes);
    }
  });
}

// Writes the table's rows [begin, end), from every run that could land in them. A null `base` is
// zeros.
template <typename T>
void ScatterRows(const Runs& runs, const T* base, const T* __restrict list, const int64_t* index,
                 T* table, int64_t begin, int64_t end) {
  const int64_t row_size = runs.middle * runs.run;
  const int64_t length = runs.spec.table_length;
  if (base == nullptr) {
    std::fill(table + begin * row_size, table + end * row_size, T{});
  } else if (base != table) {
    std::copy(base + begin * row_size, base + end * row_size, table + begin * row_size);
  }
  runs.ForEach(index, begin / length * runs.per_outer, ((end - 1) / length + 1) * runs.per_outer,
               [&](int64_t from, int64_t row, int64_t to) {
                 if (row < begin || row >= end) return;
                 for (int64_t i = 0; i < runs.run; ++i) {
                   table[to + i] = Compute<Scalar::kAdd>(table[to + i], list[from + i]);
                 }
               });
}

}  // namespace

void Gather(const IndexedSpec& spec, const void* table, const int64_t* index, void* list,
            const Workspace& work) {
  const Runs runs(spec);
  if (runs.run == 0) return;
  const auto gather =
      VisitSize(SizeOf(spec.dtype), [](auto zero) { return &GatherRuns<sizeof(zero)>; });
  ForRanges(work.parallel, runs.outer * runs.per_outer, runs.RunNanoseconds(),
            [&](int64_t begin, int64_t end, int) {
              gather(runs, static_cast<const std::byte*>(table), index,
                     static_cast<std::byte*>(list), begin, end);
            });
}

void Scatter(const IndexedSpec& spec, const void* list, const int64_t* index, void* table,
             const Workspace& work) {
  ScatterOnto(spec, nullptr, list, index, table, work);
}

void ScatterOnto(const IndexedSpec& spec, const void* base, const void* list, const int64_t* index,
                 void* table, const Workspace& work) {
  const Runs runs(spec);
  const int64_t table_size = spec.table_length * runs.middle * runs.run;
  if (table_size == 0) return;
  // Tasks that share a table each read all of its indices, which pays only when runs are long.
  constexpr int64_t kLongRun = 64;
  const int64_t pieces = runs.run >= kLongRun ? spec.table_length : 1;
  const int64_t piece_rows = spec.table_length / pieces;
  const double table_nanoseconds = static_cast<double>(runs.per_outer) * runs.RunNanoseconds() +
                                   kClearNanoseconds * static_cast<double>(table_size);
  ForRanges(work.parallel, runs.outer * pieces, table_nanoseconds / static_cast<double>(pieces),
            [&](int64_t begin, int64_t end, int) {
              VisitComputed(spec.dtype, [&]<typename T>(T) {
                ScatterRows(runs, static_cast<const T*>(base), static_cast<const T*>(list), index,
                            static_cast<T*>(table), begin * piece_rows, end * piece_rows);
              });
            });
}

}  // namespace scull::cpu
