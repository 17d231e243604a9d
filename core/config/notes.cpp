#include <hookline/core/config/notes.h>

#include <algorithm>

#include <hookline/core/json.h>
#include <hookline/core/log.h>

namespace hookline {
namespace {

std::string inheritance_note(const std::string& file, std::string_view type_key, const Value& old_type,
                             const std::string& dict_path, bool is_from_file) {
  return concat(" (it is inherited from ", file, ", where ", type_key, " is ",
                old_type.is_null() ? "not set" : to_json(old_type), "; to inherit nothing, add ",
                is_from_file ? "_delete_=True to " + dict_path : dict_path + "._delete_=True to --cfg-options",
                " and give all its options)");
}

/// Null if there is nothing at that path.
ConfigNode* node_at(ConfigNode& root, const Value& keys) {
  ConfigNode* node = &root;
  for (const Value& key : keys.list()) {
    const ConfigNode::Ptr* child = node->children.find(key.text());
    if (child == nullptr) return nullptr;
    node = child->get();
  }
  return node;
}

bool is_all_from(const ConfigNode& node, const ConfigNode::Origin& origin) {
  return node.origin == origin &&
         std::ranges::all_of(node.children, [&](const auto& child) { return is_all_from(*child.second, origin); });
}

}  // namespace

void note_new_type(ConfigNode& dict, std::string_view key, const Value& value, bool is_from_file) {
  if ((key != "type" && key != "policy") || dict.path.empty()) return;
  const ConfigNode::Ptr* old = dict.children.find(key);
  const Value old_type = old != nullptr ? (*old)->to_value() : Value();
  if (old_type == value) return;
  for (const auto& [name, child] : dict.children) {
    if (child->origin->is_file && child->note.empty())
      child->note = inheritance_note(child->origin->name, key, old_type, dict.path, is_from_file);
  }
}

std::vector<std::filesystem::path> take_converter_notes(ConfigNode& root) {
  const ConfigNode::Ptr* found = root.children.find(kConverterNotes);
  if (found == nullptr) return {};
  const Value notes = (*found)->to_value();
  root.children.erase(kConverterNotes);
  for (const Value& note : notes.at("inherited").list()) {
    const ConfigNode* dict = node_at(root, note.at("path"));
    if (const ConfigNode::Ptr* option = dict != nullptr ? dict->children.find(note.at("option").text()) : nullptr) {
      (*option)->note =
          inheritance_note(note.at("file").text(), note.at("type_key").text(), note.at("old_type"), dict->path, true);
    }
  }
  for (const Value& path : notes.at("not_json").list()) {
    if (ConfigNode* node = node_at(root, path))
      node->form = node->kind == Value::Kind::list ? Value::Form::tuple : Value::Form::integer_keys;
  }
  for (const Value& note : notes.at("uses").list()) {
    if (ConfigNode* user = node_at(root, note.at("path")))
      user->variables.push_back(
          {note.at("variable").text(), note.at("file").text(), note.at("is_changed").boolean(), root.origin});
  }
  std::vector<std::filesystem::path> bases;
  for (const Value& base : notes.at("bases").list()) bases.emplace_back(base.text());
  return bases;
}

void warn_of_late_variables(const Config& config) {
  const ConfigNode& root = *ConfigNode::of(config);
  struct Late {
    std::string file;
    std::vector<std::string> paths;
  };
  OrderedMap<Late> late;
  const std::function<void(const ConfigNode&)> visit = [&](const ConfigNode& node) {
    for (const ConfigVariable& used : node.variables) {
      const ConfigNode::Ptr* now = root.children.find(used.name);
      if (now == nullptr || (!used.is_changed && is_all_from(**now, used.origin))) continue;
      late[used.name].file = used.file;
      late[used.name].paths.push_back(node.path);
    }
    for (const auto& [key, child] : node.children) visit(*child);
  };
  for (const auto& [key, child] : root.children) {
    if (child->is_read) visit(*child);
  }
  for (const auto& [name, use] : late) {
    config.locate(name).warn("has no effect, here or upstream, on ", join(use.paths, ", ", 6), ", as ", use.file,
                             " has already used its own ", name, " there; set ",
                             use.paths.size() > 1 ? "those" : "that", " too");
  }
}

}  // namespace hookline
