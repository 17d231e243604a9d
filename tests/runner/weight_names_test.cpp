// Weights as other programs save them: under wrappers' names, and with position embeddings of another grid.

#include <hookline/core/json.h>
#include <hookline/formats/pth.h>
#include <hookline/formats/safetensors.h>
#include <hookline/tests/support/images.h>

namespace hookline::test {
namespace {

class SavedWeights : public Scratch {
 protected:
  SavedWeights() { write_pth("images.pth", Dict{{"inputs", noise({4, 3, 16, 16}, 1)}, {"labels", at::arange(4) % 2}}); }

  static Config recipe(const Strings& overrides) {
    Config config = small_recipe({"runner.max_epochs=1", "data.workers_per_gpu=0", "checkpoint_config.interval=1"});
    config.set("data.train", Dict{{"type", "ArrayDataset"}, {"arrays", "images.pth"}}, "exp.json");
    config.set("model", parse_json(R"({"type": "ImageClassifier",
      "backbone": {"type": "VisionTransformer", "img_size": 16, "patch_size": 8,
                   "arch": {"embed_dims": 8, "num_layers": 1, "num_heads": 2, "feedforward_channels": 8}},
      "head": {"type": "LinearClsHead", "in_channels": 8, "num_classes": 2}})"),
               "exp.json");
    for (const std::string& assignment : overrides) config.override_with(assignment);
    return config;
  }

  /// The weights that a run starts from.
  static TensorMap start_of(Strings overrides) {
    overrides.insert(overrides.end(), {"optimizer.lr=0", "seed=9", "work_dir=next"});
    return train(recipe(overrides));
  }

  /// With `outer` before every name, and `inner` after "backbone.".
  static std::string wrapped(const std::string& name, const std::string& outer, const std::string& inner) {
    return outer + (name.starts_with("backbone.") ? concat("backbone.", inner, name.substr(9)) : name);
  }

  static Dict wrapped(const Value& weights, const std::string& outer, const std::string& inner) {
    Dict renamed;
    for (const auto& [name, weight] : weights.dict()) renamed.set(wrapped(name, outer, inner), weight);
    return renamed;
  }
};

TEST_F(SavedWeights, WrappersAreDroppedWhereverTheyStand) {
  const TensorMap source = train(recipe({}));
  Dict own = read_pth("run/epoch_1.pth").dict();
  const Value weights = own.at("state_dict");
  for (const char* outer : {"", "_orig_mod.", "module._orig_mod.", "_orig_mod.module.", "module.module."}) {
    for (const char* inner : {"", "_orig_mod.", "module._orig_mod."}) {
      SCOPED_TRACE(concat(outer, "backbone.", inner));
      const Dict renamed = wrapped(weights, outer, inner);
      write_pth("bare.pth", renamed);
      write_safetensors("bare.safetensors", tensors_in(renamed));
      own.set("state_dict", renamed);
      write_pth("own.pth", own);
      for (const std::string file : {"bare.pth", "bare.safetensors", "own.pth"}) {
        EXPECT_EQ(distance(start_of({"load_from=" + file}), source), 0) << file;
        for (const std::string& prefix : {std::string("backbone"), concat(outer, "backbone.", inner)}) {
          const TensorMap start =
              start_of({"model.backbone.init_cfg.type=Pretrained", "model.backbone.init_cfg.checkpoint=" + file,
                        "model.backbone.init_cfg.prefix=" + prefix});
          for (const auto& [name, weight] : start)
            EXPECT_TRUE(name.starts_with("head") || weight.equal(source.at(name))) << file << prefix << name;
        }
      }
    }
  }
}

TEST_F(SavedWeights, AChildMayBeCalledLikeAWrapper) {
  const Strings model{"model.head.fc_name=module"};
  const TensorMap source = train(recipe(model));
  write_pth("bare.pth", wrapped(read_pth("run/epoch_1.pth").at("state_dict"), "module._orig_mod.", ""));
  EXPECT_EQ(distance(start_of({model[0], "load_from=bare.pth"}), source), 0);
}

TEST_F(SavedWeights, ACompiledRunResumesWithItsOptimizerAndItsAverage) {
  for (const std::string place : {"ema_keys", "ema_state_dict"}) {
    const std::string hook = R"(custom_hooks=[{"type": "EMAHook", "momentum": 0.5, "live_weights": ")" + place + "\"}]";
    train(recipe({hook, "runner.max_epochs=2", "work_dir=" + place}));
    Dict saved = read_pth(place + "/epoch_2.pth").dict();
    saved.erase("hookline");
    write_pth("plain.pth", saved);

    Dict weights;
    for (const auto& [name, weight] : saved.at("state_dict").dict())
      weights.set(
          name.starts_with("ema_") ? "ema__orig_mod_" + name.substr(4) : wrapped(name, "_orig_mod.", "_orig_mod."),
          weight);
    saved.set("state_dict", weights);
    if (saved.contains("ema_state_dict")) {
      Dict second;
      for (const auto& [name, value] : saved.at("ema_state_dict").dict())
        second.set(name == "steps" ? name : wrapped(name.substr(7), "module._orig_mod.", "_orig_mod."), value);
      saved.set("ema_state_dict", second);
    }
    Dict group = saved.at("optimizer").at("param_groups").list().at(0).dict();
    List names;
    for (const Value& name : group.at("param_names").list())
      names.emplace_back(wrapped(name.text(), "_orig_mod.module.", "_orig_mod."));
    group.set("param_names", names);
    saved.set("optimizer", Dict{{"state", saved.at("optimizer").at("state")}, {"param_groups", List{Value(group)}}});
    write_pth("compiled.pth", saved);

    const auto resumed = [&](const std::string& file) {
      return train(recipe({hook, "runner.max_epochs=3", "resume_from=" + file}));
    };
    EXPECT_EQ(distance(resumed("compiled.pth"), resumed("plain.pth")), 0) << place;
  }
}

