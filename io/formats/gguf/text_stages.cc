#include "scull/io/formats/gguf/text_stages.h"

namespace scull::gguf {
namespace {

constexpr char kGpt2Pattern[] =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
constexpr char kDigitPattern[] = R"(\p{N})";
constexpr char kLlama3Pattern[] =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3})"
    R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr char kQwenPattern[] = R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N})"
                                R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr char kTekkenPattern[] =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
    R"(|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

// One of llama.cpp's procedures for byte-level tokenisers.
struct Procedure {
  const char* name;
  std::vector<std::string> patterns;  // Each splits the pieces that the one before it left.
  bool ignore_merges;                 // A piece that is a token is taken whole.
};

std::vector<Procedure> Procedures() {
  return {
      {"gpt-2", {kGpt2Pattern}, false},      {"smollm", {kDigitPattern, kGpt2Pattern}, false},
      {"llama-bpe", {kLlama3Pattern}, true}, {"dbrx", {kLlama3Pattern}, false},
      {"qwen2", {kQwenPattern}, false},      {"tekken", {kTekkenPattern}, true},
  };
}

bool Is(const Json& stage, const char* type) { return Member(stage, "type") == type; }

// The regular expression whose matches the stage makes into pieces, if that is all that it does.
std::optional<std::string> PatternOf(const Json& stage) {
  if (Is(stage, "Digits") && Member(stage, "individual_digits") == true) return kDigitPattern;
  const Json& pattern = Member(Member(stage, "pattern"), "Regex");
  if (!Is(stage, "Split") || !pattern.is_string()) return std::nullopt;
  if (Member(stage, "behavior") == "Isolated") return pattern.get<std::string>();
  // This drops the text between matches, of which the patterns for words leave none.
  const bool keeps_matches =
      Member(stage, "behavior") == "Removed" && Member(stage, "invert") == true;
  if (keeps_matches && pattern != kDigitPattern) return pattern.get<std::string>();
  return std::nullopt;
}

// The last of `splitters` is ByteLevel.
absl::StatusOr<TextStages> RecognizeByteLevel(const std::vector<Json>& normalizers,
                                              const std::vector<Json>& splitters,
                                              bool ignore_merges) {
  TextStages stages{.byte_level = true};
  for (const Json& normalizer : normalizers) {
    if (!Is(normalizer, "NFC")) return NotInLlamaCpp("the normalizer ", Shown(normalizer));
    stages.composes_accents = true;
  }

  std::vector<std::string> patterns;
  for (size_t i = 0; i + 1 < splitters.size(); ++i) {
    const std::optional<std::string> pattern = PatternOf(splitters[i]);
    if (!pattern) return NotInLlamaCpp("the pre_tokenizer ", Shown(splitters[i]));
    patterns.push_back(*pattern);
  }
  if (Member(splitters.back(), "add_prefix_space") == true)
    return NotInLlamaCpp("a ByteLevel pre_tokenizer with add_prefix_space");
  if (Member(splitters.back(), "use_regex") != false) patterns.emplace_back(kGpt2Pattern);

  for (const Procedure& procedure : Procedures()) {
    if (procedure.patterns != patterns || procedure.ignore_merges != ignore_merges) continue;
    stages.pre_tokenizer = procedure.name;
    return stages;
  }
  return InvalidArgument(
      "the pre_tokenizer splits by ", Shown(patterns), " with ignore_merges ", Shown(ignore_merges),
      ", unlike those that Scull can name to llama.cpp: ", NameList(NamesOf(Procedures())));
}

bool MatchesSpace(const Json& stage) { return Member(Member(stage, "pattern"), "String") == " "; }

absl::StatusOr<SpacePrefix> PrefixOfMetaspace(const Json& stage) {
  if (Member(stage, "replacement") == kSpaceMark && Member(stage, "split") == false) {
    const Json& scheme = Member(stage, "prepend_scheme");
    if (scheme == "never") return SpacePrefix::kNever;
    if (scheme == "first") return SpacePrefix::kFirstPartIfMissing;
    if (scheme == "always") return SpacePrefix::kEachPartIfMissing;
  }
  return NotInLlamaCpp("the pre_tokenizer ", Shown(stage));
}

