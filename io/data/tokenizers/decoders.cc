// The decoders, which undo what the other stages did to spaces and bytes.
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "scull/io/data/tokenizers/pattern.h"
#include "scull/io/data/tokenizers/stages.h"

namespace scull::tokenizers {
namespace {

using Tokens = std::vector<std::string>;

// A stray byte, or a character that is cut short, becomes one U+FFFD. The JSON library mends text
// in that way, as the `tokenizers` package does.
std::string AsUtf8(const std::string& bytes) {
  using Json = nlohmann::json;
  return Json::parse(Json(bytes).dump(-1, ' ', false, Json::error_handler_t::replace));
}

// Takes the spaces away that splitting put before punctuation and English contractions.
void Tidy(std::string& token) {
  constexpr std::pair<const char*, const char*> kReplacements[] = {
      {" .", "."},   {" ?", "?"},     {" !", "!"},    {" ,", ","},
      {" ' ", "'"},  {" n't", "n't"}, {" 'm", "'m"},  {" do not", " don't"},
      {" 's", "'s"}, {" 've", "'ve"}, {" 're", "'re"}};
  for (const auto& [from, to] : kReplacements) absl::StrReplaceAll({{from, to}}, &token);
}

Decoder ReadWordPiece(Settings& settings) {
  return [prefix = settings.Get<std::string>("prefix", "##"),
          tidies = settings.Get("cleanup", true)](Tokens& tokens) {
    for (size_t i = 0; i < tokens.size(); ++i) {
      std::string& token = tokens[i];
      if (i > 0) token = token.starts_with(prefix) ? token.substr(prefix.size()) : " " + token;
      if (tidies) Tidy(token);
    }
  };
}

// An added token may have characters that spell no byte, and then stands for itself.
void DecodeByteLevel(Tokens& tokens) {
  static const std::map<char32_t, char> kBytes = [] {
    std::map<char32_t, char> bytes;
    for (int byte = 0; byte < 256; ++byte) bytes[CharacterOfByte(byte)] = static_cast<char>(byte);
    return bytes;
  }();
  std::string all;
  for (const std::string& token : tokens) {
    const std::u32string points = CodePoints(token);
    std::string bytes;
    for (const char32_t point : points) {
      if (kBytes.contains(point)) bytes += kBytes.at(point);
    }
    all += bytes.size() == points.size() ? bytes : token;
  }
  tokens = {AsUtf8(all)};
}

// Joins each run of tokens such as <0xE2> into the characters that they spell. If the run is not
// UTF-8, each of its bytes becomes U+FFFD.
void DecodeByteTokens(Tokens& tokens) {
  Tokens decoded;
  std::string run;
  const auto end_run = [&] {
    if (ValidUtf8Length(run) < run.size()) {
      decoded.insert(decoded.end(), run.size(), "\uFFFD");
    } else if (!run.empty()) {
      decoded.push_back(run);
    }
    run.clear();
  };
  for (std::string& token : tokens) {
    if (token.size() == 6 && token.starts_with("<0x") && token.ends_with('>') &&
        absl::ascii_isxdigit(token[3]) && absl::ascii_isxdigit(token[4])) {
      run += static_cast<char>(std::stoi(token.substr(3, 2), nullptr, 16));
    } else {
      end_run();
      decoded.push_back(std::move(token));
    }
  }
  end_run();
  tokens = std::move(decoded);
}

Decoder ReadMetaspaceDecoder(Settings& settings) {
  const Metaspace meta = Metaspace::Read(settings);
  std::string marker;
  AppendUtf8(meta.replacement, marker);
  return [marker, was_added = meta.scheme != "never"](Tokens& tokens) {
    for (size_t i = 0; i < tokens.size(); ++i)
      absl::StrReplaceAll({{marker, i == 0 && was_added ? "" : " "}}, &tokens[i]);
  };
}

// Takes up to so many of one character off the start and the end of each token.
Decoder ReadStripDecoder(Settings& settings) {
  std::string stripped;
  AppendUtf8(settings.Character("content"), stripped);
  return [stripped, start = settings.Get<size_t>("start"),
          stop = settings.Get<size_t>("stop")](Tokens& tokens) {
    for (std::string& token : tokens) {
      std::string_view rest = token;
      for (size_t i = 0; i < start && rest.starts_with(stripped); ++i)
        rest.remove_prefix(stripped.size());
      for (size_t i = 0; i < stop && rest.ends_with(stripped); ++i)
        rest.remove_suffix(stripped.size());
      token = std::string(rest);
    }
  };
}

Decoder ReadReplace(Settings& settings) {
  return [pattern = PatternIn(settings),
          content = settings.Get<std::string>("content")](Tokens& tokens) {
    for (std::string& token : tokens) {
      AlignedText text = AlignedText::Of(token);
      Replace(pattern, content, text);
      token = text.text();
    }
  };
}

Decoder ReadSuffix(Settings& settings) {
  return [suffix = settings.Get<std::string>("suffix")](Tokens& tokens) {
    for (size_t i = 0; i < tokens.size(); ++i)
      absl::StrReplaceAll({{suffix, i + 1 == tokens.size() ? "" : " "}}, &tokens[i]);
  };
}

}  // namespace

Decoder ReadDecoder(Settings& settings) {
  const auto type = settings.Get<std::string>("type");
  if (type == "WordPiece") return ReadWordPiece(settings);
  if (type == "Metaspace") return ReadMetaspaceDecoder(settings);
  if (type == "Strip") return ReadStripDecoder(settings);
  if (type == "Replace") return ReadReplace(settings);
  if (type == "BPEDecoder") return ReadSuffix(settings);
  if (type == "ByteFallback") return DecodeByteTokens;
  if (type == "Fuse") return [](Tokens& tokens) { tokens = {absl::StrJoin(tokens, "")}; };
  if (type == "ByteLevel") {
    // These matter only to the other stages.
    settings.Ignore({"add_prefix_space", "trim_offsets", "use_regex"});
    return DecodeByteLevel;
  }
  if (type != "Sequence") settings.RefuseType();
  return [steps = settings.ReadEach("decoders", ReadDecoder)](Tokens& tokens) {
    for (const Decoder& step : steps) step(tokens);
  };
}

}  // namespace scull::tokenizers
