#include "transport/cc/dcqcn.h"

#include <algorithm>
#include <array>

#include "core/built_in.h"

namespace sennit::transport {
namespace {

/// The rate only halves its distance to the target, so this close to the line rate counts as there.
constexpr double kFullRate = 0.9999;

/// The presets serve as they are up to this.
constexpr Duration kLongestLocalRoundTrip = 50us;

double as_number(Bandwidth rate) { return static_cast<double>(rate.bits_per_second()); }

/// std::pow may round differently from one library to the next.
double power(double base, std::int64_t exponent) {
  double result = 1;
  for (; exponent > 0; exponent /= 2, base *= base) {
    if (exponent % 2 == 1) result *= base;
  }
  return result;
}

constexpr Key preset_key(std::string_view name, Key::Type type, std::string_view help) {
  return Key{name, type, help}.by_default("the preset's");
}

/// The constants that are scaled for paths between sites may be left "auto".
constexpr std::array kDcqcnConstants{
    preset_key("cnp_interval", Key::Time{}, "A receiver sends at most one CNP in this long.")
        .or_word("auto"),
    preset_key("g", Key::Number{0, 1},
               "The weight of each period in alpha, the estimate of congestion.")
        .or_word("auto"),
    preset_key("alpha_period", Key::Time{100ns}, "How often alpha is updated.").or_word("auto"),
    preset_key("cut_period", Key::Time{},
               "The rate is cut at most once in this long. With 0, each CNP cuts it at once.")
        .or_word("auto"),
    preset_key("least_kept", Key::Number{0, 1}, "The least share of the rate that one cut leaves.")
        .or_word("auto"),
    preset_key("clamp_target", Key::Flag{},
               "Whether every cut lowers the target rate, or only the first after a rise.")
        .or_word("auto"),
    preset_key("min_rate", Key::Rate{}, "No cut goes below this rate."),
    preset_key("rate_timer", Key::Time{1us}, "The rate rises each time this long has passed.")
        .or_word("auto"),
    preset_key("byte_counter", Key::Size{0, 1024_GiB},
               "The rate also rises each time this much is sent, unless it is 0.")
        .or_word("auto"),
    preset_key("fast_recovery_steps", Key::Integer{0, 1000},
               "Rises after a cut that only close in on the target rate."),
    preset_key("additive_step", Key::Rate{}, "What a rise then adds to the target rate.")
        .or_word("auto"),
    preset_key("hyper_step", Key::Rate{},
               "What a rise adds once the timer and the byte counter are both past fast recovery.")
        .or_word("auto"),
};

constexpr std::array kDcqcnKeys{
    Key{"dcqcn", table_of(kDcqcnConstants), "DCQCN's constants, in place of its preset's."}};

DcqcnConfig read_constants(Settings& table, const DcqcnConfig& preset) {
  return {.cnp_interval = table.duration("cnp_interval", {.fallback = preset.cnp_interval}),
          .g = table.number("g", {.fallback = preset.g}),
          .alpha_period = table.duration("alpha_period", {.fallback = preset.alpha_period}),
          .cut_period = table.duration("cut_period", {.fallback = preset.cut_period}),
          .min_kept = table.number("least_kept", {.fallback = preset.min_kept}),
          .clamp_target = table.flag("clamp_target", preset.clamp_target),
          .min_rate = table.rate("min_rate", preset.min_rate),
          .rate_timer = table.duration("rate_timer", {.fallback = preset.rate_timer}),
          .byte_counter = table.size("byte_counter", {.fallback = preset.byte_counter}),
          .fast_recovery_steps =
              table.integer("fast_recovery_steps", {.fallback = preset.fast_recovery_steps}),
          .additive_step = table.rate("additive_step", preset.additive_step),
          .hyper_step = table.rate("hyper_step", preset.hyper_step)};
}

ControllerType::Setup set_up_dcqcn(Settings& settings, const Controller::Path& path,
                                   const DcqcnConfig& preset) {
  DcqcnConfig config =
      read_constants(settings.table("dcqcn"),
                     path.long_haul ? preset.stretched_to(path.base_rtt, path.line_rate) : preset);
  if (path.long_haul) config.notice_gap = path.long_haul->notice_gap;
  return {.make =
              [config](const Controller::Path& own) {
                return std::make_unique<Dcqcn>(config, own.line_rate);
              },
          .cnp_interval = config.cnp_interval};
}

constexpr ControllerType kDcqcnNvidia{
    .name = "dcqcn",
    .help = "DCQCN with the defaults of NVIDIA's ConnectX NICs. It is for RoCE.",
    .keys = kDcqcnKeys,
    .configure =
        [](Settings& settings, const Controller::Path& path) {
          return set_up_dcqcn(settings, path, DcqcnConfig::nvidia());
        },
    .needs = {.cnps = true},
    .heeds_notices = true,
    // NVIDIA leaves marking to the switch, so this is SONiC's template.
    .marking =
        [](Bandwidth) {
          return ControllerType::Marking{1_MiB, 2_MiB, 0.05};
        },
    .engines = Key::Engines::kBoth};

constexpr ControllerType kDcqcnPaper{
    .name = "dcqcn-paper",
    .help = "DCQCN with the constants of its paper, which were tuned for 40G. It is for RoCE.",
    .keys = kDcqcnKeys,
    .configure =
        [](Settings& settings, const Controller::Path& path) {
          return set_up_dcqcn(settings, path, DcqcnConfig::paper());
        },
    .needs = {.cnps = true},
    .heeds_notices = true,
    .marking =
        [](Bandwidth) {
          return ControllerType::Marking{5_kB, 200_kB, 0.01};
        },
    .engines = Key::Engines::kBoth};

constexpr ControllerType kDcqcnHpcc{
    .name = "dcqcn-hpcc",
    .help =
        "DCQCN as the HPCC simulator sets it, with steps and thresholds that grow with the "
        "link rate. It is for RoCE.",
    .keys = kDcqcnKeys,
    .configure =
        [](Settings& settings, const Controller::Path& path) {
          return set_up_dcqcn(settings, path, DcqcnConfig::hpcc(path.line_rate));
        },
    .needs = {.cnps = true},
    .heeds_notices = true,
    .marking =
        [](Bandwidth port) {
          return ControllerType::Marking{bytes_in(32us, port), bytes_in(128us, port), 0.2};
        },
    .engines = Key::Engines::kBoth};

}  // namespace

DcqcnConfig DcqcnConfig::paper() {
  return {.cnp_interval = 50us,
          .g = 1.0 / 256,
          .alpha_period = 55us,
          .cut_period = 0s,
          .clamp_target = true,
          .min_rate = 1_Mbps,
          .rate_timer = 55us,
          .byte_counter = 10_MB,
          .fast_recovery_steps = 5,
          .additive_step = 40_Mbps,
          .hyper_step = 200_Mbps};
}

DcqcnConfig DcqcnConfig::nvidia() {
  return {.cnp_interval = 4us,
          .g = 5.0 / 1024,
          .alpha_period = 1us,
          .cut_period = 4us,
          .clamp_target = false,
          .min_rate = 1_Mbps,
          .rate_timer = 300us,
          .byte_counter = 32'767 * 64,
          .fast_recovery_steps = 1,
          .additive_step = 5_Mbps,
          .hyper_step = 50_Mbps};
}

DcqcnConfig DcqcnConfig::hpcc(Bandwidth line_rate) {
  return {.cnp_interval = 0s,
          .g = 1.0 / 256,
          .alpha_period = 1us,
          .cut_period = 4us,
          .clamp_target = false,
          .min_rate = std::min(1_Gbps, line_rate),
          .rate_timer = 300us,
          .byte_counter = 0,
          .fast_recovery_steps = 1,
          .additive_step = std::max(line_rate / 5000, 1_Mbps),
          .hyper_step = std::max(line_rate / 500, 1_Mbps)};
}

DcqcnConfig DcqcnConfig::stretched_to(Duration round_trip, Bandwidth line_rate) const {
  if (round_trip <= kLongestLocalRoundTrip) return *this;
  DcqcnConfig config = *this;
  config.g = 1.0 / 16;
  config.alpha_period = config.cut_period = round_trip / 2;
  config.min_kept = 0.75;
  config.clamp_target = false;
  config.rate_timer = round_trip;
  config.byte_counter = 0;
  // Rises are rarer than within a site, so each is larger.
  config.additive_step = std::max(line_rate / 400, 1_Mbps);
  config.hyper_step = std::max(line_rate / 100, 1_Mbps);
  return config;
}

Dcqcn::Dcqcn(const DcqcnConfig& config, Bandwidth line_rate)
    : config_(config), line_rate_(as_number(line_rate)), rate_(line_rate_), target_(line_rate_) {}

void Dcqcn::on_cnp(Instant now) {
  update_alpha(now);
  if (config_.cut_period == 0s) {
    cut(now);
    alpha_ += config_.g * (1 - alpha_);
    next_alpha_update_ = now + config_.alpha_period;
    return;
  }
  if (first_cnp_ == kNever) {
    first_cnp_ = now;
    next_alpha_update_ = now + config_.alpha_period;
  } else {
    cnp_in_alpha_period_ = true;
  }
  next_cut_ = now + config_.cut_period - (now - first_cnp_) % config_.cut_period;
}

/// The notice says by how much to cut, as QCN's does, so alpha has no part in it.
void Dcqcn::on_notice(Instant now, double overload) {
  if (now < next_notice_) return;
  next_notice_ = now + config_.notice_gap;
  lower_to(now, rate_ / overload);
  target_ = rate_;
}

void Dcqcn::on_paced_send(Instant /*now*/, Bytes size) {
  if (config_.byte_counter == 0) return;
  bytes_counted_ += size;
  if (bytes_counted_ < config_.byte_counter) return;
  bytes_counted_ = 0;
  rise(byte_rises_);
}

void Dcqcn::on_timer(Instant /*due*/) {
  if (next_cut_ <= next_rise_) {
    update_alpha(next_cut_);
    cut(next_cut_);
    next_cut_ = kNever;
  } else {
    next_rise_ += config_.rate_timer;
    rise(timer_rises_);
  }
}

void Dcqcn::update_alpha(Instant now) {
  if (next_alpha_update_ > now) return;
  const std::int64_t quiet_periods = (now - next_alpha_update_) / config_.alpha_period;
  alpha_ = (1 - config_.g) * alpha_ + (cnp_in_alpha_period_ ? config_.g : 0);
  alpha_ *= power(1 - config_.g, quiet_periods);
  cnp_in_alpha_period_ = false;
  next_alpha_update_ += config_.alpha_period * (quiet_periods + 1);
}

void Dcqcn::cut(Instant now) {
  if (config_.clamp_target || timer_rises_ + byte_rises_ > 0) target_ = rate_;
  lower_to(now, rate_ * std::max(1 - alpha_ / 2, config_.min_kept));
}

void Dcqcn::lower_to(Instant now, double rate) {
  rate_ = std::max(rate, std::min(as_number(config_.min_rate), line_rate_));
  timer_rises_ = 0;
  byte_rises_ = 0;
  bytes_counted_ = 0;
  next_rise_ = now + config_.rate_timer;
}

void Dcqcn::rise(int& counter) {
  // The paper counts this rise before it chooses the step, and the NICs after.
  const bool counts_first = config_.cut_period == 0s;
  if (counts_first) ++counter;
  const auto [fewer, more] =
      std::minmax(timer_rises_, config_.byte_counter > 0 ? byte_rises_ : timer_rises_);
  if (more >= config_.fast_recovery_steps) {
    const Bandwidth step =
        fewer > config_.fast_recovery_steps ? config_.hyper_step : config_.additive_step;
    target_ = std::min(target_ + as_number(step), line_rate_);
  }
  if (!counts_first) ++counter;
  rate_ = (rate_ + target_) / 2;
  if (rate_ < kFullRate * line_rate_) return;
  rate_ = line_rate_;
  next_rise_ = kNever;
}

}  // namespace sennit::transport

SENNIT_BUILT_IN(dcqcn) {
  registry.add(sennit::transport::kDcqcnNvidia);
  registry.add(sennit::transport::kDcqcnPaper);
  registry.add(sennit::transport::kDcqcnHpcc);
}
