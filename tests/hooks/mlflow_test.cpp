// tests/dashboards.py uses a real server. This one misbehaves.

#include <csignal>

#include <hookline/tests/support/http_server.h>
#include <hookline/tests/support/training.h>
#include <hookline/tests/support/variables.h>

namespace hookline::test {
namespace {

class Mlflow : public Scratch {
 protected:
  /// `rules` come before the usual answer, and each ends in a comma.
  void serve(const std::string& rules = "", const std::string& security = "") {
    const std::string usual = R"({"experiment": {"experiment_id": "1"}, "run": {"info": {"run_id": "new"}}})";
    server_ = std::make_unique<HttpServer>("server", concat('[', rules, to_json(Dict{{"body", usual}}), ']'), security);
    variables_.set("MLFLOW_TRACKING_URI", server_->url());
  }

  /// Ten iterations, with a record after every fifth.
  static Config recipe(const std::string& options = "") {
    return small_recipe({"runner.max_epochs=1", "checkpoint_config.interval=1", "log_config.interval=5",
                         concat(R"(log_config.hooks=[{)", options, R"("type": "MlflowLoggerHook"}])")});
  }

  static std::string run(const std::string& options = "", const Prepare& prepare = nullptr) {
    fs::remove_all("run");
    return log_of([&] { train(recipe(options), prepare); });
  }

  /// The bodies of the requests to this method that succeeded.
  List accepted(const std::string& method) const {
    List bodies;
    for (const Value& request : server_->requests()) {
      if (request.at("path").text().ends_with(method) && request.at("status") == Value(200))
        bodies.push_back(request.at("body"));
    }
    return bodies;
  }

  /// As "key=value", or "key@step" for a metric.
  Strings stored(const std::string& kind) const {
    Strings entries;
    for (const Value& body : accepted("log-batch")) {
      for (const Value& entry : body.get(kind).is_null() ? List() : body.at(kind).list()) {
        entries.push_back(entry.at("key").text() + (kind == "metrics" ? concat('@', entry.at("step").integer())
                                                                      : '=' + entry.at("value").text()));
      }
    }
    return entries;
  }

  std::string status() const {
    const List updates = accepted("runs/update");
    return updates.empty() ? "" : updates.back().at("status").text();
  }

  void expect_the_whole_run() const {
    for (const char* point : {"train/loss@5", "train/loss@10"})
      EXPECT_EQ(std::ranges::count(stored("metrics"), point), 1) << point;
    EXPECT_EQ(status(), "FINISHED");
  }

  const HttpServer& server() const { return *server_; }

  Variables variables_{{"HOME", fs::absolute("home")},
                       {"no_proxy", "127.0.0.1"},
                       {"MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR", "0"},
                       {"MLFLOW_HTTP_REQUEST_BACKOFF_JITTER", "0"}};

