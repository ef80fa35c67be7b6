#include "scull/tools/support/terminal_text.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"

namespace scull {

std::string WithoutControlSequences(std::string_view text) {
  const auto byte = [&](size_t at) -> unsigned char { return at < text.size() ? text[at] : 0; };
  std::string shown;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '\r') continue;
    // U+0080 to U+009F, among which is a short form of the escape that starts a sequence.
    const bool is_high_control = byte(at) == 0xC2 && byte(at + 1) >= 0x80 && byte(at + 1) <= 0x9F;
    if (is_high_control) ++at;
    if (is_high_control ||
        (absl::ascii_iscntrl(byte(at)) && text[at] != '\n' && text[at] != '\t')) {
      shown += absl::StrFormat("\\x%02x", byte(at));
    } else {
      shown += text[at];
    }
  }
  return shown;
}

}  // namespace scull
