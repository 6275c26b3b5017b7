// Owning handles and exceptions over sennit.h, which documents each call. Needs C++17.
#pragma once

#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include <sennit/sennit.h>

namespace sennit {

class Error : public std::runtime_error {
 public:
  Error(sennit_status status, const std::string& message)
      : std::runtime_error(message), status_(status) {}
  [[nodiscard]] sennit_status status() const { return status_; }

 private:
  sennit_status status_;
};

namespace detail {

inline void throw_if_failed(sennit_status status) {
  if (status != SENNIT_SUCCESS) throw Error(status, sennit_last_error());
}

template <auto Release>
struct Releaser {
  template <class T>
  void operator()(T* handle) const {
    Release(handle);
  }
};

template <class T, auto Release>
using Handle = std::unique_ptr<T, Releaser<Release>>;

/// Calls a function whose last argument is where to put its result.
template <class T, class Function, class... Arguments>
T result_of(Function function, Arguments... arguments) {
  T result{};
  throw_if_failed(function(arguments..., &result));
  return result;
}

}  // namespace detail

struct Options {
  int precision = SENNIT_PRECISION_DEFAULT;
  int algorithm = SENNIT_ALGORITHM_AUTO;
  float* error_feedback = nullptr;
  /// Return at once, with a Request to wait on.
  bool async = false;
};

/// An operation that may still be running. The destructor waits, but only wait() reports failure.
class Request {
 public:
  template <class Function, class... Arguments>
  Request(const Options& options, Function function, Arguments... arguments) {
    sennit_request* request = nullptr;
    sennit_options full{};
    full.struct_size = sizeof full;
    full.precision = options.precision;
    full.algorithm = options.algorithm;
    full.error_feedback = options.error_feedback;
    full.request = options.async ? &request : nullptr;
    detail::throw_if_failed(function(arguments..., &full));
    handle_.reset(request);
  }

  [[nodiscard]] bool done() const {
    return !handle_ || detail::result_of<int>(sennit_request_test, handle_.get()) != 0;
  }

  void wait() {
    if (handle_) detail::throw_if_failed(sennit_request_wait(handle_.release()));
  }

 private:
  detail::Handle<sennit_request, sennit_request_wait> handle_;
};

/// Must outlive the buffers, dynamic operations and routers made from it.
class Comm {
 public:
  struct Free {
    sennit_comm* comm;
    void operator()(void* memory) const { sennit_mem_free(memory, comm); }
  };
  using Buffer = std::unique_ptr<void, Free>;

  static Comm from_env() {
    return Comm(detail::result_of<sennit_comm*>(sennit_comm_create_from_env));
  }

  /// Takes ownership.
  explicit Comm(sennit_comm* handle) : handle_(handle) {}

  explicit Comm(sennit_config config) {
    config.struct_size = sizeof config;
    handle_.reset(detail::result_of<sennit_comm*>(sennit_comm_create, &config));
  }

  /// False for the result of a split with a negative color.
  explicit operator bool() const { return handle_ != nullptr; }
  [[nodiscard]] sennit_comm* get() const { return handle_.get(); }
  [[nodiscard]] int rank() const { return detail::result_of<int>(sennit_comm_rank, get()); }
  [[nodiscard]] int size() const { return detail::result_of<int>(sennit_comm_size, get()); }

  [[nodiscard]] Comm split(int color, int key = 0) const {
    return Comm(detail::result_of<sennit_comm*>(sennit_comm_split, get(), color, key));
  }

  [[nodiscard]] Comm shrink(const std::vector<int>& excluded = {}) const {
    return Comm(detail::result_of<sennit_comm*>(sennit_comm_shrink, get(), excluded.data(),
                                                excluded.size()));
  }

  void abort() const { detail::throw_if_failed(sennit_comm_abort(get())); }

  [[nodiscard]] sennit_counters counters() const {
    sennit_counters result{};
    result.struct_size = sizeof result;
    detail::throw_if_failed(sennit_comm_counters(get(), &result));
    return result;
  }

  [[nodiscard]] std::vector<sennit_path> paths() const {
    std::vector<sennit_path> result(counters().paths);
    for (size_t index = 0; index < result.size(); ++index) {
      result[index].struct_size = sizeof(sennit_path);
      detail::throw_if_failed(sennit_comm_path(get(), index, &result[index]));
    }
    return result;
  }

