// This is CUDA C for multiplying bfloat16 matrices on tensor cores, from Ampere on.
//
// A warp keeps BANDS bands of 16 rows of its own matrices in registers. The other matrices pass
// through shared memory, TILE rows at a time. The warp's sums lie as NVIDIA's m16n8k16 instruction
// leaves them: in each block of 16 by 8, a lane has two adjacent columns of two rows that are 8
// apart.
#pragma once

namespace scull::gpu {

// Each function is one instruction, which the PTX manual describes.
inline constexpr const char* kTileInstructions = R"(
#ifdef __CUDA_ARCH__
void multiply_block(float* sums, const uint* a, const uint* b) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}
#define LOAD_SQUARES(how) \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" how ".shared.b16 {%0,%1,%2,%3}, [%4];" \
      : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3]) : "r"((uint)__cvta_generic_to_shared(row)) : "memory")
void load_squares(uint* to, const ushort* row) { LOAD_SQUARES(""); }
void load_squares_transposed(uint* to, const ushort* row) { LOAD_SQUARES(".trans"); }
void start_copy_or_zeros(ushort* to, const ushort* from, bool copies) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
      :: "r"((uint)__cvta_generic_to_shared(to)), "l"(from), "r"(copies ? 16 : 0) : "memory");
}
void wait_for_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }
float power_of_two(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
#endif)";

inline constexpr const char* kTileProducts = R"(
#define UNROLLED(name, count) _Pragma("unroll") for (int name = 0; name < (count); ++name)
#define LANE ((int)LOCAL_ID % WARP)
// A lane has SLOTS of the warp's rows. These give a slot's row, and an element's slot and column.
#define SLOTS (2 * BANDS)
#define ROW_OF(slot) ((slot) * 8 + LANE / 4)
#define FOR_ELEMENTS(width) UNROLLED(band, BANDS) UNROLLED(block, (width) / 8) UNROLLED(c, 4)
#define SLOT (band * 2 + c / 2)
#define COLUMN (block * 8 + LANE % 4 * 2 + c % 2)
#define ELEMENT(sums) sums.of[band][block][c]

// What lies beyond `rows` or `columns` counts as 0.
struct Matrix { const ushort* first; int stride, rows, columns; };
template <int width> struct Bands { uint of[BANDS][width / 16][4]; };
template <int width> struct Sums { float of[BANDS][width / 8][4]; };
// The spare columns put neighbouring rows in different banks.
template <int width> struct __attribute__((aligned(16))) Tile { ushort of[TILE][width + 8]; };

template <int width> void load(Bands<width>& bands, Matrix from, int first_row) {
  UNROLLED(band, BANDS) UNROLLED(k, width / 16) UNROLLED(part, 4) {
    const int row = first_row + ROW_OF(band * 2 + part % 2), column = k * 16 + part / 2 * 8 + LANE % 4 * 2;
    const bool exists = row < from.rows && column < from.columns;
    bands.of[band][k][part] = exists ? *(const uint*)(from.first + row * from.stride + column) : 0;
  }
}

// The whole group shares this. The tile is ready after wait_for_copies and a barrier.
template <int width> void start_loading(Tile<width>& tile, Matrix from, int first_row) {
  constexpr int pieces = TILE * width / 8;
  UNROLLED(turn, (pieces + GROUP - 1) / GROUP) {
    const uint piece = turn * GROUP + LOCAL_ID;
    const int row = piece / (width / 8), column = piece % (width / 8) * 8;
    const bool exists = first_row + row < from.rows && column < from.columns;
    if (pieces % GROUP == 0 || piece < pieces)
      start_copy_or_zeros(&tile.of[row][column], from.first + (exists ? (first_row + row) * from.stride + column : 0), exists);
  }
}

// The bands times the transposed tile.
template <int width> Sums<TILE> times_transposed(const Bands<width>& bands, const Tile<width>& tile) {
  Sums<TILE> sums = {};
  UNROLLED(k, width / 16) UNROLLED(pair, TILE / 16) {
    uint b[4];
    load_squares(b, &tile.of[pair * 16 + LANE / 16 * 8 + LANE % 8][k * 16 + LANE / 8 % 2 * 8]);
    UNROLLED(band, BANDS) UNROLLED(half, 2) multiply_block(sums.of[band][pair * 2 + half], bands.of[band][k], b + half * 2);
  }
  return sums;
}

// Adds the weights, rounded to bfloat16, times the tile.
template <int width> void add_product(Sums<width>& sums, const Sums<TILE>& weights, const Tile<width>& tile) {
  UNROLLED(k, TILE / 16) {
    uint a[BANDS][4];
    UNROLLED(band, BANDS) UNROLLED(part, 4) {
      const float* adjacent = weights.of[band][k * 2 + part / 2] + part % 2 * 2;
      a[band][part] = narrowed_pair(adjacent[0], adjacent[1]);
    }
    UNROLLED(pair, width / 16) {
      uint b[4];
      load_squares_transposed(b, &tile.of[k * 16 + LANE % 16][pair * 16 + LANE / 16 * 8]);
      UNROLLED(band, BANDS) UNROLLED(half, 2) multiply_block(sums.of[band][pair * 2 + half], a[band], b + half * 2);
    }
  }
}

// Four neighbouring lanes share each row.
float sum_of_row(float own) {
  own += FROM_LANE_APART(own, 1);
  return own + FROM_LANE_APART(own, 2);
}
float largest_of_row(float own) {
  own = fmax(own, FROM_LANE_APART(own, 1));
  return fmax(own, FROM_LANE_APART(own, 2));
})";

}  // namespace scull::gpu
