#include <hookline/recipe/fingerprints.h>

#include <fstream>

#include <zlib.h>

#include <hookline/core/paths.h>
#include <hookline/runner/runner.h>

namespace hookline {
namespace {

/// Of its last 64 MiB. A larger file is an export, which is a zip file and ends with its members' checksums.
std::string checksum_of(const std::string& file) {
  constexpr int64_t kMostBytes = int64_t{64} << 20;
  std::ifstream stream(file, std::ios::binary | std::ios::ate);
  std::string bytes(std::clamp<int64_t>(stream.tellg(), 0, kMostBytes), '\0');
  stream.seekg(-std::ssize(bytes), std::ios::end).read(bytes.data(), std::ssize(bytes));
  return concat("crc32 ", std::hex, crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()));
}

void add_exports(Runner& runner, const Value& part, const std::string& key) {
  if (!part.is(Value::Kind::dict)) return;
  if (part.get("file").is(Value::Kind::text))
    runner.add_to_setup(key + ".file", checksum_of(expand_user(part.at("file").text())));
  for (const auto& [name, member] : part.dict()) add_exports(runner, member, concat(key, '.', name));
}

}  // namespace

void add_fingerprints(Runner& runner, const std::vector<std::shared_ptr<DeferredLoader>>& loaders,
                      const std::vector<std::string>& plugins) {
  for (size_t index = 0; index < loaders.size(); ++index) {
    const std::string name =
        index == 0 ? "training data" : concat("validation data", index > 1 ? concat(' ', index) : "");
    runner.add_to_setup(name + " samples", loaders[index]->samples());
    runner.add_to_setup(name + " labels", concat("hash ", std::hex, loaders[index]->labels_hash()));
    runner.add_to_setup(name + " file names", concat("hash ", std::hex, loaders[index]->file_names_hash()));
  }
  for (const std::string& plugin : plugins)
    runner.add_to_setup("plugin " + std::filesystem::path(plugin).filename().string(), checksum_of(plugin));
  add_exports(runner, runner.config().get("model"), "model");
}

}  // namespace hookline