  [[nodiscard]] Buffer allocate(size_t bytes) const {
    void* memory = nullptr;
    detail::throw_if_failed(sennit_mem_alloc(&memory, bytes, get()));
    return {memory, Free{get()}};
  }

  Request all_reduce(const void* send, void* recv, size_t count, sennit_dtype dtype, sennit_op op,
                     const Options& options = {}) const {
    return {options, sennit_all_reduce_ex, send, recv, count, dtype, op, get()};
  }
  Request reduce_scatter(const void* send, void* recv, size_t recv_count, sennit_dtype dtype,
                         sennit_op op, const Options& options = {}) const {
    return {options, sennit_reduce_scatter_ex, send, recv, recv_count, dtype, op, get()};
  }
  Request all_gather(const void* send, void* recv, size_t send_count, sennit_dtype dtype,
                     const Options& options = {}) const {
    return {options, sennit_all_gather_ex, send, recv, send_count, dtype, get()};
  }
  Request broadcast(const void* send, void* recv, size_t count, sennit_dtype dtype, int root,
                    const Options& options = {}) const {
    return {options, sennit_broadcast_ex, send, recv, count, dtype, root, get()};
  }
  Request reduce(const void* send, void* recv, size_t count, sennit_dtype dtype, sennit_op op,
                 int root, const Options& options = {}) const {
    return {options, sennit_reduce_ex, send, recv, count, dtype, op, root, get()};
  }
  Request gather(const void* send, void* recv, size_t count, sennit_dtype dtype, int root,
                 const Options& options = {}) const {
    return {options, sennit_gather_ex, send, recv, count, dtype, root, get()};
  }
  Request scatter(const void* send, void* recv, size_t count, sennit_dtype dtype, int root,
                  const Options& options = {}) const {
    return {options, sennit_scatter_ex, send, recv, count, dtype, root, get()};
  }
  Request all_to_all(const void* send, void* recv, size_t count, sennit_dtype dtype,
                     const Options& options = {}) const {
    return {options, sennit_all_to_all_ex, send, recv, count, dtype, get()};
  }
  Request all_to_all_v(const void* send, const size_t* send_counts, const size_t* send_offsets,
                       void* recv, const size_t* recv_counts, const size_t* recv_offsets,
                       sennit_dtype dtype, const Options& options = {}) const {
    return {options,     sennit_all_to_all_v_ex, send,  send_counts, send_offsets, recv,
            recv_counts, recv_offsets,           dtype, get()};
  }
  Request barrier(const Options& options = {}) const { return {options, sennit_barrier_ex, get()}; }
  Request send(const void* data, size_t count, sennit_dtype dtype, int peer,
               const Options& options = {}) const {
    return {options, sennit_send_ex, data, count, dtype, peer, get()};
  }
  Request recv(void* data, size_t count, sennit_dtype dtype, int peer,
               const Options& options = {}) const {
    return {options, sennit_recv_ex, data, count, dtype, peer, get()};
  }

 private:
  detail::Handle<sennit_comm, sennit_comm_destroy> handle_;
};

class DynamicAllToAll {
 public:
  DynamicAllToAll(const Comm& comm, sennit_dynamic_config config) {
    config.struct_size = sizeof config;
    handle_.reset(detail::result_of<sennit_dynamic*>(sennit_dynamic_create, &config, comm.get()));
  }

  Request run(const Options& options = {}) const {
    return {options, sennit_dynamic_run, handle_.get()};
  }

 private:
  detail::Handle<sennit_dynamic, sennit_dynamic_destroy> handle_;
};

class Router {
 public:
  Router(const Comm& comm, sennit_router_config config) {
    config.struct_size = sizeof config;
    handle_.reset(detail::result_of<sennit_router*>(sennit_router_create, &config, comm.get()));
  }

  Request dispatch(const void* tokens, const int64_t* token_count, const int64_t* experts,
                   void* rows, int64_t* row_counts, const Options& options = {}) const {
    return {options,    sennit_router_dispatch, tokens, token_count, experts, rows,
            row_counts, handle_.get()};
  }
  Request combine(const void* rows, const float* weights, void* tokens,
                  const Options& options = {}) const {
    return {options, sennit_router_combine, rows, weights, tokens, handle_.get()};
  }

 private:
  detail::Handle<sennit_router, sennit_router_destroy> handle_;
};

}  // namespace sennit
