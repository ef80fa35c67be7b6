// Splits text into plain words, for a model that learns its own vocabulary.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace scull {

// The words of `text`, in lower case and without punctuation. Each Chinese character is a word.
std::vector<std::string> SplitWords(std::string_view text);

}  // namespace scull
