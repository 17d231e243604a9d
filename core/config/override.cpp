// Config::set and Config::override_with: the syntax of --cfg-options.

#include <algorithm>
#include <charconv>

#include <hookline/core/config.h>
#include <hookline/core/config/notes.h>
#include <hookline/core/json.h>

namespace hookline {
namespace {

std::string_view trim(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

template <class Number>
std::optional<Number> parse_number(std::string_view text) {
  std::string digits(text.starts_with('+') ? text.substr(1) : text);
  if (!digits.starts_with('_') && !digits.ends_with('_')) std::erase(digits, '_');
  Number number{};
  const char* end = digits.data() + digits.size();
  const auto [stop, problem] = std::from_chars(digits.data(), end, number);
  return problem == std::errc() && stop == end ? std::optional(number) : std::nullopt;
}

Value parse_scalar(std::string_view text) {
  if (const auto integer = parse_number<int64_t>(text)) return *integer;
  if (const auto real = parse_number<double>(text)) return *real;
  if (to_lower(text) == "true" || to_lower(text) == "false") return to_lower(text) == "true";
  if (text == "None" || text == "null") return nullptr;
  return std::string(text);
}

/// Splits at the commas that no bracket encloses.
std::vector<std::string_view> split_items(std::string_view text) {
  std::vector<std::string_view> items;
  size_t start = 0;
  int depth = 0;
  for (size_t i = 0; i < text.size() && depth >= 0; ++i) {
    if (contains("[({", text.substr(i, 1))) ++depth;
    if (contains("])}", text.substr(i, 1))) --depth;
    if (text[i] != ',' || depth != 0) continue;
    items.push_back(text.substr(start, i - start));
    start = i + 1;
  }
  if (depth != 0) throw Error("the brackets do not match; close each one that is opened");
  items.push_back(text.substr(start));
  return items;
}

bool is_enclosed(std::string_view text, char left, char right) {
  return text.size() >= 2 && text.front() == left && text.back() == right;
}

bool is_quoted(std::string_view text, char quote) {
  return is_enclosed(text, quote, quote) && text.find(quote, 1) == text.size() - 1;
}

/// With `keeps_text`, every scalar stays as it is spelled.
Value parse_value(std::string_view text, size_t depth, bool keeps_text) {
  if (depth > kMaxNesting) throw Error(concat("nested deeper than the limit of ", kMaxNesting, " levels"));
  text = trim(text);
  if (is_quoted(text, '"') || is_quoted(text, '\''))
    return parse_value(text.substr(1, text.size() - 2), depth + 1, keeps_text);
  std::vector<std::string_view> items = split_items(text);
  if (items.size() == 1) {
    if (is_enclosed(text, '{', '}') && (text == "{}" || contains(text, ":"))) return parse_json(text);
    if (!is_enclosed(text, '[', ']') && !is_enclosed(text, '(', ')'))
      return keeps_text ? Value(std::string(text)) : parse_scalar(text);
    items = split_items(text.substr(1, text.size() - 2));
  }
  if (trim(items.back()).empty()) items.pop_back();
  List values;
  for (const std::string_view item : items) values.push_back(parse_value(item, depth + 1, keeps_text));
  return values;
}

/// Null if there is nothing at that path.
ConfigNode::Ptr find_node(ConfigNode::Ptr node, std::string_view dotted_path) {
  for (const std::string& key : split(dotted_path, '.')) {
    const ConfigNode::Ptr* child = node->children.find(key);
    if (child == nullptr) return nullptr;
    node = *child;
  }
  return node;
}

/// Leaves in a dict only what `origin` has set, and returns whether that is anything.
bool keep_only(ConfigNode& dict, const std::string& origin) {
  OrderedMap<ConfigNode::Ptr> kept;
  for (const auto& [key, child] : dict.children) {
    if (child->origin->name == origin || (child->kind == Value::Kind::dict && keep_only(*child, origin)))
      kept.set(key, child);
  }
  dict.children = std::move(kept);
  return !dict.children.empty();
}

}  // namespace

void Config::set(std::string_view dotted_path, const Value& value, const std::string& origin) {
  const auto source = std::make_shared<ConfigOrigin>(ConfigOrigin{origin});
  const std::vector<std::string> keys = split(dotted_path, '.');
  const auto refuse = [&](const auto&... problem) {
    throw ConfigError(concat(origin, ": ", dotted_path.substr(0, 200), ": ", problem...));
  };
  if (keys.size() > kMaxNesting) refuse("nested deeper than the limit of ", kMaxNesting, " levels");
  ConfigNode::Ptr node = node_;
  for (const std::string& key : keys) {
    if (key.empty()) refuse("a part of the path is empty; write it as a.b.c");
    if (node->kind == Value::Kind::list && !node->children.contains(key)) {
      refuse(node->path, " is a list of ", node->children.size(), "; use an index below that");
    }
    if (node->kind != Value::Kind::list && node->kind != Value::Kind::dict) {
      refuse(node->path, " is ", node->scalar.describe(), ", not a dict; set it as a whole");
    }
    if (&key == &keys.back()) note_new_type(*node, key, value, /*is_from_file=*/false);
    node->variables.clear();
    ConfigNode::Ptr& child = node->children[key];
    if (&key == &keys.back()) {
      child = ConfigNode::from(value, source, node->path_of(key));
    } else if (!child || child->kind == Value::Kind::null) {
      child = ConfigNode::from(Dict{}, source, node->path_of(key));
    }
    node = child;
  }
}

void Config::override_with(std::string_view assignment) {
  const std::string origin = "--cfg-options";
  const size_t equals = assignment.find('=');
  if (equals == std::string_view::npos) {
    throw ConfigError(concat(origin, ": ", in_quotes(assignment), " has no '='; write it as key=value"));
  }
  const std::string_view path = trim(assignment.substr(0, equals));
  Value value;
  try {
    value = parse_value(assignment.substr(equals + 1), 0, false);
  } catch (const Error& error) {
    throw ConfigError(concat(origin, ": ", path, ": ", error.what()));
  }
  constexpr std::string_view kDelete = "._delete_";
  if (!path.ends_with(kDelete)) {
    set(path, value, origin);
    const ConfigNode::Ptr node = find_node(node_, path);
    node->keep_spellings(parse_value(assignment.substr(equals + 1), 0, true));
    node->children.erase("_delete_");  // A value replaces the old one anyway.
  } else if (from(value, concat(origin, ": ", path)).as<bool>()) {
    // As upstream, the dict's other overrides hold, wherever this one stands among them.
    const std::string_view dict_path = path.substr(0, path.size() - kDelete.size());
    const ConfigNode::Ptr dict = find_node(node_, dict_path);
    if (!dict || dict->kind != Value::Kind::dict || !keep_only(*dict, origin)) set(dict_path, Dict{}, origin);
  }
}

}  // namespace hookline
