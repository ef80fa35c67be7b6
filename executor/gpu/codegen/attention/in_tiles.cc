// This file plans attention in bfloat16 as kernels that keep the scores in registers. Each
// work-group owns some rows of one matrix of the batch, and passes over the other side in tiles:
//
//   kernel            owns      passes over              writes
//   attention         queries   keys and values          y and the log sums
//   attention_dquery  queries   keys and values          dquery, and notes on each query
//   attention_dkey    keys      queries, dy and notes    dkey and dvalue
//
// The gradient works out the scores twice, so that no two groups add to the same place.
#include "scull/executor/gpu/codegen/attention/attention.h"
#include "scull/executor/gpu/codegen/attention/tile_source.h"
#include "scull/executor/gpu/codegen/staged.h"
#include "scull/executor/gpu/codegen/text.h"

namespace scull::gpu {
namespace {

constexpr int64_t kWarp = 32, kWarps = 4, kBandRows = 16, kVectorElements = kVectorBytes / 2;
constexpr int64_t kMostFeatures = 128;  // The sums of more would not fit in the registers.
constexpr int64_t kFloatsOfANote = 4;

// The BANDS and TILE of tile_source.h. Those for up to 64 features were the fastest on an H100, and
// those for more are what fits in the registers and in shared memory.
struct Tiling {
  int64_t bands, tile;
};

constexpr const char* kCommon = R"(
// Scores are kept in multiples of `unit`.
#define EXP(x) power_of_two((x) * (unit * 1.442695041f))
#define OWN (first_own + ROW_OF(SLOT))
#define OTHER (first_other + COLUMN)
#define NUMBER (((ulong)matrix * queries + QUERY) * keys + KEY)
#define SEES(query, key) ((query) < queries && (key) < keys && (!causal || (key) <= (query)))
// Turns the sums into scores. Most tiles hide nothing, and are spared the comparisons.
#define SCALE_AND_HIDE(scores) \
  FOR_ELEMENTS(TILE) ELEMENT(scores) = SCALED(ELEMENT(scores)); \
  if (LAST_QUERY >= queries || !SEES(FIRST_QUERY, LAST_KEY)) { \
    FOR_ELEMENTS(TILE) ELEMENT(scores) = SEES(QUERY, KEY) ? ELEMENT(scores) : -INFINITY; \
  }
// Runs its body for each pair of tiles that the warp sees some of, while the next pair is loaded.
#define FOR_TILES(first_side, second_side, begin, end) \
  LOCAL Tile<FEATURES> tiles[2]; \
  LOCAL Tile<VALUE_FEATURES> value_tiles[2]; \
  const auto start_loading_all = [&](int turn, int first) { \
    start_loading(tiles[turn], first_side, first); \
    start_loading(value_tiles[turn], second_side, first); \
    ALSO_LOAD; \
  }; \
  start_loading_all(0, begin); \
  for (int first_other = begin, turn = 0; first_other < end; first_other += TILE, turn ^= 1) { \
    wait_for_copies(); \
    BARRIER; \
    if (first_other + TILE < end) start_loading_all(turn ^ 1, first_other + TILE); \
    if (FIRST_QUERY >= queries || !SEES(min(LAST_QUERY, queries - 1), FIRST_KEY)) continue;
#define END_TILES } wait_for_copies();
#define STORE(name, sums, width, rows, columns, factor) \
  FOR_ELEMENTS(width) { \
    if (c % 2 != 0 || OWN >= rows || COLUMN >= columns) continue; \
    const Floats pair = {{ELEMENT(sums) * (factor), sums.of[band][block][c | 1] * (factor)}}; \
    store_##name(name##_at + OWN * name##_stride + COLUMN, pair); \
  }
struct __attribute__((aligned(16))) Note { float log_sum, row_sum, inverse; };)";

// Under a causal mask the last queries have the most work, so they start first.
constexpr const char* kOwnsQueries = R"(
#define QUERY OWN
#define KEY OTHER
#define FIRST_QUERY first_own
#define LAST_QUERY (first_own + 16 * BANDS - 1)
#define FIRST_KEY first_other
#define LAST_KEY (first_other + TILE - 1)
#define ALSO_LOAD
const int group_first = (items - 1 - i) / GROUP / matrices * GROUP_ROWS;
const int first_own = group_first + (int)LOCAL_ID / WARP * 16 * BANDS;
const int seen_keys = causal ? min(keys, group_first + GROUP_ROWS) : keys;
Bands<FEATURES> own_queries;
load(own_queries, query, first_own);)";

constexpr const char* kOwnsKeys = R"(
#define QUERY OTHER
#define KEY OWN
#define FIRST_QUERY first_other
#define LAST_QUERY (first_other + TILE - 1)
#define FIRST_KEY first_own
#define LAST_KEY (first_own + 16 * BANDS - 1)
const int group_first = i / GROUP / matrices * GROUP_ROWS;
const int first_own = group_first + (int)LOCAL_ID / WARP * 16 * BANDS;)";

