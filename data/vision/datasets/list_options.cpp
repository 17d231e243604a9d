#include <hookline/data/vision/datasets/list_options.h>

#include <hookline/core/paths.h>
#include <hookline/data/vision/datasets/list_file.h>

namespace hookline {

std::function<std::vector<std::string>()> read_class_names(const Config& dataset, const std::string& key) {
  const Config config = key == "classes" && !dataset.has(key) ? dataset.section("metainfo") : dataset;
  std::function<std::vector<std::string>()> result;
  if (const Value given = config.peek().get(key); given.is(Value::Kind::text) || given.is_number()) {
    result = [file = get_path(config, key)] { return read_names(file); };
  } else {
    std::vector<std::string> names;
    for (const Config& name : config.get<std::vector<Config>>(key, {})) names.push_back(as_name(name));
    result = [names] { return names; };
  }
  if (key != "classes") return result;
  // A null has now been read. As upstream, `classes` wins over those in `metainfo`.
  if (dataset.get_optional<Value>(key) && dataset.has("metainfo")) dataset.section("metainfo").get_optional<Value>(key);
  return result;
}

std::vector<std::string> get_paths(const Config& config, const char* key) {
  std::vector<std::string> paths;
  for (const Config& path : config.get<std::vector<Config>>(key)) paths.push_back(as_path(path));
  return paths;
}

}  // namespace hookline
