// Runs kernels that the test's own process cannot: another platform's, or under a sanitiser.
// It reads calls from standard input, and answers each with the arrays that the call may write.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <string>
#include <type_traits>
#include <vector>

#include "../../csrc/backward.h"
#include "../../csrc/layers.h"

#ifdef _WIN32
#include <fcntl.h>
#include <io.h>
#endif

using namespace flash_elmo;

namespace {

void read_into(void* to, std::size_t bytes) {
  if (bytes && std::fread(to, 1, bytes, stdin) != bytes) std::exit(0);
}

// Converts to whichever field it initialises, by reading one. Braces read from left to right.
class Call {
 public:
  operator Index() { return scalar<Index>(); }
  operator double() { return scalar<double>(); }
  operator float() { return static_cast<float>(scalar<double>()); }
  operator bool() { return scalar<Index>(); }
  operator Precision() { return precision_named(text()); }

  template <class T, int Dims>
  operator Array<T, Dims>() {
    Array<T, Dims> array{nullptr, {scalar<Index>()}};
    if (array.shape[0] < 0) return {};
    read_into(array.shape + 1, (Dims - 1) * sizeof(Index));
    std::size_t bytes = sizeof(T);
    for (Index size : array.shape) bytes *= size;
    arrays_.push_back({std::unique_ptr<char[]>(new char[bytes]), bytes, !std::is_const_v<T>});
    read_into(arrays_.back().data.get(), bytes);
    array.data = reinterpret_cast<T*>(arrays_.back().data.get());
    return array;
  }

  operator Strided<const float>() {
    const Array<const float, 2> array = *this;
    return {array.data, array.shape[0], array.shape[1], array.shape[1], 1};
  }

  template <class Read>
  auto list(Read read) {
    std::vector<decltype(read())> items;
    for (Index count = scalar<Index>(); count > 0; --count) items.push_back(read());
    return items;
  }

  std::string text() {
    std::string letters(scalar<Index>(), ' ');
    read_into(letters.data(), letters.size());
    return letters;
  }

  void answer() const {
    for (const Held& array : arrays_)
      if (array.written) std::fwrite(array.data.get(), 1, array.bytes, stdout);
    std::fputc('.', stdout);
    std::fflush(stdout);
  }

 private:
  template <class T>
  T scalar() {
    T value;
    read_into(&value, sizeof value);
    return value;
  }

  struct Held {
    std::unique_ptr<char[]> data;
    std::size_t bytes;
    bool written;
  };
  std::vector<Held> arrays_;
};

using In = Array<const float, 2>;
using Out = Array<float, 2>;
using Indices = Array<const Index, 1>;
using Weights = Affine<const float>;

// Answer with the layer's bytes too. Returns the name of the method to call.
std::string method_of(const PackedLayer& layer, Call& x) {
  const Array<char, 1> copy = x;
  require(copy.shape[0] == layer.buffer().bytes, "the buffer has another size here");
  std::memcpy(copy.data, layer.buffer().memory.get(), copy.shape[0]);
  return x.text();
}

template <class Input, class Last, class Layer>
void run(const Layer& layer, const Launcher& launcher, Call& x) {
  const Input input = x;
  const Out out = x;
  const Last last = x;
  layer.run(launcher, input, out, last);
}

void run_lstm(const Launcher& launcher, Call& x) {
  const auto cell = [&] { return LstmLayer::Cell<const float>{x, x, x, x, x, x}; };
  const auto one_way = [&] { return LstmLayer::Steps{x, x, x}; };
  const Precision precision = x, input_precision = x;
  const LstmLayer layer(launcher, precision, input_precision, x.list(cell));
  const std::string method = method_of(layer, x);
  if (method == "input") {
    const Index direction = x;
    run<In, Indices>(layer.inputs()[direction], launcher, x);
  } else if (method == "run") {
    const auto gates = x.list([&]() -> In { return x; });
    const auto steps = x.list(one_way);
    layer.run(launcher, gates, steps, {x, x, x, x, x, x});
  } else if (method == "from_inputs") {
    const Array<const float, 3> inputs = x;
    const auto steps = x.list(one_way);
    layer.run_from_inputs(launcher, inputs, steps, {x, x, x, x, x, x});
  } else {
    const In inputs = x;
    const Indices sizes = x;
    const Array<float, 3> h = x, c = x;
    layer.run_sequences(launcher, inputs, sizes, h, c, x);
  }
}

void run_named(const std::string& name, const Launcher& launcher, Call& x) {
  const auto weights = [&] { return Weights{x, x}; };
  if (name == "Conv") {
    const Strided<const float> embedding = x;
    const auto filters = x.list(weights);
    const Conv layer(launcher, embedding, filters, x);
    method_of(layer, x);
    run<Array<const std::int32_t, 2>, Out>(layer, launcher, x);
  } else if (name == "Highway") {
    const Precision precision = x;
    const Weights transform = weights(), carry = weights();
    const Highway layer(launcher, precision, transform, carry);
    method_of(layer, x);
    run<In, Out>(layer, launcher, x);
  } else if (name == "Linear") {
    const Precision precision = x;
    const Linear layer(launcher, precision, weights());
    if (method_of(layer, x) == "run") return run<In, Indices>(layer, launcher, x);
    const In inputs = x;
    const Indices targets = x;
    layer.log_softmax(launcher, inputs, targets, x);
  } else if (name == "LstmLayer") {
    run_lstm(launcher, x);
  } else if (name == "char_conv_backward") {
    char_conv_backward(launcher, {x, x, x, x, x.text() == "tanh", x, x, x, x, x, x});
  } else if (name == "highway_backward") {
    highway_backward(launcher, {x, x, x, x, x});
  } else {
    const Strided<const float> recurrent = x, projection = x;
    const float cell_clip = x, proj_clip = x;
    const Indices sizes = x;
    const In out = x;
    lstm_backward(launcher, recurrent, projection,
                  {x, sizes, out, x, {}, {}, 0, cell_clip, proj_clip, x, x, x, x, x});
  }
}

}  // namespace

int main(int argc, char**) {
#ifdef _WIN32
  for (std::FILE* stream : {stdin, stdout}) _setmode(_fileno(stream), _O_BINARY);
#endif
  if (argc > 1) {
    for (const std::string& name : targets()) std::puts(name.c_str());
    return 0;
  }
  for (;;) {
    Call x;
    const std::string name = x.text(), target = x.text();
    run_named(name, Launcher(target, static_cast<int>(static_cast<Index>(x))), x);
    x.answer();
  }
}
