#include "scull/estimator/config/syntax/yaml.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <optional>
#include <sstream>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "yaml-cpp/emitter.h"
#include "yaml-cpp/eventhandler.h"
#include "yaml-cpp/exceptions.h"
#include "yaml-cpp/parser.h"

namespace scull {
namespace {

using Kind = ConfigNode::Kind;

// Builds the tree from the parser's events, which unlike yaml-cpp's own tree show repeated keys and
// let aliases be paid for before they are expanded. Throwing is the only way to stop the parser.
class TreeBuilder : public YAML::EventHandler {
 public:
  TreeBuilder(std::string source, bool is_file, size_t most_bytes = kMaxConfigBytes)
      : source_(std::move(source)), is_file_(is_file), most_bytes_(most_bytes) {}

  std::string PlaceOf(const YAML::Mark& mark) const {
    return is_file_ ? Text(source_, ":", std::max(mark.line, 0) + 1) : source_;
  }
  ConfigNode TakeRoot() { return root_ ? *std::move(root_) : Make(Kind::kNull, {}); }

  void OnDocumentStart(const YAML::Mark& mark) override {
    // The parser reports empty documents without end when it cannot get past a stray token.
    constexpr int kMostEmptyDocuments = 16;
    if (++documents_ > kMostEmptyDocuments) throw YAML::Exception(mark, "unexpected text");
  }
  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    Add(Make(Kind::kNull, mark), mark, anchor);
  }
  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& value) override {
    if (tag.size() > 1 && tag.starts_with('!')) {
      throw YAML::Exception(mark, Text("the tag ", tag, " has no meaning in a config"));
    }
    Add(Make(Kind::kScalar, mark, value), mark, anchor);
  }
  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) throw YAML::Exception(mark, "an alias is inside its own anchor");
    Charge(found->second, mark, open_.size());
    Add(found->second, mark, YAML::NullAnchor);
  }
  void OnSequenceStart(const YAML::Mark& mark, const std::string&, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value) override {
    Open(Kind::kList, mark, anchor);
  }
  void OnMapStart(const YAML::Mark& mark, const std::string&, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value) override {
    Open(Kind::kMap, mark, anchor);
  }
  void OnSequenceEnd() override { Close(); }
  void OnMapEnd() override { Close(); }

 private:
  struct Collection {
    ConfigNode node;
    YAML::Mark mark;
    YAML::anchor_t anchor;
    std::optional<ConfigNode> key;  // Waits for its value.
    std::map<std::string, std::string> place_of_key;
    std::vector<ConfigNode> merged;  // The maps under "<<".
  };

  ConfigNode Make(Kind kind, const YAML::Mark& mark, const std::string& text = "") const {
    return {.kind = kind, .text = text, .place = PlaceOf(mark), .overridden = !is_file_};
  }

  // Counts a copy of `node` that will stand at `depth`.
  void Charge(const ConfigNode& node, const YAML::Mark& mark, size_t depth) {
    if (depth > kMaxConfigDepth) {
      throw YAML::Exception(mark, Text("nested more than ", kMaxConfigDepth, " levels deep"));
    }
    copied_bytes_ += sizeof(node) + node.text.size() + node.key.size();
    constexpr size_t kMostGrowth = 32;  // Of the tree, over the longest text that is allowed.
    if (copied_bytes_ > kMostGrowth * most_bytes_) {
      throw YAML::Exception(mark, "too large once its aliases are expanded");
    }
    for (const ConfigNode& child : node.children) Charge(child, mark, depth + 1);
  }

  void Open(Kind kind, const YAML::Mark& mark, YAML::anchor_t anchor) {
    open_.push_back({Make(kind, mark), mark, anchor});
    Charge(open_.back().node, mark, open_.size());
  }

  void Close() {
    Collection done = std::move(open_.back());
    open_.pop_back();
    for (ConfigNode& map : done.merged) {
      if (!map.is_map()) throw YAML::Exception(done.mark, "'<<' takes a map or a list of maps");
      for (ConfigNode& value : map.children) {
        if (done.place_of_key.emplace(value.key, value.place).second) {
          done.node.children.push_back(std::move(value));
        }
      }
    }
    Add(std::move(done.node), done.mark, done.anchor);
  }

  void Add(ConfigNode node, const YAML::Mark& mark, YAML::anchor_t anchor) {
    if (anchor != YAML::NullAnchor) {
      Charge(node, mark, 0);
      anchors_[anchor] = node;
    }
    if (open_.empty()) {
      if (node.is_null()) return;
      if (root_) throw YAML::Exception(mark, "a second document starts here; a config is just one");
      root_ = std::move(node);
    } else if (Collection& parent = open_.back(); parent.node.is_list()) {
      parent.node.children.push_back(std::move(node));
    } else if (parent.key) {
      AddValue(parent, std::move(node));
    } else {
      AddKey(parent, std::move(node), mark);
    }
  }

  static void AddKey(Collection& map, ConfigNode key, const YAML::Mark& mark) {
    constexpr size_t kLongestKey = 256;
    if (!key.is_scalar() || key.text.size() > kLongestKey) {
      throw YAML::Exception(mark, "expected a name as the key");
    }
    if (const auto [first, is_new] = map.place_of_key.emplace(key.text, key.place); !is_new) {
      throw YAML::Exception(mark, Text("duplicate key '", key.text, "', first at ", first->second));
    }
    map.key = std::move(key);
  }

  static void AddValue(Collection& map, ConfigNode value) {
    value.key = map.key->text;
    value.place = map.key->place;
    map.key.reset();
    if (value.key != "<<") {
      map.node.children.push_back(std::move(value));
    } else if (value.is_list()) {
      map.merged = std::move(value.children);
    } else {
      map.merged.push_back(std::move(value));
    }
  }

  std::string source_;
  bool is_file_;
  size_t most_bytes_;
  int documents_ = 0;
  size_t copied_bytes_ = 0;
  std::vector<Collection> open_;
  std::map<YAML::anchor_t, ConfigNode> anchors_;
  std::optional<ConfigNode> root_;
};

