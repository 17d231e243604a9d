#include <hookline/core/config/yaml.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>
#include <optional>
#include <sstream>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <hookline/core/encoding.h>
#include <hookline/core/json.h>

namespace hookline {
namespace {

/// yaml-cpp looks ahead without a limit, at about 200 bytes a token.
constexpr size_t kLargestYaml = size_t{1} << 20U;

bool is_among(std::string_view text, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, text) != words.end();
}

/// YAML 1.1's numbers but for base 60, and with 1e-3, which PyYAML takes for text.
std::optional<Value> yaml_number(std::string text) {
  const int sign = text.starts_with('-') ? -1 : 1;
  if (text.starts_with('-') || text.starts_with('+')) text.erase(0, 1);
  if (is_among(text, {".inf", ".Inf", ".INF"})) return sign * HUGE_VAL;
  if (is_among(text, {".nan", ".NaN", ".NAN"})) return std::nan("");
  if (text.find_first_of("0123456789.") != 0) return std::nullopt;
  std::erase(text, '_');
  const char* end = text.data() + text.size();
  const auto is_whole = [&](std::from_chars_result result) { return result.ec == std::errc() && result.ptr == end; };
  for (const auto& [prefix, base] : {std::pair<std::string_view, int>{"0x", 16}, {"0b", 2}, {"0", 8}, {"", 10}}) {
    uint64_t integer = 0;
    if (text.starts_with(prefix) && is_whole(std::from_chars(text.data() + prefix.size(), end, integer, base)) &&
        std::in_range<int64_t>(integer))
      return sign * static_cast<int64_t>(integer);
  }
  double real = 0;
  return is_whole(std::from_chars(text.data(), end, real)) ? std::optional<Value>(sign * real) : std::nullopt;
}

Value plain_scalar(const std::string& text) {
  if (is_among(text, {"true", "True", "TRUE", "yes", "Yes", "YES", "on", "On", "ON"})) return true;
  if (is_among(text, {"false", "False", "FALSE", "no", "No", "NO", "off", "Off", "OFF"})) return false;
  if (is_among(text, {"", "~", "null", "Null", "NULL", "None"})) return nullptr;
  return yaml_number(text).value_or(text);
}

/// Builds values from the parser's events. Its own tree would hide duplicates, and knows no merge keys.
class YamlBuilder final : public YAML::EventHandler {
 public:
  explicit YamlBuilder(size_t most_values) : most_values_(most_values) {}

  const YamlDocument& result() const { return result_; }

