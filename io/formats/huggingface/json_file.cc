#include "scull/io/formats/huggingface/json_file.h"

#include "scull/io/bytes/errors.h"

namespace scull {
namespace {

using Json = nlohmann::json;

// Copying and printing a value recurse, so its depth must be bounded.
constexpr int kDeepest = 64;

// Finds the first fault, and builds nothing.
class Checker final : public nlohmann::json_sax<Json> {
 public:
  bool null() override { return true; }
  bool boolean(bool) override { return true; }
  bool number_integer(number_integer_t) override { return true; }
  bool number_unsigned(number_unsigned_t) override { return true; }
  bool number_float(number_float_t, const string_t&) override { return true; }
  bool string(string_t&) override { return true; }
  bool binary(binary_t&) override { return true; }
  bool key(string_t&) override { return true; }
  bool start_object(size_t) override { return ++depth_ <= kDeepest; }
  bool start_array(size_t) override { return ++depth_ <= kDeepest; }
  bool end_object() override { return depth_-- > 0; }
  bool end_array() override { return depth_-- > 0; }
  bool parse_error(size_t, const std::string&, const Json::exception& error) override {
    const std::string what = error.what();
    const size_t start = what.find("] ") + 2;
    fault = what.substr(start, what.find("; last read") - start);
    return false;
  }

  std::string fault = Text("it nests deeper than ", kDeepest);

 private:
  int depth_ = 0;
};

}  // namespace

absl::StatusOr<Json> ParseJsonFile(const std::string& text, const std::string& name) {
  if (Checker checker; !Json::sax_parse(text, &checker))
    return Damaged(name, " is cut short, or is not JSON: ", checker.fault);
  return Json::parse(text);
}

}  // namespace scull
