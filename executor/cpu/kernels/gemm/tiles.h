// These loops do the arithmetic of every product and convolution. A tile is a block of the
// result, a few rows by a few vectors, whose sums stay in registers for the whole depth.
//
// They find their operands through tables of offsets, so that one loop serves a matrix with any
// strides as well as the windows of an image. Each result is summed in the order of the depth,
// whatever tile it falls in, so its bits do not depend on how rows and columns are divided.
//
// An operand is made of words of four bytes, which are typed as floats. In mixed precision a word
// may instead be a pair of bfloat16, of two steps along the depth. One instruction then multiplies
// both and adds them to the same float32 sum, so the depth has half as many words.
#pragma once

#include <cstdint>

#include "scull/framework/types/half.h"

namespace scull::cpu::dense {

// Columns come in strips of this many adjacent floats: a cache line, and a whole number of vectors
// on every target. Layouts in scratch are therefore the same on all of them.
inline constexpr int64_t kStrip = 16;
// The columns of the widest tile.
inline constexpr int64_t kPanel = 4 * kStrip;
// The rows of the usual tile. Callers cut rows at multiples of it, so that tiles are full.
inline constexpr int64_t kTileRows = 6;

// The words that hold `count` numbers. A last pair is filled up with a zero.
constexpr int64_t WordsFor(int64_t count, bool pairs) { return pairs ? (count + 1) / 2 : count; }

// Memory that will be read next: `rows` runs of `floats` each. The tiles ask for it a few lines at
// a time, so that it arrives while they compute.
class Lookahead {
 public:
  Lookahead() = default;
  Lookahead(const float* data, int64_t floats, int64_t rows = 1, int64_t stride = 0,
            Lookahead* then = nullptr)
      : row_(data), floats_(floats), rows_(rows), stride_(stride), then_(then) {}

  int64_t lines() const {
    return rows_ * ((floats_ + kStrip - 1) / kStrip) + (then_ ? then_->lines() : 0);
  }

  // Prefetches the next `lines`, and goes on with `then` when this memory is used up.
  void Fetch(int64_t lines) {
    for (; rows_ > 0; --rows_, row_ += rows_ > 0 ? stride_ : 0, done_ = 0) {
      int64_t done = done_;
      for (; done < floats_ && lines > 0; done += kStrip, --lines)
        __builtin_prefetch(row_ + done, 0, 2);
      done_ = done;
      if (done < floats_) return;
    }
    if (then_ != nullptr) then_->Fetch(lines);
  }

  // Leaves the next `lines` for the caller to ask for, if they are adjacent; otherwise null.
  const float* Take(int64_t lines) {
    if (rows_ == 0) return then_ != nullptr ? then_->Take(lines) : nullptr;
    if (floats_ - done_ < lines * kStrip) return nullptr;
    const float* taken = row_ + done_;
    done_ += lines * kStrip;
    Fetch(0);  // Moves on if that was the end of a run.
    return taken;
  }

 private:
  const float* row_ = nullptr;
  int64_t floats_ = 0, rows_ = 0, stride_ = 0, done_ = 0;
  Lookahead* then_ = nullptr;
};

// c(i, j) = bias + the sum over k of a(i, k) * b(k, j), where
//   a(i, k) is a[a_rows[i] + a_depth[k]],
//   b(k, j) is b[b_depth[k] + j / kStrip * b_strip + j % kStrip],
//   c(i, j) is c[c_rows[i] + j / kStrip * c_strip + j % kStrip].
// A null table stands for the multiples of the step after it. b_depth needs a_depth.
struct Product {
  int64_t rows, columns, depth;
  const float* a;
  const int64_t* a_rows = nullptr;
  int64_t a_row = 0;
  const int64_t* a_depth = nullptr;
  int64_t a_step = 1;
  const float* b;
  const int64_t* b_depth = nullptr;
  int64_t b_step = kStrip;
  int64_t b_strip = kStrip;
  float* c;
  const int64_t* c_rows = nullptr;
  int64_t c_row = 0;
  int64_t c_strip = kStrip;
  // At most one of these: a value for each row, or for each column.
  const float* row_bias = nullptr;
  const float* column_bias = nullptr;
  // Adds to c, one row after another, so rows may overlap.
  bool accumulate = false;
  // Applied to what is written, after any accumulation.
  bool relu = false;
  // If set, that many of its lines are asked for on the way.
  Lookahead* ahead = nullptr;
  int64_t ahead_lines = 0;
  // The words of a and b are pairs. That works on every target, but is fast only on some; see
  // MultipliesPairsFast.
  bool pairs = false;
  // Only with pairs. If set, what would be written to c is rounded and written here instead, with
  // adjacent strips.
  BFloat16* narrow_c = nullptr;
  int64_t narrow_row = 0;
};

// Computes the product. The last strip of b is read whole, even past the last column.
void Multiply(const Product& product);

// Multiplies with a different a for each column: a(i, k) is a[a_rows[i] + a_depth[k] + j]. Strips
// are adjacent, no table is null, there is no row bias or ReLU, and nothing past the last column is
// read.
void MultiplyColumnwise(const Product& product);

// c[i * c_stride + j] = the dot product of the sequences at a + a_rows[i] and b + b_rows[j]. A
// sequence is `lines` lines of `length` floats, and each line is in strips.
struct Dots {
  int64_t rows, columns, length, lines = 1;
  const float* a;
  const int64_t* a_rows;
  int64_t a_strip = kStrip, a_line = 0;
  const float* b;
  const int64_t* b_rows;
  int64_t b_strip = kStrip, b_line = 0;
  float* c;
  int64_t c_stride;
  bool accumulate = false;
};

void Dot(const Dots& dots);

}  // namespace scull::cpu::dense