  void OnDocumentStart(const YAML::Mark& /*mark*/) override {}
  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    line_ = mark.line + 1;
    add({.key = "null"}, anchor);
  }

  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& text) override {
    line_ = mark.line + 1;
    const Value value = is_among(tag_name(tag), {"!", "str"}) ? Value(text) : plain_scalar(text);
    add({.tree = {value, value.is_number() ? Value(text) : Value()}, .key = text}, anchor);
  }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    line_ = mark.line + 1;
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) fail("this alias stands inside its own anchor; write the value out");
    values_ += found->second.size - 1;
    add(found->second, YAML::NullAnchor);
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    open(mark, tag, anchor, false);
  }
  void OnMapStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    open(mark, tag, anchor, true);
  }
  void OnSequenceEnd() override { close(); }
  void OnMapEnd() override { close(); }

 private:
  struct Item {
    YamlDocument tree;
    /// What it stands for as a key, if it can be one.
    std::optional<std::string> key;
    /// With aliases written out.
    size_t size = 1;
    size_t depth = 0;
  };

  struct Container {
    bool is_dict = false;
    YAML::anchor_t anchor = YAML::NullAnchor;
    size_t size = 1;
    size_t depth = 1;
    /// The key whose value comes next.
    std::optional<std::string> key;
    /// A list's items are under "0", "1" and so on.
    OrderedMap<YamlDocument> members;
    OrderedMap<YamlDocument> merged;
  };

  [[noreturn]] void fail(std::string_view problem) const {
    std::vector<std::string> keys;
    for (const Container& container : open_) {
      if (!container.is_dict) keys.push_back(std::to_string(container.members.size()));
      if (container.key) keys.push_back(container.key->substr(0, 100));
    }
    throw Error(concat("line ", line_, keys.empty() ? "" : ", near ", join(keys, ".", 12), ": ", problem));
  }

  /// "?" is that of a plain scalar, and "!" of a quoted one. mmcv's `dump` writes python/tuple.
  std::string tag_name(const std::string& tag) const {
    constexpr std::string_view kStandard = "tag:yaml.org,2002:";
    std::string name = tag.starts_with(kStandard) ? tag.substr(kStandard.size()) : tag;
    if (!is_among(name, {"", "?", "!", "str", "int", "float", "bool", "null", "seq", "map", "python/tuple"}))
      fail(concat("the tag ", in_quotes(name), " is not supported; write a plain value, or use _base_"));
    return name;
  }

  void open(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor, bool is_dict) {
    line_ = mark.line + 1;
    tag_name(tag);
    require_depth(1);
    open_.push_back({.is_dict = is_dict, .anchor = anchor});
  }

  void require_depth(size_t more) const {
    if (open_.size() + more > kMaxNesting) fail(concat("nested deeper than the limit of ", kMaxNesting, " levels"));
  }

  void close() {
    Container done = std::move(open_.back());
    open_.pop_back();
    for (const auto& [key, member] : done.members) done.merged.set(key, member);
    const auto gather = [&](Value YamlDocument::* part) -> Value {
      Dict members;
      List items;
      for (const auto& [key, member] : done.merged) {
        if (done.is_dict) members.set(key, member.*part);
        if (!done.is_dict) items.push_back(member.*part);
      }
      return done.is_dict ? Value(std::move(members)) : Value(std::move(items));
    };
    Item item{{gather(&YamlDocument::value), gather(&YamlDocument::spelled)}, std::nullopt, done.size, done.depth};
    // To YAML, a bare {{_base_.x}} is a dict whose one key is a dict.
    if (done.is_dict && done.members.size() == 1 && done.members.begin()->second.value.is_null()) {
      const std::string& only = done.members.begin()->first;
      if (only.starts_with("_base_.")) item.key = concat('{', only, '}');
      if (only.starts_with("{_base_.")) item.tree = {concat('{', only, '}'), nullptr};
    }
    add(item, done.anchor);
  }

  /// `<<` takes a dict or a list of them. The dict's own keys win, and then the earlier ones.
  void merge(const YamlDocument& sources, Container& into) const {
    const auto listed = [&](const Value& value) { return value.is(Value::Kind::list) ? value.list() : List{value}; };
    const List values = listed(sources.value);
    const List spelled = listed(sources.spelled);
    for (size_t i = values.size(); i-- > 0;) {
      if (!values[i].is(Value::Kind::dict)) fail("<< takes a dict, or a list of them; got " + values[i].describe());
      for (const auto& [key, member] : values[i].dict()) into.merged.set(key, {member, spelled[i].get(key)});
    }
  }

  void add(const Item& item, YAML::anchor_t anchor) {
    if (anchor != YAML::NullAnchor) anchors_[anchor] = item;
    if (++values_ > most_values_) fail(concat("more than the limit of ", most_values_, " values in a config"));
    require_depth(item.depth);
    if (open_.empty()) {
      if (item.tree.value.is_null()) return;
      if (!result_.value.is_null()) fail("a config is one document; remove the second, after ---");
      result_ = item.tree;
      return;
    }
    Container& parent = open_.back();
    parent.size += item.size;
    parent.depth = std::max(parent.depth, item.depth + 1);
    if (!parent.is_dict) {
      parent.members.set(std::to_string(parent.members.size()), item.tree);
    } else if (!parent.key) {
      if (!item.key) fail("a key must be text; if this is a value that starts with { or [, write it in quotes");
      parent.key = item.key;
      if (parent.members.contains(*item.key)) fail("this key appears twice; remove one of them");
    } else {
      if (*parent.key == "<<") merge(item.tree, parent);
      if (*parent.key != "<<") parent.members.set(*parent.key, item.tree);
      parent.key.reset();
    }
  }

  size_t most_values_;
  size_t values_ = 0;
  int line_ = 1;
  std::vector<Container> open_;
  std::map<YAML::anchor_t, Item> anchors_;
  YamlDocument result_;
};

/// With the line ends that yaml-cpp knows. It would take a tab or a no-break space in an indentation for part of a key.
std::string checked_lines(std::string_view text) {
  std::string lines;
  for (int number = 1; !text.empty(); ++number) {
    const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
    text.remove_prefix(line.size());
    text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<size_t>(text.size(), 1));
    if (!is_utf8(line) || contains(line, std::string_view("\0", 1)))
      throw Error(concat("line ", number, ": ", kNotUtf8));
    const std::string_view content = line.substr(std::min(line.find_first_not_of(' '), line.size()));
    if (content.starts_with("\xC2\xA0") ||
        (content.starts_with('\t') && contains(content, ": ") && !contains(content, "#")))
      throw Error(concat("line ", number, ": not valid YAML: indent with plain spaces, not tabs or no-break spaces"));
    lines.append(line).push_back('\n');
  }
  // yaml-cpp overlooks a quote that is never closed if the file ends with a line break.
  return lines + "#";
}

}  // namespace

YamlDocument parse_yaml(std::string bytes, size_t most_values) {
  if (bytes.size() > kLargestYaml) throw Error("larger than the limit of 1 MiB for YAML; write it as JSON");
  std::istringstream stream(checked_lines(to_utf8(std::move(bytes))));
  YamlBuilder builder(most_values);
  try {
    YAML::Parser parser(stream);
    // Not to the end, since yaml-cpp finds empty documents without end in a stray comma.
    constexpr int kMostDocuments = 8;
    for (int documents = 1; parser.HandleNextDocument(builder); ++documents) {
      if (documents == kMostDocuments) throw Error("not valid YAML: a comma or --- stands outside the dict; remove it");
    }
  } catch (const YAML::Exception& error) {
    const bool is_open_quote = error.msg == YAML::ErrorMsg::EOF_IN_SCALAR;
    throw Error(concat("line ", error.mark.line + 1, ": not valid YAML: ",
                       is_open_quote ? "the file ends inside quotes; close them" : error.msg.substr(0, 300)));
  }
  return builder.result();
}

}  // namespace hookline
