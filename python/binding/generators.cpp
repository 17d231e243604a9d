// The generators of `random` and NumPy are seeded for every sample and saved in every iteration. Through their own
// functions that would take longer than a small model's step, so their memory is read and written in place.

#include <hookline/python/binding/generators.h>

#include <array>
#include <cstring>

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/empty.h>

#include <hookline/core/random.h>
#include <hookline/python/binding/values.h>

namespace hookline::python {
namespace {

/// A Mersenne Twister in someone else's memory.
class Twister {
 public:
  static constexpr int kWords = 624;

  Twister(void* words, void* position)
      : words_(static_cast<uint32_t*>(words)), position_(static_cast<int*>(position)) {}

  int position() const { return *position_; }
  uint32_t word(int index) const { return words_[index]; }

  void fill(Random random) const {
    for (int index = 0; index < kWords; index += 2) {
      const uint64_t bits = random();
      std::memcpy(words_ + index, &bits, sizeof bits);
    }
    *position_ = 0;
  }

  /// The words, and then the position.
  at::Tensor get() const {
    at::Tensor state = at::empty({kWords + 1}, at::kInt);
    std::memcpy(state.data_ptr(), words_, kWords * sizeof(uint32_t));
    state.data_ptr<int>()[kWords] = *position_;
    return state;
  }

  void set(const at::Tensor& given) const {
    const at::Tensor state = given.cpu().contiguous();
    const int position = state.numel() == kWords + 1 ? state.const_data_ptr<int>()[kWords] : -1;
    if (position < 0 || position > kWords) throw Error("damaged: the state of Python's generators is none");
    std::memcpy(words_, state.const_data_ptr(), kWords * sizeof(uint32_t));
    *position_ = position;
  }

 private:
  uint32_t* words_;
  int* position_;
};

/// Both make normal numbers in pairs, and keep the second for the next call. Use it with the GIL.
class GlobalGenerators {
 public:
  static const GlobalGenerators& get() {
    static const GlobalGenerators* generators = nullptr;  // It outlives the interpreter.
    if (generators == nullptr || !generators->current_bits_().is(generators->bits_)) generators = new GlobalGenerators;
    return *generators;
  }

  void seed(Random random) const {
    take_numpy_normal();
    of_python_.fill(Random(random(), 0, 0));
    of_numpy_.fill(Random(random(), 0, 0));
    python_.attr(normal_key_) = py::none();
  }

  Dict get_state() const {
    const at::Tensor numpy = of_numpy_.get();
    const Value normal = take_numpy_normal();
    set_numpy(numpy, normal);
    return {{"random", of_python_.get()},
            {"random_gauss", to_value(python_.attr(normal_key_))},
            {"numpy", numpy},
            {"numpy_gauss", normal}};
  }

  void set_state(const Value& state) const {
    of_python_.set(state.at("random").tensor());
    python_.attr(normal_key_) = state.at("random_gauss");
    take_numpy_normal();
    set_numpy(state.at("numpy").tensor(), state.at("numpy_gauss"));
  }

 private:
  /// As in CPython's _randommodule.c.
  struct RandomObject {
    PyObject head;
    int position;
    std::array<uint32_t, Twister::kWords> words;
  };

  static Twister find_in_python(const py::object& generator) {
    auto* object = reinterpret_cast<RandomObject*>(generator.ptr());
    const Twister twister(object->words.data(), &object->position);
    const py::tuple state = generator.attr("getstate")()[py::int_(1)];
    if (state[0].cast<uint32_t>() != twister.word(0) || state[Twister::kWords].cast<int>() != twister.position())
      throw Error("this Python's random module is not laid out as CPython's; use CPython");
    return twister;
  }

  static Twister find_in_numpy(const py::object& bits) {
    if (!py::isinstance(bits, py::module_::import("numpy.random").attr("MT19937")))
      throw Error("NumPy's global generator has been replaced; remove the call of numpy.random.set_bit_generator");
    auto* words = static_cast<uint32_t*>(PyLong_AsVoidPtr(bits.attr("ctypes").attr("state_address").ptr()));
    return {words, words + Twister::kWords};
  }

  /// Leaves none behind, and the words perhaps advanced. If there is one, asking for a number does not move them.
  Value take_numpy_normal() const {
    const int position = of_numpy_.position();
    const auto number = normal_().cast<double>();
    if (of_numpy_.position() == position) return number;
    normal_();
    return nullptr;
  }

  void set_numpy(const at::Tensor& words, const Value& normal) const {
    of_numpy_.set(words);
    if (normal.is_null()) return;
    const py::tuple state = numpy_.attr("get_state")();
    numpy_.attr("set_state")(py::make_tuple(state[0], state[1], state[2], 1, normal));
  }

  py::object python_ = py::module_::import("random").attr("random").attr("__self__");
  py::str normal_key_{"gauss_next"};
  py::object numpy_ = py::module_::import("numpy.random");
  py::object current_bits_ = numpy_.attr("get_bit_generator");
  py::object bits_ = current_bits_();
  py::object normal_ = numpy_.attr("standard_normal");
  Twister of_python_ = find_in_python(python_);
  Twister of_numpy_ = find_in_numpy(bits_);
};

class HostedGenerators final : public Generators {
 public:
  // As a script would seed them.
  void seed(uint64_t seed) override {
    with_python([&] {
      py::module_::import("random").attr("seed")(seed);
      py::module_::import("numpy.random").attr("seed")(static_cast<uint32_t>(seed));
    });
  }
  Value get_state() const override {
    return with_python([] { return GlobalGenerators::get().get_state(); });
  }
  void set_state(const Value& state) override {
    with_python([&] { GlobalGenerators::get().set_state(state); });
  }
};

at::Generator torch_generator() { return at::detail::getDefaultCPUGenerator(); }

}  // namespace

std::shared_ptr<Generators> make_generators() { return std::make_shared<HostedGenerators>(); }

void bind_generators(py::module_& module) {
  module.def(
      "seed_sample",
      [](uint64_t seed, uint64_t epoch, uint64_t position) {
        Random random(seed, epoch, position);
        torch_generator().set_current_seed(random() >> 1U);
        GlobalGenerators::get().seed(random);
      },
      py::arg("seed"), py::arg("epoch"), py::arg("position"),
      "Seeds random, NumPy and torch as a loader does before the sample at this position of an epoch's order.");
  module.def("get_random_state", [] {
    Dict state = GlobalGenerators::get().get_state();
    state.set("torch", torch_generator().get_state());
    return state;
  });
  module.def("set_random_state", [](const Value& state) {
    GlobalGenerators::get().set_state(state);
    torch_generator().set_state(state.at("torch").tensor());
  });
}

}  // namespace hookline::python
