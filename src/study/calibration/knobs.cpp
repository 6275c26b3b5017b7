#include "study/calibration/knobs.h"

#include <array>
#include <cmath>

#include <fmt/core.h>

#include "core/quantity.h"

namespace sennit::study {
namespace {

using workload::Node;
using workload::Protocol;

constexpr double kNoLimit = 1e14;
constexpr Bytes kMaxLatencyBoundSize = 64_KiB;
constexpr Bytes kMaxLowLatencySize = 4_MiB;

Bandwidth rate_of(double bits) { return Bandwidth::from_bits_per_second(std::llround(bits)); }
double bits_of(Bandwidth rate) { return static_cast<double>(rate.bits_per_second()); }

template <auto... Path>
constexpr Knob::Access kShareAt{
    Knob::Unit::kShare, [](const Figures& figures) { return (figures.node.*....*Path); },
    [](Figures& figures, double share) { (figures.node.*....*Path) = share; }};

template <Duration Node::*Member>
constexpr Knob::Access kTimeAt{
    Knob::Unit::kTime, [](const Figures& figures) { return to_seconds(figures.node.*Member); },
    [](Figures& figures, double seconds) { figures.node.*Member = from_seconds(seconds); }};

constexpr Knob::Access kNicAccess{
    Knob::Unit::kRate, [](const Figures& figures) { return bits_of(figures.nic); },
    [](Figures& figures, double bits) { figures.nic = rate_of(bits); }};

constexpr Knob::Access kLimitAccess{
    Knob::Unit::kRate,
    [](const Figures& figures) {
      return figures.node.collective_limit ? bits_of(*figures.node.collective_limit) : kNoLimit;
    },
    [](Figures& figures, double bits) { figures.node.collective_limit = rate_of(bits); }};

using Requirement = bool (*)(const TestShape&);

bool is_across(const TestShape& test) { return test.nodes > 1; }
bool is_inside(const TestShape& test) { return test.nodes == 1; }
bool shares_nodes(const TestShape& test) { return test.per_node > 1; }
bool is_p2p(const TestShape& test) { return is_personalized(test.operation); }
bool has_protocols(const TestShape& test) { return !is_p2p(test); }
bool is_all_reduce(const TestShape& test) {
  return test.operation == collective::Operation::kAllReduce;
}
bool may_use_switch(const TestShape& test) { return test.has_nvls && is_all_reduce(test); }
bool uses_links_alone(const TestShape& test) { return !may_use_switch(test); }
bool uses_proxy(const TestShape& test) { return shares_nodes(test) || is_p2p(test); }
bool has_two_nodes(const TestShape& test) { return test.nodes == 2; }
bool has_more_nodes(const TestShape& test) { return test.nodes > 2; }
bool has_tiny_sizes(const TestShape& test) { return test.least_size <= kMaxLatencyBoundSize; }
bool uses_ll(const TestShape& test) {
  return has_protocols(test) && test.least_size <= kMaxLowLatencySize;
}

template <Requirement... Requirements>
bool meets(const TestShape& test) {
  return (Requirements(test) && ...);
}

constexpr auto kKnobs = std::to_array<Knob>({
    {"fabric.link_rate", kNicAccess, 1e8, 6.4e12, is_across, "a test across nodes"},
    // An impossible ring efficiency could mimic NVLS, so an all-reduce fits only NVLS's efficiency.
    {"node.scale_up_efficiency", kShareAt<&Node::scale_up_efficiency>, 0.01, 1,
     meets<is_inside, uses_links_alone>, "a large all-gather inside one node"},
    {"node.switch_efficiency", kShareAt<&Node::switch_efficiency>, 0.05, 1,
     meets<is_inside, may_use_switch>,
     "a large all-reduce inside one node, reduced in its switches"},
    {"node.collective_limit", kLimitAccess, 1e10, kNoLimit,
     meets<is_across, shares_nodes, has_protocols>,
     "a ring across whole nodes that falls short of the NICs' known rate"},
    {"node.scale_up_step", kTimeAt<&Node::scale_up_step>, 1e-8, 2e-4, is_inside,
     "sizes below 16MiB inside one node"},
    {"node.fabric_step", kTimeAt<&Node::fabric_step>, 1e-8, 2e-3, is_across,
     "sizes below 16MiB across nodes"},
    {"node.proxy_step", kTimeAt<&Node::proxy_step>, 1e-8, 2e-4, meets<is_across, uses_proxy>,
     "a small all-gather or all-to-all across whole nodes"},
    {"node.launch", kTimeAt<&Node::launch>, 1e-7, 2e-3, meets<is_inside, has_tiny_sizes>,
     "sizes from a few bytes up inside one node"},

    {"node.two_node_tree_efficiency", kShareAt<&Node::two_node_tree_efficiency>, 0.25, 1,
     meets<is_all_reduce, has_two_nodes>},
    {"node.tree_efficiency", kShareAt<&Node::tree_efficiency>, 0.05, 1,
     meets<is_all_reduce, has_more_nodes>},
    {"node.tree_bias", kShareAt<&Node::tree_bias>, 0.2, 5, meets<is_all_reduce, is_across>},
    {"node.pipeline_loss", kShareAt<&Node::pipeline_loss>, 0.02, 10,
     meets<is_all_reduce, is_across, shares_nodes>},
    {"node.channel_share", kShareAt<&Node::channel_share>, 0.005, 0.5,
     meets<is_inside, uses_links_alone>},
    {"node.ll.fabric_step", kShareAt<&Node::ll, &Protocol::fabric_step>, 0.01, 1,
     meets<is_across, uses_ll>},
    {"node.ll.fabric_rate", kShareAt<&Node::ll, &Protocol::fabric_rate>, 0.001, 0.5,
     meets<is_across, uses_ll>},
    {"node.ll.proxy_step", kShareAt<&Node::ll, &Protocol::proxy_step>, 0.01, 1,
     meets<is_across, shares_nodes, uses_ll>},
    {"node.ll.scale_up_step", kShareAt<&Node::ll, &Protocol::scale_up_step>, 0.01, 1,
     meets<is_inside, uses_ll>},
    {"node.ll.scale_up_rate", kShareAt<&Node::ll, &Protocol::scale_up_rate>, 0.01, 1,
     meets<is_inside, uses_ll>},
    {"node.ll128.fabric_step", kShareAt<&Node::ll128, &Protocol::fabric_step>, 0.02, 1,
     meets<is_across, has_protocols>},
    {"node.ll128.fabric_rate", kShareAt<&Node::ll128, &Protocol::fabric_rate>, 0.01, 1,
     meets<is_across, has_protocols>},
    {"node.ll128.proxy_step", kShareAt<&Node::ll128, &Protocol::proxy_step>, 0.02, 1,
     meets<is_across, shares_nodes, has_protocols>},
    {"node.ll128.scale_up_step", kShareAt<&Node::ll128, &Protocol::scale_up_step>, 0.02, 1,
     meets<is_inside, has_protocols>},
    {"node.ll128.scale_up_rate", kShareAt<&Node::ll128, &Protocol::scale_up_rate>, 0.05, 1,
     meets<is_inside, has_protocols>},
    {"node.p2p.fabric_rate", kShareAt<&Node::p2p, &Protocol::fabric_rate>, 0.05, 1,
     meets<is_across, is_p2p>},
    {"node.p2p.proxy_step", kShareAt<&Node::p2p, &Protocol::proxy_step>, 0.01, 10,
     meets<is_across, is_p2p>},
    {"node.p2p.fabric_step", kShareAt<&Node::p2p, &Protocol::fabric_step>, 0.01, 10,
     meets<is_across, is_p2p>},
    {"node.p2p.scale_up_rate", kShareAt<&Node::p2p, &Protocol::scale_up_rate>, 0.05, 1,
     meets<is_inside, is_p2p>},
    {"node.p2p.scale_up_step", kShareAt<&Node::p2p, &Protocol::scale_up_step>, 0.05, 10,
     meets<is_inside, is_p2p>},
});

static_assert(kKnobs[kNicRateKnob].key == "fabric.link_rate" &&
              kKnobs[kSwitchEfficiencyKnob].key == "node.switch_efficiency" &&
              kKnobs[kCollectiveLimitKnob].key == "node.collective_limit" &&
              kKnobs[kTreeBiasKnob].key == "node.tree_bias");

}  // namespace

std::string Knob::toml_of(double value) const {
  const double grain = std::pow(10, std::floor(std::log10(value)) - 2);
  const double rounded = std::round(value / grain) * grain;
  switch (access.unit) {
    case Unit::kRate:
      return '"' + exact_bandwidth(rate_of(rounded)) + '"';
    case Unit::kTime:
      return fmt::format("\"{:g}us\"", rounded * 1e6);
    case Unit::kShare:
      break;
  }
  return fmt::format("{:g}", rounded);
}

std::span<const Knob> knobs() { return kKnobs; }

}  // namespace sennit::study
