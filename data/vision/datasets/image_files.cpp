// The dataset types that are image files, and how each finds them.

#include <hookline/core/log.h>
#include <hookline/data/builtins.h>
#include <hookline/data/vision/datasets/image_dataset.h>
#include <hookline/data/vision/datasets/list_options.h>
#include <hookline/data/vision/datasets/locations.h>

namespace hookline {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;

/// `given` renames the folders in their sorted order, as upstream.
Names name_folders(const fs::path& folder, const Names& found, const Names& given, const Location& place) {
  if (given.empty() || given == found) return found;
  if (given.size() != found.size()) {
    throw Error(concat(folder.string(), " has ", found.size(), " class folders and classes has ", given.size(),
                       " names; give one for each folder, in sorted order"));
  }
  if (std::ranges::is_permutation(given, found)) {
    place.warn("labels follow the folders' sorted order, here and upstream, so the names are sorted too");
    return found;
  }
  for (size_t label = 0; label < given.size(); ++label) {
    if (given[label] == found[label] || !std::ranges::binary_search(found, given[label])) continue;
    place.warn("labels follow the folders' sorted order, here and upstream, so the folder ", in_quotes(found[label]),
               " is called ", in_quotes(given[label]), "; list the names in that order");
    break;
  }
  return given;
}

void warn_of_unnamed_labels(const ImageList& images, const Names& classes, const Location& place) {
  for (int64_t index = 0; index < images.size() && !classes.empty(); ++index) {
    if (images.label(index) < std::ssize(classes)) continue;
    return place.warn("has ", classes.size(), " class names, too few for the label ", images.label(index), " of ",
                      images.describe(index), "; give a name for each label from 0");
  }
}

void warn_of_extensions(const Config& config) {
  if (config.has("extensions") && !config.is_probe())
    config.locate("extensions").warn("has no effect; every file in the list is read");
}

/// A list file, or else a folder for each class. A `split` is looked for as meta/SPLIT.txt, and as a folder.
Builder<Dataset> read_custom_dataset(const Config& config, const Registries& registries) {
  const fs::path root = get_optional_path(config, "data_root").value_or("");
  const std::string split = get_optional_path(config, "split").value_or("");
  const std::string prefix = get_optional_path(config, "data_prefix").value_or("");
  const std::string list = get_optional_path(config, "ann_file").value_or("");
  config.require(!root.empty() || !prefix.empty() || !list.empty(), "data_prefix",
                 "give the images' folder here or as data_root, or a list file as ann_file");
  config.require(config.get("with_label", true), "with_label", "must be true; use hookline predict for other images");
  if (!list.empty()) warn_of_extensions(config);
  const auto given_classes = read_class_names(config, "classes");
  return [=, options = ImageDataset::Options(config, registries), place = config.locate("classes")] {
    const fs::path folder = root / (prefix.empty() ? split : prefix);
    const fs::path list_file = root / (list.empty() ? concat("meta/", split, ".txt") : list);
    ImageList images;
    Names classes = given_classes();
    if (!list.empty() || (!split.empty() && fs::exists(list_file))) {
      classes = images.add_list(list_file, folder, {.classes = classes});
      warn_of_unnamed_labels(images, classes, place);
    } else {
      classes = name_folders(folder, images.add_class_folders(folder, options.extensions), classes, place);
    }
    return std::make_shared<ImageDataset>(options, std::move(images), classes);
  };
}

Builder<Dataset> read_imagenet21k(const Config& config, const Registries& registries) {
  config.require(config.get("recursion_subdir", true), "recursion_subdir", "subfolders are always read; remove this");
  config.require(!config.get("multi_label", false), "multi_label", "is not supported, here or upstream; remove it");
  return read_custom_dataset(config, registries);
}

Builder<Dataset> read_cub(const Config& config, const Registries& registries) {
  const fs::path root = get_optional_path(config, "data_root").value_or("");
  const auto file = [&](const char* key, const char* usual) {
    return root / get_path(config.with_default(key, usual), key);
  };
  warn_of_extensions(config);
  return [options = ImageDataset::Options(config, registries), is_test = reads_test_split(config),
          paths = file("ann_file", "images.txt"), labels = file("image_class_labels_file", "image_class_labels.txt"),
          splits = file("train_test_split_file", "train_test_split.txt"), folder = file("data_prefix", "images")] {
    ImageList images;
    images.add_cub(paths, labels, splits, folder, is_test);
    const fs::path names = paths.parent_path() / "classes.txt";
    Names classes = fs::exists(names) ? read_names(names) : Names();
    for (std::string& name : classes) name.erase(0, name.find(' ') + 1);
    return std::make_shared<ImageDataset>(options, std::move(images), classes);
  };
}

/// One or more list files, each with its `root`. With a `class_list`, their labels are names.
Builder<Dataset> read_image_lists(const Config& config, const Registries& registries) {
  const Names lists = get_paths(config, "list_file");
  const Names roots = get_paths(config.with_default("root", List{""}), "root");
  const auto separator = config.get<std::string>("delimeter", " ");
  config.require(!roots.empty(), "root", "must name a folder");
  config.require(separator.size() == 1, "delimeter", "must be one character");
  warn_of_extensions(config);
  return [=, options = ImageDataset::Options(config, registries), classes = read_class_names(config, "class_list")] {
    ListSyntax syntax{.classes = classes()};
    syntax.has_names = !syntax.classes.empty();
    if (separator != " ") syntax.separators = separator;
    ImageList images;
    for (size_t i = 0; i < lists.size(); ++i) {
      const Names found = images.add_list(lists[i], roots[std::min(i, roots.size() - 1)], syntax);
      if (found != syntax.classes && lists.size() > 1)
        throw Error(lists[i] + ": its labels are names, and there are several lists; give all names as class_list");
      syntax.classes = found;
    }
    return std::make_shared<ImageDataset>(options, std::move(images), syntax.classes);
  };
}

}  // namespace

void add_image_files(Registry<Dataset>& registry) {
  registry.add("CustomDataset", read_custom_dataset);
  registry.add("ImageNet", read_custom_dataset);
  registry.add("ImageNet21k", read_imagenet21k);
  registry.add("CUB", read_cub);
  registry.add("ImageLists", read_image_lists);
}

}  // namespace hookline
