#include <hookline/formats/download.h>

#include <hookline/formats/hubs.h>
#include <hookline/tests/support/http_server.h>
#include <hookline/tests/support/variables.h>

namespace hookline::test {
namespace {

/// The SHA-256 of "abc" starts with ba7816bf8f01.
class Downloads : public Scratch {
 protected:
  static std::string fetch(const std::string& url) { return read_file(local_file(url)); }

  Variables variables_{{"HOME", fs::absolute("home")},
                       {"no_proxy", "127.0.0.1"},
                       {"HOOKLINE_CACHE", ""},
                       {"XDG_CACHE_HOME", ""},
                       {"TORCH_HOME", ""},
                       {"HF_HOME", ""},
                       {"HF_TOKEN", ""},
                       {"HF_TOKEN_PATH", ""},
                       {"HUGGING_FACE_HUB_TOKEN", ""},
                       {"HF_ENDPOINT", ""}};
};

TEST_F(Downloads, WaitAsLongAsTheServerAsksWithinALimit) {
  const HttpServer server("server", R"([
    {"when": "seconds", "times": 1, "status": 429, "headers": {"Retry-After": "1"}, "body": "slow down"},
    {"when": "date", "times": 1, "status": 503, "retry_at": 2},
    {"when": "past", "times": 1, "status": 503, "retry_at": -3600},
    {"when": "nonsense", "times": 1, "status": 503, "headers": {"Retry-After": "soon"}},
    {"when": "tomorrow", "status": 429, "retry_at": 86400},
    {"body": "abc"}])");
  for (const char* name : {"/seconds", "/date", "/past", "/nonsense"}) EXPECT_EQ(fetch(server.url() + name), "abc");
  EXPECT_THAT(failure_of([&] { fetch(server.url() + "/tomorrow"); }), Mentions("429", "asks for a wait"));
  const List requests = server.requests();
  ASSERT_EQ(requests.size(), 9);
  for (const int first : {0, 2})
    EXPECT_GE(requests[first + 1].at("time").real() - requests[first].at("time").real(), 1);
}

TEST_F(Downloads, RetryOnlyWhatMayPass) {
  List rules;
  for (const int status : {408, 429, 500, 502, 503, 504, 304, 400, 401, 403, 404, 501})
    rules.emplace_back(Dict{{"when", concat('/', status)}, {"times", 1}, {"status", status}, {"body", ""}});
  rules.emplace_back(Dict{{"body", "abc"}});
  const HttpServer server("server", to_json(rules));
  for (const int status : {408, 429, 500, 502, 503, 504}) EXPECT_EQ(fetch(concat(server.url(), '/', status)), "abc");
  for (const int status : {304, 400, 401, 403, 404, 501})
    EXPECT_THAT(failure_of([&] { fetch(concat(server.url(), '/', status)); }), HasSubstr(concat("status ", status)));
}

TEST_F(Downloads, HaveTheHashInTheirName) {
  const HttpServer server("server", R"([{"times": 1, "body": "abd"}, {"body": "abc"}])");
  const std::string url = server.url() + "/net_20210831-ba7816bf.pth?version=1";
  EXPECT_THAT(failure_of([&] { fetch(url); }), Mentions("SHA-256", "ba7816bf", "by hand"));
  EXPECT_EQ(fetch(url), "abc") << "the wrong file was kept";
  EXPECT_EQ(hash_in_name("net-ba7816bf8f01.pth.tar"), "ba7816bf8f01");
  EXPECT_EQ(hash_in_name("net-1.5-12345678.pth"), "12345678");
  for (const char* name :
       {"model-00001-of-00002.safetensors", "run-20240131.pth", "run-202401312359.pth", "a-face.pth"})
    EXPECT_EQ(hash_in_name(name), "") << name;
}

TEST_F(Downloads, AreFoundWhereTorchHubKeepsThem) {
  const HttpServer server("server", R"([{"body": "abc"}])");
  const std::string url = server.url() + "/models/net.pth?version=1";
  for (const char* home : {"home/.cache/torch", "xdg/torch", "home/mine"})
    write_file(fs::path(home) / "hub/checkpoints/net.pth", home);
  EXPECT_THAT(log_of([&] { EXPECT_EQ(fetch(url), "home/.cache/torch"); }), HasSubstr("by its name alone"));
  variables_.set("XDG_CACHE_HOME", fs::absolute("xdg"));
  EXPECT_EQ(fetch(url), "xdg/torch");
  variables_.set("TORCH_HOME", "~/mine");
  EXPECT_EQ(fetch(url), "home/mine");
  write_file("home/mine/hub/checkpoints/whole-ba7816bf.pth", "abc");
  EXPECT_EQ(fetch(server.url() + "/whole-ba7816bf.pth"), "abc");
  EXPECT_TRUE(server.requests().empty());

  write_file("home/mine/hub/checkpoints/cut-ba7816bf.pth", "ab");
  EXPECT_EQ(fetch(server.url() + "/cut-ba7816bf.pth"), "abc");
  EXPECT_EQ(read_file("home/mine/hub/checkpoints/cut-ba7816bf.pth"), "ab");
}

TEST_F(Downloads, ShowTheTokenToHuggingFaceAlone) {
  const HttpServer other("other", R"([{"body": "abc"}])");
  const HttpServer hub("hub", concat(R"([{"when": "gated", "status": 401, "body": "hf_secret is wrong"},
    {"when": "renamed", "status": 307, "headers": {"Location": "/here"}},
    {"when": "stored", "status": 302, "headers": {"Location": ")",
                                     other.url(), R"(/file"}}, {"body": "abc"}])"));
  variables_.set("HF_TOKEN", "hf_secret\r\n");
  fetch(hub.url() + "/unnamed");
  EXPECT_EQ(hub.header("Authorization"), "");
  variables_.set("HF_ENDPOINT", hub.url() + '/');
  const std::string log = log_of([&] {
    for (const std::string& url : {hub.url() + "/renamed", hub.url() + "/stored", other.url() + "/direct"}) fetch(url);
  });
  EXPECT_THAT(log + failure_of([&] { fetch(hub.url() + "/gated"); }),
              AllOf(HasSubstr("HF_TOKEN"), Not(HasSubstr("hf_secret"))));
  const List requests = hub.requests();
  ASSERT_EQ(requests.size(), 5);
  for (size_t i = 1; i < requests.size(); ++i)
    EXPECT_EQ(requests[i].at("headers").get("Authorization"), Value("Bearer hf_secret"));
  ASSERT_EQ(other.requests().size(), 2);
  EXPECT_THAT(to_json(other.requests()), Not(HasSubstr("hf_secret")));

  variables_.set("HF_TOKEN", "");
  write_file("home/.cache/huggingface/token", "hf_stored\n");
  fetch(hub.url() + "/after_login");
  EXPECT_EQ(hub.header("Authorization"), "Bearer hf_stored");
  variables_.set("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1");
  fetch(hub.url() + "/switched_off");
  EXPECT_EQ(hub.header("Authorization"), "");
}

TEST_F(Downloads, KnowHuggingFaceByItsWholeOrigin) {
  for (const char* url : {"https://huggingface.co/a/b", "HTTPS://HuggingFace.co:443/a"})
    EXPECT_TRUE(is_on_hugging_face(url)) << url;
  for (const char* url : {"http://huggingface.co/a", "https://huggingface.co:8443/a", "https://huggingface.co.test/a",
                          "https://huggingface.co@example.test/a", "https://example.test/huggingface.co/a",
                          "https://example.test#@huggingface.co", "https://nothuggingface.co/a", "https://"})
    EXPECT_FALSE(is_on_hugging_face(url)) << url;
}

}  // namespace
}  // namespace hookline::test
