#include <hookline/recipe/report.h>

#include <algorithm>

#include <hookline/core/log.h>
#include <hookline/recipe/dialects/dialects.h>

namespace hookline {
namespace {

/// Every message about a config starts with "origin: key: ", as `Config::where` gives them.
Finding take_apart(std::string text, const std::vector<std::string>& files) {
  constexpr std::string_view kColon = ": ";
  const auto take = [&](size_t length) {
    std::string head = text.substr(0, length);
    text.erase(0, length + kColon.size());
    return head;
  };
  Finding finding;
  const auto file = std::ranges::find_if(files, [&](const std::string& name) { return text.starts_with(name + ": "); });
  if (file == files.end() && !text.starts_with("--")) return {.message = text};
  finding.origin = take(file != files.end() ? file->size() : text.find(kColon));
  // A key has no spaces, unless it has one in a quoted pattern further down.
  const size_t end = text.find(kColon);
  if (end != std::string::npos && std::min(text.find('.'), end) <= text.find(' ')) finding.key = take(end);
  finding.message = text;
  return finding;
}

List to_list(const std::vector<Finding>& findings) {
  List items;
  for (const Finding& finding : findings) items.emplace_back(Dict{{"key", finding.key}, {"message", finding.message}});
  return items;
}

}  // namespace

Report Report::of(const std::string& name, const std::function<Config()>& load, Registries& registries,
                  const RecipeOptions& options, const std::function<void(Recipe&)>& go_on) {
  Report report{.config = name};
  std::vector<std::string> files{name};
  const LogDiversion diversion([&](LogLevel level, std::string_view message) {
    const Finding finding = take_apart(std::string(message), files);
    std::vector<Finding>& list = level >= LogLevel::warning ? report.ignored : report.changed;
    const auto is_same = [&](const Finding& other) {
      return other.key == finding.key && other.message == finding.message;
    };
    if ((level >= LogLevel::warning || !finding.key.empty()) && std::ranges::none_of(list, is_same))
      list.push_back(finding);
  });
  try {
    const Config config = load();
    for (const std::filesystem::path& file : config.source_files()) files.push_back(file);
    report.dialect = detect_dialect(config);
    Recipe recipe(config, registries, options);
    if (go_on) go_on(recipe);
  } catch (const ConfigErrors& errors) {
    for (const std::string& message : errors.messages()) report.unsupported.push_back(take_apart(message, files));
  } catch (...) {
    report.unsupported.push_back(take_apart(message_of(std::current_exception()), files));
  }
  return report;
}

Value Report::to_value() const {
  return Dict{{"config", config},
              {"dialect", dialect},
              {"unsupported", to_list(unsupported)},
              {"ignored", to_list(ignored)},
              {"changed", to_list(changed)}};
}

}  // namespace hookline
