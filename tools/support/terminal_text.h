// Makes text that a model wrote safe to show on a terminal.
#pragma once

#include <string>
#include <string_view>

namespace scull {

// Spells out each control character but a tab or a line feed, as in \x1b, so that the text cannot
// move the cursor, set the clipboard or the like. Carriage returns are dropped. The text is whole
// UTF-8 characters.
std::string WithoutControlSequences(std::string_view text);

}  // namespace scull