// The parser's own messages say little, so they come with the line.
std::string Excerpt(const std::string& text, int line_index) {
  if (text.find('\0') != std::string::npos) return "";
  std::istringstream lines(text);
  std::string line;
  for (int i = 0; i <= line_index && std::getline(lines, line);) ++i;
  constexpr size_t kLongestShown = 100;
  return Text(" in '", absl::StripAsciiWhitespace(line).substr(0, kLongestShown), "'");
}

// JSON writes a character above U+FFFF as two escapes, where the parser knows only YAML's one.
std::string JoinSurrogates(const std::string& json) {
  const auto unit_at = [&](size_t at) {
    uint32_t unit = 0;
    if (at + 6 <= json.size() && json.compare(at, 2, "\\u") == 0) {
      std::from_chars(json.data() + at + 2, json.data() + at + 6, unit, 16);
    }
    return unit;
  };
  std::string text;
  for (size_t i = 0; i < json.size();) {
    const uint32_t high = unit_at(i) - 0xD800, low = unit_at(i + 6) - 0xDC00;
    if (high < 0x400 && low < 0x400) {
      absl::StrAppend(&text, "\\U", absl::Hex(0x10000 + (high << 10) + low, absl::kZeroPad8));
      i += 12;
    } else {
      const size_t length = json[i] == '\\' ? 2 : 1;
      text.append(json, i, length);
      i += length;
    }
  }
  return text;
}

