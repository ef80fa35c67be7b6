#include "scull/io/data/tokenizers/templates.h"

#include <algorithm>

#include "scull/io/data/text/characters.h"
#include "scull/io/data/tokenizers/stages.h"

namespace scull::tokenizers {
namespace {

using Slot = Templates::Slot;

// The shorter of two texts keeps up to half of the room, and the longer gets the rest.
void Truncate(std::vector<std::vector<Token>>& texts, size_t room) {
  std::vector<Token>& longer = texts.back().size() >= texts[0].size() ? texts.back() : texts[0];
  if (texts.size() == 2) {
    std::vector<Token>& shorter = &longer == &texts[1] ? texts[0] : texts[1];
    if (shorter.size() + longer.size() > room) shorter.resize(std::min(shorter.size(), room / 2));
    room -= shorter.size();
  }
  longer.resize(std::min(longer.size(), room));
}

// A special token of a template may stand for several ids.
std::vector<Slot> SlotsOf(const nlohmann::json& items, const nlohmann::json& special_tokens,
                          int texts) {
  if (!items.is_array()) Refuse("a template is not a list");
  std::vector<Slot> slots;
  for (const nlohmann::json& item : items) {
    const bool is_text = item.contains("Sequence");
    const nlohmann::json& slot = item.at(is_text ? "Sequence" : "SpecialToken");
    const auto name = slot.at("id").get<std::string>();
    const int64_t type_id = IdIn(slot.at("type_id"));
    if (!is_text) {
      if (!special_tokens.contains(name))
        Refuse("a template names '", name, "', which is not among 'special_tokens'");
      for (const nlohmann::json& id : special_tokens.at(name).at("ids"))
        slots.push_back({-1, IdIn(id), type_id});
    } else if (name == "A" || (name == "B" && texts == 2)) {
      slots.push_back({name == "A" ? 0 : 1, 0, type_id});
    } else {
      Refuse("a template names the text '", name, "', which it does not have");
    }
  }
  if (std::ranges::count(slots, 0, &Slot::text) == 0) Refuse("a template leaves out the text");
  return slots;
}

// The setting is a token and its id.
Slot SpecialSlot(Settings& settings, const char* key, int64_t type_id = 0) {
  if (!settings.Raw(key).is_array() || settings.Raw(key).size() != 2)
    Refuse("'", key, "' is not a list of a token and its id");
  return {-1, IdIn(settings.Raw(key).at(1)), type_id};
}

Templates Joined(const std::vector<Templates>& steps) {
  Templates all;
  for (const Templates& step : steps) {
    if ((step.has_special_tokens && all.has_special_tokens) || (step.trims && all.trims))
      Refuse("Scull takes a sequence in which only one step adds tokens, and one trims");
    if (step.has_special_tokens) all = {step.single, step.pair, true, all.trims, all.adds_space};
    if (step.trims) all.adds_space = step.adds_space;
    all.trims |= step.trims;
  }
  return all;
}

}  // namespace

std::vector<Token> Templates::Join(std::vector<std::vector<Token>> texts,
                                   const EncodeOptions& options) const {
  const std::vector<Slot>& slots = texts.size() == 1 ? single : pair;
  const int64_t special = options.special_tokens ? std::ranges::count(slots, -1, &Slot::text) : 0;
  if (options.max_length && *options.max_length < special)
    Refuse("max_length is ", *options.max_length, ", but the special tokens alone are ", special);
  if (options.max_length) Truncate(texts, *options.max_length - special);
  std::vector<Token> joined;
  for (const auto& [text, id, type_id] : slots) {
    if (text < 0) {
      if (options.special_tokens) joined.push_back({id, type_id});
      continue;
    }
    for (const Token& token : texts[text]) joined.emplace_back(token).type_id = type_id;
  }
  return joined;
}

void Templates::Trim(std::string_view text, std::string_view spelled, bool is_first,
                     Token& token) const {
  if (!trims) return;
  // A byte-level token spells a space as one character, and an added token holds real white space.
  const auto is_space = [](char32_t point) {
    return point == CharacterOfByte(' ') || IsWhiteSpace(point);
  };
  const std::u32string points = CodePoints(spelled);
  auto leading = std::find_if_not(points.begin(), points.end(), is_space) - points.begin();
  auto trailing = std::find_if_not(points.rbegin(), points.rend(), is_space) - points.rbegin();
  if (adds_space && leading == 1 && (is_first || token.begin == 0)) leading = 0;
  for (; leading > 0 && token.begin < token.end; --leading)
    token.begin += FirstCharacter(text.substr(token.begin, token.end - token.begin)).bytes;
  for (; trailing > 0 && token.begin < token.end; --trailing)
    token.end -= LastCharacter(text.substr(token.begin, token.end - token.begin)).bytes;
}

Templates ReadTemplates(Settings& settings) {
  const auto type = settings.Get<std::string>("type");
  if (type == "Sequence") return Joined(settings.ReadEach("processors", ReadTemplates));
  if (type == "TemplateProcessing") {
    const nlohmann::json& special = settings.Raw("special_tokens");
    return {SlotsOf(settings.Raw("single"), special, 1), SlotsOf(settings.Raw("pair"), special, 2),
            true};
  }
  if (type == "BertProcessing") {
    const Slot opening = SpecialSlot(settings, "cls"), closing = SpecialSlot(settings, "sep");
    return {{opening, {0}, closing},
            {opening, {0}, closing, {.text = 1, .type_id = 1}, SpecialSlot(settings, "sep", 1)},
            true};
  }
  Templates templates;
  if (type == "RobertaProcessing") {
    const Slot opening = SpecialSlot(settings, "cls"), closing = SpecialSlot(settings, "sep");
    templates = {{opening, {0}, closing}, {opening, {0}, closing, closing, {1}, closing}, true};
  } else if (type == "ByteLevel") {
    settings.Ignore({"use_regex"});  // Only the pre-tokeniser's setting counts.
  } else {
    settings.RefuseType();
  }
  templates.trims = settings.Get("trim_offsets", true);
  templates.adds_space = settings.Get("add_prefix_space", true);
  return templates;
}

}  // namespace scull::tokenizers
