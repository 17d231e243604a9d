// Every option that `hookline list` prints has an effect, or says that it has none. table.h describes the tables.

#include <hookline/tests/options/fingerprints.h>
#include <hookline/tests/support/variables.h>

namespace hookline::test::options {
namespace {

struct Outcome {
  std::string fingerprint;
  std::string warnings;
  std::string error;
};

class Options : public Scratch {
 protected:
  void expect_effects(const List& table) {
    for (const Trial& trial : plan_trials(table, *registries_).trials) EXPECT_EQ(fault_of(trial), "") << trial.name();
  }

  /// "" if the option does what its entry says.
  std::string fault_of(const Trial& trial) {
    const Dict& entry = trial.entry.dict();
    if (entry.contains("test")) return fault_of_reference(entry.at("test").text(), trial.option);
    const Outcome base = base_outcome(trial.subject);
    if (!base.error.empty()) return "the base fails: " + base.error;
    const auto outcome_with = [&](const Value& value) {
      Subject changed = trial.subject;
      changed.options.set(trial.option, value);
      extend(changed, Dict{{"and", trial.entry.get("and")}}, "and");
      return outcome_of(changed);
    };
    const auto fault_of_error = [&](const Value& value, const std::string& text) {
      const std::string error = outcome_with(value).error;
      return contains(error, text) ? "" : concat("expected an error with \"", text, "\", got \"", error, '"');
    };
    if (entry.contains("refused")) return fault_of_error(entry.at("refused"), trial.option + ": ");
    if (entry.contains("stops")) return fault_of_error(entry.at("stops"), entry.at("saying").text());
    const std::string mark = entry.contains("warns") ? "warns" : entry.contains("only") ? "only" : "to";
    const Outcome changed = outcome_with(entry.at(mark));
    if (!changed.error.empty()) return "the change fails: " + changed.error;
    if (mark == "to") return changed.fingerprint == base.fingerprint ? "it does nothing" : "";
    if (changed.fingerprint != base.fingerprint) return "it has an effect, so its entry needs `to`";
    if (mark == "only") return fault_of_error("another", trial.option + ": ");
    const auto is_named = [&](const Outcome& outcome) { return contains(outcome.warnings, trial.option + ": "); };
    return is_named(changed) && !is_named(base) ? "" : "it does nothing, and no warning says so";
  }

  std::unique_ptr<Registries> registries_ = builtin_registries();
  std::unique_ptr<HttpServer> mlflow_;

 private:
  Outcome outcome_of(const Subject& subject) {
    Outcome outcome;
    const FindingDiversion findings([&](const Finding& finding) { outcome.warnings += finding.text() + '\n'; });
    const LogDiversion silence([](LogLevel /*level*/, std::string_view /*line*/) {});
    try {
      outcome.fingerprint = fingerprint(subject, *registries_, mlflow_.get());
    } catch (const std::exception& error) {
      outcome.error = error.what();
    }
    return outcome;
  }

  /// It is taken twice, since a fingerprint that never repeats would show an effect of anything.
  Outcome base_outcome(const Subject& subject) {
    const std::string key = to_json(List{subject.kind, subject.type, subject.options, subject.setup, subject.recipe});
    if (const Outcome* known = bases_.find(key)) return *known;
    Outcome outcome = outcome_of(subject);
    if (outcome_of(subject).fingerprint != outcome.fingerprint) outcome.error = "its fingerprint is not repeatable";
    return bases_.set(key, outcome);
  }

  static std::string fault_of_reference(const std::string& name, const std::string& option) {
    const testing::UnitTest& all = *testing::UnitTest::GetInstance();
    for (int i = 0; i < all.total_test_suite_count(); ++i) {
      const testing::TestSuite& suite = *all.GetTestSuite(i);
      for (int j = 0; j < suite.total_test_count(); ++j) {
        const testing::TestInfo& test = *suite.GetTestInfo(j);
        const std::string own_name = split(test.name(), '/').front();
        if (concat(suite.name(), '.', own_name) != name) continue;
        const fs::path file = test.file();
        const std::string source = read_file(source_dir() / "tests" / file.parent_path().filename() / file.filename());
        const size_t start = source.find(own_name);
        const std::string body = source.substr(start, source.find("\n}\n", start) - start);
        return contains(body, option) ? "" : name + " does not mention it";
      }
    }
    return "there is no test " + name;
  }

