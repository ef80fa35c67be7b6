// The two kinds of Object: a namespace, and the variable `loop`.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "scull/io/data/chat/jinja/value.h"

namespace scull::jinja {

// A `set` inside a loop ends with its round, so templates keep lasting state in one of these.
class Namespace : public Object {
 public:
  Value Attribute(const std::string& name) override;
  void Set(const std::string& name, const Value& value);
  void Clear() { attributes_.clear(); }

 private:
  Entries attributes_;
};

// Walks the items of a `for`, and says where it is. As in Jinja, the loop's condition is tested no
// earlier than an item is needed, so it sees what the earlier rounds have put into a namespace.
class Loop : public Object {
 public:
  using Condition = std::function<bool(const Value& item)>;

  // An empty `condition` takes every item.
  Loop(Items candidates, Condition condition)
      : candidates_(std::move(candidates)), condition_(std::move(condition)) {}

  // Starts the next round and gives its item, if there is one.
  std::optional<Value> Next();
  // Drops the condition and the items not yet tested. A template may keep `loop` in a namespace for
  // longer than what the condition refers to lives.
  void Close();
  Value Attribute(const std::string& name) override;

 private:
  // Tests candidates until `count` are taken, and says whether there are so many.
  bool Reach(size_t count);

  Items candidates_;
  Condition condition_;
  size_t tested_ = 0;
  Items taken_;
  size_t round_ = 0;  // Counted from 1.
};

}  // namespace scull::jinja
