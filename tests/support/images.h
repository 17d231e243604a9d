#pragma once

#include <hookline/tests/support/training.h>

namespace hookline::test {

/// Writes the files of fixtures/image_files.pth into a folder.
void write_image_files(const fs::path& folder = ".");

/// So many noisy .ppm images in a subfolder for each class. Class i is bright in channel i.
void write_class_folders(const fs::path& folder, const Strings& classes, int each, int side = 32);

/// Both versions of CIFAR, packed and unpacked, with two images in each file.
void write_cifar(const fs::path& folder, int classes);

/// One iteration of SGD on all of a dataset, in order, spelled as the dialect does.
Config one_batch_recipe(const std::string& dialect, const Value& model, const Value& dataset, int64_t batch_size);

/// The first batch that a dataset gives in such a recipe.
Batch first_batch(const std::string& dialect, const Value& dataset, int64_t batch_size, const Strings& overrides = {});

/// Uniform from -1 to 1, and the same in Python.
at::Tensor noise(at::IntArrayRef shape, uint64_t seed);

}  // namespace hookline::test