// The sums are kept relative to the largest score so far. While every key has been hidden, they are
// relative to 0, since -inf minus itself is NaN.
constexpr const char* kForward = R"(
Sums<VALUE_FEATURES> sums = {};
float largest[SLOTS], origins[SLOTS] = {}, powers[SLOTS] = {};
UNROLLED(slot, SLOTS) largest[slot] = -INFINITY;
FOR_TILES(key, value, 0, seen_keys)
  Sums<TILE> scores = times_transposed(own_queries, tiles[turn]);
  SCALE_AND_HIDE(scores)
  float shrinks[SLOTS];
  UNROLLED(slot, SLOTS) shrinks[slot] = largest[slot];
  FOR_ELEMENTS(TILE) largest[SLOT] = fmax(largest[SLOT], ELEMENT(scores));
  UNROLLED(slot, SLOTS) {
    largest[slot] = largest_of_row(largest[slot]);
    origins[slot] = largest[slot] == -INFINITY ? 0 : largest[slot];
    shrinks[slot] = EXP(shrinks[slot] - origins[slot]);
    powers[slot] *= shrinks[slot];
  }
  FOR_ELEMENTS(VALUE_FEATURES) ELEMENT(sums) *= shrinks[SLOT];
  FOR_ELEMENTS(TILE) {
    const float power = EXP(ELEMENT(scores) - origins[SLOT]);
    powers[SLOT] += power;
    ELEMENT(scores) = DROPPED(power, NUMBER);
  }
  add_product(sums, scores, value_tiles[turn]);
END_TILES
float inverses[SLOTS];
UNROLLED(slot, SLOTS) {
  const float all = sum_of_row(powers[slot]), divisor = all == 0 ? 1 : all;
  const int row = first_own + ROW_OF(slot);
  inverses[slot] = 1 / divisor;
  if (row < queries && LANE % 4 == 0) log_sums[matrix * queries + row] = origins[slot] * unit + log(divisor);
}
STORE(y, sums, VALUE_FEATURES, queries, value.columns, inverses[SLOT]))";

// A log sum near a large mask has lost its digits, so the weights are made to add up to 1 again.
constexpr const char* kQueryGradient = R"(
Bands<VALUE_FEATURES> own_dy;
load(own_dy, dy, first_own);
Note own[SLOTS];
float powers[SLOTS] = {};
UNROLLED(slot, SLOTS) {
  const int at = matrix * queries + min(first_own + ROW_OF(slot), queries - 1);
  own[slot] = {log_sums[at] / unit, row_sums[at]};
}
Sums<FEATURES> sums = {};
FOR_TILES(key, value, 0, seen_keys)
  Sums<TILE> scores = times_transposed(own_queries, tiles[turn]);
  Sums<TILE> gradients = times_transposed(own_dy, value_tiles[turn]);
  SCALE_AND_HIDE(scores)
  FOR_ELEMENTS(TILE) {
    const float power = EXP(ELEMENT(scores) - own[SLOT].log_sum);
    powers[SLOT] += power;
    ELEMENT(gradients) = power * (DROPPED(ELEMENT(gradients), NUMBER) - own[SLOT].row_sum);
  }
  add_product(sums, gradients, tiles[turn]);
END_TILES
UNROLLED(slot, SLOTS) {
  const float all = sum_of_row(powers[slot]);
  const int row = first_own + ROW_OF(slot);
  own[slot].inverse = all == 0 ? 1 : 1 / all;
  if (row < queries && LANE % 4 == 0) ((Note*)notes)[matrix * queries + row] = own[slot];
}
STORE(dquery, sums, FEATURES, queries, query.columns, own[SLOT].inverse * scale))";

constexpr const char* kKeyGradient = R"(
Bands<FEATURES> own_keys;
Bands<VALUE_FEATURES> own_values;
load(own_keys, key, first_own);
load(own_values, value, first_own);
Sums<FEATURES> key_sums = {};
Sums<VALUE_FEATURES> value_sums = {};
LOCAL Note note_tiles[2][TILE];
const Note* all_notes = (const Note*)notes + matrix * queries;
#define ALSO_LOAD \
  if (LOCAL_ID < TILE) \
    start_copy_or_zeros((ushort*)&note_tiles[turn][LOCAL_ID], (const ushort*)&all_notes[min(first + (int)LOCAL_ID, queries - 1)], true)
