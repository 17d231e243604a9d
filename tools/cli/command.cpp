// The hookline command: what each subcommand does, and its exit status.

#include <hookline/tools/cli/command.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <fcntl.h>
#include <iomanip>
#include <iostream>
#include <thread>
#include <unistd.h>

#include <hookline/core/json.h>
#include <hookline/core/log.h>
#include <hookline/core/threads.h>
#include <hookline/recipe/host.h>
#include <hookline/recipe/plugins.h>
#include <hookline/recipe/python_recipe.h>
#include <hookline/recipe/registries.h>
#include <hookline/recipe/report.h>
#include <hookline/tools/cli/arguments.h>
#include <hookline/tools/cli/exporting.h>
#include <hookline/tools/cli/find_lr.h>
#include <hookline/tools/cli/mask_writer.h>
#include <hookline/tools/cli/plot.h>
#include <hookline/tools/cli/report_page.h>
#include <hookline/tools/cli/results.h>

namespace {

using hookline::Config;

std::unique_ptr<hookline::Registries> make_registries(const Arguments& arguments) {
  std::unique_ptr<hookline::Registries> registries = hookline::builtin_registries();
  registries->context.host = arguments.host;
  if (arguments.host != nullptr) arguments.host->add_types(*registries);
  for (const std::string& plugin : arguments.plugins) hookline::load_plugin(plugin, *registries);
  return registries;
}

Config load_config(const std::string& file, const Arguments& arguments) {
  Config config = hookline::load_recipe(file);
  for (const std::string& assignment : arguments.overrides) config.override_with(assignment);
  for (const auto& [key, value, flag] : arguments.settings) config.set(key, value, flag);
  return config;
}

/// In one piece, since several ranks may share the stream.
void print_error(const std::string& message) { std::cerr << "error: " + hookline::printable(message) + "\n"; }

/// Were a standard stream closed, the next file to be opened would take its place, and the log would go into it.
/// The placeholder cannot be written either.
void occupy_closed_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDONLY);
  }
}

void require_written_answer() {
  if (std::cout.flush()) return;
  throw hookline::Error(hookline::concat("standard output cannot be written: ", std::strerror(errno),
                                         "; send it to a file on a disk with free space"));
}

constexpr std::array kNeverHosted{"model_wrapper_cfg", "dist_params", "runner", "train_cfg", "checkpoint_config"};

/// For the command without Python, whose faults an installed toolbox may not have.
void suggest_hosting(const std::vector<hookline::Finding>& faults) {
  const auto is_unknown = [](const hookline::Finding& fault) {
    const bool is_typo =
        fault.message.starts_with("unknown option") && hookline::contains(fault.message, "did you mean");
    const auto is_within = [&](const char* section) { return fault.key.starts_with(section); };
    return fault.message.starts_with("unknown ") && !is_typo && std::ranges::none_of(kNeverHosted, is_within);
  };
  if (std::ranges::none_of(faults, is_unknown)) return;
  std::cerr << "note: to take what is unknown here from OpenMMLab's or EasyCV's packages, run this command as "
               "python -m hookline\n";
}

/// Runs an action that returns an exit status, and turns what it throws into a message and a status.
template <class Action>
int reporting_errors(const Action& action, bool has_host) {
  try {
    return action();
  } catch (const hookline::ConfigErrors& errors) {
    for (const std::string& message : errors.messages()) print_error(message);
    if (!has_host) suggest_hosting(errors.findings());
    return kBadUsage;
  } catch (const hookline::ConfigError& error) {
    print_error(error.what());
    return kBadUsage;
  } catch (...) {
    print_error(hookline::message_of(std::current_exception()));
    return kRunFailed;
  }
}