TEST_F(SavedWeights, PositionsAreResizedFromTheirTrueGrid) {
  for (const int64_t rows : {8, 4}) {
    // Each patch's embedding is its row, so after a right resize it is still equal along each row.
    train(recipe({concat("model.backbone.img_size=[", 8 * rows, ",16]"), concat("work_dir=run", rows)}));
    Dict saved = read_pth(concat("run", rows, "/epoch_1.pth")).dict();
    saved.at("state_dict")
        .at("backbone.pos_embed")
        .tensor()[0]
        .slice(0, 1)
        .copy_(at::arange(rows).repeat_interleave(2).unsqueeze(1));
    write_pth("own.pth", saved);
    saved.erase("hookline");
    saved.set("meta", Dict{{"cfg", concat("model = dict(backbone=dict(img_size=(\n  ", 8 * rows, ",\n  16,\n)))")}});
    write_pth("mmengine.pth", saved);
    saved.set("meta",
              Dict{{"config", concat("model = dict(backbone=dict(img_size=(", 8 * rows, ", 16), patch_size=8))")}});
    write_pth("mmcv.pth", saved);
    for (const std::string file : {"own.pth", "mmengine.pth", "mmcv.pth"}) {
      const std::string pretrained =
          R"(model.backbone.init_cfg={"type": "Pretrained", "prefix": "backbone", "checkpoint": ")" + file + "\"}";
      // The second size has as many patches as the file.
      for (const auto& [start, height] : {std::pair{"load_from=" + file, 16 * rows}, {pretrained, 4 * rows}}) {
        const at::Tensor grid = start_of({start, concat("model.backbone.img_size=[", height, ",32]")})
                                    .at("backbone.pos_embed")[0]
                                    .slice(0, 1)
                                    .select(1, 0)
                                    .reshape({-1, 4});
        EXPECT_TRUE(grid.allclose(grid.slice(1, 0, 1).expand_as(grid), 0, 1e-5)) << start << grid;
        EXPECT_GT((grid[-1][0] - grid[0][0]).item<double>(), 1) << start << grid;
      }
    }
  }
}

TEST_F(SavedWeights, TheLogSaysWhereASquareIsAssumed) {
  train(recipe({}));
  write_pth("bare.pth", read_pth("run/epoch_1.pth").at("state_dict"));
  const auto log = [](const std::string& file) {
    return log_of([&] { start_of({"load_from=" + file, "model.backbone.img_size=24"}); });
  };
  EXPECT_THAT(log("bare.pth"), Mentions("from 2 x 2 to 3 x 3", "a square was assumed"));
  EXPECT_THAT(log("run/epoch_1.pth"), AllOf(HasSubstr("from 2 x 2 to 3 x 3"), Not(HasSubstr("assumed"))));
}

}  // namespace
}  // namespace hookline::test
