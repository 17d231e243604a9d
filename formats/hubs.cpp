#include <hookline/formats/hubs.h>

#include <climits>
#include <fstream>
#include <regex>

#include <hookline/core/environment.h>
#include <hookline/core/text.h>
#include <hookline/formats/http.h>

namespace hookline {
namespace {

namespace fs = std::filesystem;

fs::path user_cache() { return path_variable("XDG_CACHE_HOME", "~/.cache"); }

}  // namespace

fs::path torch_hub_file(const std::string& name) {
  return path_variable("TORCH_HOME", user_cache() / "torch") / "hub/checkpoints" / name;
}

std::string hash_in_name(const std::string& name) {
  static const std::regex hash(R"(-(?!20\d\d[01]\d[0-3]\d+\.)([a-f0-9]{8,64})\.)");
  std::smatch match;
  return name.size() <= NAME_MAX && std::regex_search(name, match, hash) ? match.str(1) : "";
}

bool is_on_hugging_face(const std::string& url) {
  const std::string origin = origin_of(url);
  return !origin.empty() &&
         (origin == "https://huggingface.co:443" || origin == origin_of(first_variable({"HF_ENDPOINT"})));
}

std::string hugging_face_token() {
  const std::string is_off = to_lower(first_variable({"HF_HUB_DISABLE_IMPLICIT_TOKEN"}));
  if (is_off == "1" || is_off == "on" || is_off == "yes" || is_off == "true") return "";
  std::string token = first_variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"});
  if (token.empty())
    std::ifstream(path_variable("HF_TOKEN_PATH", path_variable("HF_HOME", user_cache() / "huggingface") / "token")) >>
        token;
  return token;
}

}  // namespace hookline
