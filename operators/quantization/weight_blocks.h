// A frozen matrix can be held in blocks: runs of 32 elements along a row, each with one scale and a
// code of 8 or 4 bits for each element. The op expand_blocks gives the floats that they stand for.
//
// At 8 bits a value is (code - 128) * scale. At 4 bits it is levels[code] * scale, and byte j of a
// block's 16 has element j in its low half and element j + 16 in its high half.
#pragma once

#include <array>
#include <optional>
#include <string>

#include "scull/framework/ir/graph.h"
#include "scull/framework/op_def.h"

namespace scull {

inline constexpr int64_t kBlockSize = 32;
inline constexpr int kZeroCode = 128;  // At 8 bits.

// The levels of 4 bits. They are NormalFloat's, from Dettmers et al., "QLoRA": quantiles of the
// normal distribution, with an exact 0.
inline constexpr std::array<float, 16> kNormalFloatLevels = {
    -1.0F,        -0.6961928F, -0.52507305F, -0.3949175F, -0.28444138F, -0.18477343F,
    -0.09105004F, 0.0F,        0.0795803F,   0.1609302F,  0.2461123F,   0.33791524F,
    0.44070983F,  0.562617F,   0.72295684F,  1.0F};

// The two states of a matrix in blocks have its name, and then these.
inline constexpr char kCodesEnding[] = ".codes";
inline constexpr char kScalesEnding[] = ".scales";

// `codes` is uint8[rows, columns * bits / 8], and `scales` floats of [rows, columns / 32]. The
// result is float32[rows, columns].
Var ExpandBlocks(const Arg& codes, const Arg& scales, int bits);

OpDef ExpandBlocksOp();

// A matrix that a program keeps as state, whole or in blocks.
struct StoredMatrix {
  std::string name;
  int state = -1;              // The index of the state, or of its codes.
  bool is_transposed = false;  // Whether the value that was asked about is its transpose.
};

// The matrix that a value holds, behind any casts, transposes and expand_blocks.
std::optional<StoredMatrix> StoredMatrixBehind(const Graph& graph, int value);

}  // namespace scull
