#include "scull/framework/types/dim.h"

#include <algorithm>

#include "absl/strings/str_join.h"

namespace scull {
namespace {

// Bounds the time and memory that any expression can take.
constexpr size_t kLongestText = 1000;

// What a polynomial cannot express: a symbol, or a function of two expressions.
struct Atom {
  enum Kind { kSymbol, kDivide, kMin, kMax };
  Kind kind;
  std::string text;  // Canonical, so it stands for the whole atom.
  Dim a, b;

  friend bool operator<(const Atom& x, const Atom& y) { return x.text < y.text; }
};

using Monomial = std::vector<Atom>;         // A product, sorted.
using Terms = std::map<Monomial, int64_t>;  // A sum of products, each with its factor.

int64_t FloorDivide(int64_t a, int64_t b) {
  const bool was_rounded_up = a % b != 0 && (a < 0) != (b < 0);
  return was_rounded_up ? a / b - 1 : a / b;
}

std::string TermsText(const Terms& terms) {
  std::string text;
  const auto append = [&](const Monomial& atoms, int64_t factor) {
    text += factor < 0 ? "-" : text.empty() ? "" : "+";
    std::vector<std::string> parts;
    if (atoms.empty() || std::abs(factor) != 1) parts.push_back(Text(std::abs(factor)));
    for (const Atom& atom : atoms) parts.push_back(atom.text);
    text += absl::StrJoin(parts, "*");
  };
  for (const auto& [atoms, factor] : terms) {
    if (!atoms.empty()) append(atoms, factor);
  }
  if (const auto constant = terms.find({}); constant != terms.end()) append({}, constant->second);
  return text;
}

}  // namespace

struct Dim::Polynomial {
  Terms terms;
  std::string text;

  static Terms Of(const Dim& dim) {
    if (!dim.is_constant()) return dim.polynomial_->terms;
    return dim.value_ == 0 ? Terms{} : Terms{{{}, dim.value_}};
  }

  static Dim Make(Terms terms) {
    std::erase_if(terms, [](const auto& term) { return term.second == 0; });
    if (terms.empty()) return 0;
    // The constant term sorts first, so if it is also the last there is no other.
    if (terms.rbegin()->first.empty()) return terms.begin()->second;
    if (std::ranges::any_of(terms, [](const auto& term) { return term.second == kInvalid; })) {
      return kInvalid;
    }
    std::string text = TermsText(terms);
    if (text.size() > kLongestText) return kInvalid;
    Dim dim;
    dim.polynomial_ = std::make_shared<Polynomial>(Polynomial{std::move(terms), std::move(text)});
    return dim;
  }

  static Dim Make(Atom atom) { return Make(Terms{{Monomial{std::move(atom)}, 1}}); }

