#pragma once

// The tables in this folder are lists of groups. Of the groups that match a type, later ones add to earlier ones.
//
//   kind, types   A registry's kind, and patterns such as "ResNe* VGG".
//   base          The options that each of its types starts from. Here and in `with`, null takes one away.
//   setup         How the fingerprint is taken: see fingerprints.h.
//   recipe        Changes to the run, for the kinds whose fingerprint is a run.
//   options       By name, a value that must change the fingerprint, or a dict of one of these:
//                   to       The same, for a dict or beside other keys.
//                   warns    A value that changes nothing, by design, and is warned of by name.
//                   refused  A value that is refused by name.
//                   stops    A value that makes sound options fail with the text in `saying`, as that is its job.
//                   only     Its one meaning. Another word is refused by name.
//                   test     The "Suite.Name" of a test that covers it, where a fingerprint cannot.
//                 The dict may also have `with`, which adds to `base`, a `setup` and a `recipe`, and in `and` what
//                 has to change along with the option.

#include <fnmatch.h>
#include <set>

#include <hookline/core/json.h>
#include <hookline/recipe/registries.h>
#include <hookline/tests/support/training.h>

namespace hookline::test::options {

/// A component, and the circumstances of its fingerprint. The keys of `options` and `recipe` are dotted paths.
struct Subject {
  std::string kind;
  std::string type;
  Dict options = {};
  Dict setup = {};
  Dict recipe = {};
};

/// One option of one type, and what the table says of it.
struct Trial {
  std::string name() const { return concat(subject.kind, ' ', subject.type, ": ", option); }

  Subject subject;
  std::string option;
  Value entry;
};

struct Plan {
  std::vector<Trial> trials;
  /// Options without an entry, and entries without an option.
  Strings gaps;
};

inline List read_table(const std::string& name) {
  return parse_json(read_file(source_dir() / "tests/options" / (name + ".json"))).list();
}

inline Dict dict_in(const Value& holder, const char* key) {
  return holder.get(key).is_null() ? Dict() : holder.at(key).dict();
}

inline void extend(Subject& subject, const Value& source, const char* options_key) {
  for (const auto& [key, value] : dict_in(source, options_key)) subject.options.set(key, value);
  for (const auto& [key, value] : dict_in(source, "setup")) subject.setup.set(key, value);
  for (const auto& [key, value] : dict_in(source, "recipe")) subject.recipe.set(key, value);
}

inline bool matches(const Value& group, const Subject& subject) {
  return group.at("kind").text() == subject.kind &&
         std::ranges::any_of(split(group.at("types").text(), ' '), [&](const std::string& pattern) {
           return fnmatch(pattern.c_str(), subject.type.c_str(), 0) == 0;
         });
}

inline std::string entry_name(const Value& group, const std::string& option) {
  return concat(group.at("kind").text(), ' ', group.at("types").text(), ": ", option);
}

/// Adds the trials of one type, whose options are `lines` of `hookline list`.
inline void plan_type(const List& table, Subject subject, const Strings& lines, Plan& plan,
                      std::set<std::string>& used) {
  OrderedMap<Value> group_of;
  for (const Value& group : table) {
    if (!matches(group, subject)) continue;
    extend(subject, group, "base");
    used.insert(entry_name(group, ""));
    for (const std::string& option : dict_in(group, "options").keys()) group_of.set(option, group);
  }
  for (const std::string& line : lines) {
    Trial trial{subject, line.substr(0, line.find(':')), {}};
    if (const Value* group = group_of.find(trial.option)) {
      const Value entry = group->at("options").at(trial.option);
      trial.entry = entry.is(Value::Kind::dict) ? entry : Value(Dict{{"to", entry}});
      extend(trial.subject, trial.entry, "with");
      used.insert(entry_name(*group, trial.option));
      plan.trials.push_back(trial);
    } else if (std::ranges::none_of(lines, [&](const auto& other) { return other.starts_with(trial.option + '.'); })) {
      // A dict has an effect if its members have.
      plan.gaps.push_back(trial.name() + " has no entry in tests/options/*.json");
    }
  }
}

inline Plan plan_trials(const List& table, const Registries& registries) {
  Plan plan;
  std::set<std::string> used;
  registries.for_each([&](const auto& registry) {
    for (const std::string& type : registry.names())
      plan_type(table, {registry.kind(), type}, registry.options_of(type), plan, used);
  });
  for (const Value& group : table) {
    Strings options = dict_in(group, "options").keys();
    options.emplace_back("");
    for (const std::string& option : options) {
      if (!used.contains(entry_name(group, option))) plan.gaps.push_back(entry_name(group, option) + " is unused");
    }
  }
  return plan;
}

}  // namespace hookline::test::options
