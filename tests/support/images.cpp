#include <hookline/tests/support/images.h>

#include <hookline/formats/pth.h>
#include <hookline/tests/support/process.h>

namespace hookline::test {
namespace {

std::string bytes_in(const at::Tensor& tensor) {
  return {static_cast<const char*>(tensor.data_ptr()), tensor.nbytes()};
}

}  // namespace

void write_image_files(const fs::path& folder) {
  fs::create_directories(folder);
  for (const auto& [name, bytes] : tensors_in(read_pth(source_dir() / "tests/fixtures/image_files.pth")))
    write_file(folder / name, bytes_in(bytes));
}

void write_class_folders(const fs::path& folder, const Strings& classes, int each, int side) {
  for (int label = 0; label < std::ssize(classes); ++label) {
    fs::create_directories(folder / classes[label]);
    for (int i = 0; i < each; ++i) {
      const at::Tensor pixels = 70 + 60 * noise({side, side, 3}, label * each + i);
      pixels.select(2, label % 3).add_(110);
      write_file(folder / classes[label] / concat(i, ".ppm"),
                 concat("P6 ", side, ' ', side, " 255\n", bytes_in(pixels.to(at::kByte))));
    }
  }
}

void write_cifar(const fs::path& folder, int classes) {
  fs::create_directories(folder);
  ASSERT_TRUE(python_succeeds(concat("import os; os.chdir('", folder.string(), "'); classes = ", classes, R"(
import pickle, struct, tarfile
class Python2(pickle._Pickler):
    """The published files have Python 2's one kind of string."""
    dispatch = dict(pickle._Pickler.dispatch)
    def save_string(self, text):
        data = text.encode() if isinstance(text, str) else text
        self.write(pickle.BINSTRING + struct.pack("<i", len(data)) + data)
    dispatch[str] = dispatch[bytes] = save_string
def dump(value, name):
    with open(name, "wb") as file:
        Python2(file, 2).dump(value)
pixels = (np.arange(2 * 3072) % 251).astype("uint8").reshape(2, 3072)
fine = "" if classes == 10 else "fine_"
python, binary = ("cifar-10-batches-py", "cifar-10-batches-bin") if classes == 10 else ("cifar-100-python", "cifar-100-binary")
os.mkdir(python), os.mkdir(binary)
for name in ["train", "test"] if fine else ["test_batch"] + [f"data_batch_{i + 1}" for i in range(5)]:
    labels = [7, 8] if "test" in name else [0, 1]
    dump({"data": pixels, "coarse_labels": [3, 3], fine + "labels": labels}, f"{python}/{name}")
    np.column_stack([[3, 3]] * bool(fine) + [labels, pixels]).astype("uint8").tofile(f"{binary}/{name}.bin")
dump({fine + "label_names": ["ant", "bee"]}, python + ("/meta" if fine else "/batches.meta"))
print("ant\nbee\n", file=open(binary + ("/fine_label_names.txt" if fine else "/batches.meta.txt"), "w"), flush=True)
for version, folder in ("python", python), ("binary", binary):
    with tarfile.open(f"cifar-{classes}-{version}.tar.gz", "w:gz") as archive:
        archive.add(folder)
)")));
}

Config one_batch_recipe(const std::string& dialect, const Value& model, const Value& dataset, int64_t batch_size) {
  const Dict optimizer{{"type", "SGD"}, {"lr", 0.1}};
  Dict recipe{{"model", model}, {"seed", 1}, {"device", "cpu"}, {"work_dir", "run"}};
  if (dialect == "mmengine") {
    recipe.set("train_dataloader",
               Dict{{"batch_size", batch_size}, {"sampler", Dict{{"shuffle", false}}}, {"dataset", dataset}});
    recipe.set("optim_wrapper", Dict{{"optimizer", optimizer}});
    recipe.set("train_cfg", Dict{{"max_iters", 1}});
    recipe.set("default_hooks", Dict{{"checkpoint", nullptr}});
  } else {
    const char* key = dialect == "easycv" ? "imgs_per_gpu" : "samples_per_gpu";
    recipe.set("data", Dict{{key, batch_size}, {"shuffle", false}, {"train", dataset}});
    recipe.set("optimizer", optimizer);
    recipe.set("runner", Dict{{"type", "IterBasedRunner"}, {"max_iters", 1}});
    recipe.set("checkpoint_config", nullptr);
  }
  return Config::from(recipe, "exp.json");
}

Batch first_batch(const std::string& dialect, const Value& dataset, int64_t batch_size, const Strings& overrides) {
  Config recipe = one_batch_recipe(dialect, Dict{{"type", "MLP"}, {"dims", List{1, 1}}}, dataset, batch_size);
  for (const std::string& assignment : overrides) recipe.override_with(assignment);
  Batch first;
  train(recipe, [&](Runner& runner) {
    runner.on(Event::before_train_iter, Priority::NORMAL, [&](Runner& now) {
      first = std::exchange(now.batch(), {{"inputs", at::zeros({1, 1})}, {"labels", at::zeros({1})}});
    });
  });
  return first;
}

at::Tensor noise(at::IntArrayRef shape, uint64_t seed) {
  return at::rand(shape, at::detail::createCPUGenerator(seed)) * 2 - 1;
}

}  // namespace hookline::test
