#include <hookline/recipe/plugins.h>

#include <algorithm>
#include <cstring>
#include <dlfcn.h>
#include <elf.h>

#include <hookline/core/log.h>
#include <hookline/core/paths.h>
#include <hookline/core/scope_exit.h>
#include <hookline/formats/byte_reader.h>
#include <hookline/recipe/host.h>

namespace hookline {
namespace {

namespace fs = std::filesystem;

std::optional<fs::path> find_library(const fs::path& given) {
  if (given.extension() == ".py") return std::nullopt;
  const std::string name = given.filename();
  for (const std::string& candidate : {name, name + ".so", "lib" + name, "lib" + name + ".so"}) {
    std::error_code ignored;
    if (fs::is_regular_file(given.parent_path() / candidate, ignored))
      return fs::canonical(given.parent_path() / candidate);
  }
  return std::nullopt;
}

fs::path locate(const fs::path& given) {
  if (const std::optional<fs::path> found = find_library(given)) return *found;
  constexpr const char* kWithPython = "run this command as python -m hookline";
  if (given.extension() == ".py") throw Error(concat(given.string(), " is Python; ", kWithPython));
  throw Error(concat("the plugin ", fs::absolute(given).lexically_normal().string(),
                     " does not exist; build it with hookline_add_plugin, or correct the path",
                     given.extension() == ".so" ? "" : concat("; for a Python module, ", kWithPython)));
}

/// The contents of the segments that the loader would map. Reading them proves that they are in the file: the loader
/// would crash on one that is cut short.
std::string read_segments(const fs::path& file) {
  ByteReader reader = ByteReader::of_file(file);
  const auto header = reader.size() < sizeof(Elf64_Ehdr) ? Elf64_Ehdr{} : reader.read_number<Elf64_Ehdr>();
  if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64) {
    throw Error("not a shared library; name the .so that hookline_add_plugin builds");
  }
  std::string contents;
  for (uint64_t index = 0; index < header.e_phnum; ++index) {
    reader.seek(header.e_phoff + index * sizeof(Elf64_Phdr));
    const auto segment = reader.read_number<Elf64_Phdr>();
    if (segment.p_type != PT_LOAD) continue;
    if (contents.size() > reader.size()) throw Error("damaged: its segments overlap");
    reader.seek(segment.p_offset);
    contents += reader.read(segment.p_filesz);
  }
  return contents;
}

/// The value of "name=" in a stamp.
std::string_view field_of(std::string_view stamp, std::string_view name) {
  if (!contains(stamp, name)) return "unknown";
  stamp.remove_prefix(stamp.find(name) + name.size());
  return stamp.substr(0, stamp.find_first_of(" ;"));
}

/// Before the file is loaded, since the static initialisers of a mismatched plugin could crash.
void check_stamp(const fs::path& file) {
  constexpr std::string_view kOurs = HOOKLINE_PLUGIN_STAMP;
  constexpr size_t kLongestStamp = 100;
  const std::string contents = read_segments(file);
  const size_t start = contents.find(kOurs.substr(0, kOurs.find('=') + 1));
  if (start == std::string::npos)
    throw Error("has no entry point; add HOOKLINE_PLUGIN(registry) { ... } to its source");
  const std::string_view theirs = std::string_view(contents).substr(start, kLongestStamp);
  for (const auto& [field, title] : {std::pair{"abi=", "hookline ABI"}, {"libtorch=", "LibTorch"}}) {
    if (field_of(theirs, field) == field_of(kOurs, field)) continue;
    throw Error(concat("was built against ", title, ' ', field_of(theirs, field), " and this hookline has ", title, ' ',
                       field_of(kOurs, field), "; rebuild the plugin against this hookline"));
  }
}

void register_types(const fs::path& file, Registries& registries) {
  check_stamp(file);
  // It is never closed, as objects made by its code may live until the process ends.
  void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw Error(concat("cannot be loaded: ", dlerror(), "; rebuild it against this hookline"));
  void* entry = dlsym(library, "hookline_plugin_register");
  if (entry == nullptr) throw Error("does not export its entry point; build it with hookline_add_plugin");
  const ScopeExit restore([&, outer = registries.context.origin] { registries.context.origin = outer; });
  registries.context.origin = file.string();
  reinterpret_cast<void (*)(Registries&)>(entry)(registries);
}

void load_library(const fs::path& file, Registries& registries) {
  std::string context;
  try {
    const fs::path found = locate(file);
    context = concat("the plugin ", found.string(), ": ");
    if (std::ranges::count(registries.context.plugins, found.string()) > 0) return;
    register_types(found, registries);
    registries.context.plugins.push_back(found.string());
  } catch (...) {
    throw ConfigError(context + message_of(std::current_exception()));
  }
}

void import_entry(const fs::path& name, const fs::path& folder, Registries& registries) {
  RegistryContext& context = registries.context;
  if (context.host == nullptr || name.extension() == ".so" || find_library(folder / name))
    return load_library(folder / name, registries);
  const std::string module = context.host->import_module(name, folder);
  if (std::ranges::count(context.modules, module) == 0) context.modules.push_back(module);
  context.host->add_types(registries);
}

}  // namespace

void load_plugin(const fs::path& file, Registries& registries) { import_entry(file, {}, registries); }

void load_custom_imports(const Config& config, Registries& registries) {
  const std::optional<Config> imports = config.get_optional<Config>("custom_imports");
  if (!imports) return;
  const bool is_dict = imports->kind() == Value::Kind::dict;
  const bool may_fail = is_dict && imports->get("allow_failed_imports", false);
  const auto entries = is_dict ? imports->get<std::vector<Config>>("imports") : imports->as<std::vector<Config>>();
  imports->reject_unread("custom_imports");
  std::vector<std::string>& failed = registries.context.failed_imports;
  for (const Config& entry : entries) {
    const std::string name = as_path(entry);
    try {
      import_entry(name, entry.file().parent_path(), registries);
    } catch (const ConfigError& error) {
      if (std::ranges::count(failed, name) == 0) failed.push_back(name);
      if (!may_fail) entry.fail(error.what());
      entry.locate().warn(error.what());
    }
  }
}

}  // namespace hookline
