#include <hookline/recipe/class_names.h>

#include <algorithm>

#include <hookline/core/encoding.h>
#include <hookline/core/log.h>
#include <hookline/core/ordered_map.h>

namespace hookline {
namespace {

using ClassNames = std::vector<std::string>;

OrderedMap<int64_t> labels_by_name(const ClassNames& names) {
  OrderedMap<int64_t> labels;
  for (int64_t label = 0; const std::string& name : names) labels.set(name, label++);
  return labels;
}

ClassNames composed(ClassNames names) {
  for (std::string& name : names) name = to_nfc(name);
  return names;
}

/// In quotes.
ClassNames classes_not_in(const ClassNames& names, const ClassNames& others) {
  const OrderedMap<int64_t> known = labels_by_name(others);
  ClassNames missing;
  for (const std::string& name : names) {
    if (!known.contains(name)) missing.push_back(in_quotes(name));
  }
  return missing;
}

}  // namespace

std::string class_differences(const ClassNames& names, const ClassNames& trained) {
  ClassNames parts;
  for (const auto& [which, only] : {std::pair{"only here: ", classes_not_in(names, trained)},
                                    std::pair{"only in training: ", classes_not_in(trained, names)}}) {
    if (!only.empty()) parts.push_back(which + join(only, ", ", 5));
  }
  return concat("the classes differ from training's (", parts.empty() ? "in their order" : join(parts, "; "), ')');
}

std::vector<int64_t> match_classes(const ClassNames& given, const ClassNames& given_in_training,
                                   const Location& place) {
  const ClassNames names = composed(given);
  const ClassNames trained = composed(given_in_training);
  if (names.empty() || trained.empty() || names == trained) return {};
  const OrderedMap<int64_t> known = labels_by_name(trained);
  std::vector<int64_t> labels;
  bool has_moved = false;
  for (size_t label = 0; label < names.size(); ++label) {
    const bool stays = label < trained.size() && trained[label] == names[label];
    if (!stays && !known.contains(names[label])) continue;
    labels.push_back(stays ? static_cast<int64_t>(label) : known.at(names[label]));
    has_moved = has_moved || !stays;
  }
  const std::string differences = class_differences(names, trained);
  if (labels.size() == names.size()) {
    place.warn(differences, "; each keeps the label that it had in training");
    return has_moved ? labels : std::vector<int64_t>();
  }
  // Classes that were only renamed, or added at the end, leave the others' labels right.
  if (has_moved || (names.size() != trained.size() && labels.size() != trained.size()))
    throw Error(differences + ", so their labels would be wrong; rename or remove those that training did not have");
  const auto [ours, theirs] = std::ranges::mismatch(names, trained);
  place.warn(differences, "; they are paired in order, so ", in_quotes(*ours), " is scored as ",
             theirs == trained.end() ? "a class that was never trained" : in_quotes(*theirs));
  return {};
}

void warn_of_numbers_as_names(const ClassNames& trained, const Location& place) {
  const auto is_number = [](const std::string& name) {
    return !name.empty() && name.size() < 10 && name.find_first_not_of("0123456789") == std::string::npos;
  };
  if (!std::ranges::all_of(trained, is_number)) return;
  for (int label = 0; label < std::ssize(trained); ++label) {
    if (std::stoi(trained[label]) == label) continue;
    return place.warn("its labels are plain numbers, and in training the class ", in_quotes(trained[label]),
                      " had the label ", label,
                      "; if they are the folders' names, give this dataset class folders too, "
                      "or train on folders named 00, 01 and so on");
  }
}

void warn_of_class_count(const ClassNames& names, int64_t model_classes, const Location& place) {
  const bool has_one_more = std::ssize(names) == model_classes + 1;
  place.warn("there are ", names.size(), " class names, and the model has ", model_classes,
             " classes; correct num_classes, or give one name for each class",
             has_one_more
                 ? concat(" (if they come from a file with a header, ", in_quotes(names.front()), " is no class)")
                 : "");
}

}  // namespace hookline
