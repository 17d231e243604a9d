// A folder of images, and one of their masks.

#include <hookline/data/vision/datasets/seg_dataset.h>

#include <ATen/ATen.h>

#include <hookline/core/log.h>
#include <hookline/core/paths.h>
#include <hookline/core/shape_fields.h>
#include <hookline/data/builtins.h>
#include <hookline/data/vision/datasets/folder_tree.h>
#include <hookline/data/vision/datasets/image_dataset.h>
#include <hookline/data/vision/datasets/list_file.h>
#include <hookline/data/vision/datasets/list_options.h>
#include <hookline/data/vision/datasets/mask_reader.h>
#include <hookline/data/vision/datasets/seg_classes.h>
#include <hookline/formats/byte_reader.h>

namespace hookline {
namespace {

namespace fs = std::filesystem;

const KnownSegDataset* find_known(const std::string& type) {
  const auto found = std::ranges::find(known_seg_datasets(), type,
                                       [](const KnownSegDataset& known) { return std::string(known.type); });
  return found != known_seg_datasets().end() ? &*found : nullptr;
}

std::optional<Config> find_load_annotations(const Config& dataset) {
  for (const Config& step : dataset.get<std::vector<Config>>("pipeline", {})) {
    if (step.peek().get("type") == Value("LoadAnnotations")) return step;
  }
  return std::nullopt;
}

struct SegOptions {
  SegOptions(const Config& config, const Registries& registries, const KnownSegDataset& usual)
      : known(usual),
        source(config),
        image_suffixes(config.get<std::vector<std::string>>("img_suffix", {usual.img_suffix})),
        mask_suffix(config.get<std::string>("seg_map_suffix", usual.seg_map_suffix)),
        classes(read_class_names(config, "classes")),
        ignored(config.get("ignore_index", kIgnoredLabel)),
        reduces_zero_label(config.get("reduce_zero_label", usual.reduces_zero_label)),
        max_pixels(read_max_pixels(config)) {
    config.require(!image_suffixes.empty(), "img_suffix", "must not be empty");
    const fs::path root = get_optional_path(config, "data_root").value_or("");
    const Config folders = config.section("data_prefix");
    images = root / get_optional_path(folders, "img_path").value_or("");
    if (const auto folder = get_optional_path(folders, "seg_map_path")) masks = root / *folder;
    if (const auto file = get_optional_path(config, "ann_file"); file && !file->empty()) list = root / *file;
    for (const auto& colour : config.section("metainfo").get<std::vector<std::vector<uint8_t>>>("palette", {})) {
      config.section("metainfo").require(colour.size() == 3, "palette", "must have [red, green, blue] for each class");
      palette.emplace_back(List(colour.begin(), colour.end()));
    }
    // As upstream, a test's mask keeps its size unless the pipeline loads it.
    const std::optional<Config> step = find_load_annotations(config);
    const bool moves = !config.get("test_mode", false) || step;
    pipeline = Pipeline(config, registries, moves ? FieldRoles{{"labels", FieldRole::mask}} : FieldRoles());
    const bool of_step =
        step ? step->get_optional<bool>("reduce_zero_label").value_or(reduces_zero_label) : reduces_zero_label;
    if (step && of_step != std::exchange(reduces_zero_label, of_step))
      step->locate("reduce_zero_label")
          .warn("differs from the dataset's, and holds only for this pipeline; set the dataset's too");
  }

