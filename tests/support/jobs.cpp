#include <hookline/tests/support/jobs.h>

#include <hookline/core/json.h>
#include <hookline/formats/pth.h>

namespace hookline::test {
namespace {

void collect(const Value& value, const std::string& path, TensorMap& tensors) {
  if (value.is(Value::Kind::tensor)) tensors.set(path, value.tensor());
  if (!value.is(Value::Kind::dict)) return;
  for (const auto& [key, member] : value.dict()) collect(member, concat(path, '/', key), tensors);
}

}  // namespace

void write_job_recipe(const Strings& overrides) {
  Strings all{"data.shuffle=true", "data.drop_last=true", "runner.max_epochs=2", "log_config.interval=1",
              "custom_imports.imports=" + (binary_dir() / "tests/libawkward.so").string()};
  all.insert(all.end(), overrides.begin(), overrides.end());
  write_small_recipe(all);
}

Strings rank_arguments(const Layout& layout, const std::string& folder, const Strings& overrides) {
  Strings arguments{"train", "exp.json",      "--work-dir",
                    folder,  "--cfg-options", concat("data.samples_per_gpu=", 12 / std::max(layout.ranks, 1))};
  if (layout.strategy != "ddp") {
    arguments.insert(arguments.end(), {"model_wrapper_cfg.type=MMFullyShardedDataParallel",
                                       concat("model_wrapper_cfg.sharding_strategy=", layout.strategy)});
  }
  // NCCL wants a GPU for each rank, and Gloo lets ranks share one.
  if (has_gpu() && std::cmp_greater(layout.ranks, torch::cuda::device_count()))
    arguments.emplace_back("dist_params.backend=gloo");
  arguments.insert(arguments.end(), overrides.begin(), overrides.end());
  return arguments;
}

Strings job_arguments(const Layout& layout, const std::string& folder, const Strings& overrides) {
  Strings arguments = rank_arguments(layout, folder, overrides);
  if (layout.ranks > 0) arguments.insert(arguments.end(), {"--nproc", concat(layout.ranks)});
  return arguments;
}

Value train_job(const Layout& layout, const std::string& folder, const Strings& overrides) {
  fs::remove_all(folder);
  const Finished job = run_hookline(job_arguments(layout, folder, overrides));
  if (job.status != 0) throw Error(concat(layout, " ended with ", job.status, ": ", job.err));
  return read_pth(fs::path(folder) / "latest.pth");
}

TensorMap all_tensors(const Value& checkpoint) {
  TensorMap tensors;
  collect(checkpoint.at("state_dict"), "weights", tensors);
  collect(checkpoint.at("optimizer"), "optimizer", tensors);
  collect(checkpoint.at("hookline").at("hooks"), "hooks", tensors);
  return tensors;
}

List logged_records(const fs::path& folder) {
  List records;
  for (const std::string& line : split(read_file(folder / files_in(folder, ".log.json").at(0)), '\n')) {
    if (contains(line, "\"mode\"")) records.push_back(parse_json(line));
  }
  return records;
}

}  // namespace hookline::test
