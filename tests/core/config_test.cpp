#include <hookline/core/config.h>

#include <random>

#include <hookline/core/json.h>
#include <hookline/tests/support/scratch.h>

namespace hookline::test {
namespace {

using Configs = Scratch;

std::string loaded(const std::string& text) {
  write_file("exp.json", text);
  return to_json(Config::load("exp.json").peek());
}

std::string refusal(const std::string& text) {
  return failure_of<ConfigError>([&] { loaded(text); });
}

std::string as_utf16(const std::u16string& text, bool is_big_endian) {
  std::string bytes;
  for (const char16_t unit : text) {
    const std::array pair{static_cast<char>(unit & 0xFFU), static_cast<char>(unit >> 8U)};
    bytes += {pair.at(is_big_endian ? 1 : 0), pair.at(is_big_endian ? 0 : 1)};
  }
  return bytes;
}

TEST_F(Configs, AreReadAsPeopleSaveThem) {
  const std::string clean = R"({"z": "é // #,]", "a": [1, true, null]})";
  for (const std::string& text : std::vector<std::string>{
           clean, "\xEF\xBB\xBF" + clean,
           "// note\r\n{\"z\": \"é // #,]\", # why\r\n\"a\": [1, /* x */ True, None,\r\n],\r\n}\r\n",
           as_utf16(u"\uFEFF{\"z\": \"é // #,]\", \"a\": [1, true, null]}", false),
           as_utf16(u"\uFEFF{\"z\": \"é // #,]\", \"a\": [1, true, null]}", true),
           as_utf16(u"{\"z\": \"é // #,]\", \"a\": [1, true, null]}", false) + std::string(6, '\0'),
           as_utf16(u"{\"z\":\u00A0\"é // #,]\", \"a\": [1, true, null]}", false)}) {
    EXPECT_EQ(loaded(text), clean);
  }
  EXPECT_EQ((Config{{"n", 3.0}}.get<int>("n")), 3);
}

TEST_F(Configs, ThatAreBrokenSayWhere) {
  EXPECT_THAT(refusal("{\n\"a\": {\n\"b\": 1 \"c\": 2}}"), Mentions("exp.json: line 3, near a.b"));
  EXPECT_THAT(refusal(R"({"a": [{"b": 1, "b": 2}]})"), Mentions("exp.json: a.0.b", "twice"));
  EXPECT_THAT(refusal("{\"a\": \"open,\n\"b\": 1}"), Mentions("line 1", "close its quote", "open,"));
  EXPECT_THAT(refusal("{\"a\": \"x\ty\"}"), HasSubstr("a tab"));
  for (const char* word : {"nan", "-inf", "Infinit", "1."})
    EXPECT_THAT(refusal(concat("{\"a\": ", word, "}")), HasSubstr(concat("Found \"", word, "}")));
  EXPECT_THAT(refusal("[1]"), Mentions("exp.json", "expected a dict"));
  EXPECT_THAT(refusal(""), Mentions("exp.json", "not valid JSON"));
  EXPECT_THAT(refusal(R"({"a": [,]})"), HasSubstr("not valid JSON"));
  EXPECT_THAT(refusal(R"({"a": 1} /* )"), HasSubstr("never closed"));
  EXPECT_THAT(refusal(std::string("{\"a\": 1}\0{", 10)), HasSubstr("not valid JSON"));
  EXPECT_THAT(refusal(R"({"_base_": "gone.json"})"), Mentions("exp.json: _base_: gone.json", "No such file"));
}

TEST_F(Configs, InheritMergeDeleteAndRefer) {
  write_file("base/deep.json", R"({"optimizer": {"type": "SGD", "lr": 1, "momentum": 0.9}})");
  write_file("base/a.json", R"({"_base_": "deep.json", "optimizer": {"lr": 2}, "steps": [5, 6], "clip": null})");
  write_file("base/b.json", R"({"schedule": {"policy": "step", "step": 1}})");
  EXPECT_EQ(loaded(R"({"_base_": ["base/a.json", "base/b.json"], "optimizer": {"momentum": "{{_base_.steps.1}}"},
                       "schedule": {"_delete_": true, "policy": "fixed"}, "clip": {"max": {{ _base_.optimizer.lr }}},
                       "fresh": {"_delete_": true}})"),
            R"({"optimizer": {"type": "SGD", "lr": 2, "momentum": 6}, "steps": [5, 6], "clip": {"max": 2}, )"
            R"("schedule": {"policy": "fixed"}, "fresh": {}})");
  const Config optimizer = Config::load("exp.json").section("optimizer");
  EXPECT_EQ(optimizer.where("type"), "base/deep.json: optimizer.type");
  EXPECT_EQ(optimizer.where("lr"), "base/a.json: optimizer.lr");