 private:
  std::unique_ptr<HttpServer> server_;
};

TEST_F(Mlflow, KeysStayDistinctAndLongValuesAreCutBetweenCharacters) {
  serve();
  std::string long_text;
  for (int i = 0; i < 6001; ++i) long_text += "é";
  EXPECT_THAT(run(concat(R"("params": {"学习率": 1, "批大小": 2, "a@1": 3, "a#1": 4, "a_1": 5, "b:c": 6, "/d/../": 7},
                            "tags": {"größe": "L", "note": ")",
                         long_text, long_text, R"("},)")),
              Mentions("note", "truncated"));
  EXPECT_THAT(stored("params"),
              ElementsAre("学习率=1", "批大小=2", "a_1_2=3", "a_1_3=4", "a_1=5", "b:c=6", "_d/_._=7"));
  EXPECT_THAT(stored("tags"), ElementsAre("größe=L", "note=" + (long_text + long_text).substr(0, 16'000)));
}

TEST_F(Mlflow, ARefusedValueLosesNoOther) {
  serve(R"({"when": "unwanted", "status": 400, "body": "not this one"},)");
  const std::string log =
      run(R"("params": {"a": 1, "unwanted": 2, "z": 3}, "tags": {"unwanted": "", "b": "4"},)", [](Runner& runner) {
        runner.on(Event::before_backward, Priority::NORMAL, [](Runner& now) { now.log_scalar("unwanted", 1); });
      });
  EXPECT_THAT(log, Mentions("among the params", "among the tags", "train/unwanted", "not this one"));
  EXPECT_THAT(stored("params"), ElementsAre("a=1", "z=3"));
  EXPECT_THAT(stored("tags"), ElementsAre("b=4"));
  expect_the_whole_run();
}

TEST_F(Mlflow, EveryRequestSurvivesATransientFailure) {
  serve(R"({"when": "get-by-name", "times": 1, "status": 408}, {"when": "runs/search", "times": 1, "status": 500},
           {"when": "runs/create", "times": 1, "status": 502}, {"when": "params", "times": 2, "status": 504},
           {"when": "metrics", "times": 2, "status": 429},
           {"when": "FINISHED", "times": 1, "status": 503, "headers": {"Retry-After": "1"}},)");
  run(R"("params": {"a": 1},)");
  EXPECT_THAT(stored("params"), ElementsAre("a=1"));
  expect_the_whole_run();
  const List requests = server().requests();
  EXPECT_GE(requests.back().at("time").real() - requests.end()[-2].at("time").real(), 1);
}

TEST_F(Mlflow, RetriesBackOffAndEnd) {
  serve(R"({"when": "FINISHED", "status": 503},)");
  variables_.set("MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR", "0.1");
  variables_.set("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "3");
  EXPECT_THAT(run(), Mentions("has not taken", "FINISHED"));
  std::vector<double> times;
  for (const Value& request : server().requests()) {
    if (request.at("status") == Value(503)) times.push_back(request.at("time").real());
  }
  ASSERT_EQ(times.size(), 4);
  EXPECT_GE(times[2] - times[1], 0.2);
  EXPECT_GE(times[3] - times[2], 0.4);
}

TEST_F(Mlflow, ASilentServerIsAskedAgainAfterTheTimeout) {
  serve(R"({"when": "FINISHED", "times": 1, "until": "never", "status": 500},)");
  variables_.set("MLFLOW_HTTP_REQUEST_TIMEOUT", "1");
  run();
  expect_the_whole_run();
}

TEST_F(Mlflow, WhatWillNotPassIsAskedOnceMoreAtTheEndAtMost) {
  for (const int status : {401, 403, 501, 200}) {
    serve(concat(R"({"body": "<html>Log in</html>", "status": )", status, "},"));
    EXPECT_THAT(run(), Mentions("cannot be used", "Log in", "has not taken"));
    EXPECT_LE(server().requests().size(), 2) << status;
  }
}

TEST_F(Mlflow, AFullQueueDropsItsOldestValuesAndNoOthers) {
  serve(R"({"when": "metrics", "times": 1, "until": "trained"},)");
  constexpr int kValues = 1000;
  const std::string log = log_of([&] {
    Config config = recipe(R"("interval": 1,)");
    for (const char* assignment : {"runner.max_epochs=12", "checkpoint_config=None"}) config.override_with(assignment);
    train(config, [&](Runner& runner) {
      runner.on(Event::before_backward, Priority::NORMAL, [&](Runner& now) {
        for (int i = 0; i < kValues; ++i) now.log_scalar(concat('v', i), 1);
        if (now.iter() == 1) eventually([] { return contains(read_file("server.jsonl"), "metrics"); });
      });
      runner.on(Event::after_run, Priority::NORMAL, [](Runner& /*runner*/) { write_file("trained", ""); });
    });
  });
  const Strings points = stored("metrics");
  const std::set<std::string> distinct(points.begin(), points.end());
  EXPECT_EQ(distinct.size(), points.size());
  EXPECT_TRUE(distinct.contains("train/v0@1"));
  for (int step = 22; step <= 120; ++step) EXPECT_TRUE(distinct.contains(concat("train/v0@", step))) << step;
  EXPECT_EQ(points.size(), 1000 + 100'000) << "the request under way, and the queue";
  EXPECT_THAT(log, HasSubstr("away for too long"));
}

TEST_F(Mlflow, TheStatusComesAfterTheLastCheckpointAndTellsHowTheRunEnded) {
  serve();
  const auto at = [](Event event, const Prepare& action) {
    return [=](Runner& runner) { runner.on(event, Priority::LOWEST, action); };
  };
  const auto last_files = [&] { return server().requests().back().at("files").list(); };
  const Prepare save = [](Runner& runner) { runner.request_checkpoint({.file = "last.pth"}); };
  run("", at(Event::after_run, save));
  EXPECT_EQ(status(), "FINISHED");
  EXPECT_THAT(last_files(), testing::Contains(Value("last.pth")));

  run("", at(Event::before_train_epoch, [](Runner& /*runner*/) { std::raise(SIGTERM); }));
  EXPECT_EQ(status(), "KILLED");

  run("", at(Event::before_train_epoch, [](Runner& runner) { runner.request_stop("no progress"); }));
  EXPECT_EQ(status(), "FINISHED");

  failure_of([&] { run("", at(Event::after_train_epoch, [](Runner& /*runner*/) { throw Error("a fault"); })); });
  EXPECT_EQ(status(), "FAILED");
  EXPECT_THAT(stored("metrics").back(), testing::EndsWith("@10"));

  const size_t earlier = accepted("runs/update").size();
  failure_of([&] {
    run("", at(Event::after_run, [&](Runner& runner) {
          fs::create_directory(concat("run/.last.pth.", getpid(), ".hookline-partial"));
          save(runner);
        }));
  });
  EXPECT_EQ(status(), "FAILED");
  EXPECT_EQ(accepted("runs/update").size(), earlier + 1);
}

TEST_F(Mlflow, TheEnvironmentChoosesTheExperimentAndTheRun) {
  serve(R"({"when": "experiment_name=raced", "times": 1, "status": 404},
           {"when": "experiments/create", "status": 400, "body": "RESOURCE_ALREADY_EXISTS"},)");
  const auto experiment = [&] { return accepted("runs/create").back().at("experiment_id").text(); };
  variables_.set("MLFLOW_EXPERIMENT_ID", "7");
  run();
  EXPECT_EQ(experiment(), "7");
  run(R"("exp_name": "raced",)");
  EXPECT_EQ(experiment(), "1");
  variables_.set("MLFLOW_EXPERIMENT_NAME", "a b");
  EXPECT_THAT(run(), Mentions("MLFLOW_EXPERIMENT_ID is 7"));
  variables_.set("MLFLOW_EXPERIMENT_ID", "");
  run();
  EXPECT_EQ(accepted("runs/create").size(), 3);
  EXPECT_THAT(accepted("experiment_name=a%20b"), Not(testing::IsEmpty()));

  const Variables more{
      {"MLFLOW_RUN_ID", "given"}, {"MLFLOW_WORKSPACE", " team-a "}, {"MLFLOW_RUN_CONTEXT", R"({"job": "12"})"}};
  run();
  EXPECT_EQ(accepted("runs/create").size(), 3);
  EXPECT_EQ(accepted("log-batch").back().at("run_id").text(), "given");
  EXPECT_THAT(stored("tags"), ElementsAre("job=12", testing::StartsWith("hookline_run=")));
  EXPECT_EQ(server().header("X-MLFLOW-WORKSPACE"), "team-a");
}

TEST_F(Mlflow, CredentialsAreTakenInItsClientsOrder) {
  serve();
  const auto authorization = [&] {
    run();
    return server().header("Authorization");
  };
  EXPECT_EQ(authorization(), "");
  write_file("home/.netrc", "machine 127.0.0.1 login n password r\n");
  EXPECT_EQ(authorization(), "Basic bjpy");  // n:r
  variables_.set("MLFLOW_TRACKING_TOKEN", "token");
  variables_.set("MLFLOW_TRACKING_USERNAME", "e");
  EXPECT_EQ(authorization(), "Bearer token");
  write_file("home/.mlflow/credentials",
             "# Mine\r\n[mlflow]\r\nmlflow_tracking_username = f\r\nmlflow_tracking_password = %%\r\n");
  EXPECT_EQ(authorization(), "Basic ZTol");  // e:%
  variables_.set("MLFLOW_TRACKING_USERNAME", "");
  variables_.set("MLFLOW_TRACKING_PASSWORD", "p");
  EXPECT_EQ(authorization(), "Basic Zjpw");  // f:p
}

TEST_F(Mlflow, CertificatesAreCheckedAsTheVariablesSay) {
  serve("", "tls");
  EXPECT_THAT(run(), Mentions("cannot be used", "certificate"));
  for (const std::string name :
       {"MLFLOW_TRACKING_SERVER_CERT_PATH", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "MLFLOW_TRACKING_INSECURE_TLS"}) {
    const Variables only{{"REQUESTS_CA_BUNDLE", ""}, {name, name.ends_with("TLS") ? "True" : "server.pem"}};
    EXPECT_THAT(run(), Not(HasSubstr("MLflow"))) << name;
  }
  EXPECT_EQ(accepted("runs/update").size(), 4);

  serve("", "mutual-tls");
  variables_.set("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0");
  variables_.set("MLFLOW_TRACKING_SERVER_CERT_PATH", "server.pem");
  EXPECT_THAT(run(), HasSubstr("cannot be used"));
  variables_.set("MLFLOW_TRACKING_CLIENT_CERT_PATH", "server.pem");
  run();
  expect_the_whole_run();
  variables_.set("MLFLOW_TRACKING_INSECURE_TLS", "1");
  EXPECT_THAT(failure_of([] { run(); }), HasSubstr("are both set"));
}

TEST_F(Mlflow, ABadVariableIsNamed) {
  serve();
  for (const char* name : {"MLFLOW_HTTP_REQUEST_TIMEOUT", "MLFLOW_HTTP_REQUEST_MAX_RETRIES", "MLFLOW_RUN_CONTEXT",
                           "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR", "MLFLOW_TRACKING_INSECURE_TLS"}) {
    const Variables bad{{name, "-1"}};
    EXPECT_THAT(failure_of([] { run(); }), HasSubstr(name));
  }
}

}  // namespace
}  // namespace hookline::test
