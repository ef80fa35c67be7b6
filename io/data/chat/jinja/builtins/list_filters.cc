// The filters that walk the items of their value.
#include <algorithm>
#include <numeric>

#include "scull/io/data/chat/jinja/access.h"
#include "scull/io/data/chat/jinja/budget.h"
#include "scull/io/data/chat/jinja/builtins/filters.h"
#include "scull/io/data/chat/jinja/builtins/predicates.h"
#include "scull/io/data/chat/jinja/operators.h"
#include "scull/io/data/chat/jinja/printing.h"
#include "scull/io/data/chat/jinja/refusal.h"
#include "scull/io/data/chat/jinja/sequences.h"
#include "scull/io/data/chat/jinja/strings.h"

namespace scull::jinja {
namespace {

Value Generator(Items items) { return Value::List(std::move(items), Kind::kGenerator); }

Value NoItem(const FilterCall& call) {
  return Value::Undefined(Text("'", call.name, "' is given no items"));
}

Value Length(const FilterCall& call) {
  call.Bind({});
  return Value::Integer(LengthOf(call.value));
}

Value AsList(const FilterCall& call) {
  call.Bind({});
  return Value::List(ItemsOf(call.value));
}

Value First(const FilterCall& call) {
  call.Bind({});
  const Items items = call.value.Is(Kind::kGenerator) ? call.value.Draw(1) : ItemsOf(call.value);
  return items.empty() ? NoItem(call) : items.front();
}

Value Last(const FilterCall& call) {
  call.Bind({});
  if (call.value.Is(Kind::kGenerator)) call.value.RefuseAsNot("a list");
  const Items items = ItemsOf(call.value);
  return items.empty() ? NoItem(call) : items.back();
}

Value Reverse(const FilterCall& call) {
  call.Bind({});
  if (call.value.Is(Kind::kString)) return Value::String(Reversed(call.value.text()));
  Items items = ItemsOf(call.value);
  std::ranges::reverse(items);
  // Python must make a list of a generator to reverse it, and Jinja then gives that list.
  return call.value.Is(Kind::kGenerator) ? Value::List(std::move(items))
                                         : Generator(std::move(items));
}

Value Pairs(const FilterCall& call) {
  call.Bind({});
  return Generator(call.value.Is(Kind::kUndefined) ? Items() : PairsOf(call.value.entries()));
}

Value Join(const FilterCall& call) {
  const Items given = call.Bind({"d", "attribute"});
  const std::string separator = Printed(given[0]);
  const Items items = ItemsOf(call.value);
  std::string joined;
  for (size_t i = 0; i < items.size(); ++i) {
    if (i > 0) Append(joined, separator);
    Append(joined, Printed(AtPath(items[i], given[1])));
  }
  return Value::String(std::move(joined));
}

Value Sum(const FilterCall& call) {
  const Items given = call.Bind({"attribute", "start"});
  Value sum = IsGiven(given[1]) ? given[1] : Value::Integer(0);
  for (const Value& item : ItemsOf(call.value)) sum = Calculate("+", sum, AtPath(item, given[0]));
  return sum;
}

// What a filter passes on to the test or the filter that its first `count` arguments name.
Arguments After(size_t count, const Arguments& arguments) {
  Spend(arguments.positional.size() + arguments.named.size());
  return {Items(arguments.positional.begin() + count, arguments.positional.end()), arguments.named};
}

Value Map(const FilterCall& call) {
  if (!call.value.is_true()) return Generator({});
  Items items = ItemsOf(call.value);
  if (call.arguments.positional.empty()) {
    const Items given = call.Bind({"attribute", "default"}, 1);
    for (Value& item : items) {
      item = AtPath(item, given[0]);
      if (item.Is(Kind::kUndefined) && IsGiven(given[1])) item = given[1];
    }
    return Generator(std::move(items));
  }
  // A map of maps recurses once for each of its arguments.
  if (std::ssize(call.arguments.positional) > kMostNesting) Refuse("'map' has too many arguments");
  const Arguments passed = After(1, call.arguments);
  for (Value& item : items) {
    Spend(1);
    item = ApplyFilter(item, call.arguments.positional[0].text(), passed);
  }
  return Generator(std::move(items));
}

// The filters select, reject, selectattr and rejectattr.
Value Choose(const FilterCall& call) {
  if (!call.value.is_true()) return Generator({});
  const bool keeps_passes = call.name.starts_with("select"), has_path = call.name.ends_with("attr");
  const Items& given = call.arguments.positional;
  if (has_path && given.empty()) Refuse("'", call.name, "' is not given an attribute");
  const size_t test_at = has_path ? 1 : 0;
  const bool has_test = test_at < given.size();
  const Arguments passed = has_test ? After(test_at + 1, call.arguments) : Arguments();
  Items chosen;
  for (const Value& item : ItemsOf(call.value)) {
    const Value tested = has_path ? AtPath(item, given[0]) : item;
    const bool passes = has_test ? Passes(tested, given[test_at].text(), passed) : tested.is_true();
    if (passes == keeps_passes) chosen.push_back(item);
  }
  return Generator(std::move(chosen));
}

// What each item is compared by. Jinja ignores case unless it is told otherwise.
Items KeysOf(const Items& items, const Value& is_case_sensitive, const Value& path) {
  Items keys;
  for (const Value& item : items) {
    const Value key = AtPath(item, path);
    const bool is_lowered = key.Is(Kind::kString) && !is_case_sensitive.is_true();
    keys.push_back(is_lowered ? Value::String(WithCapitals(key.text(), Capitals::kNone)) : key);
  }
  return keys;
}

// Items with equal keys keep their order, in both directions.
Items SortedBy(const Items& items, const Items& keys, bool descends) {
  std::vector<size_t> order(items.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(
      order, [&](size_t a, size_t b) { return Compare(descends ? ">" : "<", keys[a], keys[b]); });
  Items sorted;
  for (const size_t index : order) sorted.push_back(items[index]);
  return sorted;
}

Value Sort(const FilterCall& call) {
  const Items given = call.Bind({"reverse", "case_sensitive", "attribute"});
  if (given[2].Is(Kind::kString) && FindText(given[2].text(), ",") != std::string::npos)
    Refuse("Scull's 'sort' takes only one attribute");
  const Items items = ItemsOf(call.value);
  return Value::List(SortedBy(items, KeysOf(items, given[1], given[2]), given[0].is_true()));
}

Value SortDict(const FilterCall& call) {
  const Items given = call.Bind({"case_sensitive", "by", "reverse"});
  const std::string by = IsGiven(given[1]) ? given[1].text() : "key";
  if (by != "key" && by != "value") Refuse("'dictsort' sorts by 'key' or by 'value'");
  const Items pairs = PairsOf(call.value.entries());
  const Items keys = KeysOf(pairs, given[0], Value::Integer(by == "key" ? 0 : 1));
  return Value::List(SortedBy(pairs, keys, given[2].is_true()));
}

// The filters min and max.
Value Extreme(const FilterCall& call) {
  const Items given = call.Bind({"case_sensitive", "attribute"});
  const Items items = ItemsOf(call.value);
  if (items.empty()) return NoItem(call);
  return SortedBy(items, KeysOf(items, given[0], given[1]), call.name == "max")[0];
}

Value Unique(const FilterCall& call) {
  const Items given = call.Bind({"case_sensitive", "attribute"});
  const Items items = ItemsOf(call.value), keys = KeysOf(items, given[0], given[1]);
  Entries seen;
  Items firsts;
  for (size_t i = 0; i < items.size(); ++i) {
    SetEntry(seen, keys[i], Value());
    if (seen.size() > firsts.size()) firsts.push_back(items[i]);
  }
  return Generator(std::move(firsts));
}

}  // namespace

Filters ListFilters() {
  return {
      {"count", Length},      {"dictsort", SortDict}, {"first", First},   {"items", Pairs},
      {"join", Join},         {"last", Last},         {"length", Length}, {"list", AsList},
      {"map", Map},           {"max", Extreme},       {"min", Extreme},   {"reject", Choose},
      {"rejectattr", Choose}, {"reverse", Reverse},   {"select", Choose}, {"selectattr", Choose},
      {"sort", Sort},         {"sum", Sum},           {"unique", Unique}};
}

}  // namespace scull::jinja
