#include "scull/io/formats/caffe/net_file.h"

#include <algorithm>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/io/tokenizer.h"
#include "scull/io/formats/import/readers.h"

namespace scull {
namespace {

using google::protobuf::io::CodedInputStream;

using Family = CaffeFamily;

bool IsUtf16(std::string_view bytes) {
  return bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF");
}

bool IsText(const std::string& bytes) {
  return IsUtf16(bytes) || std::ranges::none_of(bytes.substr(0, 4096), [](char c) {
           return absl::ascii_iscntrl(c) && !absl::ascii_isspace(c);
         });
}

// UTF-8 with no byte-order mark, and with line feeds.
std::string PlainText(std::string_view bytes) {
  std::string text;
  if (IsUtf16(bytes)) {
    const size_t low = bytes[0] == '\xFF' ? 0 : 1;
    for (size_t i = 2; i + 1 < bytes.size(); i += 2) {
      const int unit =
          static_cast<uint8_t>(bytes[i + low]) | static_cast<uint8_t>(bytes[i + 1 - low]) << 8;
      if (unit >= 0x800) text += static_cast<char>(0xE0 | unit >> 12);
      if (unit >= 0x80)
        text += static_cast<char>((unit < 0x800 ? 0xC0 : 0x80) | (unit >> 6 & 0x3F));
      text += static_cast<char>(unit < 0x80 ? unit : 0x80 | (unit & 0x3F));
    }
  } else {
    text = bytes.substr(bytes.starts_with("\xEF\xBB\xBF") ? 3 : 0);
  }
  if (text.find('\n') == std::string::npos) std::ranges::replace(text, '\r', '\n');
  return text;
}

class Complaints : public google::protobuf::io::ErrorCollector {
 public:
#if GOOGLE_PROTOBUF_VERSION >= 4022000
  void RecordError(int line, int column, absl::string_view text) override {
    Error(line, column, Text(text));
  }
  void RecordWarning(int line, int column, absl::string_view text) override {
    Warning(line, column, Text(text));
  }
#else
  void AddError(int line, int column, const std::string& text) override {
    Error(line, column, text);
  }
  void AddWarning(int line, int column, const std::string& text) override {
    Warning(line, column, text);
  }
#endif

  std::string first_error;
  std::vector<UnknownField> unknown;

 private:
  void Error(int line, int column, const std::string& text) {
    if (first_error.empty())
      first_error = Text("line ", line + 1, ", column ", column + 1, ": ", text);
  }
  // The parser quotes the message's type and then the field. Whatever else it says is kept whole.
  void Warning(int line, int column, const std::string& text) {
    const std::vector<std::string> parts = absl::StrSplit(text, '"');
    if (parts.size() != 5) {
      unknown.push_back({line, column, "", text});
    } else if (!parts[1].ends_with(".Ignored")) {
      unknown.push_back({line, column, parts[1].substr(parts[1].rfind('.') + 1), parts[3]});
    }
  }
};

// By the first word, outside comments and strings, that starts a field which only one family has.
Family FamilyOfText(const std::string& text) {
  const auto is_letter = [](char c) { return absl::ascii_isalnum(c) || c == '_'; };
  for (auto at = text.begin(); at != text.end();) {
    if (*at == '#' || *at == '"' || *at == '\'') {
      at = std::find(at + 1, text.end(), *at == '#' ? '\n' : *at);
    } else if (is_letter(*at)) {
      const auto end = std::find_if_not(at, text.end(), is_letter);
      const std::string_view word(at, end);
      at = std::find_if_not(end, text.end(), absl::ascii_isspace);
      if (at == text.end() || (*at != '{' && *at != ':' && *at != '<')) continue;
      if (word == "op" || word == "external_input") return Family::kCaffe2;
      if (word == "layer" || word == "layers" || word == "input" || word == "base_lr") {
        return Family::kCaffe;
      }
      continue;
    }
    if (at != text.end()) ++at;
  }
  return Family::kNeither;
}

// In protobuf's wire format, a tag is the field's number and then three bits for its kind of value.
constexpr uint32_t kVarint = 0, kBytes = 2, kFixed32 = 5;
constexpr uint32_t NumberTag(uint32_t field) { return field << 3 | kVarint; }
constexpr uint32_t BytesTag(uint32_t field) { return field << 3 | kBytes; }

bool SkipValue(CodedInputStream& in, uint32_t tag) {
  const uint32_t kind = tag % 8;
  if (kind == kFixed32) return in.Skip(4);
  int length = 0;
  uint64_t number = 0;
  if (kind == kVarint) return tag != 0 && in.ReadVarint64(&number);
  return kind == kBytes && in.ReadVarintSizeAsInt(&length) && in.Skip(length);
}

// Field 2 of a net is an old Caffe layer, whose type is a number, or a Caffe2 op.
Family FamilyOfEntry(CodedInputStream& in) {
  int length = 0;
  if (!in.ReadVarintSizeAsInt(&length)) return Family::kNeither;
  static_cast<void>(in.PushLimit(length));
  Family family = Family::kNeither;
  uint32_t tag = 0;
  do {
    tag = in.ReadTag();
    if (tag == NumberTag(5)) return Family::kCaffe;
    if (tag == BytesTag(4)) family = Family::kCaffe2;
  } while (SkipValue(in, tag));
  return family;
}

}  // namespace

CaffeFamily CaffeFamilyOf(const std::string& bytes) {
  if (bytes.size() > kMaxNetBytes) return Family::kNeither;
  if (IsText(bytes)) return FamilyOfText(PlainText(std::string_view(bytes).substr(0, 1 << 20)));
  CodedInputStream in(reinterpret_cast<const uint8_t*>(bytes.data()),
                      static_cast<int>(bytes.size()));
  uint32_t tag = 0;
  do {
    tag = in.ReadTag();
    if (tag == BytesTag(100)) return Family::kCaffe;  // The field `layer`.
    if (tag == BytesTag(2)) return FamilyOfEntry(in);
  } while (tag != NumberTag(1) && SkipValue(in, tag));  // That one starts an ONNX model.
  return Family::kNeither;
}

absl::StatusOr<std::vector<UnknownField>> ParseNetFile(
    const std::string& bytes, google::protobuf::Message& message,
    google::protobuf::TextFormat::ParseInfoTree* places) {
  Complaints complaints;
  if (!IsText(bytes)) {
    if (message.ParseFromString(bytes)) return complaints.unknown;
    return Damaged("the file is truncated or damaged, or of another format");
  }
  google::protobuf::TextFormat::Parser parser;
  parser.AllowUnknownField(true);
  parser.SetRecursionLimit(64);
  parser.RecordErrorsTo(&complaints);
  parser.WriteLocationsTo(places);
  if (parser.ParseFromString(PlainText(bytes), &message)) return complaints.unknown;
  return Damaged(complaints.first_error);
}

}  // namespace scull
