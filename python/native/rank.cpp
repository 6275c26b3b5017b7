#include "rank.h"

#include <algorithm>
#include <csignal>

#include "core/error.h"

namespace sennit::python {
namespace {

/// Receives get this long to finish at close(). All operations do if a communicator is destroyed
/// without close().
constexpr std::chrono::seconds kGracePeriod(1);

bool is_inherited(const Rank::Member& member) { return member.comm.get()->owner != getpid(); }

/// A collective cannot be left half-way, so Ctrl-C aborts it. Other handlers, such as one that
/// saves a checkpoint, may call the communicator, and so must wait until the collective is over.
void abort_on_ctrl_c(sennit_comm* comm) {
  if (!on_main_thread()) return;
  {
    const py::gil_scoped_acquire gil;
    const py::module_ signal = py::module_::import("_signal");
    if (!signal.attr("getsignal")(SIGINT).is(signal.attr("default_int_handler"))) return;
    if (PyOS_InterruptOccurred() == 0) return;
    PyErr_SetInterrupt();
  }
  comm->abort();
}

/// A receive whose message has come may not have been matched with it yet.
void await_receives(const std::vector<Rank::Request>& requests) {
  const auto deadline = std::chrono::steady_clock::now() + kGracePeriod;
  for (const Rank::Request& request : requests) {
    const std::chrono::duration<double> left = deadline - std::chrono::steady_clock::now();
    await(request->outcome, left.count());
  }
}

}  // namespace

bool Pending::wait(std::optional<double> seconds) {
  if (!await(outcome, seconds)) return false;
  owners = py::object();
  outcome.get();
  return true;
}

Rank::Rank(Comm comm)
    : member_(new Member(std::move(comm)), [](Member* member) {
        // A forked child has none of the threads that the destructor joins.
        if (!is_inherited(*member)) delete member;
      }) {
  sennit_comm* const handle = member_->comm.get();
  handle->on_long_wait([handle] { abort_on_ctrl_c(handle); });
}

// NOLINTNEXTLINE(bugprone-exception-escape): only if memory runs out, with buffers still in use.
Rank::~Rank() {
  if (member_ && is_inherited(*member_)) return;
  const auto deadline = std::chrono::steady_clock::now() + kGracePeriod;
  leave(std::ranges::any_of(requests_, [&](const Request& request) {
    return request->outcome.wait_until(deadline) != std::future_status::ready;
  }));
}

std::shared_ptr<Rank::Member> Rank::member() const {
  if (closed_) throw InputError("this communicator is closed");
  if (is_inherited(*member_)) {
    throw InputError("a forked process cannot use the communicator of its parent");
  }
  return member_;
}

Rank::Request Rank::run(const Start& start, py::object owners, bool wait) {
  // The library would wait for queued collectives too, but would ignore Ctrl-C meanwhile.
  if (wait && latest_collective_.valid() && !closed_ && !is_inherited(*member_)) {
    await(std::shared_future(latest_collective_));
    latest_collective_ = {};
  }
  const std::shared_ptr<Member> self = member();
  sennit_request* started = nullptr;
  try {
    const py::gil_scoped_release released;
    const std::lock_guard lock(self->call_mutex);
    detail::throw_if_failed(start(self->comm.get(), wait ? nullptr : &started));
  } catch (const Error&) {
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
    throw;
  }
  if (wait) return nullptr;
  latest_collective_ = std::move(std::unique_ptr<sennit_request>(started)->outcome);
  return keep(std::make_shared<Pending>(Pending{latest_collective_, std::move(owners)}));
}

Rank::Request Rank::send(const comm::TagMatcher::TaggedMessage& message, py::object owners) {
  const std::shared_ptr<Member> self = member();
  const auto request = std::make_shared<Pending>(Pending{.owners = std::move(owners)});
  {
    const py::gil_scoped_release released;
    request->outcome = self->matcher.send(message);
  }
  return keep(request);
}

Rank::Request Rank::receive(const comm::TagMatcher::TaggedMessage& message, py::object owners) {
  const std::shared_ptr<Member> self = member();
  const auto request =
      std::make_shared<Pending>(Pending{.owners = std::move(owners), .is_receive = true});
  {
    const py::gil_scoped_release released;
    request->outcome = self->matcher.receive(message, request->source);
  }
  return keep(request);
}

/// The caller may drop a request, and its arrays, while the library still uses them.
Rank::Request Rank::keep(Request request) {
  requests_.push_back(request);
  if (requests_.size() < next_sweep_) return request;
  // Freeing an array may run any Python code, so the list is put in order first.
  const auto done = std::ranges::partition(
      requests_, [](const Request& each) { return !is_ready(each->outcome); });
  const std::vector<Request> finished(done.begin(), done.end());
  requests_.erase(done.begin(), done.end());
  next_sweep_ = 2 * requests_.size();
  return request;
}

void Rank::close(std::optional<double> timeout) {
  if (std::exchange(closed_, true) || is_inherited(*member_)) return;
  bool finished = false;
  try {
    const std::vector<Request> requests = requests_;  // Other threads run during a wait.
    finished = std::ranges::all_of(requests, [&](const Request& request) {
      return request->is_receive || await(request->outcome, timeout);
    });
    if (finished) await_receives(requests);
  } catch (const py::error_already_set&) {
    leave(true);
    throw;
  }
  leave(!finished);
}

void Rank::leave(bool aborting) {
  const std::vector<Request> requests = std::exchange(requests_, {});
  std::shared_ptr<Member> self = std::move(member_);
  if (!self && requests.empty()) return;
  const py::gil_scoped_release released;
  if (self && aborting) self->comm.get()->abort();
  if (self) self->matcher.finish();
  for (const Request& request : requests) request->outcome.wait();
  self.reset();
}

void Rank::abort() {
  const std::shared_ptr<Member> self = member_;
  if (!self || is_inherited(*self)) return;
  const py::gil_scoped_release released;
  self->comm.abort();
}

}  // namespace sennit::python
