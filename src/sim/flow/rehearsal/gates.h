#pragma once

#include <functional>

#include "sim/flow/rehearsal/scene.h"

namespace sennit::sim::flow {

/// The order of a scene's messages. A gate is one GPU's part in one stage: it opens when the GPU is
/// through the stage before, and sends a burst for each that it has received, and one more. In a
/// pipeline each edge has a gate, which sends a segment once its inputs have brought theirs.
class Gates {
 public:
  /// Bytes that a connection may now send.
  struct Write {
    std::uint32_t connection;
    std::uint32_t gate;  // The receiver's.
    Bytes bytes;
  };

  /// Returns the number of the connection that carries one piece of a job's flow.
  using Connect = std::function<std::uint32_t(const Flow& flow, int job, int piece)>;

  Gates(const Scene& scene, const Connect& connect);

  /// Starts the transfers that are due `seconds` into the scene, and returns whether any is still
  /// to come.
  bool start_until(double seconds);

  /// The caller clears it.
  std::vector<Write>& writes() { return writes_; }

  /// Counts bytes that will arrive `seconds` into the scene. If they end a burst, it returns what
  /// to pass to hear() at that time.
  std::optional<int> count_arrival(std::uint32_t gate, Bytes bytes, double seconds);
  void hear(std::uint32_t gate, int bursts);

  /// Where peers get unequal parts, every GPU may be a little short of its next burst. This lets
  /// them all go on.
  void break_wait();

  [[nodiscard]] std::size_t size() const { return gates_.size(); }
  [[nodiscard]] bool are_done() const { return unfinished_ == 0; }

  /// Each transfer's time. That of one which is unfinished after `seconds` is extrapolated from
  /// what has arrived of it.
  [[nodiscard]] std::vector<double> times(double seconds) const;

 private:
  /// One flow of one stage, as its sender sees it.
  struct Output {
    std::vector<std::uint32_t> connections;
    std::uint32_t gate;
    Bytes bytes;
    Bytes released = 0;
  };

  struct Gate {
    std::uint32_t transfer;
    int bursts;

    bool is_open;
    std::optional<std::uint32_t> next{};
    std::vector<Output> outputs{};
    bool is_edge = false;
    std::vector<std::uint32_t> inputs{};  // These two are the gates of an edge's neighbours.
    std::vector<std::uint32_t> followers{};
    Bytes expected = 0;
    Bytes arrived = 0;
    int bursts_heard = 0;
    int bursts_released = 0;

    [[nodiscard]] int bursts_arrived() const {
      return arrived >= expected ? bursts : static_cast<int>(arrived * bursts / expected);
    }
  };

  struct Progress {
    double start;
    std::uint32_t first_gate;
    std::uint32_t end_gate = 0;
    Bytes bytes = 0;
    Bytes arrived = 0;
    double first_arrival = kUnlimited;
    double last_arrival = 0;
  };

  /// What is needed while the gates of one transfer are made.
  struct Maker {
    const Paths& paths;
    const Connect& connect;
    int job;
    std::unordered_map<NodeId, std::uint32_t> latest_gates{};
  };

  void add_turn(const Scene::Stage& stage, std::span<const Flow> flows, Maker& maker);
  void add_pipeline(const Scene::Stage& stage, const Maker& maker);
  Output add_output(const Flow& flow, double share, std::uint32_t gate, const Maker& maker);
  void release_edge(Gate& gate);
  void release(std::uint32_t number);
  void write(Output& output, Bytes up_to);

  Bytes packet_;
  std::vector<Gate> gates_;
  std::vector<Progress> progress_;        // By transfer.
  std::vector<std::uint32_t> unstarted_;  // The next is the last.
  std::vector<Write> writes_;
  std::size_t unfinished_;
};

}  // namespace sennit::sim::flow
