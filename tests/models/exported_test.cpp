// bench/exported.py compares training with Python's. This is the rest.

#include <hookline/core/json.h>
#include <hookline/formats/pth.h>
#include <hookline/tests/support/jobs.h>

namespace hookline::test {
namespace {

/// Most of what a model can do that a plain graph of products cannot.
constexpr const char* kAwkwardModule = R"(
from torch import nn
class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.norm, self.scale = nn.Linear(8, 8), nn.LayerNorm(8), nn.Parameter(torch.ones(1, 8))
    def forward(self, x):
        scale = self.scale.expand(x.shape[0], -1)
        change = self.norm(self.linear(x).float()) * scale
        kept = torch.rand(x.shape[0], 1) < 0.8 if self.training and DROPS else 1
        return x + change * kept
class Awkward(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.bn, self.unused = nn.Linear(6, 8), nn.BatchNorm1d(8), nn.Linear(2, 2)
        self.blocks = nn.ModuleList(Block() for _ in range(4))
        self.blocks[3].linear.weight = self.blocks[1].linear.weight
        self.teacher, self.last = nn.Linear(8, 3), nn.Linear(8, 3)
        self.first.bias.requires_grad_(False)
        self.register_buffer("mask", torch.tensor([False] * 7 + [True]), persistent=False)
    def train(self, mode=True):
        self.table = self.last.bias.detach() * 2
        return super().train(mode)
    def forward(self, features, labels):
        x = self.bn(self.first(features))
        for block in self.blocks:
            x = block(x)
        x = x + x.masked_fill(self.mask, -1e30).softmax(1)
        with torch.no_grad():
            target = self.teacher(x)
        with torch.autocast("cpu", enabled=False):
            x = x.float().view(x.shape[0] * 2, 4).flip(1)
            x = x.reshape(int(x.shape[0] / 2), 8)
        logits = self.last(nn.functional.dropout(x, 0.1 * DROPS, self.training)) + (0 if self.training else self.table)
        return {"loss_cls": nn.functional.cross_entropy(logits, labels), "loss_near": (logits - target).square().mean() / 10,
                "logits": logits, "spread": logits.detach().std()}
data = {"features": torch.from_numpy(np.load("data/x_ragged.npy")), "labels": torch.from_numpy(np.load("data/y_ragged.npy"))}
)";

class Exported : public Scratch {
 protected:
  static testing::AssertionResult with_exporter(const std::string& program, bool drops = true) {
    return python_succeeds(concat("import sys; sys.path.insert(0, '", (source_dir() / "python").string(),
                                  "')\nfrom hookline_export import *\nDROPS = ", drops, kAwkwardModule, program));
  }

  static void export_awkward(bool drops = true) {
    ASSERT_TRUE(with_exporter(R"(
export(Awkward(), data, "model.pt2")
torch.save({name: field[:72] for name, field in data.items()}, "even.pth")
np.savez_compressed("data.npz", features=data["features"].double(), labels=data["labels"].int()))",
                              drops));
  }

