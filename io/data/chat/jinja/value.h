// The values that a template computes with. They behave as their namesakes in Python do, since that
// is what templates are written and tested against.
//
// Copies of a Value share its contents. Only generators and objects can change, and those are made
// during a rendering, so threads may share all others.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace scull::jinja {

class Object;
class Value;
struct Arguments;

using Items = std::vector<Value>;
using Entries = std::vector<std::pair<Value, Value>>;  // A dict's keys and values, in order.
using Function = std::function<Value(const Arguments&)>;

enum class Kind : uint8_t {
  kUndefined,  // What a missing variable or key gives. It is false, empty and prints as nothing.
  kNone,
  kBool,
  kInteger,
  kFloat,
  kString,
  kList,
  kTuple,
  kRange,
  kView,       // What a dict's keys(), values() and items() give.
  kGenerator,  // What filters such as map give. It is always true, and gives its items only once.
  kDict,
  kObject,
  kFunction,
};

class Value {
 public:
  Value() = default;  // None.

  // `reason` is the message for when the value is used, such as "'x' is undefined".
  static Value Undefined(std::string reason);
  static Value Bool(bool value);
  static Value Integer(int64_t value);
  static Value Float(double value);
  // `text` must be UTF-8. Markup is a string that counts as HTML, as the filter `safe` gives.
  static Value String(std::string text, bool is_markup = false);
  // `kind` may be any from kList to kGenerator.
  static Value List(Items items, Kind kind = Kind::kList);
  // The keys must differ.
  static Value Dict(Entries entries);
  // `held` is the value that the object or the function keeps alive, if there is one.
  static Value OfObject(std::shared_ptr<Object> object, const Value* held = nullptr);
  static Value OfFunction(Function function, const Value* held = nullptr);

  Kind kind() const { return kind_; }
  bool Is(Kind kind) const { return kind_ == kind; }
  bool is_whole() const { return Is(Kind::kBool) || Is(Kind::kInteger); }
  bool is_number() const { return is_whole() || Is(Kind::kFloat); }
  bool is_indexed() const { return Is(Kind::kList) || Is(Kind::kTuple) || Is(Kind::kRange); }
  bool has_items() const { return is_indexed() || Is(Kind::kView) || Is(Kind::kGenerator); }
  bool is_markup() const { return is_markup_; }
  // Whether `if` takes it as true.
  bool is_true() const;
  // Such as "a string", for messages.
  std::string_view KindName() const;

  // Each of these refuses a value of another kind.
  int64_t integer() const;
  double number() const;
  const std::string& text() const;
  const Items& items() const;
  const Entries& entries() const;
  Object& object() const;
  const Function& function() const;

  // Gives up to `most` of a generator's items that it has not given yet.
  Items Draw(size_t most = SIZE_MAX) const;
  // The value of a dict's string key, or null.
  const Value* Find(std::string_view key) const;
  bool SharesContentsWith(const Value& other) const { return contents_ == other.contents_; }

  void RefuseIfUndefined() const;
  // `wanted` is such as "a string".
  [[noreturn]] void RefuseAsNot(std::string_view wanted) const;

 private:
  Value(Kind kind, std::shared_ptr<void> contents, int depth = 0);

  Kind kind_ = Kind::kNone;
  bool is_markup_ = false;
  // How many values lie inside one another here. It is bounded, because comparing, printing and
  // destroying all recurse.
  int depth_ = 0;
  int64_t bits_ = 0;                // A bool, an integer, or the bits of a float.
  std::shared_ptr<void> contents_;  // Its type depends on the kind.
};

// A value with attributes that may change: a namespace, or the variable `loop`.
class Object {
 public:
  virtual ~Object() = default;
  // Undefined if it has none of that name.
  virtual Value Attribute(const std::string& name) = 0;
};

// What a call passes.
struct Arguments {
  // One value for each of the parameters of `callee`, which is undefined if none was passed.
  // Refuses if one of the first `required` is missing, or if an argument fits no parameter.
  Items Bind(std::string_view callee, const std::vector<std::string_view>& parameters,
             size_t required = 0) const;

  Items positional;
  std::vector<std::pair<std::string, Value>> named;
};

// Whether an optional argument is neither undefined nor none.
inline bool IsGiven(const Value& value) {
  return !value.Is(Kind::kUndefined) && !value.Is(Kind::kNone);
}

}  // namespace scull::jinja
