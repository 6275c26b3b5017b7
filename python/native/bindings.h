#pragma once

#include <chrono>
#include <future>
#include <optional>
#include <thread>

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>
#include <unistd.h>

#include "comm/thread.h"
#include "scenario/document.h"

// The module sennit._native takes plain numbers and addresses. The Python package checks users'
// arguments.
namespace sennit::python {

namespace py = pybind11;

void bind_collectives(py::module_& module);
void bind_planning(py::module_& module);
void bind_simulation(py::module_& module);

/// `source` is a path, or else the whole scenario as one inline table.
scenario::Document read_document(const std::string& source, bool is_path,
                                 const std::vector<std::string>& settings);

/// Long waits check for Ctrl-C this often.
inline constexpr std::chrono::milliseconds kSignalInterval(50);

/// Only the main thread runs Python's signal handlers.
inline bool on_main_thread() { return gettid() == getpid(); }

/// Runs Python's signal handlers, and throws what they raise. Call it without the GIL.
inline void check_signals() {
  // A daemon thread that asked for the GIL while Python exits would abort the process.
  if (!on_main_thread()) return;
  const py::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
}

template <class Future>
bool is_ready(const Future& future) {
  return future.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

/// Waits without the GIL, and lets signal handlers run meanwhile. Returns false on a timeout.
template <class Future>
bool await(const Future& future, std::optional<double> seconds = {}) {
  using Clock = std::chrono::steady_clock;
  using Seconds = std::chrono::duration<double>;
  if (is_ready(future)) return true;
  const py::gil_scoped_release released;
  for (const Clock::time_point start = Clock::now();;) {
    Seconds step = kSignalInterval;
    if (seconds) step = std::min(step, Seconds(*seconds) - Seconds(Clock::now() - start));
    if (step <= Seconds::zero()) return false;
    if (future.wait_for(step) == std::future_status::ready) return true;
    check_signals();
  }
}

/// Runs work that cannot be interrupted on a detached thread. After Ctrl-C it finishes in the
/// background, so it must own all that it uses, and hold no Python object.
template <class Task>
auto run_detached(Task task) {
  const auto job = std::make_shared<std::packaged_task<decltype(task())()>>(std::move(task));
  auto result = job->get_future();
  comm::start_thread([job] { (*job)(); }).detach();
  await(result);
  return result.get();
}

template <class T>
T* at(std::uintptr_t address) {
  return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace sennit::python