// Spaces are marked either by normalisers or by a Metaspace stage, and the text is never split.
absl::StatusOr<TextStages> RecognizeSentencePiece(const std::vector<Json>& normalizers,
                                                  const std::vector<Json>& splitters) {
  TextStages stages;
  bool marks_spaces = false;
  for (const Json& normalizer : normalizers) {
    if (Is(normalizer, "Replace") && MatchesSpace(normalizer) &&
        Member(normalizer, "content") == kSpaceMark) {
      marks_spaces = true;
    } else if (Is(normalizer, "Prepend") && Member(normalizer, "prepend") == kSpaceMark &&
               stages.space_prefix == SpacePrefix::kNever) {
      stages.space_prefix = SpacePrefix::kEachPart;
    } else {
      return NotInLlamaCpp("the normalizer ", Shown(normalizer));
    }
  }
  for (const Json& splitter : splitters) {
    // Gemma's splits at spaces, when none is left.
    if (marks_spaces && Is(splitter, "Split") && MatchesSpace(splitter) &&
        Member(splitter, "invert") != true)
      continue;
    if (!Is(splitter, "Metaspace")) return NotInLlamaCpp("the pre_tokenizer ", Shown(splitter));
    SCULL_ASSIGN_OR_RETURN(const SpacePrefix prefix, PrefixOfMetaspace(splitter));
    if (stages.space_prefix == SpacePrefix::kNever) stages.space_prefix = prefix;
    marks_spaces = true;
  }
  if (!marks_spaces) return NotInLlamaCpp("byte_fallback without spaces that become U+2581");
  return stages;
}

}  // namespace

std::vector<Json> FlatStages(const Json& stage, const std::string& list_key) {
  if (stage.is_null()) return {};
  if (!Is(stage, "Sequence")) return std::vector<Json>(1, stage);
  std::vector<Json> stages;
  for (const Json& part : Member(stage, list_key)) {
    for (Json& inner : FlatStages(part, list_key)) stages.push_back(std::move(inner));
  }
  return stages;
}

absl::StatusOr<TextStages> RecognizeTextStages(const Json& tokenizer) {
  const Json& model = Member(tokenizer, "model");
  // The oldest files, such as GPT-2's, give no type.
  const bool is_untyped_bpe = Member(model, "type").is_null() && model.contains("merges");
  if (!Is(model, "BPE") && !is_untyped_bpe)
    return InvalidArgument("the model's type is ", Shown(Member(model, "type")),
                           ", and Scull writes only BPE to GGUF");
  for (const char* key : {"continuing_subword_prefix", "end_of_word_suffix", "dropout"}) {
    const Json& value = Member(model, key);
    if (!value.is_null() && value != "" && value != 0)  // NOLINT(readability-container-size-empty)
      return NotInLlamaCpp("BPE with ", key, " ", Shown(value));
  }

  const std::vector<Json> normalizers = FlatStages(Member(tokenizer, "normalizer"), "normalizers");
  const std::vector<Json> splitters =
      FlatStages(Member(tokenizer, "pre_tokenizer"), "pretokenizers");
  const bool ignore_merges = Member(model, "ignore_merges") == true;
  if (!splitters.empty() && Is(splitters.back(), "ByteLevel"))
    return RecognizeByteLevel(normalizers, splitters, ignore_merges);
  if (Member(model, "byte_fallback") != true)
    return NotInLlamaCpp(
        "BPE that has no byte_fallback and whose last pre_tokenizer is not ByteLevel");
  if (ignore_merges) return NotInLlamaCpp("byte_fallback together with ignore_merges");
  return RecognizeSentencePiece(normalizers, splitters);
}

}  // namespace scull::gguf
