// This file plans the calls that move elements by index. Writers that might collide are sorted
// first, so none needs an atomic and the order of every sum is fixed.
#include "scull/executor/gpu/codegen/plan.h"
#include "scull/executor/gpu/codegen/text.h"

namespace scull::gpu {
namespace {

// Rows of bytes have no known alignment, so each item looks at its own four.
constexpr const char* kCopyWord = R"(
void copy_word(GLOBAL uchar* to, GLOBAL const uchar* from, int word, long row_bytes) {
  const long first = 4L * word;
  to += first;
  from += first;
  if (first + 4 <= row_bytes && ((size_t)to | (size_t)from) % 4 == 0) {
    *(GLOBAL uint*)to = *(GLOBAL const uint*)from;
  } else {
    for (int j = 0; j < 4 && first + j < row_bytes; ++j) to[j] = from[j];
  }
})";

// Takes each element of the list apart. `line` is where its line of the table starts.
Kernel& AddOverList(Plan& plan, const char* name, const ScullIndexed& indexed) {
  const Ints dims = DimsOf(indexed.list);
  const int64_t count = Count(dims), length = dims[indexed.axis];
  Count({count / length, indexed.table_length});
  return plan.Add(name, count)
      .Int("length", length)
      .Int("inner", DenseStrides(dims)[indexed.axis])
      .Int("table_length", indexed.table_length)
      .Do("const int line = i / (length * inner) * table_length * inner + i % inner;");
}

}  // namespace

void AddGather(Plan& plan, const ScullIndexed& indexed) {
  AddOverList(plan, "gather", indexed)
      .Reads("table", plan.Input(0), BitsOf(indexed.dtype))
      .Reads("index", plan.Input(1), SCULL_INT64)
      .Writes("list", plan.Output(), BitsOf(indexed.dtype))
      .Offsets("i", DimsOf(indexed.list),
               {{"at", StridesOver(indexed.list, indexed.index_strides)}})
      .Do(R"(
const long row = index[at];
list[i] = row >= 0 && row < table_length ? table[line + (int)row * inner] : 0;)");
}

// Of the elements with one index, the first in sorted order adds them all up.
void AddScatter(Plan& plan, const ScullIndexed& indexed) {
  const int axis = indexed.axis;
  const Ints dims = DimsOf(indexed.list);
  const Ints index_strides = StridesOver(indexed.list, indexed.index_strides);
  // An index that repeats along an axis, as an embedding's does, is sorted only once.
  Ints key_dims = dims;
  for (int i = 0; i < std::ssize(dims); ++i) {
    if (i != axis && index_strides[i] == 0) key_dims[i] = 1;
  }
  const int64_t key_count = Count(key_dims), length = dims[axis];
  Ints key_strides = DenseStrides(key_dims);
  const int64_t key_step = key_strides[axis];
  for (int i = 0; i < std::ssize(dims); ++i) {
    if (i == axis || key_dims[i] == 1) key_strides[i] = 0;
  }

  const Scratch keys(plan, key_count, SCULL_INT64), order(plan, key_count, SCULL_INT64);
  AddCopy(plan, SCULL_INT64, key_dims, {plan.Input(1), index_strides}, keys);
  AddArgSort(plan, {SCULL_INT64, 0, 0, key_count / length / key_step, length, key_step}, keys,
             order);
  AddZeros(plan, indexed.dtype, Count({Count(dims) / length, indexed.table_length}), plan.Output());
  AddOverList(plan, "scatter", indexed)
      .Element(indexed.dtype)
      .Reads("list", plan.Input(0), indexed.dtype)
      .Reads("keys", keys, SCULL_INT64)
      .Reads("order", order, SCULL_INT64)
      .Writes("table", plan.Output(), indexed.dtype)
      .Int("key_step", key_step)
      .Offsets("i", dims, {{"key_line", key_strides}})
      .Do(R"(
#define SOURCE(j) (int)order[key_line + (j) * key_step]
#define KEY(j) keys[key_line + SOURCE(j) * key_step]
const int first = i / inner % length;
const long row = KEY(first);
if (row < 0 || row >= table_length || (first > 0 && KEY(first - 1) == row)) return;
T total = 0;
for (int j = first; j < length && KEY(j) == row; ++j) {
  total = sum(total, list[i + (SOURCE(j) - first) * inner]);
}
table[line + (int)row * inner] = total;)");
}

void AddPutRows(Plan& plan, const ScullPutRows& put) {
  const Scratch order(plan, put.count, SCULL_INT64);
  AddArgSort(plan, {SCULL_INT64, 0, 0, 1, put.count, 1}, plan.Input(1), order);
  const int64_t words = CeilDiv(put.row_bytes, 4);
  plan.Add("put_rows", Count({put.count, words}))
      .Define(kCopyWord)
      .Reads("list", plan.Input(0), SCULL_UINT8)
      .Reads("rows", plan.Input(1), SCULL_INT64)
      .Reads("order", order, SCULL_INT64)
      .Writes("table", plan.Output(), SCULL_UINT8)
      .Int("count", put.count)
      .Int("words", words)
      .Constant("table_rows", SCULL_INT64, put.table_rows)
      .Constant("row_bytes", SCULL_INT64, put.row_bytes)
      .Do(R"(
const int j = i / words;
const long row = rows[order[j]];
if (row < 0 || row >= table_rows || (j + 1 < count && rows[order[j + 1]] == row)) return;
copy_word(table + row * row_bytes, list + order[j] * row_bytes, i % words, row_bytes);)");
}

// It is one kernel, since there may be many small parts. An item copies one piece of the result.
void AddConcat(Plan& plan, const ScullConcat& concat) {
  int64_t piece_bytes = kVectorBytes, whole_bytes = 0;
  for (int i = 0; i < concat.count; ++i) {
    piece_bytes = std::gcd(piece_bytes, concat.row_bytes[i]);
    whole_bytes += concat.row_bytes[i];
  }
  const int64_t width = whole_bytes / piece_bytes;
  Kernel& kernel = plan.Add("concat", Count({concat.outer, width})).InRuns(piece_bytes);
  kernel.Define("typedef " + kernel.RunType(SCULL_UINT8) + " Piece;")
      .Writes("whole", plan.Output(), SCULL_UINT8)
      .Int("width", width)
      .Do("const int row = i / width;\nint column = i % width;\nGLOBAL const uchar* from = 0;");
  for (int i = 0; i < concat.count; ++i) {
    const std::string part = Text("part", i), own = Text("width", i);
    kernel.Reads(part, plan.Input(i), SCULL_UINT8)
        .Int(own, concat.row_bytes[i] / piece_bytes)
        .Do(Text("if (column >= 0 && column < ", own, ") from = ", part, " + (long)(row * ", own,
                 " + column) * RUN;\ncolumn -= ", own, ";"));
  }
  kernel.Do(R"(
Piece piece;
if ((size_t)from % RUN == 0) {
  piece = *(GLOBAL const Piece*)from;
} else {
  FOR_RUN piece.of[e] = from[e];
}
((GLOBAL Piece*)whole)[i] = piece;)");
}

}  // namespace scull::gpu
