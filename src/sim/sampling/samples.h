#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "sennit/units.hpp"

// What a report draws. Its size is bounded, whatever the fabric and however long the run.
namespace sennit::sim {

/// The load on some links, as shares of their rates over the whole run.
struct LinkHeat {
  std::int64_t links = 0;
  double mean = 0;
  double most = 0;
  std::string hottest;  // A port.
  bool has_fault = false;
};

/// A fabric with neighbours folded together until it fits a page.
struct FabricLoad {
  /// GPUs, or the switches of one kind that are equally far from them.
  struct Tier {
    std::string name;
    int nodes = 0;   // In all planes.
    int groups = 0;  // Of neighbours, with the planes laid over each other.
  };

  /// Every link from one tier to another, in that direction.
  struct Layer {
    int from = 0;
    int to = 0;
    std::vector<std::vector<LinkHeat>> planes;  // Each in the order of its sending ports.
  };

  /// The links between two groups, both ways.
  struct Cable {
    int lower_tier = 0;
    int lower_group = 0;
    int upper_tier = 0;
    int upper_group = 0;
    LinkHeat heat;
  };

  std::vector<Tier> tiers;  // From the GPUs up.
  std::vector<Layer> layers;
  std::vector<Cable> cables;
};

/// Means over each bin, from `first_bin` on. Before that the port was not being watched.
struct PortHistory {
  std::string port;
  std::string to;
  int first_bin = 0;
  std::vector<double> values;
};

struct Quantile {
  double share = 0;  // This fraction of the flows took at most `time`.
  Duration time{};
};

struct Samples {
  Duration bin{};  // Every series counts in bins of this length, from time zero.
  Duration end{};  // Of the last bin. After the run's end, if it took a while to see a stall.
  std::vector<std::vector<double>> payload;  // By traffic class: bytes across the fabric.
  std::vector<double> drops;                 // These four come from the packet engine alone.
  std::vector<double> trims;
  std::vector<PortHistory> queues;  // Bytes, the longest first.
  std::vector<PortHistory> pauses;  // Shares of the time, the most paused first.
  FabricLoad fabric;
  std::vector<std::vector<Quantile>> flow_times;  // By job, for the first kMaxJobsSampled.
};

inline constexpr std::size_t kMaxJobsSampled = 10;

}  // namespace sennit::sim
