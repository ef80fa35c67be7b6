// Python's operators. Integers have 64 bits here, and a result that needs more is refused.
#pragma once

#include <string_view>

#include "scull/io/data/chat/jinja/value.h"

namespace scull::jinja {

// `symbol` is one of + - * / // % ** and ~, which joins the printed operands.
Value Calculate(std::string_view symbol, const Value& left, const Value& right);
// `sign` is + or -.
Value WithSign(std::string_view sign, const Value& value);

// `symbol` is one of == != < <= > >= in and "not in".
bool Compare(std::string_view symbol, const Value& left, const Value& right);
bool AreEqual(const Value& left, const Value& right);

// The value of a key of any kind, or null.
const Value* FindEntry(const Entries& entries, const Value& key);
// Replaces the value of `key`, or else adds it at the end.
void SetEntry(Entries& entries, const Value& key, const Value& value);

}  // namespace scull::jinja
