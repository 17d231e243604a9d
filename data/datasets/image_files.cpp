// The dataset types that are image files, and how each finds them.

#include <hookline/core/log.h>
#include <hookline/data/builtins.h>
#include <hookline/data/datasets/image_dataset.h>
#include <hookline/data/datasets/locations.h>

namespace hookline {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;

/// A list of names, or a file with one a line.
std::function<Names()> read_class_names(const Config& config, const char* key) {
  if (config.peek().get(key).is(Value::Kind::text))
    return [file = config.get<std::string>(key)] { return read_lines(file); };
  return [names = config.get<Names>(key, {})] { return names; };
}

/// A list file, or else a folder for each class. A `split` is looked for as meta/SPLIT.txt, and as a folder.
Builder<Dataset> read_custom_dataset(const Config& config, const Registries& registries) {
  const fs::path root = config.get<std::string>("data_root", "");
  const std::string split = config.get_optional<std::string>("split").value_or("");
  const std::string prefix = config.get_optional<std::string>("data_prefix").value_or("");
  const std::string list = config.get_optional<std::string>("ann_file").value_or("");
  config.require(!root.empty() || !prefix.empty() || !list.empty(), "data_prefix",
                 "give the images' folder here or as data_root, or a list file as ann_file");
  config.require(config.get("with_label", true), "with_label", "must be true; use hookline predict for other images");
  const auto given_classes = read_class_names(config.has("classes") ? config : config.section("metainfo"), "classes");
  config.get_optional<Value>("classes");
  return [=, options = ImageDataset::Options(config, registries), place = config.where("classes")] {
    const fs::path folder = root / (prefix.empty() ? split : prefix);
    const fs::path list_file = root / (list.empty() ? concat("meta/", split, ".txt") : list);
    ImageList images;
    Names classes = given_classes();
    if (!list.empty() || (!split.empty() && fs::exists(list_file))) {
      images.add_list(list_file, folder, {});
    } else if (const Names found = images.add_class_folders(folder, options.extensions); classes.empty()) {
      classes = found;
    } else if (classes.size() != found.size()) {
      throw Error(concat(folder.string(), " has ", found.size(), " class folders and classes has ", classes.size(),
                         " names; give one for each folder, in sorted order"));
    } else if (classes != found && std::ranges::is_permutation(classes, found)) {
      log_warning(place, ": labels follow the folders' sorted order, here and upstream, so the names are sorted too");
      classes = found;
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
  const fs::path root = config.get<std::string>("data_root", "");
  const auto file = [&](const char* key, const char* usual) { return root / config.get<std::string>(key, usual); };
  return [options = ImageDataset::Options(config, registries), is_test = reads_test_split(config),
          paths = file("ann_file", "images.txt"), labels = file("image_class_labels_file", "image_class_labels.txt"),
          splits = file("train_test_split_file", "train_test_split.txt"), folder = file("data_prefix", "images")] {
    ImageList images;
    images.add_cub(paths, labels, splits, folder, is_test);
    const fs::path names = paths.parent_path() / "classes.txt";
    Names classes = fs::exists(names) ? read_lines(names) : Names();
    for (std::string& name : classes) name.erase(0, name.find(' ') + 1);
    return std::make_shared<ImageDataset>(options, std::move(images), classes);
  };
}

/// One or more list files, each with its `root`. With a `class_list`, their labels are names.
Builder<Dataset> read_image_lists(const Config& config, const Registries& registries) {
  const auto lists = config.get<Names>("list_file");
  const auto roots = config.get<Names>("root", {""});
  const auto separator = config.get<std::string>("delimeter", " ");
  config.require(!roots.empty(), "root", "must name a folder");
  config.require(separator.size() == 1, "delimeter", "must be one character");
  return [=, options = ImageDataset::Options(config, registries), classes = read_class_names(config, "class_list")] {
    ImageList::Syntax syntax{.classes = classes()};
    if (separator != " ") syntax.separators = separator;
    ImageList images;
    for (size_t i = 0; i < lists.size(); ++i) images.add_list(lists[i], roots[std::min(i, roots.size() - 1)], syntax);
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