const int first_seeing = causal ? group_first : 0;
FOR_TILES(query, dy, first_seeing, queries)
  Sums<TILE> scores = times_transposed(own_keys, tiles[turn]);
  Sums<TILE> gradients = times_transposed(own_values, value_tiles[turn]);
  SCALE_AND_HIDE(scores)
  FOR_ELEMENTS(TILE) {
    const Note note = note_tiles[turn][COLUMN];
    const float weight = EXP(ELEMENT(scores) - note.log_sum) * note.inverse;
    ELEMENT(scores) = DROPPED(weight, NUMBER);
    ELEMENT(gradients) = fma(ELEMENT(scores), ELEMENT(gradients), -weight * note.row_sum);
  }
  add_product(value_sums, scores, value_tiles[turn]);
  add_product(key_sums, gradients, tiles[turn]);
END_TILES
STORE(dkey, key_sums, FEATURES, keys, key.columns, scale)
STORE(dvalue, value_sums, VALUE_FEATURES, keys, value.columns, 1))";

bool StepsBy(int64_t unit, const ScullExtent& batch, const ScullMatrices& layout) {
  return layout.row_stride % unit == 0 &&
         std::all_of(layout.batch_strides, layout.batch_strides + batch.rank,
                     [unit](int64_t stride) { return stride % unit == 0; });
}

class TilePlanner {
 public:
  TilePlanner(Plan& plan, const ScullAttention& attention) : plan_(plan), call_(attention) {
    for (const Staged* input : {&query_, &key_, &value_}) input->Fill();
  }

  void AddForward() {
    Kernel& kernel =
        Start("attention", call_.queries, is_wide_ ? Tiling{1, 32} : Tiling{2, 64}, kMask);
    Writes(kernel, "y", 0, call_.y, call_.queries);
    Finish(kernel.Writes("log_sums", plan_.Output(1)), kOwnsQueries, kForward);
  }

  void AddGradient() {
    const Staged dy = StagedOf(kDy, call_.y, call_.queries, call_.value_features);
    dy.Fill();
    const Scratch notes(plan_, Count({matrices_, call_.queries, kFloatsOfANote}));

    Kernel& of_queries = Start("attention_dquery", call_.queries, {1, 32}, kGradientsMask);
    Reads(of_queries, "dy", dy);
    Writes(of_queries, "dquery", kQuery, call_.dquery, call_.queries);
    of_queries.Reads("log_sums", plan_.Input(kLogSums))
        .Reads("row_sums", plan_.Input(kRowSums))
        .Writes("notes", notes);
    Finish(of_queries, kOwnsQueries, kQueryGradient);

    Kernel& of_keys = Start("attention_dkey", call_.keys, {1, is_wide_ ? 32 : 64}, kGradientsMask);
    Reads(of_keys, "dy", dy);
    Writes(of_keys, "dkey", kKey, call_.dkey, call_.keys);
    Writes(of_keys, "dvalue", kValue, call_.dvalue, call_.keys);
    Finish(of_keys.Reads("notes", notes), kOwnsKeys, kKeyGradient);
  }

 private:
  // The input as [batch..., rows, columns], narrow and with aligned rows.
  Staged StagedOf(int input, const ScullMatrices& layout, int64_t rows, int64_t columns) {
    Ints dims = batch_, strides = StridesOver(call_.batch, layout.batch_strides);
    dims.insert(dims.end(), {rows, columns});
    strides.insert(strides.end(), {layout.row_stride, 1});
    return {
        plan_, dims, {plan_.Input(input), strides}, StepsBy(kVectorElements, call_.batch, layout)};
  }

  Kernel& Start(const char* name, int64_t own_rows, const Tiling& tiling, int mask_input) {
    const int64_t group = kWarps * kWarp, group_rows = kWarps * tiling.bands * kBandRows;
    Kernel& kernel = plan_.Add(name, Count({matrices_, CeilDiv(own_rows, group_rows), group}));
    kernel.InWholeGroups(group)
        .InRuns(2)
        .Define(Text("#define BANDS ", tiling.bands, "\n#define TILE ", tiling.tile,
                     "\n#define GROUP_ROWS ", group_rows, "\n#define FEATURES ",
                     RoundUp(call_.features, kBandRows), "\n#define VALUE_FEATURES ",
                     RoundUp(call_.value_features, kBandRows)))
        .Define(kBFloat16)
        .Define(kTileInstructions)
        .Define(kTileProducts)
        .Define(kCommon)
        .Int("matrices", matrices_)
        .Int("queries", call_.queries)
        .Int("keys", call_.keys)
        .Int("causal", call_.causal)
        .Float("scale", call_.scale);
    offsets_.clear();
    matrices_source_.clear();
    Reads(kernel, "query", query_);
    Reads(kernel, "key", key_);
    Reads(kernel, "value", value_);
    DeclareMask(kernel, plan_.Input(mask_input));
    DeclareDropout(kernel, plan_, call_, mask_input);
    return kernel;
  }

