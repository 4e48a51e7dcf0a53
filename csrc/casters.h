// From Python's objects to the plain data of array.h, packing.h and packed_layer.h. No array is
// ever converted: a converted copy of an output would lose the result.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "packed_layer.h"

namespace pybind11::detail {

template <class T>
bool is_array_of(handle source) {
  if (!isinstance<array_t<std::remove_const_t<T>, 0>>(source)) return false;
  const auto given = reinterpret_borrow<array>(source);
  return given.flags() & npy_api::NPY_ARRAY_ALIGNED_ && (std::is_const_v<T> || given.writeable());
}

template <class T, int Dims>
struct type_caster<flash_elmo::Array<T, Dims>> {
  using Value = flash_elmo::Array<T, Dims>;
  PYBIND11_TYPE_CASTER(Value, const_name("numpy.ndarray"));

  bool load(handle source, bool) {
    if (!is_array_of<T>(source)) return false;
    const auto given = reinterpret_borrow<array>(source);
    if (given.ndim() != Dims || !(given.flags() & array::c_style)) return false;
    value.data = static_cast<T*>(const_cast<void*>(given.data()));
    std::copy_n(given.shape(), Dims, value.shape);
    return true;
  }
};

template <class T>
struct type_caster<flash_elmo::Strided<T>> {
  PYBIND11_TYPE_CASTER(flash_elmo::Strided<T>, const_name("numpy.ndarray"));

  bool load(handle source, bool) {
    if (!is_array_of<T>(source)) return false;
    const auto given = reinterpret_borrow<array>(source);
    const ssize_t last = given.ndim() - 1, size = sizeof(T);
    if (last != 0 && last != 1) return false;
    value = {static_cast<T*>(const_cast<void*>(given.data())), last ? given.shape(0) : 1,
             given.shape(last), given.strides(0) / size, given.strides(last) / size};
    return true;
  }
};

// An array of bytes, which keeps the memory alive in either direction.
template <>
struct type_caster<flash_elmo::Buffer> {
  PYBIND11_TYPE_CASTER(flash_elmo::Buffer, const_name("numpy.ndarray"));

  bool load(handle source, bool) {
    make_caster<flash_elmo::Array<const std::uint8_t, 1>> caster;
    if (!caster.load(source, false)) return false;
    const flash_elmo::Array<const std::uint8_t, 1>& bytes = caster;
    const auto release = [owner = source.inc_ref()](const void*) {
      const gil_scoped_acquire gil;
      owner.dec_ref();
    };
    value = {{bytes.data, release}, bytes.shape[0]};
    return true;
  }

  static handle cast(const flash_elmo::Buffer& buffer, return_value_policy, handle) {
    const capsule owner(new flash_elmo::Buffer(buffer),
                        [](void* own) { delete static_cast<flash_elmo::Buffer*>(own); });
    array_t<std::uint8_t> view(buffer.bytes, static_cast<const std::uint8_t*>(buffer.memory.get()),
                               owner);
    view.attr("setflags")(false);
    return view.release();
  }
};

template <>
struct type_caster<flash_elmo::Precision> {
  PYBIND11_TYPE_CASTER(flash_elmo::Precision, const_name("str"));

  bool load(handle source, bool) {
    if (!isinstance<str>(source)) return false;
    value = flash_elmo::precision_named(source.cast<std::string>());
    return true;
  }
};

}  // namespace pybind11::detail