  const KnownSegDataset& known;
  Config source;
  std::vector<std::string> image_suffixes;
  std::string mask_suffix;
  std::function<std::vector<std::string>()> classes;
  List palette;
  int ignored;
  bool reduces_zero_label;
  int64_t max_pixels;
  fs::path images;
  std::optional<fs::path> masks;
  std::optional<fs::path> list;
  Pipeline pipeline;
};

/// A known dataset's own classes, or some of them, or those that the config names.
struct SegClasses {
  explicit SegClasses(const SegOptions& options) : names(options.classes()), palette(options.palette) {
    const std::vector<std::string> all =
        options.known.classes.empty() ? std::vector<std::string>() : split(options.known.classes, '|');
    if (names.empty()) names = all;
    if (names.size() > kIgnoredLabel) options.source.fail("has more than 255 classes, and masks are bytes; merge some");
    std::vector<size_t> origins;
    for (size_t label = 0; label < names.size() && !all.empty(); ++label) {
      origins.push_back(names == all ? label : std::ranges::find(all, names[label]) - all.begin());
      if (origins.back() < all.size()) continue;
      options.source.fail(concat(options.known.type, " has no class ", in_quotes(names[label]),
                                 "; choose from its own, or for other classes make it a BaseSegDataset (CustomDataset "
                                 "in MMSegmentation 0.x)"));
    }
    label_map.assign(all.size(), kIgnoredLabel);
    for (int label = 0; const size_t origin : origins) {
      label_map[origin] = label++;
      const auto channel = [&](size_t index) {
        return std::stoi(std::string(options.known.colours.substr(6 * origin + 2 * index, 2)), nullptr, 16);
      };
      if (options.palette.empty()) palette.emplace_back(List{channel(0), channel(1), channel(2)});
    }
    if (palette.empty()) palette = default_palette(names.size());
    if (!names.empty() && palette.size() != names.size())
      options.source.fail(
          concat("its palette has ", palette.size(), " colours for ", names.size(), " classes; give one for each"));
  }

  std::vector<std::string> names;
  List palette;
  std::vector<int> label_map;
};

at::Tensor shape_field(cv::Size size) { return at::tensor({size.height, size.width}, at::kLong); }

class SegDataset final : public Dataset {
 public:
  /// There may be no masks.
  SegDataset(const SegOptions& options, ImageList images, ImageList masks)
      : options_(options),
        classes_(options),
        images_(std::move(images)),
        masks_(std::move(masks)),
        reader_(options.reduces_zero_label, classes_.label_map, options.ignored) {
    if (!classes_.names.empty()) reader_.limit_classes(std::ssize(classes_.names));
  }

  int64_t size() const override { return images_.size(); }

  Sample get(int64_t index, Random& random) const override {
    const cv::Mat mask = masks_.size() > 0 ? reader_.read(masks_.path(index), options_.max_pixels) : cv::Mat();
    try {
      std::string bytes = read_bytes(images_.path(index), INT32_MAX);
      const ImageHeader header = ImageHeader::read(bytes);
      Picture picture(std::move(bytes), options_.max_pixels, {});
      cv::Size size(static_cast<int>(header.width), static_cast<int>(header.height));
      if (header.orientation > 4) std::swap(size.width, size.height);
      Sample sample{{"inputs", {}}, {kPaddingField, shape_field({})}};
      if (!mask.empty()) sample.set("labels", mask_for(size, mask, index, header.orientation > 4));
      options_.pipeline.apply(sample, std::move(picture), random);
      if (!mask.empty() && options_.pipeline.moves_annotations()) {
        size = {static_cast<int>(sample.at("labels").size(-1)), static_cast<int>(sample.at("labels").size(-2))};
        sample.erase(kPaddingField);
      }
      sample.set(kOriginalShapeField, shape_field(size));
      return sample;
    } catch (...) {
      rethrow_with_context(images_.describe(index));
    }
  }

  std::vector<std::string> class_names() const override { return classes_.names; }
  std::string sample_file(int64_t index) const override { return images_.path(index); }
  List class_palette() const override { return classes_.palette; }

  /// It looks at the first few masks, and at each of the others when that is read.
  void check_labels(int64_t classes) const override {
    constexpr int64_t kLookedAt = 8;
    reader_.limit_classes(classes);
    int ignored = 0;
    int others = 0;
    for (int64_t index = 0; index < std::min(masks_.size(), kLookedAt) && others == 0; ++index) {
      const cv::Mat mask = reader_.read(masks_.path(index), options_.max_pixels);
      ignored += cv::countNonZero(mask == kIgnoredLabel) > 0 ? 1 : 0;
      others += cv::countNonZero((mask != kIgnoredLabel) & (mask != 0));
    }
    if (ignored > 0 && others == 0 && !options_.reduces_zero_label && classes_.label_map.empty())
      options_.source.locate().warn(
          "its first masks have only 0 and 255, and 255 is ignored; save the foreground as 1");
  }