  OrderedMap<Outcome> bases_;
};

std::string random_bytes(int64_t count, uint64_t seed) {
  const at::Tensor levels = (128 + 127 * noise({count}, seed)).to(at::kByte);
  return {static_cast<const char*>(levels.data_ptr()), levels.nbytes()};
}

/// MNIST's and CIFAR's files, with one image in each.
void write_packed_sets(const fs::path& folder, uint64_t seed) {
  using std::string_literals::operator""s;
  for (const char* split : {"train", "t10k"}) {
    write_file(folder / concat(split, "-images-idx3-ubyte"),
               "\0\0\10\3\0\0\0\1\0\0\0\4\0\0\0\4"s + random_bytes(16, ++seed));
    write_file(folder / concat(split, "-labels-idx1-ubyte"), "\0\0\10\1\0\0\0\1\1"s);
  }
  for (const char* name :
       {"data_batch_1", "data_batch_2", "data_batch_3", "data_batch_4", "data_batch_5", "test_batch"})
    write_file(folder / concat(name, ".bin"), "\1" + random_bytes(3072, ++seed));
  for (const char* name : {"train.bin", "test.bin"}) write_file(folder / name, "\1\1" + random_bytes(3072, ++seed));
}

/// Under seg/ and other_seg/, the same names with other contents.
void write_masked_images() {
  uint64_t seed = 0;
  for (const fs::path root : {"seg", "other_seg"}) {
    for (const char* name : {"img/0.ppm", "img/1.ppm", "img/0.pnm", "other/0.ppm"})
      write_file(root / name, "P6 10 9 255\n" + random_bytes(270, ++seed));
    for (const char* name : {"ann/0.pgm", "ann/1.pgm", "ann/0_b.pgm", "ann/1_b.pgm", "other/0.pgm", "other/1.pgm"}) {
      std::string labels = random_bytes(90, ++seed);
      for (char& label : labels) label &= 1;
      write_file(root / name, "P5 10 9 255\n" + labels);
    }
  }
  for (const char* name : {"0.pgm", "1.pgm"})
    write_file(fs::path("seg/wild") / name, "P5 10 9 255\n" + std::string(90, '\xC8'));
  write_file("seg/stems.txt", "1\n");
}

/// Under tree/ and copse/, the same names with other contents.
void write_datasets() {
  int side = 8;
  for (const fs::path root : {"tree", "copse"}) {
    for (const fs::path& folder : {root / "a", root / "b"}) {
      write_class_folders(folder, {"ant", "bee"}, 2, ++side);
      write_packed_sets(folder, side * uint64_t{100});
    }
    write_file(root / "list.txt", "ant/0.ppm 0\nbee/0.ppm 1\n");
    write_file(root / "table.csv", "image,x,y\nant/0.ppm,1,0\nbee/0.ppm,1,1\n");
    write_file(root / "images.txt", "1 ant/0.ppm\n2 bee/0.ppm\n");
    write_file(root / "image_class_labels.txt", "1 1\n2 2\n");
    write_file(root / "train_test_split.txt", "1 1\n2 0\n");
  }
  fs::copy("tree/a/ant/0.ppm", "tree/a/ant/2.pnm");
  write_file("tree/a/bee/broken.pbm", "no image");
  write_file("tree/reversed_images.txt", "1 bee/0.ppm\n2 ant/0.ppm\n");
  write_file("tree/broken_images.txt", "1 bee/broken.pbm\n2 ant/0.ppm\n");
  write_file("tree/reversed_labels.txt", "1 2\n2 1\n");
  write_file("tree/reversed_split.txt", "1 0\n2 1\n");
  write_file("tree/all_train.txt", "1 1\n2 1\n");
  write_file("tree/names.txt", "ant/0.ppm ant\nbee/0.ppm bee\n");
  write_file("tree/broken.txt", "ant/0.ppm 0\nbee/broken.pbm 1\n");
  write_file("tree/other.csv", "image,x,y\nant/0.ppm,1,0\nbee/broken.pgm,0,1\n");
  write_masked_images();
  write_file("tree/piped.txt", "ant/0.ppm|0\n");
  write_pth("images.pth", Dict{{"inputs", noise({8, 3, 8, 8}, 1)}, {"labels", at::arange(8) % 3}});
  write_pth("masked.pth", Dict{{"inputs", noise({4, 8, 8, 3}, 1)}, {"outline", noise({4, 8, 8}, 2) > 0}});
}

TEST_F(Options, OfDatasetsAndTransformsHaveTheirEffects) {
  write_datasets();
  expect_effects(read_table("data"));
}

TEST_F(Options, OfModelsAndTheirPartsHaveTheirEffects) {
  write_datasets();
  expect_effects(read_table("models"));
}

TEST_F(Options, OfExportsHaveTheirEffects) {
  ASSERT_TRUE(
      python_succeeds(concat("import sys; sys.path.insert(0, ", to_json((source_dir() / "python").string()), R"()
from hookline_export import export
class Scorer(torch.nn.Linear):
    def forward(self, inputs, labels):
        logits = super().forward(inputs)
        loss = torch.nn.functional.cross_entropy(logits, labels)
        return {"loss": loss, "logits": logits, "negated": -logits, "count": (labels > 0).sum()}
torch.manual_seed(0)
inputs = torch.randn(8, 6)
export(Scorer(6, 3), {"inputs": inputs, "labels": torch.arange(8) % 3}, "model.pt2")
for name in "first", "second":
    export(torch.nn.Linear(6, 3), inputs, name + ".pt2")
torch.save(torch.nn.Linear(6, 3).state_dict(), "weights.pth"))")));
  fs::copy(source_dir() / "tests/fixtures/format_1.pt2", "other.pt2");
  expect_effects(read_table("exports"));
}

TEST_F(Options, OfOptimizersAndSchedulesHaveTheirEffects) {
  write_datasets();
  expect_effects(read_table("optim"));
}

TEST_F(Options, OfHooksAndRunnersHaveTheirEffects) {
  write_datasets();
  const std::string reply = R"({"experiment": {"experiment_id": "1"}, "run": {"info": {"run_id": "new"}}})";
  mlflow_ = std::make_unique<HttpServer>("mlflow", to_json(List(1, Dict{{"body", reply}})));
  const Variables variables{
      {"HOME", fs::absolute("home")}, {"no_proxy", "127.0.0.1"}, {"MLFLOW_TRACKING_URI", mlflow_->url()}};
  List table = read_table("hooks");
  // The server's port is known only now.
  table.emplace_back(Dict{
      {"kind", "hook"}, {"types", "MlflowLoggerHook"}, {"options", Dict{{"tracking_uri", mlflow_->url() + "/other"}}}});
  expect_effects(table);
}

List all_tables() {
  List table;
  for (const char* name : {"data", "models", "exports", "optim", "hooks"})
    std::ranges::copy(read_table(name), std::back_inserter(table));
  return table;
}

TEST_F(Options, AllHaveAnEntry) { EXPECT_THAT(plan_trials(all_tables(), *registries_).gaps, testing::IsEmpty()); }

/// It reads `ignored`, and does nothing with it.
class Careless : public Transform {
 public:
  explicit Careless(const Config& config) : is_random_(config.get("random", false)) {
    config.require(config.get("ignored", 0) >= 0, "ignored", "must not be negative");
  }

  void apply(Sample& sample, Random& /*random*/) const override {
    static int calls = 0;
    if (is_random_) sample.set("calls", at::scalar_tensor(++calls));
  }

 private:
  bool is_random_;
};

struct CarelessHook : Hook {
  explicit CarelessHook(const Config& config) { config.get("ignored", 0); }
};

TEST_F(Options, ThatDoNothingLeaveNoTraceInTheFilesOfARun) {
  registries_->hooks.add<CarelessHook>("Careless");
  const Dict recipe = parse_json(R"({"custom_hooks": [{}, {"type": "ExportHook"}, {"type": "TensorboardLoggerHook"}],
      "checkpoint_config": {"interval": 5}, "log_config": {"interval": 2}})")
                          .dict();
  EXPECT_EQ(fault_of({{"hook", "Careless", {}, {{"at", "custom_hooks.0"}}, recipe}, "ignored", Dict{{"to", 1}}}),
            "it does nothing");
}

TEST_F(Options, ThatLackAnEntryOrAnEffectAreFound) {
  registries_->transforms.add<Careless>("Careless");
  List table = all_tables();
  table.push_back(parse_json(R"({"kind": "transform", "types": "Careless", "options": {"random": true, "gone": 1}})"));
  EXPECT_THAT(plan_trials(table, *registries_).gaps,
              ElementsAre(HasSubstr("Careless: ignored has no entry"), HasSubstr("Careless: gone is unused")));

  const auto fault = [&](const char* entry, const Dict& base = {}) {
    return fault_of({{"transform", "Careless", base}, "ignored", parse_json(entry)});
  };
  EXPECT_EQ(fault(R"({"to": 1})"), "it does nothing");
  EXPECT_THAT(fault(R"({"to": -1})"), HasSubstr("the change fails"));
  EXPECT_THAT(fault(R"({"to": 1})", {{"random", true}}), HasSubstr("not repeatable"));
  EXPECT_THAT(fault(R"({"warns": 1})"), HasSubstr("no warning"));
  EXPECT_THAT(fault(R"({"refused": 1})"), HasSubstr("expected an error"));
  EXPECT_THAT(fault(R"({"test": "Options.Absent"})"), HasSubstr("there is no test"));
  EXPECT_THAT(fault(R"({"test": "Options.OfExportsHaveTheirEffects"})"), HasSubstr("does not mention"));
}

}  // namespace
}  // namespace hookline::test::options
