// Runs kernels that the test's own process cannot: another platform's, or under a sanitiser.
// It reads calls from standard input, and answers each with the arrays that the call may write.
#include <cstdio>
#include <cstdlib>
#include <string>
#include <type_traits>
#include <vector>

#include "../../csrc/dispatch.h"
#include "../../csrc/launcher.h"

#ifdef _WIN32
#include <fcntl.h>
#include <io.h>
#endif

using namespace flash_elmo;

namespace {

void read_into(void* to, std::size_t bytes) {
  if (bytes && std::fread(to, 1, bytes, stdin) != bytes) std::exit(0);
}

// Converts to whichever field it initialises, by reading one.
class Call {
 public:
  operator Index() { return scalar<Index>(); }
  operator double() { return scalar<double>(); }
  operator bool() { return scalar<Index>(); }

  template <class T, int Dims>
  operator Array<T, Dims>() {
    Array<T, Dims> array;
    read_into(array.shape, sizeof array.shape);
    std::size_t bytes = sizeof(T);
    for (Index size : array.shape) bytes *= size;
    arrays_.push_back({std::vector<char>(bytes), !std::is_const_v<T>});
    read_into(arrays_.back().bytes.data(), bytes);
    array.data = reinterpret_cast<T*>(arrays_.back().bytes.data());
    return array;
  }

  std::string text() {
    std::string letters(scalar<Index>(), ' ');
    read_into(letters.data(), letters.size());
    return letters;
  }

  void answer() const {
    for (const Held& array : arrays_)
      if (array.written && !array.bytes.empty())
        std::fwrite(array.bytes.data(), 1, array.bytes.size(), stdout);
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
    std::vector<char> bytes;
    bool written;
  };
  std::vector<Held> arrays_;
};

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
    const std::string kernel = x.text(), target = x.text(), precision = x.text();
    const Launcher launcher(target, precision, static_cast<int>(static_cast<Index>(x)));
    if (kernel == "char_conv") launcher.char_conv({x, x, x, x, x, x, x, x, x});
    if (kernel == "highway") launcher.highway({x, x, x, x});
    if (kernel == "linear") launcher.linear({x, x, x, x});
    if (kernel == "lstm")
      launcher.lstm(
          {{x, x, x, x, x, x, x, x, x, x, x, x, x, x}, {x, x, x, x, x, x, x, x, x, x, x, x, x, x}});
    if (kernel == "layer") launcher.layer({x, x, {x, x, x}, {x, x, x}, x, x, x, x, x, x, x});
    if (kernel == "char_conv_backward")
      launcher.char_conv_backward({x, x, x, x, x, x, x, x, x, x, x});
    if (kernel == "highway_backward") launcher.highway_backward({x, x, x, x, x});
    if (kernel == "lstm_backward")
      launcher.lstm_backward({x, x, x, x, x, x, x, x, x, x, x, x, x, x});
    x.answer();
  }
}