  // The minimum or the maximum. It is one of the operands if they differ by a constant.
  static Dim Extreme(Atom::Kind kind, Dim a, Dim b) {
    const Dim difference = a - b;
    if (!difference.is_valid()) return kInvalid;
    if (difference.is_constant()) return (difference.value_ < 0) == (kind == Atom::kMin) ? a : b;
    if (ToString(b) < ToString(a)) std::swap(a, b);
    return Make(Atom{kind, Text(kind == Atom::kMin ? "min(" : "max(", a, ",", b, ")"), a, b});
  }
};

Dim::Dim(const char* text) : Dim(Parse(text).value_or(Dim(kInvalid))) {}

Dim Dim::Symbol(std::string name) { return Polynomial::Make(Atom{Atom::kSymbol, std::move(name)}); }

std::string Dim::symbol() const {
  if (is_constant()) return "";
  const Atom& atom = polynomial_->terms.rbegin()->first.front();
  return atom.kind == Atom::kSymbol && atom.text == polynomial_->text ? atom.text : "";
}

std::set<std::string> Dim::Symbols() const {
  std::set<std::string> symbols;
  if (is_constant()) return symbols;
  for (const auto& [atoms, factor] : polynomial_->terms) {
    for (const Atom& atom : atoms) {
      if (atom.kind == Atom::kSymbol) symbols.insert(atom.text);
      symbols.merge(atom.a.Symbols());
      symbols.merge(atom.b.Symbols());
    }
  }
  return symbols;
}

Dim Dim::Substitute(const SymbolValues& values) const {
  if (is_constant()) return *this;
  const auto substitute = [&](const Atom& atom) -> Dim {
    if (atom.kind == Atom::kSymbol) {
      const auto value = values.find(atom.text);
      return value == values.end() ? Symbol(atom.text) : value->second;
    }
    const Dim a = atom.a.Substitute(values);
    const Dim b = atom.b.Substitute(values);
    return atom.kind == Atom::kDivide ? a / b : Polynomial::Extreme(atom.kind, a, b);
  };
  Dim sum = 0;
  for (const auto& [atoms, factor] : polynomial_->terms) {
    Dim product = factor;
    for (const Atom& atom : atoms) product = product * substitute(atom);
    sum = sum + product;
  }
  return sum;
}

Dim operator+(const Dim& a, const Dim& b) {
  if (!a.is_valid() || !b.is_valid()) return Dim::kInvalid;
  if (int64_t sum = 0; a.is_constant() && b.is_constant()) {
    return __builtin_add_overflow(a.value_, b.value_, &sum) ? Dim::kInvalid : sum;
  }
  Terms terms = Dim::Polynomial::Of(a);
  for (const auto& [atoms, factor] : Dim::Polynomial::Of(b)) {
    int64_t& sum = terms[atoms];
    if (__builtin_add_overflow(sum, factor, &sum)) return Dim::kInvalid;
  }
  return Dim::Polynomial::Make(std::move(terms));
}

Dim operator*(const Dim& a, const Dim& b) {
  if (!a.is_valid() || !b.is_valid()) return Dim::kInvalid;
  int64_t product = 0;
  if (a.is_constant() && b.is_constant()) {
    return __builtin_mul_overflow(a.value_, b.value_, &product) ? Dim::kInvalid : product;
  }
  Terms terms;
  const Terms b_terms = Dim::Polynomial::Of(b);
  for (const auto& [a_atoms, a_factor] : Dim::Polynomial::Of(a)) {
    for (const auto& [b_atoms, b_factor] : b_terms) {
      Monomial atoms;
      std::merge(a_atoms.begin(), a_atoms.end(), b_atoms.begin(), b_atoms.end(),
                 std::back_inserter(atoms));
      int64_t& sum = terms[atoms];
      if (__builtin_mul_overflow(a_factor, b_factor, &product) ||
          __builtin_add_overflow(sum, product, &sum)) {
        return Dim::kInvalid;
      }
    }
  }
  return Dim::Polynomial::Make(std::move(terms));
}

Dim operator/(const Dim& a, const Dim& b) {
  if (!a.is_valid() || !b.is_valid() || b == 0) return Dim::kInvalid;
  if (a.is_constant() && b.is_constant()) return FloorDivide(a.value_, b.value_);
  if (a == b) return 1;

  // Terms that the divisor divides exactly move out of the rounding.
  Terms quotient;
  Terms rest = Dim::Polynomial::Of(a);
  if (const Terms divisor = Dim::Polynomial::Of(b); divisor.size() == 1) {
    const auto& [by_atoms, by_factor] = *divisor.begin();
    for (auto& [atoms, factor] : rest) {
      if (!std::includes(atoms.begin(), atoms.end(), by_atoms.begin(), by_atoms.end()) ||
          (!atoms.empty() && factor % by_factor != 0)) {
        continue;
      }
      Monomial left;
      std::set_difference(atoms.begin(), atoms.end(), by_atoms.begin(), by_atoms.end(),
                          std::back_inserter(left));
      quotient[left] = factor / by_factor;
      factor %= by_factor;
    }
  }
  const Dim whole = Dim::Polynomial::Make(std::move(quotient));
  const Dim remainder = Dim::Polynomial::Make(std::move(rest));
  if (remainder == 0) return whole;
  if (remainder.is_constant() && b.is_constant()) return whole + remainder / b;
  const auto grouped = [](const Dim& dim) {
    return dim.is_constant() || !dim.symbol().empty() ? ToString(dim) : Text("(", dim, ")");
  };
  const std::string text = Text("(", grouped(remainder), "/", grouped(b), ")");
  return whole + Dim::Polynomial::Make(Atom{Atom::kDivide, text, remainder, b});
}

Dim Min(const Dim& a, const Dim& b) { return Dim::Polynomial::Extreme(Atom::kMin, a, b); }
Dim Max(const Dim& a, const Dim& b) { return Dim::Polynomial::Extreme(Atom::kMax, a, b); }

bool operator==(const Dim& a, const Dim& b) {
  if (a.is_constant() || b.is_constant()) {
    return a.polynomial_ == b.polynomial_ && a.value_ == b.value_;
  }
  return a.polynomial_->text == b.polynomial_->text;
}

std::string ToString(const Dim& dim) {
  if (!dim.is_valid()) return "<invalid>";
  return dim.is_constant() ? Text(dim.value_) : dim.polynomial_->text;
}

}  // namespace scull
