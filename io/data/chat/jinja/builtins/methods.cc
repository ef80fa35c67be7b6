#include "scull/io/data/chat/jinja/builtins/methods.h"

#include <algorithm>
#include <map>

#include "scull/io/data/chat/jinja/budget.h"
#include "scull/io/data/chat/jinja/operators.h"
#include "scull/io/data/chat/jinja/printing.h"
#include "scull/io/data/chat/jinja/refusal.h"
#include "scull/io/data/chat/jinja/sequences.h"
#include "scull/io/data/chat/jinja/strings.h"

namespace scull::jinja {
namespace {

struct Call {
  Items Bind(const std::vector<std::string_view>& parameters, size_t required = 0) const {
    return arguments.Bind(name, parameters, required);
  }
  Value OnlyArgument() const { return Bind({"value"}, 1)[0]; }

  const Value& self;
  const std::string& name;
  const Arguments& arguments;
};
using Method = Value (*)(const Call&);
using Methods = std::map<std::string_view, Method>;

[[noreturn]] Value Unknown(const Call& call) {
  Refuse("Scull does not know the method '", call.name, "' of ", call.self.KindName());
}

const std::string* TextOrNull(const Value& value) {
  return IsGiven(value) ? &value.text() : nullptr;
}

template <Ends ends>
Value StripEnds(const Call& call) {
  const Value characters = call.Bind({"chars"})[0];
  return Value::String(std::string(Strip(call.self.text(), ends, TextOrNull(characters))),
                       call.self.is_markup());
}

template <Capitals capitals>
Value ChangeCase(const Call& call) {
  call.Bind({});
  return Value::String(WithCapitals(call.self.text(), capitals), call.self.is_markup());
}

template <auto split>
Value SplitText(const Call& call) {
  const Items given = call.Bind({"sep", "maxsplit"});
  const int64_t most = IsGiven(given[1]) ? given[1].integer() : -1;
  return ListOfStrings(split(call.self.text(), TextOrNull(given[0]), most));
}

Value SplitIntoLines(const Call& call) {
  return ListOfStrings(SplitLines(call.self.text(), call.Bind({"keepends"})[0].is_true()));
}

bool HasAffix(const std::string& text, Ends end, const std::string& affix) {
  SpendOnBytes(affix.size());
  return end == Ends::kLeft ? text.starts_with(affix) : text.ends_with(affix);
}

template <Ends end>
Value HasAnyAffix(const Call& call) {
  const Value given = call.OnlyArgument();
  for (const Value& affix : given.Is(Kind::kTuple) ? given.items() : Items{given}) {
    if (HasAffix(call.self.text(), end, affix.text())) return Value::Bool(true);
  }
  return Value::Bool(false);
}

template <Ends end>
Value RemoveAffix(const Call& call) {
  const Value affix = call.OnlyArgument();
  const std::string& text = call.self.text();
  if (!HasAffix(text, end, affix.text())) return call.self;
  const size_t length = affix.text().size();
  return Value::String(text.substr(end == Ends::kLeft ? length : 0, text.size() - length));
}

Value ReplaceText(const Call& call) {
  const Items given = call.Bind({"old", "new", "count"}, 2);
  const int64_t most = IsGiven(given[2]) ? given[2].integer() : -1;
  return Value::String(Replace(call.self.text(), given[0].text(), given[1].text(), most));
}

Value FindFirst(const Call& call) {
  const std::string_view text = call.self.text();
  const size_t at = FindText(text, call.OnlyArgument().text());
  return Value::Integer(at == std::string::npos ? -1 : CountCharacters(text.substr(0, at)));
}

Value FindLast(const Call& call) {
  const Value sought = call.OnlyArgument();
  if (sought.text().empty()) return Value::Integer(LengthOf(call.self));
  const std::vector<std::string> pieces = SplitFromRight(call.self.text(), &sought.text(), 1);
  return Value::Integer(pieces.size() == 1 ? -1 : CountCharacters(pieces[0]));
}

Value IndexOfText(const Call& call) {
  Value index = FindFirst(call);
  if (index.integer() < 0) Refuse("'index' does not find the text");
  return index;
}

Value CountText(const Call& call) {
  const Value sought = call.OnlyArgument();
  if (sought.text().empty()) return Value::Integer(LengthOf(call.self) + 1);
  return Value::Integer(std::ssize(Split(call.self.text(), &sought.text(), -1)) - 1);
}

Value JoinTexts(const Call& call) {
  std::string joined;
  std::string_view separator;
  for (const Value& item : ItemsOf(call.OnlyArgument())) {
    Append(joined, separator);
    Append(joined, item.text());
    separator = call.self.text();
  }
  return Value::String(std::move(joined));
}

Value Format(const Call& call) {
  return Value::String(FormatWithBraces(call.self.text(), call.arguments));
}

Value IsAllSpace(const Call& call) {
  call.Bind({});
  return Value::Bool(call.self.is_true() && Strip(call.self.text(), Ends::kLeft).empty());
}

Value Get(const Call& call) {
  const Items given = call.Bind({"key", "default"}, 1);
  if (const Value* found = FindEntry(call.self.entries(), given[0])) return *found;
  const bool has_default = call.arguments.positional.size() + call.arguments.named.size() == 2;
  return has_default ? given[1] : Value();
}

Value View(const Call& call) {
  call.Bind({});
  if (call.name == "keys") return Value::List(ItemsOf(call.self), Kind::kView);
  if (call.name == "items") return Value::List(PairsOf(call.self.entries()), Kind::kView);
  Items values;
  for (const auto& entry : call.self.entries()) values.push_back(entry.second);
  return Value::List(std::move(values), Kind::kView);
}

// A list or a dict never changes, so it can be its own copy.
Value Copy(const Call& call) {
  call.Bind({});
  return call.self;
}

Value IndexOfItem(const Call& call) {
  const Value sought = call.OnlyArgument();
  const Items& items = call.self.items();
  for (int64_t i = 0; i < std::ssize(items); ++i) {
    if (AreEqual(items[i], sought)) return Value::Integer(i);
  }
  Refuse("'index' does not find the item");
}

Value CountItems(const Call& call) {
  const Value sought = call.OnlyArgument();
  return Value::Integer(std::ranges::count_if(
      call.self.items(), [&](const Value& item) { return AreEqual(item, sought); }));
}

Methods StringMethods() {
  Methods methods = {{"capitalize", ChangeCase<Capitals::kFirst>},
                     {"count", CountText},
                     {"endswith", HasAnyAffix<Ends::kRight>},
                     {"find", FindFirst},
                     {"format", Format},
                     {"index", IndexOfText},
                     {"isspace", IsAllSpace},
                     {"join", JoinTexts},
                     {"lower", ChangeCase<Capitals::kNone>},
                     {"lstrip", StripEnds<Ends::kLeft>},
                     {"removeprefix", RemoveAffix<Ends::kLeft>},
                     {"removesuffix", RemoveAffix<Ends::kRight>},
                     {"replace", ReplaceText},
                     {"rfind", FindLast},
                     {"rsplit", SplitText<SplitFromRight>},
                     {"rstrip", StripEnds<Ends::kRight>},
                     {"split", SplitText<Split>},
                     {"splitlines", SplitIntoLines},
                     {"startswith", HasAnyAffix<Ends::kLeft>},
                     {"strip", StripEnds<Ends::kBoth>},
                     {"title", ChangeCase<Capitals::kAfterNonLetters>},
                     {"upper", ChangeCase<Capitals::kAll>}};
  for (const char* name : {"casefold",     "center",     "encode",    "expandtabs",  "format_map",
                           "isalnum",      "isalpha",    "isascii",   "isdecimal",   "isdigit",
                           "isidentifier", "islower",    "isnumeric", "isprintable", "istitle",
                           "isupper",      "ljust",      "maketrans", "partition",   "rindex",
                           "rjust",        "rpartition", "swapcase",  "translate",   "zfill"})
    methods[name] = Unknown;
  return methods;
}

// A method that would change its receiver is null.
const Methods& MethodsOf(const Value& receiver) {
  static const Methods kOfString = StringMethods();
  static const Methods kOfDict = {
      {"clear", nullptr},      {"copy", Copy},      {"fromkeys", Unknown}, {"get", Get},
      {"items", View},         {"keys", View},      {"pop", nullptr},      {"popitem", nullptr},
      {"setdefault", nullptr}, {"update", nullptr}, {"values", View}};
  static const Methods kOfList = {
      {"append", nullptr}, {"clear", nullptr},     {"copy", Copy},      {"count", CountItems},
      {"extend", nullptr}, {"index", IndexOfItem}, {"insert", nullptr}, {"pop", nullptr},
      {"remove", nullptr}, {"reverse", nullptr},   {"sort", nullptr}};
  static const Methods kOfTuple = {{"count", CountItems}, {"index", IndexOfItem}};
  static const Methods kOfOthers;
  if (receiver.Is(Kind::kString)) return kOfString;
  if (receiver.Is(Kind::kDict)) return kOfDict;
  if (receiver.Is(Kind::kList)) return kOfList;
  return receiver.is_indexed() ? kOfTuple : kOfOthers;
}

}  // namespace

std::optional<Value> MethodOf(const Value& receiver, const std::string& name) {
  const Methods& methods = MethodsOf(receiver);
  const auto found = methods.find(name);
  if (found == methods.end()) return std::nullopt;
  const Method method = found->second;
  if (method == nullptr) {
    return Value::Undefined(
        Text("'", name, "' would change ", receiver.KindName(), ", which a template may not do"));
  }
  return Value::OfFunction(
      [=](const Arguments& arguments) { return method({receiver, name, arguments}); }, &receiver);
}

}  // namespace scull::jinja
