// YAML configs, paths in options, and what errors say about inherited options.

#include <hookline/core/config/notes.h>
#include <hookline/core/json.h>
#include <hookline/core/paths.h>
#include <hookline/recipe/python_recipe.h>
#include <hookline/tests/support/process.h>
#include <hookline/tests/support/training.h>

namespace hookline::test {
namespace {

using YamlConfigs = Scratch;
using Inheritance = Scratch;

std::string yaml_as_json(const std::string& text) {
  write_file("exp.yaml", text);
  return to_json(load_recipe("exp.yaml").peek());
}

std::string yaml_refusal(const std::string& text) {
  return failure_of<ConfigError>([&] { yaml_as_json(text); });
}

TEST_F(YamlConfigs, HavePyyamlsScalars) {
  EXPECT_EQ(yaml_as_json("a: [1, -2, +3, 1_000, 0x1F, 0b11, 010, 1.0, .5, 1.5e+3, 1e-3, -.inf]"),
            R"({"a": [1, -2, 3, 1000, 31, 3, 8, 1.0, 0.5, 1500.0, 0.001, -Infinity]})");
  EXPECT_EQ(yaml_as_json("on: [yes, No, ON, off, True, ~, null, None]\nb:\n"),
            R"({"on": [true, false, true, false, true, null, null, null], "b": null})");
  EXPECT_EQ(
      yaml_as_json("a: [y, '1', \"no\", !!str 2, 1.2.3, 2024-01-05, nan, 1e, ~/x, 'null']\nb: !!python/tuple [1]"),
      R"({"a": ["y", "1", "no", "2", "1.2.3", "2024-01-05", "nan", "1e", "~/x", "null"], "b": [1]})");
  for (const char* text :
       {"\xEF\xBB\xBF# note\r\na:\r\n  b: é\r\n", "a:\r  b: é", "---\na: {b: é}\n...\n", "a:\n  b: é\n---\n"})
    EXPECT_EQ(yaml_as_json(text), R"({"a": {"b": "é"}})") << text;
}

TEST_F(YamlConfigs, HaveAnchorsAndMergeKeys) {
  EXPECT_EQ(
      parse_json(yaml_as_json("a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {x: 3, <<: [*a, *b]}\nd: *b")),
      parse_json(
          R"({"a": {"x": 1, "y": 1}, "b": {"y": 2, "z": 2}, "c": {"x": 3, "y": 1, "z": 2}, "d": {"y": 2, "z": 2}})"));
}

TEST_F(YamlConfigs, InheritFromAndToEveryFormat) {
  write_file("a.json", R"({"a": {"x": 1}, "kept": [5, 6],} // A comment.)");
  write_file("b.yml", "_base_: a.json\na: {y: {{_base_.kept.1}}}\n");
  write_file("c.py", "_base_ = 'b.yml'\na = dict(z=_base_.a.y + 1)\nb = dict(old=1)");
  EXPECT_EQ(yaml_as_json("_base_: [c.py]\nb: {_delete_: true, new: {{ _base_.a.z }}}"),
            R"({"a": {"x": 1, "y": 6, "z": 7}, "kept": [5, 6], "b": {"new": 7}})");
  write_file("b.yml", "a: 1\na: 2");
  EXPECT_THAT(yaml_refusal("_base_: c.py"), Mentions("b.yml: line 2", "twice"));
}

TEST_F(YamlConfigs, ThatAreBrokenOrBeyondALimitSayWhere) {
  std::string bomb = "k0: &k0 [1, 1]\n";
  std::string deep = bomb;
  for (int i = 1; i < 100; ++i) {
    bomb += concat('k', i, ": &k", i, " [*k", i - 1, ", *k", i - 1, "]\n");
    deep += concat('k', i, ": &k", i, " [*k", i - 1, "]\n");
  }
  for (const auto& [text, complaint] : std::vector<std::pair<std::string, std::string>>{
           {"a:\n  b: 1\n  b: 2", "line 3, near a.b: this key appears twice"},
           {"a: 1\n b: 2", "line 2: not valid YAML"},
           {"a:\n\tb: 2", "line 2: not valid YAML: indent"},
           {"a: \"open\nb: 2\n", "inside quotes"},
           {"a: 1\nb: caf\xE9", "line 2: this is not UTF-8"},
           {"a: !include b.yaml", "\"!include\""},
           {"a: &a [*a]", "its own anchor"},
           {"a: {<<: 1}", "<< takes a dict"},
           {"a: 1\n---\na: 2", "one document"},
           {",", "not valid YAML"},
           {"", "expected a dict"},
           {bomb, "limit of 500000"},
           {deep, "limit of 64"},
           {"a: " + std::string(5000, '['), "limit of 64"},
           {std::string(2 << 20, ' '), "limit of 1 MiB"}}) {
    EXPECT_THAT(yaml_refusal(text), Mentions("exp.yaml: ", complaint));
  }
}

class UserPaths : public Scratch {
 protected:
  UserPaths() {
    fs::create_directories("home");
    setenv("HOME", home_.c_str(), 1);
  }
  ~UserPaths() override { setenv("HOME", outer_home_.c_str(), 1); }

