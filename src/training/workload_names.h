#pragma once

#include "workload/lowering_cache.h"

// A training job is a workload, so this module uses these names without their namespace.
namespace sennit::training {

using workload::ByPurpose;
using workload::Call;
using workload::Cluster;
using workload::Compute;
using workload::GpuUse;
using workload::Group;
using workload::kCallTags;
using workload::kLargestFlow;
using workload::Label;
using workload::LocalCollective;
using workload::LoweredCollective;
using workload::LoweringCache;
using workload::MessageCost;
using workload::Node;
using workload::Operation;
using workload::Precision;
using workload::Program;
using workload::Purpose;
using workload::Rank;
using workload::Receive;
using workload::Request;
using workload::Send;
using workload::skewed_loads;
using workload::Tag;
using workload::Workload;

}  // namespace sennit::training
