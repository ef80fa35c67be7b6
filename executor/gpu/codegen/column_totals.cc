// A work-group takes a tile of adjacent columns and every so-manieth row, so that neighbouring
// items read neighbouring elements. If several groups share a tile, each writes a piece of its
// totals, and the same is done again with the pieces as rows.
#include "scull/executor/gpu/codegen/column_totals.h"

#include "scull/executor/gpu/codegen/text.h"

namespace scull::gpu {
namespace {

// Many groups keep a GPU busy, and a bound on an item's rows keeps a sum's rounding small.
constexpr int64_t kEnoughGroups = 512, kMostRowsOfAnItem = 512;
constexpr int64_t kLeastRowsOfAnItem = 4, kLeastPiecesOfAnItem = 32;
constexpr int64_t kLeastColumnLanes = 8;  // Their runs fill a cache line.

constexpr const char* kBeforeRows = R"(
LOCAL float parts[TOTALS][GROUP * RUN];
const int id = LOCAL_ID, tile = i / GROUP % tiles, piece = i / GROUP / tiles;
const int row_lanes = GROUP / column_lanes, tile_width = column_lanes * RUN;
const int first_row = piece * row_lanes + id / column_lanes;
Floats totals[TOTALS];
for (int k = 0; k < TOTALS; ++k) FOR_RUN totals[k].of[e] = 0;
const int column = tile * tile_width + id % column_lanes * RUN;
if (column < width && first_row < rows) {)";

constexpr const char* kOverRows = R"(
_Pragma("unroll 4")
for (int row = first_row; row < rows; row += pieces * row_lanes) {
  const int at = (uint)row * width + column;)";

constexpr const char* kMergeLanes = R"(}
for (int k = 0; k < TOTALS; ++k) FOR_RUN parts[k][id * RUN + e] = totals[k].of[e];
BARRIER;
for (int own = id; own < min(tile_width, width - tile * tile_width); own += GROUP) {
  const int column = tile * tile_width + own;
  float total[TOTALS], other[TOTALS];
  for (int k = 0; k < TOTALS; ++k) total[k] = parts[k][own];
  _Pragma("unroll 4")
  for (int lane = 1; lane < min(row_lanes, rows - piece * row_lanes); ++lane) {
    for (int k = 0; k < TOTALS; ++k) other[k] = parts[k][lane * tile_width + own];
    merge(total, other);
  })";

// Pieces are stored as [pieces, TOTALS, width].
constexpr const char* kWritePiece = R"(
for (int k = 0; k < TOTALS; ++k) written[(piece * TOTALS + k) * width + column] = total[k];)";

constexpr const char* kMergePiece = R"(
float total[TOTALS], other[TOTALS];
for (int k = 0; k < TOTALS; ++k) {
  total[k] = totals[k].of[0];
  other[k] = earlier[(row * TOTALS + k) * width + column];
}
merge(total, other);
for (int k = 0; k < TOTALS; ++k) totals[k].of[0] = total[k];)";

void AddPass(Plan& plan, const ColumnTotals& work, int64_t least_rows) {
  const int64_t group = plan.limits().group, runs = work.width / work.run;
  const int64_t lanes_for_rows = PowerOfTwoFrom(CeilDiv(work.rows, kLeastRowsOfAnItem));
  const int64_t column_lanes =
      std::min({std::max(kLeastColumnLanes, group / lanes_for_rows), PowerOfTwoFrom(runs), group});
  const int64_t tiles = CeilDiv(runs, column_lanes), row_lanes = group / column_lanes;
  const int64_t pieces =
      std::clamp(kEnoughGroups / tiles, CeilDiv(work.rows, row_lanes * kMostRowsOfAnItem),
                 CeilDiv(work.rows, row_lanes * least_rows));
  Narrow(work.rows + pieces * row_lanes);
  const Scratch written(plan, pieces > 1 ? Count({pieces, work.count, work.width}) : 0);

  Kernel& kernel =
      plan.Add(work.name, Count({pieces, tiles, group}))
          .InWholeGroups()
          .InRuns(work.run)
          .Define(Text("#define TOTALS ", work.count))
          .Define(Text("void merge(float* total, const float* other) {\n", work.merge, "\n}"))
          .Int("rows", work.rows)
          .Int("width", work.width)
          .Int("tiles", tiles)
          .Int("pieces", pieces)
          .Int("column_lanes", column_lanes)
          .Do(kBeforeRows);
  work.start(kernel);
  kernel.Do(kOverRows).Do(work.for_each_row).Do("}").Do(work.after_rows).Do(kMergeLanes);
  if (pieces == 1) {
    work.finish(kernel);
    kernel.Do("}");
    return;
  }
  kernel.Writes("written", written).Do(kWritePiece).Do("}");
  AddPass(plan,
          {.name = work.name,
           .rows = pieces,
           .width = work.width,
           .run = 1,
           .count = work.count,
           .start = [&](Kernel& next) { next.Reads("earlier", written); },
           .for_each_row = kMergePiece,
           .merge = work.merge,
           .finish = work.finish},
          kLeastPiecesOfAnItem);
}

}  // namespace

void AddColumnTotals(Plan& plan, const ColumnTotals& work) {
  AddPass(plan, work, kLeastRowsOfAnItem);
}

}  // namespace scull::gpu
