// The flags of the hookline command.

#include <hookline/tools/cli/arguments.h>

#include <map>

#include <CLI/CLI.hpp>

#include <hookline/core/paths.h>

namespace {

/// "--work-dir" and EasyCV's "--work_dir".
std::string spellings(const std::string& flag) {
  std::string underscored = flag;
  std::replace(underscored.begin() + 2, underscored.end(), '-', '_');
  return underscored == flag ? flag : flag + "," + underscored;
}

std::string key_of(const std::string& flag) { return hookline::split(spellings(flag), ',').back().substr(2); }

template <class T>
CLI::Option* add_setting(CLI::App& command, Arguments& arguments, const std::string& flag, const std::string& help) {
  return command.add_option_function<T>(
      spellings(flag),
      [&arguments, flag](const T& value) { arguments.settings.emplace_back(key_of(flag), value, flag); }, help);
}

CLI::Option* add_switch(CLI::App& command, Arguments& arguments, const std::string& flag, const std::string& help) {
  return command.add_flag_callback(
      spellings(flag), [&arguments, flag] { arguments.settings.emplace_back(key_of(flag), true, flag); }, help);
}

void add_plugin_flag(CLI::App& command, Arguments& arguments) {
  command.add_option("--plugin", arguments.plugins, "Load a plugin, or under Python a module; may be repeated")
      ->type_name("FILE")
      ->allow_extra_args(false);
}

void add_override_flags(CLI::App& command, Arguments& arguments) {
  command.add_option(spellings("--cfg-options"), arguments.overrides, "Override config values")->type_name("KEY=VALUE");
  add_plugin_flag(command, arguments);
}

void add_config_flags(CLI::App& command, Arguments& arguments) {
  add_override_flags(command, arguments);
  command.add_flag("--fp16,--amp", arguments.recipe.mixed_precision, "Train in mixed precision");
  command.add_flag_callback(
      spellings("--no-validate"), [&arguments] { arguments.recipe.evaluates = false; }, "Do not evaluate");
  command.add_flag_callback(
      spellings("--auto-scale-lr"),
      [&arguments] { arguments.settings.emplace_back("auto_scale_lr.enable", true, "--auto-scale-lr"); },
      "Scale the learning rates by the joined batch over auto_scale_lr.base_batch_size");
}

void add_launch_flags(CLI::App& train, Arguments& arguments) {
  using hookline::Launcher;
  constexpr int kMostLocalRanks = 1024;
  static const std::map<std::string, Launcher> launchers{
      {"none", Launcher::none}, {"pytorch", Launcher::pytorch}, {"slurm", Launcher::slurm}, {"mpi", Launcher::mpi}};
  auto* ranks = train.add_option("--nproc", arguments.ranks, "Start so many ranks on this machine")
                    ->check(CLI::Range(1, kMostLocalRanks));
  train
      .add_option_function<std::string>(
          "--launcher", [&arguments](const std::string& name) { arguments.recipe.launcher = launchers.at(name); },
          "What has started this rank; torchrun is recognised without it")
      ->check(CLI::IsMember(launchers))
      ->excludes(ranks);
  train.preparse_callback([&arguments](size_t /*left*/) { arguments.recipe.launcher = Launcher::automatic; });
}

void add_model_flags(CLI::App& command, Arguments& arguments) {
  command.add_option("config", arguments.files, "A JSON or YAML config, or a Python recipe")
      ->required()
      ->expected(1)
      ->allow_extra_args(false);
  add_setting<std::string>(command, arguments, "--device", "auto, cpu, cuda or cuda:N");
}

void add_test_flags(CLI::App& command, Arguments& arguments) {
  add_model_flags(command, arguments);
  command.add_option("checkpoint", arguments.checkpoint, "A file or a URL")->required();
  command.add_flag("--json", arguments.prints_json, "Print JSON instead of a table");
  add_override_flags(command, arguments);
}

void add_train_flags(CLI::App& train, Arguments& arguments) {
  add_model_flags(train, arguments);
  add_setting<std::string>(train, arguments, "--work-dir", "Where logs and checkpoints go")->type_name("DIR");
  add_config_flags(train, arguments);
  add_setting<int64_t>(train, arguments, "--seed", "The default is a random one, which is logged");
  add_switch(train, arguments, "--deterministic", "Use deterministic algorithms where there is a choice");
  add_switch(train, arguments, "--diff-seed", "Give each rank's dropout a seed of its own");
  add_launch_flags(train, arguments);
  add_setting<std::string>(train, arguments, "--load-from", "Start from these weights")->type_name("FILE");
  auto* named =
      add_setting<std::string>(train, arguments, "--resume-from", "Continue from this checkpoint")->type_name("FILE");
  auto* newest = add_switch(train, arguments, "--auto-resume", "Continue from the newest sound checkpoint, if any");
  const auto resume = [&arguments](const std::string& file) {
    const bool is_auto = file.empty() || file == "auto";
    arguments.settings.emplace_back("auto_resume", is_auto, "--resume");
    if (!is_auto) arguments.settings.emplace_back("resume_from", file, "--resume");
  };
  train.add_option_function<std::string>("--resume", resume, "--resume-from, or --auto-resume without a file")
      ->type_name("[FILE]")
      ->expected(0, 1)
      ->excludes(named, newest);
  named->excludes(newest)->each([&arguments](const std::string& /*file*/) {
    arguments.settings.emplace_back("auto_resume", false, "--resume-from");
  });
}

void add_export_flags(CLI::App& command, Arguments& arguments) {
  command.add_option("config", arguments.files, "A JSON or YAML config, or a Python recipe")
      ->required()
      ->expected(1)
      ->allow_extra_args(false);
  command.add_option("checkpoint", arguments.checkpoint, "A file or a URL")->required();
  command.add_option("-o,--output", arguments.output, "A .safetensors file, or under Python an .onnx file")
      ->required()
      ->type_name("FILE");
  command
      .add_option("--size", arguments.size, "The images' height and width in ONNX, if the pipeline leaves them open")
      ->expected(2)
      ->check(CLI::Range(1, 16384));
  add_override_flags(command, arguments);
}

void add_report_flags(CLI::App& command, Arguments& arguments) {
  command.add_option("run", arguments.inputs, "Work folders, or logs")->required();
  command.add_option("-o,--output", arguments.output, "The default is report.html")->type_name("FILE");
  auto* checkpoint =
      command.add_option("--checkpoint", arguments.checkpoint, "Also show what it gets wrong on the test data")
          ->type_name("FILE");
  command.add_option("--config", arguments.files, "The checkpoint's; the default is the first run's")
      ->type_name("FILE")
      ->expected(1)
      ->allow_extra_args(false)
      ->needs(checkpoint);
  add_override_flags(command, arguments);
  for (const char* flag : {"--cfg-options", "--plugin"}) command.get_option(flag)->needs(checkpoint);
}

void add_find_lr_flags(CLI::App& command, Arguments& arguments) {
  add_model_flags(command, arguments);
  command.add_option("-o,--output", arguments.output, "The default is find_lr.svg")->type_name("FILE");
  command.add_option(spellings("--min-lr"), arguments.sweep.min_lr, "The default is 1e-7");
  command.add_option(spellings("--max-lr"), arguments.sweep.max_lr, "The default is 10");
  command.add_option("--updates", arguments.sweep.updates, "The default is 200")->check(CLI::Range(10, 100'000));
  command.add_flag("--fp16,--amp", arguments.recipe.mixed_precision, "Sweep in mixed precision");
  add_setting<int64_t>(command, arguments, "--seed", "The default is a random one");
  add_setting<std::string>(command, arguments, "--load-from", "Start from these weights")->type_name("FILE");
  add_override_flags(command, arguments);
}

/// A shell leaves `~` alone in quotes, and after the = of --flag=~/x.
void expand_paths(Arguments& arguments) {
  for (std::vector<std::string>* paths : {&arguments.files, &arguments.plugins, &arguments.inputs})
    std::ranges::transform(*paths, paths->begin(), hookline::expand_user);
  for (std::string* path : {&arguments.output, &arguments.checkpoint, &arguments.out_dir})
    *path = hookline::expand_user(*path);
  for (auto& [key, value, flag] : arguments.settings) {
    if (key == "work_dir" || key == "load_from" || key == "resume_from") value = hookline::expand_user(value.text());
  }
}

}  // namespace

std::variant<Arguments, int> parse_arguments(const std::vector<std::string>& words) {
  CLI::App app("Trains models as mmcv, EasyCV and mmengine do, on LibTorch.", "hookline");
  app.set_version_flag("--version", hookline::describe_build);
  app.require_subcommand(1);
  Arguments arguments;
  CLI::App* train_command = app.add_subcommand("train", "Train a config");
  add_train_flags(*train_command, arguments);
  CLI::App* test_command = app.add_subcommand("test", "Measure a checkpoint on the config's test data");
  add_test_flags(*test_command, arguments);
  add_launch_flags(*test_command, arguments);
  CLI::App* predict_command =
      app.add_subcommand("predict", "Print the most likely classes of images, or write their masks");
  add_test_flags(*predict_command, arguments);
  predict_command->add_option("input", arguments.inputs, "Images, or folders of them")->required();
  predict_command->add_option("--top,--topk", arguments.top, "How many classes; the default is 5")
      ->check(CLI::PositiveNumber);
  predict_command
      ->add_option("--out-dir,--out_dir,--show-dir", arguments.out_dir,
                   "Where a segmentor's masks and overlays go; the default is predictions")
      ->type_name("DIR");
  predict_command->add_option("--opacity", arguments.opacity, "Of the masks in the overlays; the default is 0.5")
      ->check(CLI::Range(0.0, 1.0));
  add_export_flags(*app.add_subcommand("export", "Write a checkpoint's model as ONNX, or its weights as safetensors"),
                   arguments);
  add_report_flags(*app.add_subcommand("report", "Write a web page about one or more runs"), arguments);
  add_find_lr_flags(*app.add_subcommand("find-lr", "Sweep the learning rate, and suggest one"), arguments);
  CLI::App* check_command = app.add_subcommand("check", "List what is unsupported, ignored or changed in configs");
  check_command->add_option("config", arguments.files, "JSON or YAML configs, or Python recipes")->required();
  check_command->add_flag("--json", arguments.prints_json, "Print a line of JSON for each");
  check_command->add_flag("--build", arguments.builds,
                          "Go on to read the data and build the model, and describe the run");
  add_config_flags(*check_command, arguments);
  CLI::App* convert_command = app.add_subcommand("convert", "Run a Python recipe, and write its values as JSON");
  convert_command->add_option("recipe", arguments.files, "A .py, .yaml or .json file")
      ->required()
      ->expected(1)
      ->allow_extra_args(false);
  convert_command->add_option("-o,--output", arguments.output, "The default is standard output")->type_name("FILE");
  CLI::App* plot_command = app.add_subcommand("plot", "Draw the curves of one or more runs");
  plot_command->add_option("log", arguments.files, ".log.json files")->required();
  plot_command->add_option("-o,--output", arguments.output, "An SVG file")->required()->type_name("FILE");
  plot_command->add_option("--keys", arguments.keys, "What to draw; the default is all but timings");
  CLI::App* list_command = app.add_subcommand("list", "List the registered types and their options");
  list_command->add_option("kind", arguments.kind, "Such as hooks, models or optimizers");
  add_plugin_flag(*list_command, arguments);
  try {
    app.parse(std::vector(words.rbegin(), words.rend()));
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kBadUsage;
  }
  expand_paths(arguments);
  arguments.command = app.get_subcommands().front()->get_name();
  return arguments;
}
