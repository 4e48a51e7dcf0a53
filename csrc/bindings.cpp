// The Python module, which _native.pyi describes. It takes NumPy arrays, and knows nothing of
// torch.
#include "affinity.h"
#include "backward.h"
#include "casters.h"
#include "copies.h"
#include "layers.h"

namespace py = pybind11;
using namespace py::literals;
using namespace flash_elmo;

namespace {

using In = Array<const float, 2>;
using Out = Array<float, 2>;
using In3 = Array<const float, 3>;
using Out3 = Array<float, 3>;
using Ids = Array<const std::int32_t, 2>;
using Indices = Array<const Index, 1>;
using Weight = Strided<const float>;
using Floats = py::array_t<float, 0>;
using WithoutGil = py::call_guard<py::gil_scoped_release>;
template <class T>
using Maybe = std::optional<T>;

template <class T>
T or_absent(const Maybe<T>& array) {
  return array.value_or(T{});
}

bool is_tanh(const std::string& activation) {
  require(activation == "tanh" || activation == "relu", "the activation must be tanh or relu");
  return activation == "tanh";
}

const char* activation_of(const Conv& conv) { return conv.sizes().use_tanh ? "tanh" : "relu"; }

void bind_conv(py::module_& module) {
  const auto pack = [](const Launcher& launcher, Weight embedding,
                       std::vector<std::pair<py::array, Weight>> filters,
                       const std::string& activation) {
    Parts<const float> parts;
    for (auto& [weight, bias] : filters) {
      require(weight.ndim() == 3 && weight.shape(1) == embedding.columns &&
                  py::isinstance<Floats>(weight),
              "char_conv: a filter must be float32, and (span, size, count)");
      weight = weight.reshape({weight.shape(0) * weight.shape(1), weight.shape(2)});
      parts.push_back({weight.cast<Weight>(), bias});
    }
    return Conv(launcher, embedding, parts, is_tanh(activation));
  };
  const auto adopt = [](Buffer buffer, Index alphabet, Index size, std::vector<Index> spans,
                        std::vector<Index> counts, const std::string& activation) {
    return Conv({alphabet, size, spans, counts, is_tanh(activation)}, buffer);
  };
  const auto describe = [](const Conv& self) {
    const Conv::Sizes& s = self.sizes();
    return py::dict("alphabet"_a = s.alphabet, "size"_a = s.size, "spans"_a = s.spans,
                    "counts"_a = s.counts, "activation"_a = activation_of(self));
  };
  const auto run = [](const Conv& self, const Launcher& launcher, Ids ids, Out out,
                      Maybe<Out> saved) { self.run(launcher, ids, out, or_absent(saved)); };
  py::class_<Conv, PackedLayer>(module, "Conv")
      .def(py::init(pack), "launcher"_a, "embedding"_a, "filters"_a, "activation"_a)
      .def_static("adopt", adopt, "buffer"_a, "alphabet"_a, "size"_a, "spans"_a, "counts"_a,
                  "activation"_a)
      .def("describe", describe)
      .def_property_readonly("channels", &Conv::channels)
      .def("run", run, "launcher"_a, "ids"_a, "out"_a, "saved"_a = py::none(), WithoutGil());
}

void bind_highway(py::module_& module) {
  const auto pack = [](const Launcher& launcher, Precision precision, Weight transform,
                       Weight transform_bias, Weight carry, Weight carry_bias) {
    const py::gil_scoped_release released;
    return Highway(launcher, precision, {transform, transform_bias}, {carry, carry_bias});
  };
  const auto adopt = [](Buffer buffer, Precision precision, Index channels) {
    return Highway({precision, channels}, buffer);
  };
  const auto describe = [](const Highway& self) {
    const Highway::Sizes& s = self.sizes();
    return py::dict("precision"_a = name_of(s.precision), "channels"_a = s.channels);
  };
  const auto run = [](const Highway& self, const Launcher& launcher, In x, Out out,
                      Maybe<Out> saved) { self.run(launcher, x, out, or_absent(saved)); };
  py::class_<Highway, PackedLayer>(module, "Highway")
      .def(py::init(pack), "launcher"_a, "precision"_a, "transform"_a, "transform_bias"_a,
           "carry"_a, "carry_bias"_a)
      .def_static("adopt", adopt, "buffer"_a, "precision"_a, "channels"_a)
      .def("describe", describe)
      .def("run", run, "launcher"_a, "x"_a, "out"_a, "saved"_a = py::none(), WithoutGil());
}

void bind_linear(py::module_& module) {
  const auto pack = [](const Launcher& launcher, Precision precision, Weight weight, Weight bias) {
    const py::gil_scoped_release released;
    return Linear(launcher, precision, {weight, bias});
  };
  const auto adopt = [](Buffer buffer, Precision precision, Index depth, Index width) {
    return Linear({precision, depth, width}, buffer);
  };
  const auto describe = [](const Linear& self) {
    const Linear::Sizes& s = self.sizes();
    return py::dict("precision"_a = name_of(s.precision), "depth"_a = s.depth, "width"_a = s.width);
  };
  const auto run = [](const Linear& self, const Launcher& launcher, In x, Out out,
                      Maybe<Indices> rows) { self.run(launcher, x, out, or_absent(rows)); };
  py::class_<Linear, PackedLayer>(module, "Linear")
      .def(py::init(pack), "launcher"_a, "precision"_a, "weight"_a, "bias"_a)
      .def_static("adopt", adopt, "buffer"_a, "precision"_a, "depth"_a, "width"_a)
      .def("describe", describe)
      .def_property_readonly("width", &Linear::width)
      .def("run", run, "launcher"_a, "x"_a, "out"_a, "rows"_a = py::none(), WithoutGil())
      .def("log_softmax", &Linear::log_softmax, "launcher"_a, "x"_a, "targets"_a, "out"_a,
           WithoutGil());
}

using GivenSteps = std::vector<std::tuple<Indices, Indices, Maybe<Array<const Index, 2>>>>;

std::vector<LstmLayer::Steps> steps_of(const GivenSteps& given) {
  std::vector<LstmLayer::Steps> steps;
  for (const auto& [index, sizes, slots] : given) steps.push_back({index, sizes, or_absent(slots)});
  return steps;
}

void bind_lstm(py::module_& module) {
  using GivenCells = std::vector<std::tuple<Weight, Weight, Weight, Weight, double, double>>;
  const auto pack = [](const Launcher& launcher, Precision precision, Precision input_precision,
                       const GivenCells& given) {
    const py::gil_scoped_release released;
    std::vector<LstmLayer::Cell<const float>> cells;
    for (const auto& [input, recurrent, bias, projection, cell_clip, proj_clip] : given)
      cells.push_back({input, recurrent, bias, projection, cell_clip, proj_clip});
    return LstmLayer(launcher, precision, input_precision, cells);
  };
  const auto adopt = [](Buffer buffer, Precision precision, Precision input_precision, Index depth,
                        Index cells, Index projected, std::vector<double> clips) {
    return LstmLayer({precision, input_precision, depth, cells, projected, clips}, buffer);
  };
  const auto describe = [](const LstmLayer& self) {
    const LstmLayer::Sizes& s = self.sizes();
    return py::dict("precision"_a = name_of(s.precision),
                    "input_precision"_a = name_of(s.input_precision), "depth"_a = s.depth,
                    "cells"_a = s.cells, "projected"_a = s.projected, "clips"_a = s.clips);
  };
  const auto run = [](const LstmLayer& self, const Launcher& launcher, const std::vector<In>& gates,
                      const GivenSteps& steps, Out3 h, Out3 c, Out3 out, Maybe<In3> residual,
                      Maybe<Array<float, 4>> saved, bool relative_tanh) {
    self.run(launcher, gates, steps_of(steps),
             {h, c, out, or_absent(residual), or_absent(saved), relative_tanh});
  };
  const auto run_from_inputs = [](const LstmLayer& self, const Launcher& launcher, In3 x,
                                  const GivenSteps& steps, Out3 h, Out3 c, Out3 out,
                                  Maybe<In3> residual) {
    self.run_from_inputs(launcher, x, steps_of(steps), {h, c, out, or_absent(residual), {}, false});
  };
  const auto saved_shape = [](Index tokens, Index cells) {
    return std::make_tuple(ceil_div(cells, kColumns), tokens, kSavedColumns);
  };
  py::class_<LstmLayer, PackedLayer>(module, "LstmLayer")
      .def(py::init(pack), "launcher"_a, "precision"_a, "input_precision"_a, "cells"_a)
      .def_static("adopt", adopt, "buffer"_a, "precision"_a, "input_precision"_a, "depth"_a,
                  "cells"_a, "projected"_a, "clips"_a)
      .def_static("saved_shape", saved_shape, "tokens"_a, "cells"_a)
      .def("describe", describe)
      .def_property_readonly("inputs", &LstmLayer::inputs)
      .def("run", run, "launcher"_a, "gates"_a, "steps"_a, "h"_a, "c"_a, "out"_a,
           "residual"_a = py::none(), "saved"_a = py::none(), "relative_tanh"_a = false,
           WithoutGil())
      .def("run_from_inputs", run_from_inputs, "launcher"_a, "x"_a, "steps"_a, "h"_a, "c"_a,
           "out"_a, "residual"_a = py::none(), WithoutGil())
      .def("run_sequences", &LstmLayer::run_sequences, "launcher"_a, "x"_a, "sizes"_a, "h"_a, "c"_a,
           "out"_a, WithoutGil());
}

void bind_backward(py::module_& module) {
  const auto conv = [](const Launcher& launcher, Ids ids, In embedding, In3 filter, Index first,
                       const std::string& activation, In out, In saved, In grad, Out3 grad_filter,
                       Array<float, 1> grad_bias, Out grad_embedding) {
    char_conv_backward(launcher, {ids, embedding, filter, first, is_tanh(activation), out, saved,
                                  grad, grad_filter, grad_bias, grad_embedding});
  };
  const auto highway = [](const Launcher& launcher, In x, In saved, In grad, Out grad_sums,
                          Out grad_x) {
    highway_backward(launcher, {x, saved, grad, grad_sums, grad_x});
  };
  const auto lstm = [](const Launcher& launcher, Weight recurrent, Weight projection,
                       float cell_clip, float proj_clip, Indices sizes, In out, In3 saved, In grad,
                       Out grad_h, Out grad_c, Out grad_gates, Out grad_projected,
                       Out unprojected) {
    lstm_backward(launcher, recurrent, projection,
                  {saved,
                   sizes,
                   out,
                   grad,
                   {},
                   {},
                   0,
                   cell_clip,
                   proj_clip,
                   grad_h,
                   grad_c,
                   grad_gates,
                   grad_projected,
                   unprojected});
  };
  module.def("char_conv_backward", conv, "launcher"_a, "ids"_a, "embedding"_a, "filter"_a,
             "first"_a, "activation"_a, "out"_a, "saved"_a, "grad"_a, "grad_filter"_a,
             "grad_bias"_a, "grad_embedding"_a, WithoutGil());
  module.def("highway_backward", highway, "launcher"_a, "x"_a, "saved"_a, "grad"_a, "grad_sums"_a,
             "grad_x"_a, WithoutGil());
  module.def("lstm_backward", lstm, "launcher"_a, "recurrent"_a, "projection"_a, "cell_clip"_a,
             "proj_clip"_a, "sizes"_a, "out"_a, "saved"_a, "grad"_a, "grad_h"_a, "grad_c"_a,
             "grad_gates"_a, "grad_projected"_a, "unprojected"_a, WithoutGil());
}

}  // namespace

PYBIND11_MODULE(_native, module) {
  module.attr("LAYOUT_VERSION") = kLayoutVersion;
  module.attr("ALIGNMENT") = kAlignment;
  module.def("targets", &targets);
  module.def("usable_cpus", &usable_cpus);
  module.def("copy_rows", &copy_rows, WithoutGil());
  module.def("add_rows", &add_rows, WithoutGil());
  module.def("copy_parts", &copy_parts, WithoutGil());
  py::class_<Launcher>(module, "Launcher")
      .def(py::init<std::string, int, bool>(), "target"_a, "threads"_a, "beside_torch"_a = false);
  py::class_<PackedLayer>(module, "PackedLayer")
      .def_property_readonly("buffer", &PackedLayer::buffer);
  bind_conv(module);
  bind_highway(module);
  bind_linear(module);
  bind_lstm(module);
  bind_backward(module);
}