/// Starts the ranks if there are to be several, and in each runs the action on the recipe.
int with_recipe(const Arguments& arguments, const std::function<int(hookline::Recipe&)>& action) {
  const bool is_rank = hookline::is_launched_rank();
  if (arguments.ranks > 0 && !is_rank) return hookline::launch_ranks(arguments.ranks, arguments.command_line);
  std::unique_ptr<hookline::Registries> registries;
  std::optional<hookline::Recipe> recipe;
  try {
    registries = make_registries(arguments);
    recipe.emplace(load_config(arguments.files.front(), arguments), *registries, arguments.recipe);
  } catch (const hookline::ConfigError&) {
    // Rank 0 finds the same fault, and the launcher ends the others once it has printed it.
    const auto member = is_rank ? hookline::Membership::from_environment(hookline::Launcher::pytorch) : std::nullopt;
    if (member && member->rank > 0) std::this_thread::sleep_for(std::chrono::seconds(5));
    throw;
  }
  return action(*recipe);
}

int train(const Arguments& arguments) {
  // A closed pipe or a file-size limit is an error to report, and no reason to die in the middle of a run.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  return with_recipe(arguments, [](hookline::Recipe& recipe) { return recipe.train(); });
}

/// For a command that uses a trained model. Standard output is for its result.
Arguments for_testing(Arguments arguments) {
  arguments.recipe.tests = true;
  arguments.settings.emplace_back("log_level", "WARNING", arguments.command);
  return arguments;
}

int test(const Arguments& arguments) {
  return with_recipe(for_testing(arguments), [&](hookline::Recipe& recipe) {
    std::cout << hookline::format_scores(recipe.test(arguments.checkpoint), arguments.prints_json);
    return 0;
  });
}

int predict(const Arguments& given) {
  Arguments arguments = for_testing(given);
  arguments.recipe.predicts = true;
  return with_recipe(arguments, [&](hookline::Recipe& recipe) {
    hookline::MaskWriter masks(arguments.out_dir, arguments.inputs, arguments.opacity);
    recipe.predict(arguments.checkpoint, arguments.inputs, arguments.top, [&](const hookline::Prediction& prediction) {
      if (!prediction.mask.is_null()) masks.write(prediction);
      std::cout << hookline::format_prediction(prediction, arguments.prints_json);
      require_written_answer();
    });
    return 0;
  });
}

int export_model(const Arguments& given) {
  Arguments arguments = for_testing(given);
  const std::filesystem::path output = arguments.output;
  const bool is_onnx = arguments.recipe.predicts = output.extension() == ".onnx";
  if (!is_onnx && output.extension() != ".safetensors")
    throw hookline::ConfigError(arguments.output + ": give -o a name that ends in .onnx or .safetensors");
  if (!is_onnx && !arguments.size.empty()) throw hookline::ConfigError("--size is for ONNX; leave it out");
  if (std::error_code ignored; std::filesystem::equivalent(output, arguments.checkpoint, ignored))
    throw hookline::ConfigError(arguments.output + ": is the checkpoint itself; choose another -o");
  try {
    with_recipe(arguments, [&](hookline::Recipe& recipe) {
      is_onnx ? recipe.export_onnx(arguments.checkpoint, output, arguments.size)
              : recipe.export_weights(arguments.checkpoint, output);
      return 0;
    });
  } catch (const hookline::ConfigErrors& errors) {
    if (is_onnx) throw;
    hookline::log_warning("The weights are written as they are, unchecked, as the config cannot be built here: ",
                          errors.messages().front());
    hookline::export_saved_weights(arguments.checkpoint, output);
  }
  std::cout << hookline::printable("Wrote " + arguments.output) << '\n';
  return 0;
}

int report(const Arguments& given) {
  const auto review = [&](const std::filesystem::path& resolved_config) {
    Arguments arguments = for_testing(given);
    if (arguments.files.empty() && resolved_config.empty())
      throw hookline::ConfigError(given.inputs.front() +
                                  ": has no config of ours for the checkpoint; name one with --config");
    if (arguments.files.empty()) arguments.files = {resolved_config};
    hookline::Review found;
    with_recipe(arguments, [&](hookline::Recipe& recipe) {
      found = recipe.review(arguments.checkpoint);
      return 0;
    });
    return found;
  };
  const std::string output = given.output.empty() ? "report.html" : given.output;
  hookline::write_report(given.inputs, output, given.checkpoint.empty() ? nullptr : std::function(review));
  std::cout << hookline::printable("Wrote " + output) << '\n';
  return 0;
}

