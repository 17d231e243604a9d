#include <hookline/core/json.h>
#include <hookline/formats/pth.h>
#include <hookline/tests/support/images.h>
#include <hookline/tests/support/process.h>
#include <hookline/tests/support/variables.h>

namespace hookline::test {
namespace {

/// Serves the working folder and logs each request. It cuts the first answer for a path with "flaky" in it short.
constexpr const char* kFileServer = R"(
import http.server, os
seen = set()
class Handler(http.server.SimpleHTTPRequestHandler):
    def copyfile(self, source, target):
        is_cut = "flaky" in self.path and self.path not in seen
        seen.add(self.path)
        target.write(source.read(100 if is_cut else -1))
    def log_request(self, *_):
        print(self.path, file=open("requests.txt", "a"), flush=True)
server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, end="", file=open("port.txt", "w"), flush=True)
print("ready", flush=True)
server.serve_forever()
)";

class Pretrained : public Scratch {
 protected:
  Pretrained() {
    setenv("HOOKLINE_CACHE", fs::absolute("cache").c_str(), 1);
    write_class_folders("images", {"a", "b"}, 2, 16);
    source_ = train(recipe({}, {"seed=5"}));
    Dict weights;
    for (const auto& [name, tensor] : source_) weights.set(name, tensor);
    for (const char* name : {"weights.pth", "flaky.pth"}) write_pth(name, Dict{{"state_dict", weights}});
  }

  /// It learns nothing.
  static Config recipe(const std::string& checkpoint, const Strings& overrides = {}) {
    Config config = one_batch_recipe(
        "mmengine", parse_json(R"({"type": "ImageClassifier",
      "backbone": {"type": "VisionTransformer", "img_size": 16, "patch_size": 8,
                   "arch": {"embed_dims": 8, "num_layers": 1, "num_heads": 2, "feedforward_channels": 8}},
      "head": {"type": "LinearClsHead", "in_channels": 8, "num_classes": 2}})"),
        parse_json(R"({"type": "CustomDataset", "data_prefix": "images", "pipeline": [{"type": "PackInputs"}]})"), 2);
    if (!checkpoint.empty())
      config.set("model.backbone.init_cfg",
                 Dict{{"type", "Pretrained"}, {"checkpoint", checkpoint}, {"prefix", "backbone"}}, "exp.json");
    config.override_with("optim_wrapper.optimizer.lr=0");
    for (const std::string& assignment : overrides) config.override_with(assignment);
    return config;
  }

  std::string serve() {
    server_.emplace(Strings{python(), "-c", kFileServer});
    server_->await_output("ready");
    return concat("http://127.0.0.1:", read_file("port.txt"), '/');
  }

  void expect_only_the_backbone_loaded(const TensorMap& weights) const {
    EXPECT_FALSE(weights.at("head.fc.weight").equal(source_.at("head.fc.weight")));
    for (const auto& [name, tensor] : weights)
      EXPECT_TRUE(name.starts_with("head") || tensor.equal(source_.at(name))) << name;
  }

  TensorMap source_;

 private:
  std::optional<Process> server_;
};

TEST_F(Pretrained, APrefixPicksAPartAndPositionsAreResized) {
  expect_only_the_backbone_loaded(train(recipe("weights.pth")));
  const at::Tensor larger = train(recipe("weights.pth", {"model.backbone.img_size=[24,40]"})).at("backbone.pos_embed");
  write_pth("positions.pth", List{source_.at("backbone.pos_embed"), larger});
  EXPECT_TRUE(python_succeeds(R"(
old, new = torch.load("positions.pth")
grid = torch.nn.functional.interpolate(old[:, 1:].mT.reshape(1, 8, 2, 2), (3, 5), mode="bicubic")
torch.testing.assert_close(new, torch.cat([old[:, :1], grid.flatten(2).mT], 1))
)"));
}

TEST_F(Pretrained, NothingStartsAtRandomInSilence) {
  const std::string place = "model.backbone.init_cfg.checkpoint";
  const std::string server = serve();
  EXPECT_THAT(failure_of([] { train(recipe("absent.pth")); }), Mentions(place, "absent.pth"));
  EXPECT_THAT(failure_of([] { train(recipe("weights.pth", {"model.backbone.init_cfg.prefix=null"})); }),
              Mentions(place, "prefix"));
  EXPECT_THAT(failure_of([] { train(recipe("s3://weights.pth")); }), Mentions(place, "http(s)"));
  EXPECT_THAT(failure_of([] { train(recipe("torchvision://resnet5")); }), Mentions(place, "did you mean"));
  EXPECT_THAT(failure_of([&] { train(recipe(server + "absent.pth?token=secret")); }),
              AllOf(Mentions(place, "404"), Not(HasSubstr("secret"))));
  EXPECT_THAT(failure_of([&] { train(recipe(server)); }), Mentions(place, "web page"));
}

TEST_F(Pretrained, ANameOfUpstreamsStandsForItsFile) {
  // Our server refuses to be a proxy, so nothing leaves this machine.
  const Variables variables{{"https_proxy", serve()}, {"no_proxy", ""}, {"NO_PROXY", ""}, {"TORCH_HOME", "torch"}};
  EXPECT_THAT(failure_of([] { train(recipe("open-mmlab://resnet50_v1c")); }),
              HasSubstr("https://download.openmmlab.com/pretrain/third_party/resnet50_v1c-2cccc1ad.pth"));
}

TEST_F(Pretrained, ADownloadIsRetriedAndMadeOnceForAllRanksAndRuns) {
  const Config config =
      recipe(serve() + "flaky.pth", {R"(default_hooks.checkpoint={"by_epoch": false, "interval": 1})"});
  write_file("exp.json", to_json(config.peek()));
  const Finished job = run_hookline({"train", "exp.json", "--nproc", "2"});
  ASSERT_EQ(job.status, 0) << job.err;
  expect_only_the_backbone_loaded(tensors_in(read_pth("run/latest.pth").at("state_dict")));
  expect_only_the_backbone_loaded(train(config));
  EXPECT_EQ(read_file("requests.txt"), "/flaky.pth\n/flaky.pth\n");
}

TEST_F(Pretrained, AreNotNeededWhereACheckpointReplacesThem) {
  train(recipe("weights.pth", {R"(default_hooks.checkpoint={"by_epoch": false, "interval": 1})"}));
  for (const char* start : {"load_from=run/iter_1.pth", "resume_from=run/iter_1.pth"})
    expect_only_the_backbone_loaded(train(recipe("absent.pth", {start, "train_cfg.max_iters=2"})));
}

TEST_F(Pretrained, CifarIsDownloadedOnRequest) {
  write_cifar("published", 10);
  const Dict dataset{
      {"type", "CIFAR10"}, {"data_root", "absent"}, {"url", serve() + "published/cifar-10-python.tar.gz"}};
  EXPECT_THAT(failure_of([&] { first_batch("mmcv", dataset, 2); }), Mentions("absent", "download"));
  EXPECT_THAT(first_batch("mmcv", dataset, 2, {"data.train.download=true"}).at("inputs").sizes(),
              ElementsAre(2, 32, 32, 3));
}

}  // namespace
}  // namespace hookline::test
