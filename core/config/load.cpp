// Config::load: reading files, `_base_`, `_delete_` and {{_base_.key}}.

#include <algorithm>
#include <cstring>
#include <fstream>

#include <hookline/core/config.h>
#include <hookline/core/config/notes.h>
#include <hookline/core/config/yaml.h>
#include <hookline/core/json.h>
#include <hookline/core/paths.h>

namespace hookline {
namespace {

namespace fs = std::filesystem;
using Node = ConfigNode::Ptr;

// Each limit is for a config and its bases together. The largest public recipes have about 3,000 values.
constexpr size_t kMaxBytes = size_t{8} << 20;
constexpr size_t kMaxValues = 500'000;
constexpr size_t kMaxFiles = 256;

bool is_dict(const Node& node) { return node->kind == Value::Kind::dict; }

Node take(const Node& dict, std::string_view key) {
  const Node* found = dict->children.find(key);
  Node taken = found != nullptr ? *found : nullptr;
  dict->children.erase(key);
  return taken;
}

bool take_delete_flag(const Node& dict) {
  const Node flag = take(dict, "_delete_");
  return flag && Config(flag).as<bool>();
}

void drop_delete_flags(const Node& node) {
  if (is_dict(node)) take_delete_flag(node);
  for (const auto& [key, child] : node->children) drop_delete_flags(child);
}

void merge_into(const Node& base, const Node& overlay) {
  base->origin = overlay->origin;
  for (const auto& [key, child] : overlay->children) note_new_type(*base, key, child->scalar, /*is_from_file=*/true);
  for (const auto& [key, child] : overlay->children) {
    const Node* inherited = base->children.find(key);
    if (inherited == nullptr || !is_dict(child) || take_delete_flag(child) || (*inherited)->kind == Value::Kind::null) {
      base->children.set(key, child);
    } else if (is_dict(*inherited)) {
      merge_into(*inherited, child);
      (*inherited)->variables.clear();
      (*inherited)->note.clear();
    } else {
      Config(child).fail(concat("a dict cannot be merged into ", (*inherited)->to_value().describe(), " from ",
                                (*inherited)->origin->name, "; add \"_delete_\": true to replace it"));
    }
  }
}

/// The "a.b" of "{{ _base_.a.b }}".
std::optional<std::string> referenced_path(const ConfigNode& node) {
  if (node.kind != Value::Kind::text || !node.scalar.text().starts_with("{{")) return std::nullopt;
  std::string text = node.scalar.text();
  std::erase(text, ' ');
  constexpr std::string_view kOpening = "{{_base_.";
  if (!text.starts_with(kOpening) || !text.ends_with("}}")) return std::nullopt;
  return text.substr(kOpening.size(), text.size() - kOpening.size() - 2);
}

class Loader {
 public:
  explicit Loader(std::function<std::string(const fs::path&)> convert) : convert_(std::move(convert)) {}

  Node load(const fs::path& file, const std::string& cited_at) {
    const Node own = read(file, cited_at);
    open_files_.push_back(file);
    const Node base = load_bases(take(own, "_base_"), own, file.parent_path());
    open_files_.pop_back();
    substitute_references(own, base, 1);
    merge_into(base, own);
    drop_delete_flags(base);
    return base;
  }

  const std::vector<fs::path>& files() const { return files_; }

  Node read(const fs::path& file, const std::string& cited_at) {
    const std::string name = cited_at + file.string();
    files_.push_back(file);
    if (files_.size() > kMaxFiles)
      throw ConfigError(concat(name, ": more than the limit of ", kMaxFiles, " _base_ files"));
    const std::string bytes = read_bytes(file, name);
    const std::string ending = to_lower(file.extension().string());
    const bool is_yaml = ending == ".yaml" || ending == ".yml";
    YamlDocument document;
    try {
      document = is_yaml ? parse_yaml(bytes, kMaxValues) : YamlDocument{parse_json(bytes), nullptr};
    } catch (const Error& error) {
      throw ConfigError(concat(file.string(), ": ", error.what()));
    }
    const Value& value = document.value;
    if (!value.is(Value::Kind::dict)) {
      throw ConfigError(concat(file.string(), ": expected a dict ", is_yaml ? "of \"key: value\" lines" : "in { }",
                               ", got ", value.describe()));
    }
    count(value, 1, file.string());
    Node root = ConfigNode::from(value, std::make_shared<ConfigOrigin>(ConfigOrigin{file.string(), true}), "");
    root->keep_spellings(document.spelled);
    if (ending == ".py") std::ranges::move(take_converter_notes(*root), std::back_inserter(files_));
    return root;
  }