  std::string home_ = fs::absolute("home");

 private:
  std::string outer_home_ = expand_user("~");
};

TEST_F(UserPaths, StartAtHomeAfterATilde) {
  EXPECT_EQ(expand_user("~"), home_);
  EXPECT_EQ(expand_user("~/a/~"), home_ + "/a/~");
  EXPECT_THAT(expand_user("~root/a"), testing::MatchesRegex("/.*a"));
  for (const char* kept : {"", "a/~/b", "~no such user/a", "https://host/~a"}) EXPECT_EQ(expand_user(kept), kept);
}

TEST_F(UserPaths, AreExpandedInBasesDataAndFlags) {
  fs::copy("data/x.npy", "home/x.npy");
  write_small_recipe({"data.train.inputs=~/x.npy", "runner.max_epochs=1"});
  fs::rename("exp.json", "home/base.json");
  write_file("home/middle.py", "_base_ = '~/base.json'");
  write_file("home/exp.yaml", "_base_: ~/middle.py");
  const Finished run = run_hookline({"train", "~/exp.yaml", "--work-dir=~/run", "--load-from=~/../data/init.pth"});
  ASSERT_EQ(run.status, 0) << run.err;
  EXPECT_TRUE(fs::exists("home/run/latest.pth"));
  EXPECT_EQ(run_hookline({"convert", "~/base.json", "--output=~/out.json"}).status, 0);
  EXPECT_TRUE(fs::exists("home/out.json"));
  EXPECT_FALSE(fs::exists("~"));
}

TEST_F(UserPaths, MayBeNumbersAsTheyWereSpelled) {
  for (const std::string name : {"2024", "007", "1.10", "1e3", "2024_01_05"}) {
    write_file("exp.yaml", "a: &a {b: " + name + "}\nc: {<<: *a}");
    Config config = Config::load("exp.yaml");
    config.override_with("d=[x," + name + "]");
    EXPECT_EQ(get_path(config.section("c"), "b"), name);
    EXPECT_EQ(as_path(config.get<std::vector<Config>>("d").back()), name);
    EXPECT_EQ(config.peek().at("c").at("b"), Value(name));
  }
  EXPECT_EQ(get_optional_path(Config{{"a", 7}}, "a"), "7");
  EXPECT_EQ(get_optional_path(Config{{"a", nullptr}}, "a"), std::nullopt);
  EXPECT_THAT(failure_of([] { get_path(Config{{"a", 1.1}}, "a"); }), Mentions("a: ", "in quotes"));
}

/// The error for the first option of a dict that is neither `type`, `policy` nor `lr`.
std::string first_leftover(const Config& dict) {
  for (const char* key : {"type", "policy", "lr"}) dict.get_optional<Value>(key);
  return failure_of([&] { dict.reject_unread("it"); });
}

TEST_F(Inheritance, AnOptionOfTheOldTypeSaysWhereItCameFrom) {
  write_file(
      "base.py",
      "a = dict(type='SGD', momentum=1)\nb = dict(c=dict(policy='step', step=1))\nsame = dict(type='X', typo=1)\n"
      "own = dict(type='X')\nedited = dict(type='X', old=1)");
  write_file("middle.yaml", "_base_: base.py\na: {lr: 1}");
  write_file("exp.py",
             "_base_ = 'middle.yaml'\na = dict(type='Adam')\nb = dict(c=dict(policy='fixed'))\n"
             "same = dict(type='X')\nown = dict(type='Y', typo=1)\n_base_.edited.type = 'Y'");
  write_file("exp.yaml",
             "_base_: middle.yaml\na: {type: Adam}\nb: {c: {policy: fixed}}\nsame: {type: X}\n"
             "own: {type: Y, typo: 1}\nedited: {type: Y}");
  for (const char* file : {"exp.py", "exp.yaml"}) {
    const Config config = load_recipe(file);
    EXPECT_THAT(first_leftover(config.section("a")),
                Mentions("a.momentum", "from base.py", "\"SGD\"", "_delete_=True to a "));
    EXPECT_THAT(first_leftover(config.section("b").section("c")),
                Mentions("policy is \"step\"", "_delete_=True to b.c "));
    EXPECT_THAT(first_leftover(config.section("edited")), Mentions("edited.old", "from base.py"));
    for (const char* key : {"same", "own"})
      EXPECT_THAT(first_leftover(config.section(key)), Not(HasSubstr("_delete_")));
  }
}

TEST_F(Inheritance, TheAdviceForAnOverriddenTypeWorks) {
  write_file("exp.json", R"({"a": {"type": "SGD", "momentum": 1}})");
  Config config = Config::load("exp.json");
  for (const char* assignment : {"a.type=Adam", "a.lr=2"}) config.override_with(assignment);
  EXPECT_THAT(first_leftover(config.section("a")), Mentions("from exp.json", "a._delete_=True to --cfg-options"));
  config.override_with("a._delete_=True");
  EXPECT_EQ(to_json(config.peek()), R"({"a": {"type": "Adam", "lr": 2}})");
}

TEST_F(Inheritance, AVariableThatComesTooLateIsAWarning) {
  write_file("base.py",
             "size = 32\nbatch = 4\nsame = 1\nsteps = [dict(scale=size)]\nunread = dict(steps=steps)\n"
             "data = dict(train=dict(steps=steps + [0]), val={'steps': steps}, batch=batch, same=same)");
  const auto warnings = [](const std::string& file, const std::string& text, const Strings& overrides = {}) {
    write_file(file, text);
    Config config = load_recipe(file);
    for (const std::string& assignment : overrides) config.override_with(assignment);
    config.section("data");
    return log_of([&] { warn_of_late_variables(config); });
  };
  EXPECT_THAT(warnings("exp.py", "_base_ = 'base.py'\nsize = 16\nsame = 1", {"batch=8"}),
              AllOf(Mentions("exp.py: size: has no effect", "on data.train.steps, data.val.steps, as base.py",
                             "--cfg-options: batch", "on data.batch,"),
                    Not(HasSubstr("unread")), Not(HasSubstr("same"))));
  EXPECT_THAT(warnings("exp.yaml", "_base_: base.py\nsteps: []\ndata: {val: {steps: []}}"),
              Mentions("exp.yaml: steps", "on data.train.steps, as"));
  EXPECT_EQ(warnings("exp.py",
                     "_base_ = 'base.py'\nsteps = []\ndata = dict(train=dict(steps=steps), val=dict(_delete_=True))"),
            "");
}

}  // namespace
}  // namespace hookline::test
