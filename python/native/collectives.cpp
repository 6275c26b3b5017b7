#include "comm/arguments.h"
#include "rank.h"

namespace sennit::python {
namespace {

using Address = std::uintptr_t;
using Sizes = std::vector<std::size_t>;
using Text = std::optional<std::string>;

/// Lets the library call a Python object's set() and get(), on the thread that is joining.
class StoreBridge {
 public:
  explicit StoreBridge(py::object store) : store_(std::move(store)) {}

  [[nodiscard]] const sennit_store* callbacks() const { return &callbacks_; }

  /// What the store raised says more than the library's "the store failed".
  void rethrow() const {
    if (raised_) std::rethrow_exception(raised_);
  }

 private:
  template <class Call>
  static std::int64_t guarded(void* context, Call call) {
    auto& self = *static_cast<StoreBridge*>(context);
    const py::gil_scoped_acquire gil;
    try {
      check_signals();
      return call(self.store_);
    } catch (...) {
      self.raised_ = std::current_exception();
      return -1;
    }
  }

  static int set(void* context, const char* key, const void* value, std::size_t size) {
    return static_cast<int>(guarded(context, [&](const py::object& store) {
      store.attr("set")(key, py::bytes(static_cast<const char*>(value), size));
      return 0;
    }));
  }

  static std::int64_t get(void* context, const char* key, void* value, std::size_t capacity) {
    return guarded(context, [&](const py::object& store) {
      const std::string found = store.attr("get")(key).cast<Text>().value_or("");
      found.copy(static_cast<char*>(value), capacity);
      return std::ssize(found);
    });
  }