 private:
  at::Tensor mask_for(cv::Size image, const cv::Mat& mask, int64_t index, bool is_turned) const {
    if (mask.size() == image)
      return at::from_blob(mask.data, {mask.rows, mask.cols}, [mask](void* /*kept alive*/) {}, at::kByte);
    throw Error(concat("it has ", image.width, " x ", image.height, " pixels",
                       is_turned ? " as its EXIF orientation turns it" : "", ", and its mask ",
                       masks_.path(index).string(), " has ", mask.cols, " x ", mask.rows, "; save both at one size"));
  }

  SegOptions options_;
  SegClasses classes_;
  ImageList images_;
  ImageList masks_;
  /// It learns the model's classes before any sample is read.
  mutable MaskReader reader_;
};

void warn_of_unused_masks(const SegOptions& options, const ImageList& used) {
  if (!options.masks) return;
  const std::vector<std::string> all = FolderTree(*options.masks, {options.mask_suffix}).images_in("");
  if (std::ssize(all) <= used.size()) return;
  options.source.locate().warn(std::ssize(all) - used.size(), " of the masks in ", options.masks->string(),
                               " have no image, and are left out; if those have other endings, list all in img_suffix");
}

std::shared_ptr<Dataset> open_seg_folders(const SegOptions& options) {
  ImageList images;
  ImageList masks;
  images.add_source(options.list.value_or(""), options.images);
  masks.add_source({}, options.masks.value_or(""));
  const auto add = [&](const std::string& image, uint32_t line) {
    images.add(image, 0, line);
    if (line > 0 && !is_file_in(options.images, image))
      throw Error(concat("there is no image ", (options.images / image).string(),
                         "; list the names without their img_suffix, or correct that"));
    if (!options.masks) return;
    const auto suffix = std::ranges::find_if(
        options.image_suffixes, [&](const std::string& each) { return to_lower(image).ends_with(to_lower(each)); });
    const std::string mask = image.substr(0, image.size() - suffix->size()) + options.mask_suffix;
    masks.add(mask, 0);
    if (!is_file_in(*options.masks, mask)) {
      throw Error(concat((options.images / image).string(), " has no mask ", (*options.masks / mask).string(),
                         "; add it, or correct the masks' folder or seg_map_suffix"));
    }
  };
  if (options.list) {
    ListFile(*options.list).for_each([&](const ListLine& line) {
      std::string image;
      for (const std::string& suffix : options.image_suffixes) {
        if (image.empty() || !is_file_in(options.images, image)) image = concat(line.text, suffix);
      }
      add(image, line.number);
    });
  } else {
    require_folder(options.images);
    for (const std::string& image : FolderTree(options.images, options.image_suffixes).images_in("")) add(image, 0);
    if (images.size() == 0)
      throw Error(concat(options.images.string(), " has no images that end in ", join(options.image_suffixes, " or "),
                         "; set img_suffix"));
    warn_of_unused_masks(options, masks);
  }
  return std::make_shared<SegDataset>(options, std::move(images), std::move(masks));
}

}  // namespace

bool is_seg_dataset(const std::string& type) { return find_known(type) != nullptr; }

std::shared_ptr<Dataset> open_seg_images(const Config& dataset, const Registries& registries, ImageList images) {
  const SegOptions options(dataset, registries, *find_known(dataset.get<std::string>("type")));
  return std::make_shared<SegDataset>(options, std::move(images), ImageList());
}

List default_palette(size_t classes) {
  List palette;
  for (size_t label = 0; label < classes; ++label) {
    std::array<size_t, 3> colour{};
    for (size_t bit = 0; bit < 8; ++bit) colour.at(bit % 3) |= (label >> bit & 1U) << (7 - bit / 3);
    palette.emplace_back(List(colour.begin(), colour.end()));
  }
  return palette;
}

void add_seg_datasets(Registry<Dataset>& registry) {
  for (const KnownSegDataset& known : known_seg_datasets()) {
    registry.add(known.type, [&known](const Config& config, const Registries& all) -> Builder<Dataset> {
      return [options = SegOptions(config, all, known)] { return open_seg_folders(options); };
    });
  }
}

}  // namespace hookline
