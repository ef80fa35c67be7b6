// Reads a Dim from text, such as "2*length+1".
#include <charconv>

#include "absl/strings/ascii.h"
#include "scull/framework/types/dim.h"

namespace scull {

// Recursive descent. Any fault yields an invalid Dim, which spreads to the result.
class DimParser {
 public:
  explicit DimParser(std::string_view text) : rest_(text) {}

  Dim Whole() {
    const Dim dim = Sum();
    SkipSpaces();
    return rest_.empty() ? dim : Dim::kInvalid;
  }

 private:
  void SkipSpaces() {
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
  }

  bool Take(char symbol) {
    SkipSpaces();
    if (!rest_.starts_with(symbol)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  Dim Sum() {
    for (Dim sum = Product();;) {
      if (Take('+')) {
        sum = sum + Product();
      } else if (Take('-')) {
        sum = sum - Product();
      } else {
        return sum;
      }
    }
  }

  Dim Product() {
    for (Dim product = Factor();;) {
      if (Take('*')) {
        product = product * Factor();
      } else if (Take('/')) {
        product = product / Factor();
      } else {
        return product;
      }
    }
  }

  Dim SumThen(char closing) {
    const Dim sum = Sum();
    return Take(closing) ? sum : Dim::kInvalid;
  }

  Dim Factor() {
    if (Take('-')) return 0 - Factor();
    if (Take('(')) return SumThen(')');
    size_t length = 0;
    while (length < rest_.size() && (absl::ascii_isalnum(rest_[length]) || rest_[length] == '_')) {
      ++length;
    }
    const std::string_view word = rest_.substr(0, length);
    rest_.remove_prefix(length);
    if (word.empty()) return Dim::kInvalid;
    if (absl::ascii_isdigit(word[0])) {
      int64_t value = 0;
      const auto [end, error] = std::from_chars(word.data(), word.data() + length, value);
      return error == std::errc() && end == word.data() + length ? value : Dim::kInvalid;
    }
    if ((word == "min" || word == "max") && Take('(')) {
      const Dim a = SumThen(',');
      const Dim b = SumThen(')');
      return word == "min" ? Min(a, b) : Max(a, b);
    }
    return Dim::Symbol(std::string(word));
  }

  std::string_view rest_;
};

absl::StatusOr<Dim> Dim::Parse(std::string_view text) {
  constexpr size_t kLongestText = 1000;  // Also bounds the depth of recursion.
  const Dim dim = text.size() > kLongestText ? kInvalid : DimParser(text).Whole();
  if (dim.is_valid()) return dim;
  return InvalidArgument("'", text.substr(0, 60),
                         "' is not a size: expected a number, a symbol such as batch, or an "
                         "expression over them with + - * / min max");
}

}  // namespace scull
