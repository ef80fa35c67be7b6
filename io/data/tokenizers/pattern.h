// A Pattern finds a plain text or a regular expression. Expressions are Oniguruma's, as in the
// `tokenizers` package, so they mean the same here.
#pragma once

#include <functional>

#include "scull/io/data/tokenizers/aligned_text.h"
#include "scull/io/data/tokenizers/settings.h"

namespace scull::tokenizers {

// Gives the matches in a text of UTF-8, from left to right and without overlap. Thread-safe.
using Pattern = std::function<std::vector<Span>(std::string_view text)>;

Pattern RegexPattern(const std::string& expression);
// Each character of the class is a match by itself.
Pattern CharacterPattern(std::function<bool(char32_t)> is_in_class);
// Reads the key "pattern", which holds a "String" or a "Regex".
Pattern PatternIn(Settings& settings);

// Replaces each match.
void Replace(const Pattern& pattern, std::string_view replacement, AlignedText& text);

}  // namespace scull::tokenizers
