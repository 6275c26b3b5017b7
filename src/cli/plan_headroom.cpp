#include <fmt/core.h>

#include "cli/answer.h"
#include "cli/commands.h"
#include "cli/optional_output.h"
#include "cli/parse_flag.h"
#include "core/quantity.h"
#include "core/strings.h"
#include "report/json.h"

namespace sennit::cli {
namespace {

struct HeadroomArguments {
  std::string rate;
  std::string distance;
  std::string port_mtu = "9216B";
  std::string lossless_mtu = "1024B";
  std::string cell = "192B";
  std::string small_packets = "1";
  std::optional<std::string> json;
};

Bytes parse_packet_size(std::string_view text) {
  const Bytes size = parse_bytes(text);
  if (size < 64 || size > 64_KiB) throw InputError("is out of range; write 64B to 64KiB");
  return size;
}

double parse_share(std::string_view text) {
  const double share = to_number(text).value_or(-1);
  if (share < 0 || share > 1) throw InputError("is not a number from 0 to 1");
  return share;
}

ExitStatus answer_headroom(const HeadroomArguments& arguments) {
  const fabric::HeadroomInputs inputs{
      .rate = parse_flag("--rate", arguments.rate, parse_port_rate),
      .metres = parse_flag("--distance", arguments.distance, parse_cable_length),
      .port_mtu = parse_flag("--port-mtu", arguments.port_mtu, parse_packet_size),
      .lossless_mtu = parse_flag("--lossless-mtu", arguments.lossless_mtu, parse_packet_size),
      .cell = parse_flag("--cell", arguments.cell, parse_packet_size),
      .small_packet_share = parse_flag("--small-packets", arguments.small_packets, parse_share)};
  auto json = optional_output(arguments.json);
  const fabric::HeadroomPlan plan = plan_headroom(inputs);
  if (arguments.json != "-") {
    print_answer(fmt::format(
        "{} bytes of headroom (xoff) for each lossless class on a {} port with {:g} m of cable\n"
        "xon is {} bytes. The cable itself holds {} bytes, there and back.\n"
        "By SONiC's model for NVIDIA switches: cells of {} B, MTUs of {} B (port) and {} B "
        "(lossless), {:g}% small packets.\n",
        plan.xoff, format_bandwidth(inputs.rate), inputs.metres, plan.xon, plan.in_cable,
        inputs.cell, inputs.port_mtu, inputs.lossless_mtu, inputs.small_packet_share * 100));
  }
  if (json) json->save(report::to_json(inputs, plan));
  return ExitStatus::kDone;
}

}  // namespace

void add_plan_headroom(Command plan) {
  Command command =
      plan.add_command("headroom", "Work out the PFC headroom that a real switch port needs",
                       "sennit plan headroom --rate 400Gbps --distance 300m");
  const auto arguments = std::make_shared<HeadroomArguments>();
  command.require("--rate", arguments->rate, "The port's rate, as 400Gbps");
  command.require("--distance", arguments->distance, "The cable's length, as 40m or 2km");
  command.option("--port-mtu", arguments->port_mtu, "The largest frame of any class");
  command.option("--lossless-mtu", arguments->lossless_mtu, "The largest lossless packet");
  command.option("--cell", arguments->cell, "The unit in which the switch stores packets");
  command.option("--small-packets", arguments->small_packets,
                 "The share of packets that are 64 bytes");
  command.option("--json", arguments->json,
                 "Write the answer as JSON to this file, or - for standard output");
  command.on_run([arguments] { return answer_headroom(*arguments); });
}

}  // namespace sennit::cli
