#include <hookline/recipe/python_recipe.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <hookline/core/config/node.h>
#include <hookline/core/json.h>
#include <hookline/core/scope_exit.h>
#include <hookline/formats/atomic_file.h>

namespace hookline {
namespace {

/// The name and the code of each module in python/hookline/_converter.
constexpr std::array kConverter{
#include <hookline/generated/converter.inc>
};

/// Takes those from its arguments. A module in the working folder must not replace one of the standard library's.
constexpr const char* kRunConverter = R"(
import sys
sys.path[:] = filter(None, sys.path)
while sys.argv[3:]:
    name = "hookline_converter." + sys.argv.pop(3)
    module = sys.modules[name] = type(sys)(name)
    module.__package__ = "hookline_converter"
    exec(sys.argv.pop(3), vars(module))
sys.exit(module.main())
)";

constexpr size_t kMostBytes = size_t{8} << 20U;
constexpr int kBadRecipe = 2;

std::string& python_program() {
  static std::string program = "python3";
  return program;
}

pid_t start_converter(const std::filesystem::path& file, bool adds_notes, int output) {
  std::vector<std::string> words{python_program(), "-c", kRunConverter, file, adds_notes ? "notes" : ""};
  words.insert(words.end(), kConverter.begin(), kConverter.end());
  std::vector<char*> argv(words.size() + 1);
  std::ranges::transform(words, argv.begin(), [](std::string& word) { return word.data(); });
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  const ScopeExit destroy([&] { posix_spawn_file_actions_destroy(&actions); });
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  pid_t child = 0;
  if (const int problem = posix_spawnp(&child, argv[0], &actions, nullptr, argv.data(), environ); problem != 0) {
    throw ConfigError(concat(file.string(), ": python3 cannot be run: ", std::strerror(problem),
                             "; install it, or use hookline convert on a machine that has it"));
  }
  return child;
}

/// The converter asks for the values of a JSON or YAML base with its path between two zero bytes.
void answer_request(std::string& output, int channel) {
  if (output.size() < 2 || output.front() != '\0' || output.back() != '\0') return;
  const std::string answer = to_json(read_config_file(output.substr(1, output.size() - 2))) + "\n";
  output.clear();
  for (std::string_view rest = answer; !rest.empty();) {
    const ssize_t count = send(channel, rest.data(), rest.size(), MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR) return;
    rest.remove_prefix(std::max<ssize_t>(count, 0));
  }
}

std::string run_converter(const std::filesystem::path& file, bool adds_notes) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(file, ignored))
    throw ConfigError(file.string() + ": is not a file; check the path");
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw Error(concat("cannot make a socket pair: ", std::strerror(errno)));
  const ScopeExit close_reader([&] { close(ends[0]); });
  const pid_t child = [&] {
    const ScopeExit close_writer([&] { close(ends[1]); });
    return start_converter(file, adds_notes, ends[1]);
  }();

  std::string output;
  std::array<char, 1U << 16U> block{};
  for (ssize_t count = 1; output.size() <= kMostBytes && (count > 0 || (count < 0 && errno == EINTR));) {
    count = read(ends[0], block.data(), block.size());
    output.append(block.data(), std::max<ssize_t>(count, 0));
    try {
      answer_request(output, ends[0]);
    } catch (...) {
      kill(child, SIGKILL);
      waitpid(child, nullptr, 0);
      throw;
    }
  }
  if (output.size() > kMostBytes) kill(child, SIGKILL);
  int status = 0;
  waitpid(child, &status, 0);
  if (output.size() > kMostBytes) {
    throw ConfigError(
        concat(file.string(), ": its values are larger than the limit of ", kMostBytes >> 20U, " MiB for a config"));
  }
  if (WIFEXITED(status) && WEXITSTATUS(status) == 0 && !output.empty()) return output;
  if (WIFEXITED(status) && WEXITSTATUS(status) == kBadRecipe && !output.empty()) throw ConfigError(output);
  throw ConfigError(file.string() + ": python3 failed while running it; it must be Python 3.9 or later");
}

std::string indented_json(const Config& config) { return to_json(config.peek(), /*indented=*/true) + "\n"; }

}  // namespace

void set_python(const std::string& program) { python_program() = program; }

std::string convert_recipe(const std::filesystem::path& file) { return run_converter(file, /*adds_notes=*/false); }

Config load_recipe(const std::filesystem::path& file) {
  return Config::load(file,
                      [](const std::filesystem::path& recipe) { return run_converter(recipe, /*adds_notes=*/true); });
}

std::string recipe_as_json(const std::filesystem::path& file) { return indented_json(load_recipe(file)); }

void write_recipe_as_json(const std::filesystem::path& file, const std::filesystem::path& output) {
  const std::string ending = to_lower(output.extension().string());
  if (ending == ".py" || ending == ".yaml" || ending == ".yml")
    throw ConfigError(concat(output.string(), ": the result is JSON, so its name cannot end in ", ending,
                             "; choose a new .json file"));
  const Config config = load_recipe(file);
  for (std::error_code ignored; const std::filesystem::path& source : config.source_files()) {
    if (std::filesystem::equivalent(source, output, ignored))
      throw ConfigError(output.string() +
                        ": would take the place of the recipe or a base of it; choose a new .json file");
  }
  const std::string json = indented_json(config);
  AtomicFile written(output);
  written.write(json);
  written.commit();
}

}  // namespace hookline
