// A template comes with a downloaded model, so nothing is assumed about it. These limits bound the
// time, the memory and the stack that it can use.
//
// Work is counted in steps. Evaluating an expression is a step, and so is handling one item of a
// list or a few bytes of text. Making a value costs steps in proportion to its size, so the one
// count also bounds memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace scull::jinja {

inline constexpr size_t kMostSourceBytes = 1 << 20;
inline constexpr size_t kMostTextBytes = 16 << 20;  // Of any string, and of the output.
inline constexpr size_t kMostRangeItems = 100'000;  // As in Jinja's own sandbox.
inline constexpr int kMostNesting = 64;             // Of brackets, of blocks and of values.
inline constexpr int kMostDepth = 400;  // Of all that is being evaluated at once, macros included.

// While a Budget lives, the work of its thread is charged to it. It belongs to the thread, and is
// not passed around, so that no function which makes a value can forget to pay.
class Budget {
 public:
  explicit Budget(int64_t steps);
  ~Budget();
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;

 private:
  friend void Spend(size_t steps);

  Budget* const outer_;
  const size_t steps_;
  size_t left_;
};

// These refuse once the thread's budget is used up. Work is free on a thread that has none.
void Spend(size_t steps);
void SpendOnBytes(size_t bytes);

// Pays for `piece` and appends it, unless that would make `text` longer than kMostTextBytes.
void Append(std::string& text, std::string_view piece);

// Counts one level of a recursion while it lives.
class Level {
 public:
  // Refuses, at `line`, to take `depth` beyond `most`.
  Level(int& depth, int most, int line);
  ~Level() { --depth_; }
  Level(const Level&) = delete;
  Level& operator=(const Level&) = delete;

 private:
  int& depth_;
};

}  // namespace scull::jinja
