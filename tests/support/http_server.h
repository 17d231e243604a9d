#pragma once

#include <hookline/core/json.h>
#include <hookline/tests/support/process.h>
#include <hookline/tests/support/scratch.h>

namespace hookline::test {

/// Answers on loopback by rules, which http_server.py describes.
class HttpServer {
 public:
  HttpServer(const std::string& name, const std::string& rules, const std::string& security = "")
      : name_(name), process_({python(), source_dir() / "tests/support/http_server.py", name, rules, security}) {
    process_.await_output("ready");
  }

  std::string url() const { return read_file(name_ + ".url"); }

  List requests() const {
    List entries;
    for (const std::string& line : split(read_file(name_ + ".jsonl"), '\n')) {
      if (!line.empty()) entries.push_back(parse_json(line));
    }
    return entries;
  }

  /// Of the last request, or "".
  std::string header(const std::string& name) const {
    const Value value = requests().back().at("headers").get(name);
    return value.is_null() ? "" : value.text();
  }

 private:
  std::string name_;
  Process process_;
};

}  // namespace hookline::test