absl::StatusOr<ConfigNode> Parse(const std::string& text, TreeBuilder builder) {
  try {
    std::istringstream stream(text);
    YAML::Parser parser(stream);
    while (parser.HandleNextDocument(builder)) {
    }
  } catch (const YAML::ParserException& error) {
    return InvalidArgument(builder.PlaceOf(error.mark), ": not valid YAML: ", error.msg,
                           Excerpt(text, error.mark.line));
  } catch (const YAML::Exception& error) {
    return InvalidArgument(builder.PlaceOf(error.mark), ": ", error.msg);
  }
  return builder.TakeRoot();
}

// Refuses tabs in an indent, and no-break spaces. The parser misreads them, or blames another line.
absl::Status CheckSpaces(std::string text, const std::string& file) {
  std::erase(text, '\0');  // Leaves the ASCII of UTF-16.
  text.erase(0, text.find_first_not_of("\xEF\xBB\xBF\xFE\xFF"));
  std::istringstream lines(text);
  bool is_first = true;
  std::string line;
  for (int number = 1; std::getline(lines, line); ++number) {
    const size_t start = line.find_first_not_of(" \t\r");
    if (start == std::string::npos || line[start] == '#') continue;
    if (is_first && line[start] == '{') break;  // JSON may use tabs.
    is_first = false;
    if (line.find('\t') < start) {
      return InvalidArgument(file, ":", number, ": indented with a tab; YAML needs spaces");
    }
    if (line.find("\xC2\xA0") < line.find_first_of("#\"'")) {
      return InvalidArgument(file, ":", number, ": has a no-break space; YAML needs plain ones");
    }
  }
  return {};
}

void Emit(const ConfigNode& node, int depth, YAML::Emitter& out) {
  if (node.is_scalar()) {
    out << node.text;
    return;
  }
  const bool holds_maps = std::ranges::any_of(node.children, &ConfigNode::is_map);
  if (depth > 2 || (node.is_list() && !holds_maps)) out << YAML::Flow;
  out << (node.is_list() ? YAML::BeginSeq : YAML::BeginMap);
  for (const ConfigNode& child : node.children) {
    if (child.is_null()) continue;
    if (node.is_map()) out << YAML::Key << child.key << YAML::Value;
    Emit(child, depth + 1, out);
  }
  out << (node.is_list() ? YAML::EndSeq : YAML::EndMap);
}

}  // namespace

absl::StatusOr<ConfigNode> ParseYamlFile(std::string text, const std::string& file) {
  const bool is_wide =
      text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF") || text.find('\0') < 2;
  if (!is_wide) {
    if (text.find('\0') != std::string::npos) {
      return InvalidArgument(file, ": holds binary data, not a YAML or JSON config");
    }
    absl::StrReplaceAll({{"\r\n", "\n"}, {"\r", "\n"}}, &text);
    // The parser accepts an unclosed quote if a line break ends the text.
    absl::StripTrailingAsciiWhitespace(&text);
    if (text.ends_with('}') && text.find('{') == text.find_first_not_of("\xEF\xBB\xBF \n")) {
      text = JoinSurrogates(text);
    }
  }
  SCULL_RETURN_IF_ERROR(CheckSpaces(text, file));
  return Parse(text, TreeBuilder(file, /*is_file=*/true));
}

absl::StatusOr<ConfigNode> ParseYamlValue(const std::string& text, const std::string& place) {
  return Parse(text, TreeBuilder(place, /*is_file=*/false));
}

absl::StatusOr<ConfigNode> ParseStoredYaml(const std::string& text, const std::string& name) {
  return Parse(text, TreeBuilder(name, /*is_file=*/true, kMaxStoredConfigBytes));
}

std::string ToYaml(const ConfigNode& root) {
  YAML::Emitter out;
  Emit(root, 0, out);
  return Text(out.c_str(), "\n");
}

absl::Status SetYaml(ConfigNode& node, const std::string& yaml) {
  SCULL_ASSIGN_OR_RETURN(ConfigNode value, ParseYamlValue(yaml, node.place));
  node.kind = value.kind;
  node.children = std::move(value.children);
  AssignPaths(node);
  return {};
}

}  // namespace scull
