// Reads a cell as the words of a sentence, each of which has a label or is to be given one.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace scull {

// The items of a list of quoted words, such as ["Oslo", "is", "cold"], or else what lies between
// the spaces of the text. Plain text that has labels must be split so, to have a word for each.
std::vector<std::string> LabelledWords(std::string_view cell);

// As LabelledWords, but plain text is split as annotated corpora are: a mark of punctuation at
// either end of a word is a word of its own, and so is each Chinese character.
std::vector<std::string> WordsToLabel(std::string_view cell);

// The labels in a list, quoted or not, or else what lies between spaces.
std::vector<std::string> LabelsOfWords(std::string_view cell);

}  // namespace scull