 private:
  std::string read_bytes(const fs::path& file, const std::string& name) {
    if (to_lower(file.extension().string()) == ".py") {
      if (convert_) return convert_(file);
      throw ConfigError(name + ": this is a Python recipe; read it with load_recipe");
    }
    std::error_code ignored;
    if (fs::is_directory(file, ignored))
      throw ConfigError(name + ": this is a folder; name a JSON, YAML or Python file");
    std::ifstream stream(file, std::ios::binary);
    if (!stream) throw ConfigError(concat(name, ": cannot be read: ", std::strerror(errno), "; check the path"));
    std::string bytes;
    std::string block(size_t{1} << 16, '\0');
    while (stream.read(block.data(), static_cast<std::streamsize>(block.size())), stream.gcount() > 0) {
      bytes.append(block, 0, stream.gcount());
      bytes_ += stream.gcount();
      if (bytes_ > kMaxBytes) {
        throw ConfigError(concat(name, ": larger than the limit of ", kMaxBytes >> 20, " MiB for a config"));
      }
    }
    return bytes;
  }

  /// References can multiply a small file's size and depth, so what they bring counts as if it were written out.
  void count(const Value& value, size_t depth, const std::string& where) {
    if (value.is(Value::Kind::text)) text_bytes_ += value.text().size();
    if (++values_ > kMaxValues || text_bytes_ > 2 * kMaxBytes) {
      throw ConfigError(concat(where, ": more than the limit of ", kMaxValues, " values, or of ", kMaxBytes >> 19,
                               " MiB of text, in a config"));
    }
    if (depth > kMaxNesting + 1) {
      throw ConfigError(concat(where, ": nested deeper than the limit of ", kMaxNesting, " levels"));
    }
    if (value.is(Value::Kind::list)) {
      for (const Value& item : value.list()) count(item, depth + 1, where);
    } else if (value.is(Value::Kind::dict)) {
      for (const auto& [key, member] : value.dict()) {
        text_bytes_ += key.size();
        count(member, depth + 1, where);
      }
    }
  }

  void reject_cycle(const fs::path& file, const Config& entry) const {
    std::error_code ignored;
    if (std::ranges::none_of(open_files_, [&](const fs::path& open) { return fs::equivalent(open, file, ignored); })) {
      return;
    }
    const std::vector<std::string> chain(open_files_.begin(), open_files_.end());
    entry.fail(concat("a cycle of _base_ files: ", join(chain, " -> "), " -> ", file.string(), "; remove one link"));
  }

  Node load_bases(const Node& listed, const Node& own, const fs::path& folder) {
    Node all = ConfigNode::from(Dict{}, own->origin, "");
    if (!listed || listed->kind == Value::Kind::null) return all;
    for (const Config& entry : Config(listed).as<std::vector<Config>>()) {
      std::string relative = as_name(entry);
      std::ranges::replace(relative, '\\', '/');
      const fs::path file = folder / expand_user(relative);
      reject_cycle(file, entry);
      const Node base = load(file, entry.where() + ": ");
      for (const auto& [key, child] : base->children) {
        if (const Node* earlier = all->children.find(key)) {
          entry.fail(concat(in_quotes(key), " is set by two bases, ", (*earlier)->origin->name, " and ",
                            child->origin->name, "; keep it in one"));
        }
        all->children.set(key, child);
      }
    }
    return all;
  }

  void substitute_references(const Node& node, const Node& base, size_t depth) {
    for (auto& [key, child] : node->children) {
      const std::optional<std::string> path = referenced_path(*child);
      if (!path) {
        substitute_references(child, base, depth + 1);
        continue;
      }
      Node target = base;
      for (const std::string& part : split(*path, '.')) {
        const Node* next = target->children.find(part);
        if (next == nullptr) {
          Config(child).fail(
              concat("the bases have no ", in_quotes(*path), "; ", suggest(part, target->children.keys())));
        }
        target = *next;
      }
      const Value value = target->to_value();
      count(value, depth + 1, Config(child).where());
      child = ConfigNode::from(value, child->origin, child->path);
      child->spelling = target->spelling;
    }
  }

  std::function<std::string(const fs::path&)> convert_;
  std::vector<fs::path> open_files_;
  std::vector<fs::path> files_;
  size_t bytes_ = 0;
  size_t text_bytes_ = 0;
  size_t values_ = 0;
};

}  // namespace

Value read_config_file(const fs::path& file) { return Loader(nullptr).read(file, "")->to_value(); }

Config Config::load(const fs::path& file, const std::function<std::string(const fs::path&)>& convert) {
  Loader loader(convert);
  const Node root = loader.load(file, "");
  root->origin = std::make_shared<ConfigOrigin>(ConfigOrigin{file.string(), true, loader.files()});
  return Config(root);
}

}  // namespace hookline
