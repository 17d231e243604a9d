#pragma once

// The fingerprint of a short run: its rates, metrics and weights, the files that it left, and what it told MLflow.

#include <hookline/formats/pth.h>
#include <hookline/optim/optimizer.h>
#include <hookline/runner/log_buffer.h>
#include <hookline/tests/options/table.h>
#include <hookline/tests/support/http_server.h>

namespace hookline::test::options {

inline std::string digest(const at::Tensor& tensor) {
  if (!tensor.defined()) return "none ";
  const at::Tensor dense = tensor.detach().contiguous();
  const std::string_view bytes(static_cast<const char*>(dense.data_ptr()), dense.nbytes());
  return concat(dense.scalar_type(), dense.sizes(), std::hash<std::string_view>()(bytes), ' ');
}

inline std::string digest(double number) { return concat(std::hexfloat, number, ' '); }

template <class T>
std::string digest(const OrderedMap<T>& named) {
  std::string text;
  for (const auto& [name, item] : named) text += name + ' ' + digest(item);
  return text;
}

inline bool is_timing(const std::string& name) { return contains(name, "time") || contains(name, "throughput"); }

inline void set_options(Config& config, const std::string& prefix, const Subject& subject) {
  for (const auto& [path, value] : subject.options) {
    if (!value.is_null()) config.set(prefix + path, value, "exp.json");
  }
}

/// The tensors of a checkpoint. The rest of it has the config.
inline std::string tensors_under(const Value& value) {
  if (value.is(Value::Kind::tensor)) return digest(value.tensor());
  std::string text;
  for (const auto& [key, member] : value.is(Value::Kind::dict) ? value.dict() : Dict()) {
    if (const std::string inner = tensors_under(member); !inner.empty()) text += key + inner;
  }
  return text;
}

inline std::string of_json_log(const std::string& bytes) {
  std::string text;
  for (const std::string& line : split(bytes, '\n')) {
    for (const auto& [key, value] : line.empty() ? Dict() : Dict(parse_json(line).dict()))
      text += key + (is_timing(key) ? "" : to_json(value));
  }
  return text;
}

/// Each rate that TensorBoard is given. A field's tag and a float follow the name.
inline std::string of_tfevents(const std::string& bytes) {
  const std::string name = "learning_rate";
  std::string text;
  for (size_t at = bytes.find(name); at != std::string::npos; at = bytes.find(name, at + 1))
    text += bytes.substr(at + name.size(), 5);
  return text;
}

inline std::string of_files(const std::string& timestamp) {
  std::set<std::string> files;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator("run")) {
    std::string name = entry.path();
    if (const size_t at = name.find(timestamp); at != std::string::npos) name.erase(at, timestamp.size());
    if (name.ends_with(".pth") || name.ends_with(".pt")) {
      name += tensors_under(read_pth(entry.path()));
    } else if (name.ends_with(".log.json")) {
      name += of_json_log(read_file(entry.path()));
    } else if (name.ends_with("trace.json")) {
      name += concat(parse_json(read_file(entry.path())).at("traceEvents").list().size());
    } else if (contains(name, "tfevents")) {
      name = entry.path().parent_path().string() + of_tfevents(read_file(entry.path()));
    }
    files.insert(name);
  }
  return join({files.begin(), files.end()});
}

/// As a set, since timing decides which entries share a request. The server's log is then emptied.
inline std::string of_requests(const HttpServer& server, const std::string& timestamp) {
  std::set<std::string> facts;
  for (const Value& request : server.requests()) {
    facts.insert(request.at("path").text());
    const Value& body = request.at("body");
    if (body.get("run_name") != Value(timestamp)) facts.insert(to_json(body.get("run_name")));
    for (const char* kind : {"metrics", "params", "tags"}) {
      for (const Value& entry : body.get(kind).is_null() ? List() : body.at(kind).list()) {
        const std::string& key = entry.at("key").text();
        const bool has_value = entry.at("value").is_number() && !is_timing(key);
        facts.insert(concat(kind, key, to_json(entry.get("step")), has_value ? to_json(entry.at("value")) : ""));
      }
    }
  }
  write_file("mlflow.jsonl", "");
  return join({facts.begin(), facts.end()});
}

/// 5 epochs of 5 batches, each epoch followed by a validation.
inline Config recipe_of(const Subject& subject) {
  Config config = small_recipe({"runner.max_epochs=5", "data.samples_per_gpu=16", "evaluation.metric=[]"});
  config.set("data.val", config.peek().at("data").at("train"), "exp.json");
  config.set("checkpoint_config", nullptr, "exp.json");
  for (const auto& [path, value] : subject.recipe) config.set(path, value, "exp.json");
  const Config setup = Config::from(subject.setup);
  const std::string prefix = setup.get<std::string>("at") + '.';
  config.set(prefix + setup.get<std::string>("type_key", "type"), subject.type, "exp.json");
  set_options(config, prefix, subject);
  return config;
}

inline std::string of_run(const Subject& subject, Registries& registries, const HttpServer* mlflow) {
  const Value setup = subject.setup;
  const List scores = setup.get("scores").is_null() ? List{10, 12, 11, 11, 13} : setup.at("scores").list();
  std::string text;
  std::string timestamp;
  const LogDiversion lines([&](LogLevel /*level*/, std::string_view line) {
    if (!setup.get("log").is_null() && contains(line, setup.at("log").text())) text += line;
  });
  fs::remove_all("run");
  Recipe(recipe_of(subject), registries).train([&](Runner& runner) {
    runner.on(Event::before_run, Priority::LOWEST, [&](Runner& now) { timestamp = now.timestamp(); });
    runner.on(Event::after_train_iter, Priority::LOWEST, [&](Runner& now) {
      text += digest(now.loss()) + digest(now.last_update().loss_scale) + join(now.log_buffer().latest().keys());
    });
    runner.on(Event::after_val_iter, Priority::HIGHEST, [&](Runner& now) {
      const double score = scores.at(now.epoch() % scores.size()).real();
      now.log_scalar("score", score);
      now.log_scalar("cost", -score);
    });
    runner.on(Event::after_val_epoch, Priority::LOWEST, [&](Runner& now) { text += digest(now.metrics()); });
    runner.on(Event::after_run, Priority::LOWEST, [&](Runner& now) { text += digest(copy_weights(now)); });
  });
  return text + of_files(timestamp) + (mlflow != nullptr ? of_requests(*mlflow, timestamp) : "");
}

}  // namespace hookline::test::options