  EXPECT_THAT(refusal(R"({"_base_": "base/a.json", "steps": {"a": 1}})"), Mentions("exp.json: steps", "_delete_"));
  EXPECT_THAT(refusal(R"({"_base_": ["base/a.json", "base/deep.json"]})"),
              Mentions("\"optimizer\" is set by two bases"));
  EXPECT_THAT(refusal(R"({"_base_": "base/a.json", "x": "{{_base_.stpes}}"})"), Mentions("exp.json: x", "\"steps\"?"));
  write_file("base/loop.json", R"({"_base_": "../exp.json"})");
  EXPECT_THAT(refusal(R"({"_base_": "base/loop.json"})"), Mentions("cycle", "exp.json -> base/loop.json"));
}

TEST_F(Configs, BeyondALimitAreRefused) {
  EXPECT_THAT(refusal("{\"a\": " + std::string(1'000'000, '[')), HasSubstr("limit of 64"));
  EXPECT_THAT(refusal(std::string(9 << 20, ' ')), HasSubstr("limit of 8 MiB"));
  EXPECT_THAT(failure_of<ConfigError>([] { Config::load("/dev/zero"); }), HasSubstr("limit of 8 MiB"));
  for (const char* folder : {"values", "files"})
    write_file(concat(folder, "/0.json"), folder[0] == 'v' ? R"({"a": 1})" : "{}");
  for (int i = 1; i <= 40; ++i) {
    write_file(concat("values/", i, ".json"),
               concat(R"({"_base_": ")", i - 1, R"(.json", "a": [{{_base_.a}}, {{_base_.a}}]})"));
    write_file(concat("files/", i, ".json"), concat(R"({"_base_": [")", i - 1, R"(.json", ")", i - 1, R"(.json"]})"));
  }
  EXPECT_THAT(refusal(R"({"_base_": "values/40.json"})"), HasSubstr("limit of 500000 values"));
  EXPECT_THAT(refusal(R"({"_base_": "files/40.json"})"), HasSubstr("limit of 256"));
}

TEST(Overrides, FollowUpstreamsSyntax) {
  for (const auto& [text, json] :
       std::vector<std::pair<std::string, std::string>>{{"1", "1"},
                                                        {"-1e-3", "-0.001"},
                                                        {"1_000", "1000"},
                                                        {"True", "true"},
                                                        {"false", "false"},
                                                        {"None", "null"},
                                                        {"a b=c", R"("a b=c")"},
                                                        {"'abc'", R"("abc")"},
                                                        {"", R"("")"},
                                                        {"1,a", R"([1, "a"])"},
                                                        {"[]", "[]"},
                                                        {"(1,)", "[1]"},
                                                        {"[(a, 1), ('b', 2)]", R"([["a", 1], ["b", 2]])"},
                                                        {"\"[1,2]\"", "[1, 2]"},
                                                        {"[1],[2]", "[[1], [2]]"},
                                                        {R"([{"a": [1, 2]}])", R"([{"a": [1, 2]}])"}}) {
    Config config;
    config.override_with("x.y=" + text);
    EXPECT_EQ(to_json(config.peek().at("x").at("y")), json) << text;
  }
}

TEST(Overrides, IndexListsAndRefuseWhatMakesNoSense) {
  Config config = Config::from(parse_json(R"({"list": [{"a": 1}, 2], "dict": {"a": 1}})"));
  for (const char* assignment : {"list.0.a=5", "list.1=6", "dict._delete_=True", "dict.b=7"})
    config.override_with(assignment);
  EXPECT_EQ(to_json(config.peek()), R"({"list": [{"a": 5}, 6], "dict": {"b": 7}})");
  for (const auto& [assignment, complaint] : {std::pair{"list.2=1", "list of 2"},
                                              {"dict.b.c=1", "not a dict"},
                                              {"dict", "no '='"},
                                              {"a=[1", "brackets"},
                                              {"a..b=1", "empty"}}) {
    EXPECT_THAT(failure_of<ConfigError>([&, text = assignment] { config.override_with(text); }),
                Mentions("--cfg-options", complaint));
  }
}

Value random_value(std::mt19937_64& random, int depth) {
  const auto text = [&] { return std::array{"", "a\"b", "//", "é\\", ",]", "True", "\n"}.at(random() % 7); };
  switch (random() % (depth < 4 ? 6 : 4)) {
    case 0:
      return static_cast<int64_t>(random());
    case 1:
      return std::array<Value, 4>{nullptr, true, INFINITY, -INFINITY}.at(random() % 4);
    case 2:
      return std::ldexp(static_cast<double>(random()), static_cast<int>(random() % 200) - 100);
    case 3:
      return text();
    case 4:
      return List{random_value(random, depth + 1), random_value(random, depth + 1)};
    default:
      return Dict{{text(), random_value(random, depth + 1)}, {text(), random_value(random, depth + 1)}};
  }
}

TEST(Json, RoundTripsAnyValue) {
  std::mt19937_64 random(0);
  for (int trial = 0; trial < 500; ++trial) {
    const Value value = random_value(random, 0);
    EXPECT_TRUE(parse_json(to_json(value, trial % 2 == 0)) == value) << to_json(value);
  }
}

}  // namespace
}  // namespace hookline::test