  // Declares name_at, where the group's matrix starts, and name_stride.
  void Locate(Kernel& kernel, const std::string& name, const Ints& batch_strides,
              int64_t row_stride, int64_t rows) {
    int64_t reach = Count({std::abs(row_stride), rows});
    for (size_t axis = 0; axis < batch_.size(); ++axis)
      reach = Narrow(reach + Count({std::abs(batch_strides[axis]), batch_[axis] - 1}));
    offsets_.push_back({name + "_at", batch_strides});
    kernel.Int(name + "_stride", row_stride);
  }

  // Declares the Matrix of that name.
  void Reads(Kernel& kernel, const std::string& name, const Staged& staged) {
    const auto [start, strides] = staged.used();
    const size_t rank = batch_.size();
    Locate(kernel, name, {strides.begin(), strides.end() - 2}, strides[rank], staged.dims()[rank]);
    kernel.Reads(name + "_in", start, SCULL_BFLOAT16).Int(name + "_rows", staged.dims()[rank]);
    matrices_source_ += Text("const Matrix ", name, " = {", name, "_in + ", name, "_at, ", name,
                             "_stride, ", name, "_rows, ", staged.dims().back(), "};\n");
  }

  void Writes(Kernel& kernel, const std::string& name, int output, const ScullMatrices& layout,
              int64_t rows) {
    Locate(kernel, name, StridesOver(call_.batch, layout.batch_strides), layout.row_stride, rows);
    kernel.StoresRuns(name, plan_.Output(output));
  }

  void DeclareMask(Kernel& kernel, Operand mask) {
    if (call_.has_mask == 0) {
      kernel.Do("const float unit = scale;\n#define SCALED(sum) (sum)");
      return;
    }
    Locate(kernel, "mask", StridesOver(call_.batch, call_.mask.batch_strides),
           call_.mask.row_stride, call_.queries);
    kernel.Reads("mask", mask).Do(R"(
const float unit = 1;
#define SCALED(sum) fma(sum, scale, mask[mask_at + min(QUERY, queries - 1) * mask_stride + min(KEY, keys - 1)]))");
  }

  void Finish(Kernel& kernel, const char* ownership, const char* work) {
    kernel.Do("const int matrix = i / GROUP % matrices;")
        .Offsets("matrix", batch_, offsets_)
        .Do(matrices_source_)
        .Do(ownership)
        .Do(work);
  }

  Plan& plan_;
  const ScullAttention& call_;
  const Ints batch_ = DimsOf(call_.batch);
  const int64_t matrices_ = Count(batch_);
  const bool is_wide_ = std::max(call_.features, call_.value_features) > kMostFeatures / 2;
  const Staged query_ = StagedOf(kQuery, call_.query, call_.queries, call_.features);
  const Staged key_ = StagedOf(kKey, call_.key, call_.keys, call_.features);
  const Staged value_ = StagedOf(kValue, call_.value, call_.keys, call_.value_features);
  // What the kernel that is being written has declared so far.
  std::vector<Kernel::Offset> offsets_;
  std::string matrices_source_;
};

}  // namespace

bool AddAttentionInTiles(Plan& plan, const ScullAttention& attention, bool is_gradient) {
  const auto fits = [](int64_t features) {
    return features % kVectorElements == 0 && features <= kMostFeatures;
  };
  // Results are written two elements at a time.
  const auto is_even = [&](const ScullMatrices& layout) {
    return StepsBy(2, attention.batch, layout);
  };
  const bool writes_pairs = is_gradient ? is_even(attention.dquery) && is_even(attention.dkey) &&
                                              is_even(attention.dvalue)
                                        : is_even(attention.y);
  if (!plan.limits().tensor_cores || !plan.rounds() || !fits(attention.features) ||
      !fits(attention.value_features) || !writes_pairs || !(attention.scale > 0)) {
    return false;
  }
  TilePlanner planner(plan, attention);
  is_gradient ? planner.AddGradient() : planner.AddForward();
  return true;
}

}  // namespace scull::gpu
