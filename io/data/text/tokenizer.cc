#include "scull/io/data/text/tokenizer.h"

#include <exception>

#include "absl/strings/str_join.h"
#include "scull/io/data/text/unicode.h"
#include "scull/io/data/tokenizers/added_tokens.h"
#include "scull/io/data/tokenizers/stages.h"
#include "scull/io/data/tokenizers/templates.h"

namespace scull {
namespace {

using tokenizers::AlignedText, tokenizers::Settings;

constexpr uint64_t kMostFileBytes = 256 << 20;
constexpr size_t kMostTextBytes = 64 << 20;

// The stages report what they refuse by throwing, as the JSON library that they read from does.
template <typename Work>
auto Caught(const Work& work) -> absl::StatusOr<decltype(work())> {
  try {
    return work();
  } catch (const std::exception& refusal) {
    return InvalidArgument(refusal.what());
  }
}

}  // namespace

struct Tokenizer::Stages {
  explicit Stages(Settings& file)
      : normalize(file.Read("normalizer", tokenizers::ReadNormalizer)),
        split(file.Read("pre_tokenizer", tokenizers::ReadPreTokenizer)),
        model(file.ReadRequired("model", tokenizers::ReadModel)),
        added(file.Has("added_tokens") ? file.ReadEach("added_tokens", tokenizers::ReadAddedToken)
                                       : std::vector<tokenizers::AddedToken>(),
              model->vocabulary(), normalize),
        templates(file.Read("post_processor", tokenizers::ReadTemplates)),
        decode(file.Read("decoder", tokenizers::ReadDecoder)) {}

  // The tokens of one text, with no special ones around them.
  std::vector<Token> TokensOf(std::string_view text, int number) const {
    if (text.size() > kMostTextBytes)
      tokenizers::Refuse("the text has ", text.size(), " bytes, and may have ", kMostTextBytes);
    std::vector<Token> tokens;
    int word = 0;
    const auto add = [&](int64_t id, tokenizers::Span origin) {
      tokens.push_back({id, number, number, word, origin.begin, origin.end});
    };
    std::vector<AlignedText> words;
    std::vector<tokenizers::Piece> pieces;
    for (tokenizers::Part& part : added.Split(AlignedText::Of(text))) {
      if (part.id) {
        add(*part.id, part.text.OriginOf({0, part.text.size()}));
        templates.Trim(text, part.text.text(), tokens.size() == 1, tokens.back());
        ++word;
        continue;
      }
      words.clear();
      split ? split(part.text, words) : words.push_back(std::move(part.text));
      for (const AlignedText& one : words) {
        pieces.clear();
        model->Split(one.text(), pieces);
        for (const auto& [id, bytes] : pieces) {
          add(id, one.OriginOf(bytes));
          templates.Trim(text, one.View(bytes), tokens.size() == 1, tokens.back());
        }
        ++word;
      }
    }
    return tokens;
  }

  // A stage that the file leaves out is empty.
  const tokenizers::Normalizer normalize;
  const tokenizers::PreTokenizer split;
  const std::unique_ptr<const tokenizers::Model> model;
  const tokenizers::AddedTokens added;
  const tokenizers::Templates templates;
  const tokenizers::Decoder decode;
};

absl::StatusOr<Tokenizer> Tokenizer::FromJson(std::string_view json) {
  if (json.starts_with("version https://git-lfs"))
    return InvalidArgument("it is a Git LFS pointer; fetch the file with `git lfs pull`");
  if (ValidUtf8Length(json) < json.size()) return InvalidArgument("it is not UTF-8");
  return Caught([&] {
    const nlohmann::json parsed = nlohmann::json::parse(json);
    Settings file(parsed);
    file.Ignore({"version", "truncation", "padding"});
    auto stages = std::make_shared<const Stages>(file);
    file.RefuseUnread();
    return Tokenizer(std::move(stages));
  });
}

absl::StatusOr<Tokenizer> Tokenizer::Load(const std::string& path, FileSystem& files) {
  SCULL_ASSIGN_OR_RETURN(const std::string json, ReadFile(path, kMostFileBytes, files));
  absl::StatusOr<Tokenizer> tokenizer = FromJson(json);
  if (!tokenizer.ok()) return WithContext(tokenizer.status(), path);
  return tokenizer;
}

absl::StatusOr<std::vector<Token>> Tokenizer::Encode(std::string_view text,
                                                     const EncodeOptions& options) const {
  return Caught([&] { return stages_->templates.Join({stages_->TokensOf(text, 0)}, options); });
}

absl::StatusOr<std::vector<Token>> Tokenizer::EncodePair(std::string_view first,
                                                         std::string_view second,
                                                         const EncodeOptions& options) const {
  return Caught([&] {
    return stages_->templates.Join({stages_->TokensOf(first, 0), stages_->TokensOf(second, 1)},
                                   options);
  });
}

absl::StatusOr<std::string> Tokenizer::Decode(std::span<const int64_t> ids,
                                              bool keeps_special_tokens) const {
  return Caught([&] {
    std::vector<std::string> tokens;
    for (const int64_t id : ids) {
      if (const tokenizers::AddedToken* added = stages_->added.WithId(id)) {
        if (keeps_special_tokens || !added->is_special) tokens.push_back(added->content);
      } else if (const std::string* token = stages_->model->vocabulary().TokenOf(id)) {
        tokens.push_back(*token);
      }
    }
    if (!stages_->decode) return absl::StrJoin(tokens, " ");
    stages_->decode(tokens);
    return absl::StrJoin(tokens, "");
  });
}

std::optional<int64_t> Tokenizer::IdOf(std::string_view token) const {
  if (const std::optional<int64_t> added = stages_->added.IdOf(token)) return added;
  return stages_->model->vocabulary().IdOf(token);
}

std::optional<std::string> Tokenizer::TokenOf(int64_t id) const {
  if (const tokenizers::AddedToken* added = stages_->added.WithId(id)) return added->content;
  const std::string* token = stages_->model->vocabulary().TokenOf(id);
  return token == nullptr ? std::nullopt : std::optional(*token);
}

int64_t Tokenizer::size() const {
  return std::max(stages_->added.size(), stages_->model->vocabulary().size());
}

std::vector<int64_t> IdsOf(const std::vector<Token>& tokens) {
  std::vector<int64_t> ids;
  for (const Token& token : tokens) ids.push_back(token.id);
  return ids;
}

}  // namespace scull
