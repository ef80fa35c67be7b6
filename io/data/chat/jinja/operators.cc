#include "scull/io/data/chat/jinja/operators.h"

#include <algorithm>
#include <cmath>
#include <compare>

#include "scull/io/data/chat/jinja/budget.h"
#include "scull/io/data/chat/jinja/printing.h"
#include "scull/io/data/chat/jinja/refusal.h"
#include "scull/io/data/chat/jinja/strings.h"

namespace scull::jinja {
namespace {

[[noreturn]] void RefuseOperands(std::string_view symbol, const Value& left, const Value& right) {
  left.RefuseIfUndefined();
  right.RefuseIfUndefined();
  Refuse("'", symbol, "' does not take ", left.KindName(), " and ", right.KindName());
}

void RefuseIfOverflows(bool overflows) {
  if (overflows) Refuse("an integer needs more than 64 bits");
}

bool IsListOrTuple(const Value& value) { return value.Is(Kind::kList) || value.Is(Kind::kTuple); }

int64_t Power(int64_t base, int64_t exponent) {
  int64_t power = 1;
  for (int64_t i = 0; i < exponent; ++i) {
    Spend(1);
    RefuseIfOverflows(__builtin_mul_overflow(power, base, &power));
  }
  return power;
}

// `symbol` is not "/", and a divisor is not zero.
int64_t OnIntegers(std::string_view symbol, int64_t a, int64_t b) {
  if (symbol == "**") return Power(a, b);
  if (symbol == "//" || symbol == "%") {
    if (b == -1) return symbol == "%" ? 0 : OnIntegers("-", 0, a);  // The division could overflow.
    // Python rounds a quotient down, where C++ rounds it towards zero.
    const bool was_rounded_up = a % b != 0 && (a < 0) != (b < 0);
    if (symbol == "//") return was_rounded_up ? a / b - 1 : a / b;
    return was_rounded_up ? a % b + b : a % b;
  }
  int64_t result = 0;
  if (symbol == "+") RefuseIfOverflows(__builtin_add_overflow(a, b, &result));
  if (symbol == "-") RefuseIfOverflows(__builtin_sub_overflow(a, b, &result));
  if (symbol == "*") RefuseIfOverflows(__builtin_mul_overflow(a, b, &result));
  return result;
}

double OnFloats(std::string_view symbol, double a, double b) {
  if (symbol == "+") return a + b;
  if (symbol == "-") return a - b;
  if (symbol == "*") return a * b;
  if (symbol == "/") return a / b;
  if (symbol == "**") {
    const double power = std::pow(a, b);
    if (!std::isfinite(power)) Refuse("a power is not a finite number");
    return power;
  }
  double remainder = std::fmod(a, b);
  if (remainder != 0 && (remainder < 0) != (b < 0)) remainder += b;
  return symbol == "%" ? std::copysign(remainder, b) : std::round((a - remainder) / b);
}

Value OnNumbers(std::string_view symbol, const Value& left, const Value& right) {
  const bool divides = symbol == "/" || symbol == "//" || symbol == "%";
  if (divides && right.number() == 0) Refuse("it divides by zero");
  const bool gives_fraction = symbol == "/" || (symbol == "**" && right.number() < 0);
  if (left.is_whole() && right.is_whole() && !gives_fraction)
    return Value::Integer(OnIntegers(symbol, left.integer(), right.integer()));
  return Value::Float(OnFloats(symbol, left.number(), right.number()));
}

// Adding a plain string to markup escapes it, even though nothing else in a chat template does.
Value AddStrings(const Value& left, const Value& right) {
  const bool is_markup = left.is_markup() || right.is_markup();
  std::string sum;
  for (const Value* part : {&left, &right}) {
    if (is_markup && !part->is_markup()) {
      Append(sum, EscapeHtml(part->text()));
    } else {
      Append(sum, part->text());
    }
  }
  return Value::String(std::move(sum), is_markup);
}

void AddItems(const Value& list, Items& items) {
  Spend(1 + 2 * list.items().size());
  items.insert(items.end(), list.items().begin(), list.items().end());
}

Value Repeated(const Value& value, int64_t times) {
  if (value.Is(Kind::kString)) {
    std::string text;
    for (int64_t i = 0; i < times; ++i) Append(text, value.text());
    return Value::String(std::move(text), value.is_markup());
  }
  Items items;
  for (int64_t i = 0; i < times; ++i) AddItems(value, items);
  return Value::List(std::move(items), value.kind());
}

std::partial_ordering Order(std::string_view symbol, const Value& left, const Value& right) {
  Spend(1);
  if (left.is_whole() && right.is_whole()) return left.integer() <=> right.integer();
  if (left.is_number() && right.is_number()) return left.number() <=> right.number();
  if (left.Is(Kind::kString) && right.Is(Kind::kString)) {
    SpendOnBytes(std::min(left.text().size(), right.text().size()));
    return left.text() <=> right.text();
  }
  if (!IsListOrTuple(left) || left.kind() != right.kind()) RefuseOperands(symbol, left, right);
  const auto [a, b] = std::ranges::mismatch(left.items(), right.items(), AreEqual);
  if (a != left.items().end() && b != right.items().end()) return Order(symbol, *a, *b);
  return left.items().size() <=> right.items().size();
}

bool Contains(const Value& container, const Value& sought) {
  if (container.Is(Kind::kUndefined)) return false;
  if (container.Is(Kind::kString))
    return FindText(container.text(), sought.text()) != std::string::npos;
  if (container.Is(Kind::kDict)) return FindEntry(container.entries(), sought) != nullptr;
  if (container.Is(Kind::kGenerator)) {
    for (Items next = container.Draw(1); !next.empty(); next = container.Draw(1)) {
      if (AreEqual(next[0], sought)) return true;
    }
    return false;
  }
  if (!container.has_items()) RefuseOperands("in", sought, container);
  return std::ranges::any_of(container.items(),
                             [&](const Value& item) { return AreEqual(item, sought); });
}

size_t PlaceOfKey(const Entries& entries, const Value& key) {
  if (key.Is(Kind::kList) || key.Is(Kind::kDict)) Refuse(key.KindName(), " cannot be a dict's key");
  size_t place = 0;
  while (place < entries.size() && !AreEqual(entries[place].first, key)) ++place;
  return place;
}

}  // namespace

Value Calculate(std::string_view symbol, const Value& left, const Value& right) {
  if (symbol == "~") return AddStrings(Value::String(Printed(left)), Value::String(Printed(right)));
  if (left.is_number() && right.is_number()) return OnNumbers(symbol, left, right);
  if (symbol == "+" && left.Is(Kind::kString) && right.Is(Kind::kString))
    return AddStrings(left, right);
  if (symbol == "+" && IsListOrTuple(left) && left.kind() == right.kind()) {
    Items items;
    AddItems(left, items);
    AddItems(right, items);
    return Value::List(std::move(items), left.kind());
  }
  if (symbol == "*") {
    const Value& times = left.is_whole() ? left : right;
    const Value& repeated = left.is_whole() ? right : left;
    if (times.is_whole() && (repeated.Is(Kind::kString) || IsListOrTuple(repeated)))
      return Repeated(repeated, times.integer());
  }
  if (symbol == "%" && left.Is(Kind::kString)) {
    return Value::String(
        FormatWithPercent(left.text(), right.Is(Kind::kTuple) ? right.items() : Items{right}));
  }
  RefuseOperands(symbol, left, right);
}

Value WithSign(std::string_view sign, const Value& value) {
  if (value.is_whole()) return Value::Integer(OnIntegers(sign, 0, value.integer()));
  return Value::Float(sign == "-" ? -value.number() : value.number());
}

bool Compare(std::string_view symbol, const Value& left, const Value& right) {
  if (symbol == "==") return AreEqual(left, right);
  if (symbol == "!=") return !AreEqual(left, right);
  if (symbol == "in") return Contains(right, left);
  if (symbol == "not in") return !Contains(right, left);
  const std::partial_ordering order = Order(symbol, left, right);
  if (symbol == "<") return order < 0;
  if (symbol == "<=") return order <= 0;
  return symbol == ">" ? order > 0 : order >= 0;
}

bool AreEqual(const Value& left, const Value& right) {
  Spend(1);
  if (left.is_number() && right.is_number()) return Order("==", left, right) == 0;
  if (left.kind() != right.kind()) return false;
  if (left.Is(Kind::kUndefined) || left.SharesContentsWith(right)) return true;
  if (left.Is(Kind::kString)) return Order("==", left, right) == 0;
  if (left.is_indexed()) return std::ranges::equal(left.items(), right.items(), AreEqual);
  if (left.Is(Kind::kView)) Refuse("Scull does not compare views of dicts");
  if (!left.Is(Kind::kDict) || left.entries().size() != right.entries().size()) return false;
  return std::ranges::all_of(left.entries(), [&](const auto& entry) {
    const Value* other = FindEntry(right.entries(), entry.first);
    return other != nullptr && AreEqual(entry.second, *other);
  });
}

const Value* FindEntry(const Entries& entries, const Value& key) {
  const size_t place = PlaceOfKey(entries, key);
  return place < entries.size() ? &entries[place].second : nullptr;
}

void SetEntry(Entries& entries, const Value& key, const Value& value) {
  const size_t place = PlaceOfKey(entries, key);
  if (place < entries.size()) {
    entries[place].second = value;
  } else {
    entries.emplace_back(key, value);
  }
}

}  // namespace scull::jinja