  py::object store_;
  std::exception_ptr raised_;
  sennit_store callbacks_{this, set, get};
};

/// An argument that is zero or None takes its value from the environment.
std::unique_ptr<Rank> join(int rank, int size, const py::object& store, std::int64_t timeout_ms,
                           std::size_t fp8_from, int threads, const std::array<Text, 8>& texts) {
  const auto create = [=](const sennit_store* callbacks) {
    const auto& [root, token, transport, interfaces, ports, fabric_map, encryption, store_host] =
        texts;
    const auto text = [](const Text& given) { return given ? given->c_str() : nullptr; };
    return Comm({.rank = rank,
                 .size = size,
                 .store = callbacks,
                 .root = text(root),
                 .token = text(token),
                 .transport = text(transport),
                 .timeout_ms = timeout_ms,
                 .fp8_from = fp8_from,
                 .interfaces = text(interfaces),
                 .ports = text(ports),
                 .fabric_map = text(fabric_map),
                 .encryption = text(encryption),
                 .store_host = text(store_host),
                 .threads = threads});
  };
  if (store.is_none()) return std::make_unique<Rank>(run_detached([=] { return create(nullptr); }));
  StoreBridge bridge(store);
  try {
    const py::gil_scoped_release released;
    return std::make_unique<Rank>(create(bridge.callbacks()));
  } catch (const Error&) {
    bridge.rethrow();
    throw;
  }
}

std::unique_ptr<Rank> split(Rank& self, int color, int key) {
  sennit_comm* part = nullptr;
  self.run([&](sennit_comm* comm,
               sennit_request**) { return sennit_comm_split(comm, color, key, &part); },
           py::none(), true);
  return part != nullptr ? std::make_unique<Rank>(Comm(part)) : nullptr;
}

std::unique_ptr<Rank> shrink(Rank& self, const std::vector<int>& excluded) {
  sennit_comm* survivors = nullptr;
  self.run(
      [&](sennit_comm* comm, sennit_request**) {
        return sennit_comm_shrink(comm, excluded.data(), excluded.size(), &survivors);
      },
      py::none(), true);
  return std::make_unique<Rank>(Comm(survivors));
}

/// Runs `call(comm, options)` as a collective.
template <class Call>
Rank::Request run(Rank& self, py::object owners, bool wait, sennit_options options, Call call) {
  options.struct_size = sizeof options;
  const auto start = [&](sennit_comm* comm, sennit_request** request) {
    options.request = request;
    return call(comm, &options);
  };
  return self.run(start, std::move(owners), wait);
}

Rank::Request regular(Rank& self, int operation, Address from, Address to, std::size_t count,
                      sennit_dtype dtype, sennit_op op, int root, int precision, int algorithm,
                      Address error_feedback, py::object owners, bool wait) {
  const void* send = at<void>(from);
  void* recv = at<void>(to);
  const auto call = [&](sennit_comm* comm, const sennit_options* options) {
    switch (static_cast<collective::Operation>(operation)) {
      using enum collective::Operation;
      case kAllReduce:
        return sennit_all_reduce_ex(send, recv, count, dtype, op, comm, options);
      case kReduceScatter:
        return sennit_reduce_scatter_ex(send, recv, count, dtype, op, comm, options);
      case kAllGather:
        return sennit_all_gather_ex(send, recv, count, dtype, comm, options);
      case kBroadcast:
        return sennit_broadcast_ex(send, recv, count, dtype, root, comm, options);
      case kAllToAll:
        return sennit_all_to_all_ex(send, recv, count, dtype, comm, options);
      case kReduce:
        return sennit_reduce_ex(send, recv, count, dtype, op, root, comm, options);
      case kGather:
        return sennit_gather_ex(send, recv, count, dtype, root, comm, options);
      case kScatter:
        return sennit_scatter_ex(send, recv, count, dtype, root, comm, options);
    }
    throw std::logic_error("an operation is unknown, which is a bug");
  };
  const sennit_options options{
      .precision = precision, .algorithm = algorithm, .error_feedback = at<float>(error_feedback)};
  return run(self, std::move(owners), wait, options, call);
}

Rank::Request barrier(Rank& self, bool wait) {
  return run(self, py::none(), wait, {}, sennit_barrier_ex);
}

Rank::Request all_to_all_v(Rank& self, Address send, const Sizes& send_counts,
                           const Sizes& send_offsets, Address recv, const Sizes& recv_counts,
                           const Sizes& recv_offsets, sennit_dtype dtype, py::object owners,
                           bool wait) {
  return run(self, std::move(owners), wait, {}, [&](sennit_comm* comm, const auto* options) {
    return sennit_all_to_all_v_ex(at<void>(send), send_counts.data(), send_offsets.data(),
                                  at<void>(recv), recv_counts.data(), recv_offsets.data(), dtype,
                                  comm, options);
  });
}

Rank::Request dynamic(Rank& self, Address send, std::size_t send_capacity, Address send_counts,
                      Address send_offsets, Address recv, std::size_t recv_capacity,
                      Address recv_counts, sennit_dtype dtype, py::object owners, bool wait) {
  const sennit_dynamic_config config{sizeof config,
                                     at<void>(send),
                                     send_capacity,
                                     at<std::int64_t>(send_counts),
                                     at<std::int64_t>(send_offsets),
                                     at<void>(recv),
                                     recv_capacity,
                                     at<std::int64_t>(recv_counts),
                                     dtype};
  return run(self, std::move(owners), wait, {}, [&](sennit_comm* comm, const auto* options) {
    const detail::Handle<sennit_dynamic, sennit_dynamic_destroy> prepared(
        detail::result_of<sennit_dynamic*>(sennit_dynamic_create, &config, comm));
    return sennit_dynamic_run(prepared.get(), options);
  });
}

/// The change is queued in order with the collectives, so that it can apply to one of them alone.
Rank::Request set_timeout(Rank& self, std::int64_t milliseconds, bool wait) {
  const auto start = [=](sennit_comm* comm, sennit_request** request) {
    comm->submit(request, [=](comm::Backend&) {
      comm->set_timeout(std::chrono::milliseconds(milliseconds));
    });
    return SENNIT_SUCCESS;
  };
  return self.run(start, py::none(), wait);
}

Rank::Request post(Rank& self, bool sending, Address data, std::size_t count, sennit_dtype dtype,
                   int peer, std::int64_t tag, py::object owners) {
  const comm::TagMatcher::TaggedMessage message{peer, tag, at<std::byte>(data), count,
                                                comm::checked_type(dtype)};
  return sending ? self.send(message, std::move(owners)) : self.receive(message, std::move(owners));
}

py::list paths(const Rank& self) {
  constexpr std::array kStates = {"good", "retired", "down"};
  py::list rows;
  for (const sennit_path& path : self.member()->comm.paths()) {
    using namespace py::literals;
    rows.append(py::dict("peer"_a = path.peer, "plane"_a = path.plane,
                         "interface"_a = std::string(path.interface_name),
                         "source_port"_a = path.source_port, "state"_a = kStates.at(path.state),
                         "bytes_sent"_a = path.bytes_sent, "bytes_received"_a = path.bytes_received,
                         "losses"_a = path.losses, "round_trip_s"_a = path.round_trip_s));
  }
  return rows;
}

/// Memory that peers read in place.
struct SharedBytes {
  std::shared_ptr<Rank::Member> member;
  Comm::Buffer memory;
  std::size_t size;
};

SharedBytes allocate(const Rank& self, std::size_t size) {
  const std::shared_ptr<Rank::Member> member = self.member();
  return {member, member->comm.allocate(size), size};
}

/// This is used only through the Rank that made it, which ensures that the communicator is still
/// open.
struct RouterHandle {
  detail::Handle<sennit_router, sennit_router_destroy> handle;
};

RouterHandle make_router(const Rank& self, std::size_t experts_per_rank, std::size_t top_k,
                         std::size_t hidden, std::size_t token_capacity, std::size_t row_capacity,
                         sennit_dtype dtype) {
  const sennit_router_config config{sizeof config,  experts_per_rank, top_k, hidden,
                                    token_capacity, row_capacity,     dtype};
  RouterHandle router;
  router.handle.reset(
      detail::result_of<sennit_router*>(sennit_router_create, &config, self.member()->comm.get()));
  return router;
}

Rank::Request dispatch(Rank& self, const RouterHandle& router, Address tokens, Address token_count,
                       Address experts, Address rows, Address row_counts, py::object owners,
                       bool wait) {
  return run(self, std::move(owners), wait, {}, [&](sennit_comm*, const auto* options) {
    return sennit_router_dispatch(at<void>(tokens), at<std::int64_t>(token_count),
                                  at<std::int64_t>(experts), at<void>(rows),
                                  at<std::int64_t>(row_counts), router.handle.get(), options);
  });
}

Rank::Request combine(Rank& self, const RouterHandle& router, Address rows, Address weights,
                      Address tokens, py::object owners, bool wait) {
  return run(self, std::move(owners), wait, {}, [&](sennit_comm*, const auto* options) {
    return sennit_router_combine(at<void>(rows), at<float>(weights), at<void>(tokens),
                                 router.handle.get(), options);
  });
}

}  // namespace

void bind_collectives(py::module_& module) {
  py::class_<Pending, Rank::Request>(module, "Pending")
      .def("wait", &Pending::wait)
      .def("done", [](const Pending& self) { return is_ready(self.outcome); })
      .def_readonly("source", &Pending::source);

  py::class_<SharedBytes>(module, "SharedBytes", py::buffer_protocol())
      .def_buffer([](const SharedBytes& self) {
        return py::buffer_info(static_cast<std::uint8_t*>(self.memory.get()),
                               static_cast<py::ssize_t>(self.size));
      });

  const py::class_<RouterHandle> router(module, "RouterHandle");

  py::class_<Rank>(module, "Rank")
      .def(py::init(&join))
      .def("place",
           [](const Rank& self) {
             const Comm& comm = self.member()->comm;
             return std::pair(comm.rank(), comm.size());
           })
      .def("split", split)
      .def("shrink", shrink)
      .def("close", &Rank::close)
      .def("abort", &Rank::abort)
      .def("set_timeout", set_timeout)
      .def("paths", paths)
      .def("allocate", allocate)
      .def("regular", regular)
      .def("barrier", barrier)
      .def("all_to_all_v", all_to_all_v)
      .def("dynamic", dynamic)
      .def("post", post)
      .def("make_router", make_router)
      .def("dispatch", dispatch)
      .def("combine", combine);
}

}  // namespace sennit::python
