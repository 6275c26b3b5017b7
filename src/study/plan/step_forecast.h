#pragma once

#include <vector>

#include "study/plan/layer_times.h"
#include "study/plan/layout.h"

namespace sennit::study {

/// Forecasts a step by arithmetic, in microseconds of real time. The bound holds however the rest
/// of the layout is chosen, on any fabric with these NICs, and with any faults or other jobs.
Forecast forecast_step(const training::TrainingSetup& setup, Settled settled,
                       TrafficTimes& traffic);

/// Splits the layers over the setup's chunks so as to even out the stages' times, where the default
/// split evens out the chunks' FLOPs.
std::vector<int> balanced_split(const training::TrainingSetup& setup, TrafficTimes& traffic);

}  // namespace sennit::study
