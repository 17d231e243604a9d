#include <hookline/core/config.h>

#include <algorithm>
#include <charconv>
#include <utility>

#include <hookline/core/config/node.h>
#include <hookline/core/config/unread.h>
#include <hookline/core/json.h>

namespace hookline {
namespace {

thread_local UnreadKeyHandler::Handler unread_key_handler;

void mark_read(ConfigNode& node) {
  node.is_read = true;
  for (const auto& [key, child] : node.children) mark_read(*child);
}

bool is_integer(const std::string& text) {
  int64_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return std::to_string(number) == text;
}

}  // namespace

UnreadKeyHandler::UnreadKeyHandler(Handler handler) : outer_(std::exchange(unread_key_handler, std::move(handler))) {}
UnreadKeyHandler::~UnreadKeyHandler() { unread_key_handler = std::move(outer_); }

ConfigNode::Ptr ConfigNode::from(const Value& value, const Origin& origin, const std::string& path) {
  auto node = std::make_shared<ConfigNode>();
  node->kind = value.kind();
  node->form = value.form();
  node->origin = origin;
  node->path = path;
  if (value.is(Value::Kind::dict)) {
    node->asked = std::make_shared<OrderedMap<bool>>();
    for (const auto& [key, member] : value.dict()) node->children.set(key, from(member, origin, node->path_of(key)));
  } else if (value.is(Value::Kind::list)) {
    for (const Value& item : value.list()) {
      const std::string index = std::to_string(node->children.size());
      node->children.set(index, from(item, origin, node->path_of(index)));
    }
  } else {
    node->scalar = value;
  }
  return node;
}

template <>
ConfigNode::Ptr Config::as<ConfigNode::Ptr>() const {
  return node_;
}

ConfigNode::Ptr ConfigNode::of(const Config& config) { return config.as<Ptr>(); }

void ConfigNode::keep_spellings(const Value& spelled) {
  if (scalar.is_number() && spelled.is(Value::Kind::text)) spelling = spelled.text();
  for (size_t index = 0; const auto& [key, child] : children)
    child->keep_spellings(spelled.is(Value::Kind::list) ? spelled.list().at(index++) : spelled.get(key));
}

Value ConfigNode::to_value() const {
  if (kind == Value::Kind::dict) {
    Dict members;
    for (const auto& [key, child] : children) members.set(key, child->to_value());
    // An override may have added a key that is no number.
    const bool has_integer_keys = form == Value::Form::integer_keys && std::ranges::all_of(members.keys(), is_integer);
    return {std::move(members), has_integer_keys ? form : Value::Form::plain};
  }
  if (kind != Value::Kind::list) return scalar;
  List items;
  for (const auto& [index, child] : children) items.push_back(child->to_value());
  return {std::move(items), form};
}

std::string ConfigNode::path_of(std::string_view key) const {
  constexpr size_t kLongestKeyShown = 100;
  const std::string shown(key.substr(0, kLongestKeyShown));
  return path.empty() || key.empty() ? path + shown : path + "." + shown;
}

Config::Config() : Config(from(Dict{})) {}
Config::Config(std::initializer_list<Dict::Item> options) : Config(from(Dict(options))) {}
Config::Config(std::shared_ptr<ConfigNode> node) : node_(std::move(node)) {}

Config Config::from(const Value& value, const std::string& origin) {
  return Config(ConfigNode::from(value, std::make_shared<ConfigOrigin>(ConfigOrigin{origin}), ""));
}

Config Config::probe() {
  Config config;
  config.node_->probed = std::make_shared<OrderedMap<std::string>>();
  return config;
}

bool Config::is_probe() const { return node_->probed != nullptr; }

void Config::record_option(std::string_view key, std::string_view type, const Value& fallback) const {
  // A view may have given the option another default, or filled it from an option of another name.
  const ConfigNode::Ptr* given = node_->children.find(key);
  if (given != nullptr && (*given)->path != node_->path_of(key)) return;
  const Value shown = given != nullptr ? (*given)->to_value() : fallback;
  node_->probed->set(node_->path_of(key), concat(type, " = ", to_json(shown)));
}

std::vector<std::string> Config::probed_options() const {
  std::vector<std::string> lines;
  for (const auto& [path, description] : *node_->probed) lines.push_back(concat(path, ": ", description));
  return lines;
}

void Config::ask_for(std::string_view key) const {
  if (kind() != Value::Kind::dict) fail("expected a dict, got " + peek().describe());
  if (!key.empty()) node_->asked->set(key, true);
}

std::optional<Config> Config::lookup(std::string_view key) const {
  ask_for(key);
  const ConfigNode::Ptr* child = node_->children.find(key);
  if (child == nullptr) return std::nullopt;
  (*child)->is_read = true;
  return Config(*child);
}

Config Config::member(std::string_view key, std::string_view type, std::string_view note) const {
  if (is_probe()) {
    node_->probed->set(node_->path_of(key), concat(type, ", ", note));
    if (node_->children.contains(key)) record_option(key, type, nullptr);
    const ConfigNode::Ptr child = ConfigNode::from(Dict{}, node_->origin, node_->path_of(key));
    child->probed = node_->probed;
    return Config(child);
  }
  if (std::optional<Config> found = lookup(key)) return *found;
  const std::string typed = nearest_spelling(key, unread_keys().keys());
  if (!typed.empty()) locate(typed).fail("unknown option; did you mean ", in_quotes(key), "?");
  locate(key).fail("this option is required; add it");
}

std::string Config::choice(std::string_view key, const std::vector<std::string>& words) const {
  const std::string word = get(key, words.front());
  if (is_probe()) record_option(key, join(words, " | "), words.front());
  for (const std::string& known : words) {
    if (word == known) return word;
  }
  get<Config>(key).fail(concat("unknown value ", in_quotes(word), "; ", suggest(word, words)));
}

Config Config::section(std::string_view key) const {
  if (is_probe()) return member(key, "dict", "optional");
  const std::optional<Config> found = lookup(key);
  if (!found || found->is_null()) return Config(ConfigNode::from(Dict{}, node_->origin, node_->path_of(key)));
  found->ask_for("");
  return *found;
}

bool Config::has(std::string_view key) const {
  ask_for(key);
  const ConfigNode::Ptr* child = node_->children.find(key);
  return child != nullptr && (*child)->kind != Value::Kind::null;
}

std::vector<std::string> Config::keys() const {
  ask_for("");
  return node_->children.keys();
}

std::vector<Config> Config::items() const {
  if (is_probe()) return {};
  if (kind() != Value::Kind::list) return {*this};
  std::vector<Config> items;
  for (const auto& [index, child] : node_->children) {
    child->is_read = true;
    items.emplace_back(child);
  }
  return items;
}

Value Config::value() const {
  mark_read(*node_);
  return peek();
}

Value Config::peek() const { return node_->to_value(); }
Value::Kind Config::kind() const { return node_->kind; }

void Config::require(bool holds, std::string_view key, std::string_view requirement) const {
  if (holds || is_probe()) return;
  const ConfigNode::Ptr* child = node_->children.find(key);
  if (child == nullptr) locate(key).fail(requirement);
  locate(key).fail(requirement, " (got ", to_json((*child)->to_value()).substr(0, 200), ")", (*child)->note);
}

void Config::fail(std::string_view problem) const { locate().fail(problem, node_->note); }

void Config::reject_unread(std::string_view owner) const {
  for (const auto& [key, child] : node_->children) {
    if (!child->is_read && kind() == Value::Kind::dict) {
      std::vector<std::string> known = node_->asked->keys();
      std::erase(known, key);
      const Config unknown(child);
      unknown.attempt([&, &name = key] {
        const Value type = peek().get("type");
        if (!unread_key_handler ||
            !unread_key_handler(type.is(Value::Kind::text) ? type.text() : std::string(owner), *this, name))
          unknown.fail(concat("unknown option of ", owner, "; ", suggest(name, known)));
        mark_read(*unknown.node_);
      });
    }
    Config(child).reject_unread(owner);
  }
}

std::optional<ConfigError> Config::attempt(const std::function<void()>& step) const {
  std::optional<ConfigError> problem = hookline::attempt(step);
  if (problem) mark_read(*node_);
  return problem;
}

OrderedMap<std::string> Config::unread_keys() const {
  ask_for("");
  const std::vector<std::string> known = node_->asked->keys();
  OrderedMap<std::string> unread;
  for (const auto& [key, child] : node_->children) {
    if (!child->is_read) unread.set(key, nearest_spelling(key, known));
  }
  return unread;
}

Location Config::locate(std::string_view key) const {
  if (const ConfigNode::Ptr* child = key.empty() ? nullptr : node_->children.find(key)) return Config(*child).locate();
  return {node_->origin->name, node_->path_of(key)};
}

std::string Config::where(std::string_view key) const { return locate(key).text(); }

std::filesystem::path Config::file() const { return node_->origin->is_file ? node_->origin->name : ""; }

std::vector<std::filesystem::path> Config::source_files() const { return node_->origin->source_files; }

Config Config::with(std::string_view key, const Config& member) const {
  ask_for("");
  auto view = std::make_shared<ConfigNode>(*node_);
  view->children.set(key, member.node_);
  return Config(view);
}

Config Config::with_list(std::string_view key, const std::vector<Config>& items) const {
  const ConfigNode::Ptr list = ConfigNode::from(List{}, node_->origin, node_->path_of(key));
  for (const Config& item : items) list->children.set(std::to_string(list->children.size()), item.node_);
  return with(key, Config(list));
}

Config Config::with_default(std::string_view key, const Value& fallback) const {
  if (has(key)) return *this;
  lookup(key);  // An explicit null has now been read.
  const ConfigNode::Ptr child = ConfigNode::from(fallback, node_->origin, node_->path_of(key));
  mark_read(*child);
  return with(key, Config(child));
}

Config Config::unread(std::string_view key) const { return Config(node_->children.at(key)); }

Config Config::without(std::string_view key) const {
  ask_for("");
  auto view = std::make_shared<ConfigNode>(*node_);
  view->children.erase(key);
  return Config(view);
}

}  // namespace hookline
