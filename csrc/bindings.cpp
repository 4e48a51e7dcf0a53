// The Python module. It takes NumPy arrays, so one build serves every version of torch.
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "copies.h"
#include "dispatch.h"
#include "launcher.h"
#include "runtime.h"

namespace py = pybind11;
using namespace flash_elmo;

// Accepts only the exact type and layout: a converted copy of an output would lose the result.
template <class T, int Dims>
struct py::detail::type_caster<Array<T, Dims>> {
  using Value = Array<T, Dims>;
  PYBIND11_TYPE_CASTER(Value, const_name("numpy.ndarray"));

  bool load(handle source, bool) {
    using Exact = array_t<std::remove_const_t<T>, array::c_style>;
    if (!isinstance<Exact>(source)) return false;
    const auto given = reinterpret_borrow<Exact>(source);
    if (given.ndim() != Dims || (!std::is_const_v<T> && !given.writeable())) return false;
    value.data = const_cast<T*>(given.data());
    std::copy_n(given.shape(), Dims, value.shape);
    return true;
  }
};

namespace {

using In = Array<const float, 2>;
using Out = Array<float, 2>;
using In3 = Array<const float, 3>;
using Out3 = Array<float, 3>;
using Ids = Array<const std::int32_t, 2>;
using Indices = Array<const Index, 1>;
using WithoutGil = py::call_guard<py::gil_scoped_release>;

// A method whose parameters are the fields of the kernel's argument struct, in order.
template <class... Fields, class Args>
auto by_fields(void (Launcher::*kernel)(const Args&) const) {
  return [kernel](const Launcher& self, Fields... fields) { (self.*kernel)(Args{fields...}); };
}

template <class... Fields>
auto twice_by_fields() {
  return [](const Launcher& self, Fields... forward, Fields... backward) {
    self.lstm({{forward...}, {backward...}});
  };
}

}  // namespace

PYBIND11_MODULE(_native, module) {
  module.def("targets", &targets);
  module.def("copy_rows", &copy_rows, WithoutGil());
  module.def("copy_parts", &copy_parts, WithoutGil());
  module.def("take_tally", [] {
    const Tally tally = take_tally();
    return std::make_pair(tally.most_jobs, tally.seconds);
  });
  py::class_<Launcher>(module, "Launcher")
      .def(py::init<std::string, std::string, int, bool>())
      .def("char_conv",
           by_fields<Ids, In, Matrix, Index, Index, Index, bool, Out, Out>(&Launcher::char_conv),
           WithoutGil())
      .def("highway", by_fields<In, Matrix, Out, Out>(&Launcher::highway), WithoutGil())
      .def("linear", by_fields<In, Matrix, Indices, Out>(&Launcher::linear), WithoutGil())
      .def("lstm",
           twice_by_fields<In, Indices, Indices, In, Matrix, Matrix, Index, double, double,
                           Array<const Index, 2>, Out, Out, Out, Out3>(),
           WithoutGil())
      .def("layer",
           by_fields<In, Indices, Matrix, Matrix, Matrix, Matrix, Matrix, Matrix, bool, Index,
                     Index, Index, Out3, Out3, Out>(&Launcher::layer),
           WithoutGil())
      .def("char_conv_backward",
           by_fields<Ids, In, In3, Index, bool, In, In, In, Out3, Array<float, 1>, Out3>(
               &Launcher::char_conv_backward),
           WithoutGil())
      .def("highway_backward", by_fields<In, In, In, Out, Out>(&Launcher::highway_backward),
           WithoutGil())
      .def("lstm_backward",
           by_fields<In3, Indices, In, In, Matrix, Matrix, Index, double, double, Out, Out, Out,
                     Out, Out>(&Launcher::lstm_backward),
           WithoutGil())
      .def("multiply_adds", &Launcher::multiply_adds, WithoutGil())
      .def("read_bytes", &Launcher::read_bytes, WithoutGil());
}
