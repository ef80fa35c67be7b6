// These are the records of joining and cutting, rows of tables, and control flow.
#include <cmath>

#include "scull/framework/ir/body.h"
#include "scull/operators/operators.h"
#include "scull/tools/conform/op_record.h"

namespace scull {
namespace {

Arrays ConcatReference(const Arrays& x, const Attrs& attrs) {
  const size_t axis = x[0].Axis(attrs.Int("axis"));
  int64_t length = 0;
  for (const Array& part : x) length += part.dims[axis];
  return {Array(x[0].dtype, With(x[0].dims, axis, length), [&](Ints at) {
    const Array* part = x.data();
    while (at[axis] >= part->dims[axis]) at[axis] -= (part++)->dims[axis];
    return (*part)[at];
  })};
}

Arrays SplitReference(const Arrays& x, const Attrs& attrs) {
  const size_t axis = x[0].Axis(attrs.Int("axis"));
  Arrays parts;
  int64_t start = 0;
  for (const int64_t size : ToInts(attrs.ShapeOf("sizes"))) {
    parts.emplace_back(x[0].dtype, With(x[0].dims, axis, size),
                       [&](const Ints& at) { return x[0][With(at, axis, start + at[axis])]; });
    start += size;
  }
  return parts;
}

// Calls `visit(place in the list, place in the table)` for each listed row that the table has.
void ForListedRows(const Array& rows, const Ints& table,
                   const std::function<void(const Ints&, const Ints&)>& visit) {
  ForEachIndex(With(table, 0, rows.dims[0]), [&](const Ints& at) {
    const auto row = static_cast<int64_t>(rows.values[at[0]]);
    if (row >= 0 && row < table[0]) visit(at, With(at, 0, row));
  });
}

Arrays Lookup(const Arrays& x, const Attrs&) {
  Array list(x[0].dtype, With(x[0].dims, 0, x[1].dims[0]));
  ForListedRows(x[1], x[0].dims,
                [&](const Ints& from, const Ints& row) { list[from] = x[0][row]; });
  return {list};
}

Arrays SumOfRows(const Arrays& x, const Attrs& attrs) {
  Array table(x[0].dtype, With(x[0].dims, 0, attrs.ShapeOf("rows")[0].value()));
  ForListedRows(x[1], table.dims,
                [&](const Ints& from, const Ints& row) { table[row] += x[0][from]; });
  return {table};
}

Arrays WithRows(const Arrays& x, const Attrs&) {
  Array table = x[0];
  ForListedRows(x[1], table.dims,
                [&](const Ints& from, const Ints& row) { table[row] = x[2][from]; });
  return {table};
}

Arrays ProductWitness(const Arrays& x, const Attrs&) {
  const auto largest = [](const Array& array) {
    double most = 0;
    for (const double value : array.values) most = std::max(most, std::abs(value));
    return most;
  };
  const size_t of_a = x[1].values.size(), of_b = x[2].values.size();
  double witness = 0;
  if (of_a > 0 && of_b > 0 && of_a + of_b < x[0].values.size()) {
    witness = largest(x[1]) * largest(x[2]) * static_cast<double>(std::min(of_a, of_b));
  } else {
    for (const double value : x[0].values) witness += value;
  }
  return {Array(x[0].dtype, {}, [witness](const Ints&) { return witness; })};
}

// The block that `function` builds from inputs of these types; an empty one if it cannot.
Block BodyOf(const Types& types, size_t count, const BodyFunction& function) {
  if (types.size() != count) return {};
  Builder builder(StandardOps());
  builder.Input("rows", DType::kFloat32, {"n"});
  return RecordBody(builder, BodyKind::kBranch, types, function).block;
}

// For operands (condition, a, b, c), the branches give (a * b, tanh a) or (sin c, c).
Attrs Branches(const Types& in) {
  if (in.size() != 4) return {};
  return {{"then", BodyOf({in[1], in[2]}, 2,
                          [](const Vars& x) -> Vars { return {x[0] * x[1], Tanh(x[0])}; })},
          {"else", BodyOf({in[3]}, 1, [](const Vars& x) -> Vars { return {Sin(x[0]), x[0]}; })}};
}

Arrays CondReference(const Arrays& x, const Attrs&) {
  const bool first = x[0].values[0] != 0;
  return {Array(x[1].dtype, x[1].dims,
                [&](const Ints& at) { return first ? x[1][at] * x[2][at] : std::sin(x[3][at]); }),
          Array(x[1].dtype, x[1].dims,
                [&](const Ints& at) { return first ? std::tanh(x[1][at]) : x[3][at]; })};
}

// For operands (h, sequence, w), the body carries tanh(h * w + slice), and gives h * slice.
Attrs Recurrence(Types in) {
  if (in.size() > 1 && !in[1].shape.empty()) in[1].shape.erase(in[1].shape.begin());
  in.insert(in.begin(), {DType::kInt64});
  return {{"body", BodyOf(in, 4, [](const Vars& x) -> Vars {
             return {Tanh(x[1] * x[3] + x[2]), x[1] * x[2]};
           })}};
}

Arrays ScanReference(const Arrays& x, const Attrs& attrs) {
  Array h = x[0], outputs = x[1], history = x[1];
  const int64_t turns = x[1].dims[0];
  for (int64_t turn = 0; turn < turns; ++turn) {
    ForEachIndex(h.dims, [&](const Ints& at) {
      Ints place = at;
      place.insert(place.begin(), attrs.Flag("reverse") ? turns - 1 - turn : turn);
      history[place] = h[at];
      outputs[place] = h[at] * x[1][place];
      h[at] = std::tanh(h[at] * x[2][at] + x[1][place]);
    });
  }
  return {h, outputs, history};
}

// For operands (limit, condition, count, h, sequence, w), the body counts, goes on while the count
// is below 3, and treats the rest as Recurrence does.
Attrs CountedRecurrence(Types in) {
  if (in.size() > 4 && !in[4].shape.empty()) in[4].shape.erase(in[4].shape.begin());
  return {{"body", BodyOf(in, 6, [](const Vars& x) -> Vars {
             const Var count = x[2] + 1;
             return {count < 3, count, Tanh(x[3] * x[5] + x[4]), x[3] * x[4]};
           })}};
}

Arrays WhileReference(const Arrays& x, const Attrs& attrs) {
  const Array& sequence = x[4];
  const int64_t bound = sequence.dims[0];
  const int64_t limit = std::clamp<int64_t>(std::llround(x[0].values[0]), 0, bound);
  Array goes = x[1], count = x[2], h = x[3];
  Array outputs(h.dtype, sequence.dims), h_history = outputs;
  Array goes_history(DType::kBool, {bound}), count_history(DType::kInt64, {bound});
  int64_t turn = 0;
  for (; turn < limit && (!attrs.Flag("stops") || goes.values[0] != 0); ++turn) {
    const int64_t position = attrs.Flag("reverse") ? limit - 1 - turn : turn;
    goes_history.values[position] = goes.values[0];
    count_history.values[position] = count.values[0]++;
    goes.values[0] = count.values[0] < 3 ? 1 : 0;
    ForEachIndex(h.dims, [&](const Ints& at) {
      Ints place = at;
      place.insert(place.begin(), position);
      h_history[place] = h[at];
      outputs[place] = h[at] * sequence[place];
      h[at] = std::tanh(h[at] * x[5][at] + sequence[place]);
    });
  }
  const Array turns(DType::kInt64, {}, static_cast<double>(turn));
  return {turns, goes, count, h, outputs, goes_history, count_history, h_history};
}

OpCase WhileCase(double limit, bool starts, const Dim& bound, const Dim& rows, const char* flag) {
  const auto scalar = [](DType dtype, double value) { return OpInput{{}, 0, 0, dtype, {value}}; };
  return {
      {scalar(DType::kInt64, limit), scalar(DType::kBool, starts ? 1 : 0), scalar(DType::kInt64, 0),
       In({rows, 2}), In({bound, rows, 2}), In({2})},
      {{"body", Block()}, {"carried", 3}, {"sequences", 1}, {"bound", Shape{bound}}, {flag, 1}}};
}

OpCase CondCase(double condition) {
  return {{{{}, 0, 0, DType::kBool, {condition}}, In({"n", 2}), In({2}), In({"n", 2})},
          {{"then", Block()}, {"else", Block()}}};
}

OpCase ScanCase(const Dim& turns, const Dim& rows, bool reverse) {
  return {{In({rows, 2}), In({turns, rows, 2}), In({2})},
          {{"body", Block()}, {"carried", 1}, {"sequences", 1}, {"reverse", reverse}}};
}

}  // namespace

std::vector<OpRecord> StructureRecords() {
  return {
      {"concat",
       kAll,
       kDifferentiable,
       ConcatReference,
       {{{In({"n", 2, 2, 3}), In({"n", 0, 2, 3}), In({"n", 3, 2, 3})}, {{"axis", 1}}},
        {std::vector(13, In({"n", 1})), {{"axis", -1}}},
        {{In({"n", 3}), In({2, 3})}, {{"axis", 0}}}},
       [](const Arrays& x, const Attrs&) { return x.size() <= 12; }},
      {"split",
       kAll,
       kDifferentiable,
       SplitReference,
       {{{In({"n", 5, 2})}, {{"axis", 1}, {"sizes", Shape{2, 0, 3}}}},
        {{In({"2*n+1", 2})}, {{"axis", -2}, {"sizes", Shape{"n", "n+1"}}}}}},
      {"sparse_lookup", kFloats, kDifferentiable, Lookup, {{{In({4, 3}), Int64s({"3*n"}, -1, 5)}}}},
      {"sparse_rows",
       kFloats,
       kNoGradient,
       SumOfRows,
       {{{In({"3*n", 3}), Int64s({"3*n"}, -1, 5)}, {{"rows", Shape{4}}}}}},
      {"product_witness",
       kFloats,
       kStopsGradient,
       ProductWitness,
       {{{In({9, 8}), In({2, 9}), In({2, 8})}}, {{In({2, 3}), In({"n+3", 2}), In({"n+3", 3})}}}},
      {"assign_rows",
       kAll,
       kNoGradient,
       WithRows,
       {{{In({6, 3}), Int64s({"3*n"}, -1, 5), In({"3*n", 3})}}}},
      {.type = "if_training",
       .takes = kAll,
       .derivative = kDifferentiable,
       .reference = [](const Arrays& x, const Attrs&) { return Arrays{x[0]}; },
       .cases = {{{In({"n", 2}), In({"n", 2})}}},
       .test_reference = [](const Arrays& x, const Attrs&) { return Arrays{x[1]}; }},
      {.type = "cond",
       .takes = kFloats,
       .derivative = kDifferentiable,
       .reference = CondReference,
       .cases = {CondCase(1), CondCase(0)},
       .bodies = Branches},
      {.type = "scan",
       .takes = kFloats,
       .derivative = kDifferentiable,
       .reference = ScanReference,
       .cases = {ScanCase("n", 2, false), ScanCase(14, 1, false), ScanCase(3, "n", true)},
       .bodies = Recurrence},
      {.type = "while",
       .takes = kFloats,
       .derivative = kDifferentiable,
       .reference = WhileReference,
       .cases = {WhileCase(9, true, 5, "n", "stops"), WhileCase(2, true, "n", 2, "stops"),
                 WhileCase(4, false, 4, 1, "stops"), WhileCase(4, true, 6, "n", "reverse")},
       .bodies = CountedRecurrence},
  };
}

}  // namespace scull
