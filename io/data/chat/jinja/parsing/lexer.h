// Cuts a template's source into lexemes. It drops comments, and trims white space around tags as
// Jinja does with its options trim_blocks and lstrip_blocks, which transformers sets.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace scull::jinja {

struct Lexeme {
  enum class Type {
    kText,        // What stands between tags.
    kPrintStart,  // {{
    kPrintEnd,    // }}
    kTagStart,    // {%
    kTagEnd,      // %}
    kName,
    kString,  // Its text has no quotes, and its escapes are resolved.
    kInteger,
    kFloat,
    kSymbol,
    kEnd,
  };

  Type type;
  std::string text;
  int line;
};

// `source` must be UTF-8. The last lexeme, and no other, is a kEnd.
std::vector<Lexeme> Lex(std::string_view source);

}  // namespace scull::jinja