  static Config recipe(const Strings& overrides = {}) {
    const Dict dataset{{"type", "ArrayDataset"}, {"arrays", "data.npz"}};
    Config config = small_recipe({"optimizer.lr=0.02", "runner.max_epochs=2", "checkpoint_config.interval=1"});
    config.set("model", Dict{{"type", "ExportedModel"}, {"file", "model.pt2"}}, "exp.json");
    for (const char* split : {"data.train", "data.val"}) config.set(split, dataset, "exp.json");
    for (const std::string& assignment : overrides) config.override_with(assignment);
    return config;
  }
};

TEST_F(Exported, AModelResumesExactlyAtEveryLevelAndLoadsBackIntoPython) {
  export_awkward();
  Scalars scores;
  TensorMap start;
  const auto watch = [&](Runner& runner) {
    start = copy_weights(runner);
    EXPECT_EQ(runner.parameters().at("bn.weight").kind, ModuleKind::batch_norm);
    EXPECT_EQ(runner.parameters().at("blocks.2.norm.bias").kind, ModuleKind::other_norm);
    runner.on(Event::after_run, Priority::NORMAL, [&](Runner& ended) { scores = ended.metrics(); });
  };
  for (const char* level : {"O3", "O2", "O1", "O0"}) {
    Strings options{"optimizer_config.type=AMPFP16OptimizerHook",
                    concat("optimizer_config.opt_level=", level),
                    "optimizer_config.loss_scale=8",
                    "optimizer_config.ignore_key=blocks.0.scale",
                    "optimizer_config.ignore_key_epoch=9",
                    R"(custom_hooks=[{"type": "PreciseBNHook", "num_samples": 40}])",
                    "data.val_dataloader.samples_per_gpu=41"};
    const TensorMap whole = train(recipe(options), watch);
    for (const char* name : {"last.weight", "blocks.1.linear.weight", "bn.running_mean"})
      EXPECT_FALSE(whole.at(name).allclose(start.at(name), 0, 1e-3)) << level << name;
    for (const char* name : {"teacher.weight", "first.bias", "unused.weight", "blocks.0.scale"})
      EXPECT_TRUE(whole.at(name).equal(start.at(name))) << level << name;
    options.emplace_back("resume_from=run/epoch_1.pth");
    EXPECT_EQ(distance(train(recipe(options)), whole), 0) << level;
  }
  EXPECT_TRUE(with_exporter(concat(R"(
model = Awkward()
load_checkpoint(model, "run/epoch_2.pth")
model.load_state_dict(torch.load("run/epoch_2.pth")["state_dict"], strict=True)
top1 = 100 * (model.eval()(**data)["logits"].argmax(1) == data["labels"]).double().mean()
assert abs(top1 - )",
                                   scores.at("accuracy_top-1"), ") < 1e-3, top1")));
}

TEST_F(Exported, RanksGiveWhatOneProcessGives) {
  export_awkward(/*drops=*/false);
  write_file("exp.json",
             to_json(recipe({"data.train.arrays=even.pth", "sync_bn=true", "find_unused_parameters=true"}).peek()));
  const TensorMap alone = all_tensors(train_job(kLone, "alone"));
  EXPECT_LT(distance(all_tensors(train_job(kDdp, "ddp")), alone), 1e-5);
  EXPECT_LT(distance(all_tensors(train_job(kFsdp, "fsdp")), alone), 1e-5);
  EXPECT_THAT(read_file("fsdp" / fs::path(files_in("fsdp", ".log").at(0))), HasSubstr("over 4 blocks"));
}

TEST_F(Exported, AFileThatCannotRunSaysWhy) {
  export_awkward();
  ASSERT_TRUE(python_succeeds(R"(
import zipfile
def changed(name, old, new):
    with zipfile.ZipFile("model.pt2") as source, zipfile.ZipFile(name + ".pt2", "w") as target:
        for entry in source.namelist():
            target.writestr(entry, source.read(entry).replace(old.encode(), new.encode()))
changed("unknown", "aten.flip.default", "mine.flip.default")
changed("reading", "aten.flip.default", "aten.from_file.default")
changed("printing", "aten.flip.default", "aten._print.default")
changed("schema", '"major": 8', '"major": 9')
changed("newer", '"format": ', '"format": 9')
torch.export.save(torch.export.export(torch.nn.ReLU(), (torch.ones(1),)), "plain.pt2")
np.savez("narrow.npz", features=np.zeros((9, 5)), labels=np.zeros(9, int))
np.savez("unnamed.npz", inputs=np.zeros((9, 6)), labels=np.zeros(9, int))
)"));
  const auto failure = [](const std::string& option) { return failure_of([&] { train(recipe({option})); }); };
  EXPECT_THAT(failure("model.file=unknown.pt2"), Mentions("unknown.pt2", "unknown operator", "mine.flip"));
  EXPECT_THAT(failure("model.file=reading.pt2"), Mentions("from_file", "may not call"));
  EXPECT_THAT(failure("model.file=printing.pt2"), Mentions("_print", "may not call"));
  EXPECT_THAT(failure("model.file=schema.pt2"), Mentions("schema version is 9."));
  EXPECT_THAT(failure("model.file=newer.pt2"), Mentions("version 9", "upgrade"));
  EXPECT_THAT(failure("model.file=plain.pt2"), Mentions("plain.pt2", "hookline_export"));
  EXPECT_THAT(failure("model.file=data/init.pth"), Mentions("init.pth", "no .pt2"));
  EXPECT_THAT(failure("data.train.arrays=narrow.npz"), Mentions("\"features\"", "[any, 6]", "[8, 5]"));
  EXPECT_THAT(failure("data.train.arrays=unnamed.npz"), Mentions("\"features\"", "inputs, labels"));
  EXPECT_THAT(failure("model.predictions=scores"), Mentions("\"scores\"", "logits"));
}

TEST_F(Exported, TheExporterExplainsWhatItCannotDoAndLeavesTheModuleAlone) {
  EXPECT_TRUE(with_exporter(R"(
import random
class Through(torch.autograd.Function):
    forward = staticmethod(lambda context, x: x.sign())
    backward = staticmethod(lambda context, gradient: gradient)
for call, reason in [(lambda linear, x: linear(x) if x.sum() > 0 else x, "torch.where"),
                     (lambda linear, x: linear(x).view(2, 2, 3), "x.shape[0]"),
                     (lambda linear, x: linear(x) * random.random(), "random numbers"),
                     (lambda linear, x: Through.apply(linear(x)), "autograd.Function")]:
    try:
        export(nn.Linear(6, 6), data["features"], "model.pt2", call=call)
        raise AssertionError(reason)
    except ExportError as error:
        assert reason in str(error), error
model = Awkward().eval()
before = {name: tensor.clone() for name, tensor in model.state_dict().items()}
export(model, data, "model.pt2")
assert not model.bn.training
torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
)"));
}

TEST_F(Exported, SizesThatWereLeftFreeMayChange) {
  ASSERT_TRUE(with_exporter(R"(
def call(embedding, tokens):
    x = embedding(tokens) + embedding.weight[: tokens.shape[1]]
    return (x.view(-1, tokens.shape[1] * 4) / tokens.shape[1] ** 0.5).square().mean()
export(nn.Embedding(9, 4), {"tokens": torch.randint(9, [2, 5])}, "model.pt2", call=call, dynamic={"tokens": [1]})
np.save("tokens.npy", np.arange(63).reshape(9, 7) % 9)
)"));
  const Config config = recipe({"data.val=null", "data.train.arrays=null", "data.train.arrays.tokens=tokens.npy"});
  std::vector<double> losses;
  train(config, [&](Runner& runner) {
    const at::Tensor weight = runner.parameters().at("weight").value.detach();
    losses.push_back(
        (weight.index({at::arange(56).view({8, 7}) % 9}) + weight.slice(0, 0, 7)).square().mean().item<double>() / 7);
    runner.on(Event::after_train_iter, Priority::LOWEST, [&](Runner& now) { losses.push_back(now.loss()); });
  });
  EXPECT_NEAR(losses.at(1), losses.at(0), 1e-6);
}

}  // namespace
}  // namespace hookline::test
