#pragma once

#include <span>
#include <vector>

#include "scenario/section.h"
#include "training/software.h"
#include "workload/kernel_figures.h"

// The numbers that say how fast a GPU's kernels and a training stack are. Each is described once,
// for the reader, the manual, `sennit calibrate` and the refit.
namespace sennit::scenario {

enum class Unit : std::uint8_t { kNumber, kSeconds, kBytes };

template <class Owner>
struct Figure {
  std::string_view name;
  double Owner::*member;
  Unit unit;
  double min;
  double max;
  std::string_view help;
};

std::span<const Figure<workload::KernelFigures>> kernel_figures();
std::span<const Figure<training::Software>> software_figures();

/// The keys of [node.kernels].
Keys kernel_keys();
/// `figures` gives the defaults.
workload::KernelFigures read_kernels(Section& section, workload::KernelFigures figures);

std::vector<Key> software_figure_keys();
/// Replaces those that the section states.
void read_software_figures(Section& section, training::Software& software);

/// Returns a value as a scenario states it, to three digits.
std::string as_toml(Unit unit, double value);

}  // namespace sennit::scenario