int find_lr(const Arguments& given) {
  Arguments arguments = given;
  arguments.recipe.evaluates = false;
  arguments.settings.emplace_back("log_level", "WARNING", arguments.command);
  const std::string output = given.output.empty() ? "find_lr.svg" : given.output;
  return with_recipe(arguments, [&](hookline::Recipe& recipe) {
    const double rate = hookline::find_lr(recipe, arguments.sweep, output);
    std::cout << hookline::printable(
        hookline::concat("Suggested lr: ", std::setprecision(2), rate, "\nWrote ", output, '\n'));
    return 0;
  });
}

void print_report(const hookline::Report& report, const std::string& description) {
  for (const hookline::Finding& finding : report.unsupported) print_error(finding.text());
  for (const hookline::Finding& finding : report.ignored)
    std::cerr << hookline::printable("warning: " + finding.text()) << '\n';
  for (const hookline::Finding& finding : report.changed)
    std::cerr << hookline::printable("note: " + finding.text()) << '\n';
  if (!report.unsupported.empty()) return;
  std::cout << hookline::printable(hookline::concat(report.config, ": ok (", report.dialect, ")\n",
                                                    hookline::format_components(report.components), description));
}

int check(const Arguments& arguments) {
  int status = 0;
  for (const std::string& file : arguments.files) {
    const auto registries = make_registries(arguments);
    std::string description;
    const auto report = hookline::Report::of(
        file, [&] { return load_config(file, arguments); }, *registries, arguments.recipe,
        [&](hookline::Recipe& recipe) { description = arguments.builds ? recipe.describe() : ""; });
    if (arguments.prints_json) {
      std::cout << hookline::to_json(report.to_value()) << '\n';
    } else {
      print_report(report, description);
      if (arguments.host == nullptr) suggest_hosting(report.unsupported);
    }
    if (!report.unsupported.empty()) status = kBadUsage;
  }
  return status;
}

int convert(const Arguments& arguments) {
  if (arguments.output.empty()) {
    std::cout << hookline::recipe_as_json(arguments.files.front());
  } else {
    hookline::write_recipe_as_json(arguments.files.front(), arguments.output);
  }
  return 0;
}

int plot(const Arguments& arguments) {
  hookline::plot_logs(arguments.files, arguments.keys, arguments.output);
  return 0;
}

int list(const Arguments& arguments) {
  std::cout << hookline::printable(hookline::list_types(*make_registries(arguments), arguments.kind));
  return 0;
}

int run(const std::vector<std::string>& program, const std::vector<std::string>& words, hookline::Host* host) {
  const std::variant<Arguments, int> parsed = parse_arguments(words);
  if (const int* status = std::get_if<int>(&parsed)) {
    require_written_answer();
    return *status;
  }
  const hookline::OrderedMap<int (*)(const Arguments&)> commands{
      {"train", train}, {"test", test}, {"predict", predict},     {"check", check},   {"convert", convert},
      {"plot", plot},   {"list", list}, {"export", export_model}, {"report", report}, {"find-lr", find_lr}};
  Arguments arguments = std::get<Arguments>(parsed);
  arguments.host = host;
  arguments.command_line = program;
  arguments.command_line.insert(arguments.command_line.end(), words.begin(), words.end());
  arguments.recipe.keep_freed_memory = true;  // The process is ours.
  const int status = commands.at(arguments.command)(arguments);
  if (arguments.command != "train") require_written_answer();
  return status;
}

}  // namespace

int run_command(const std::vector<std::string>& program, const std::vector<std::string>& words, hookline::Host* host,
                const std::function<void(const std::exception_ptr&)>& explain) {
  occupy_closed_streams();
  hookline::limit_default_threads();
  const auto action = [&] {
    try {
      return run(program, words, host);
    } catch (...) {
      if (explain) explain(std::current_exception());
      throw;
    }
  };
  return reporting_errors(action, host != nullptr);
}
