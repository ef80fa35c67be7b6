// A Dim is the size of one axis. It may depend on symbols, such as "batch", whose values each run
// takes from the shapes of its feeds.
#pragma once

#include <concepts>
#include <cstdint>
#include <limits>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>

#include "scull/framework/status.h"

namespace scull {

class Dim;
using SymbolValues = std::map<std::string, Dim>;

// An integer expression over symbols, kept as a canonical polynomial so that `2 * n` equals
// `n + n`. Immutable and cheap to copy.
//
// Overflow, division by zero and text that does not parse give an invalid Dim, which spreads
// through arithmetic and which no shape accepts.
class Dim {
 public:
  Dim() = default;
  template <std::integral T>
  Dim(T value) : value_(static_cast<int64_t>(value)) {}  // NOLINT(google-explicit-constructor)
  // As Parse, so that a shape can read {"batch", 784}.
  Dim(const char* text);  // NOLINT(google-explicit-constructor)

  // Reads integers, symbols, + - * / (which rounds down), min(a, b), max(a, b) and parentheses.
  static absl::StatusOr<Dim> Parse(std::string_view text);

  bool is_valid() const { return value_ != kInvalid; }
  bool is_constant() const { return polynomial_ == nullptr; }
  // The size itself. It is meaningful only if is_constant().
  int64_t value() const { return value_; }
  // The symbol's name if the expression is a lone symbol, otherwise "".
  std::string symbol() const;
  std::set<std::string> Symbols() const;
  // Replaces symbols by their values. Symbols that have none stay.
  Dim Substitute(const SymbolValues& values) const;

  friend Dim operator+(const Dim& a, const Dim& b);
  friend Dim operator*(const Dim& a, const Dim& b);
  friend Dim operator-(const Dim& a, const Dim& b) { return a + b * Dim(-1); }
  // Rounds down.
  friend Dim operator/(const Dim& a, const Dim& b);
  friend Dim Min(const Dim& a, const Dim& b);
  friend Dim Max(const Dim& a, const Dim& b);
  // True if equal whatever the symbols' values.
  friend bool operator==(const Dim& a, const Dim& b);
  // Text that Parse reads back.
  friend std::string ToString(const Dim& dim);

 private:
  friend class DimParser;
  struct Polynomial;
  static constexpr int64_t kInvalid = std::numeric_limits<int64_t>::min();
  static Dim Symbol(std::string name);

  int64_t value_ = 0;
  std::shared_ptr<const Polynomial> polynomial_;
};

}  // namespace scull
