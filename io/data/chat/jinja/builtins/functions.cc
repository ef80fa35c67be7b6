#include "scull/io/data/chat/jinja/builtins/functions.h"

#include "scull/io/data/chat/jinja/budget.h"
#include "scull/io/data/chat/jinja/operators.h"
#include "scull/io/data/chat/jinja/printing.h"
#include "scull/io/data/chat/jinja/refusal.h"
#include "scull/io/data/chat/jinja/sequences.h"
#include "scull/io/data/text/unicode.h"

namespace scull::jinja {
namespace {

constexpr std::string_view kMonths[] = {"January",   "February", "March",    "April",
                                        "May",       "June",     "July",     "August",
                                        "September", "October",  "November", "December"};
constexpr std::string_view kWeekdays[] = {"Monday", "Tuesday",  "Wednesday", "Thursday",
                                          "Friday", "Saturday", "Sunday"};

std::string TwoDigits(int64_t number) { return Text(number < 10 ? "0" : "", number); }

// `code` is what follows a % in the format.
std::string DateField(std::string_view code, absl::CivilDay day) {
  const std::string_view month = kMonths[day.month() - 1];
  const std::string_view weekday = kWeekdays[static_cast<int>(absl::GetWeekday(day))];
  if (code == "Y") return Text(day.year());
  if (code == "y") return TwoDigits(day.year() % 100);
  if (code == "m") return TwoDigits(day.month());
  if (code == "-m") return Text(day.month());
  if (code == "B") return Text(month);
  if (code == "b") return Text(month.substr(0, 3));
  if (code == "d") return TwoDigits(day.day());
  if (code == "-d") return Text(day.day());
  if (code == "A") return Text(weekday);
  if (code == "a") return Text(weekday.substr(0, 3));
  if (code == "H" || code == "M" || code == "S") return "00";
  if (code == "%") return "%";
  Refuse("Scull does not know the date format '%", code, "'");
}

}  // namespace

Value Range(const Arguments& arguments) {
  const Items given = arguments.Bind("range", {"start", "stop", "step"}, 1);
  const size_t count = arguments.positional.size();
  const int64_t start = count == 1 ? 0 : given[0].integer();
  const int64_t stop = given[count == 1 ? 0 : 1].integer();
  const int64_t step = count == 3 ? given[2].integer() : 1;
  if (step == 0) Refuse("the step of 'range' cannot be zero");
  Items items;
  for (int64_t next = start; step > 0 ? next < stop : next > stop;) {
    if (items.size() == kMostRangeItems)
      Refuse("a range has more than ", kMostRangeItems, " items");
    items.push_back(Value::Integer(next));
    if (__builtin_add_overflow(next, step, &next)) break;
  }
  return Value::List(std::move(items), Kind::kRange);
}

Value MakeDict(const Arguments& arguments) {
  if (arguments.positional.size() > 1) Refuse("only one argument may be without a name");
  Entries entries;
  for (const Value& source : arguments.positional) {
    source.RefuseIfUndefined();
    for (const Value& pair : source.Is(Kind::kDict) ? PairsOf(source.entries()) : ItemsOf(source)) {
      if (pair.items().size() != 2) Refuse("a dict is made of pairs");
      SetEntry(entries, pair.items()[0], pair.items()[1]);
    }
  }
  for (const auto& [name, value] : arguments.named) SetEntry(entries, Value::String(name), value);
  return Value::Dict(std::move(entries));
}

Value RaiseException(const Arguments& arguments) {
  Refuse("it refuses the conversation: ",
         Printed(arguments.Bind("raise_exception", {"message"}, 1)[0]));
}

Function StrftimeOn(absl::CivilDay day) {
  return [day](const Arguments& arguments) {
    const Value format = arguments.Bind("strftime_now", {"format"}, 1)[0];
    std::string_view rest = format.text();
    std::string text;
    for (size_t at = rest.find('%'); at != std::string_view::npos; at = rest.find('%')) {
      Append(text, rest.substr(0, at));
      rest.remove_prefix(at + 1);
      size_t length = rest.starts_with('-') ? 1 : 0;
      if (length < rest.size()) length += FirstCharacter(rest.substr(length)).bytes;
      Append(text, DateField(rest.substr(0, length), day));
      rest.remove_prefix(length);
    }
    Append(text, rest);
    return Value::String(std::move(text));
  };
}

}  // namespace scull::jinja
