// Two hosts, with someone in the middle of the link between them.

#include <map>
#include <set>

#include "comm/lab_checks.h"
#include "comm/wiretap.h"
#include "core/random.h"
#include "core/strings.h"
#include "support/files.h"

namespace sennit::test {
namespace {

namespace mrc = transport::mrc;
using transport::DataHeader;
using transport::test::Datagram;
using Frames = std::vector<TappedFrame>;

/// Runs all-reduces across the meddler until each rank's counters satisfy `seen`.
void sum_past(int mtu, const Wiretap::Meddler& meddler,
              const std::function<bool(const Comm&)>& seen, const char* encryption = "off") {
  lab::make_two_hosts(0, 1500);
  const Wiretap tap(mtu, meddler);
  on_two_hosts({.interfaces = "p9", .encryption = encryption}, [&](const Comm& comm) {
    sum_exactly(comm, 200'000, 0, SENNIT_ALGORITHM_DDA_TREE);
    sum_until(comm, [&] { return seen(comm); });
  });
}

bool is_full_data(const TappedFrame& frame) {
  const Datagram datagram = frame.datagram();
  return datagram.size() > 1000 && datagram[0] == 0xC7;
}

TEST(Wire, LossReorderingDuplicationAndCorruptionChangeNoResult) {
  in_lab([] {
    Random random(1);
    std::map<std::uint8_t, Frames> held;  // By sender.
    const auto meddle = [&](const TappedFrame& frame) {
      Frames& late = held[frame.flow().source[3]];
      Frames onward = random.chance(0.05) ? std::exchange(late, {}) : Frames{};
      if (random.chance(0.01)) return onward;
      Datagram datagram = frame.datagram();
      if (random.chance(0.01))
        datagram[random.below(static_cast<std::uint32_t>(datagram.size()))] ^= 0x10;
      (random.chance(0.01) ? late : onward).push_back(frame.with(datagram));
      if (random.chance(0.01)) late.push_back(frame);
      return onward;
    };
    sum_past(1500, meddle, [](const Comm& comm) {
      return comm.counters().garbage >= 20 && comm.counters().duplicates >= 20 &&
             on_plane(comm, 0, &sennit_path::losses) >= 20;
    });
  });
}

TEST(Wire, MarksAreEchoedAndTrimsAreAnswered) {
  in_lab([] {
    Random random(2);
    std::atomic<int> marked_sacks = 0;
    std::atomic<int> nacks = 0;
    const auto meddle = [&](const TappedFrame& frame) {
      Datagram datagram = frame.datagram();
      const mrc::FrameBody body = transport::test::decoded(frame.flow(), datagram).frame.body;
      if (const auto* sack = std::get_if<mrc::Sack>(&body))
        marked_sacks += sack->trigger_was_marked ? 1 : 0;
      nacks += std::holds_alternative<mrc::Nack>(body) ? 1 : 0;
      if (is_full_data(frame) && random.chance(0.02)) datagram.resize(64);
      return Frames{frame.with(datagram, random.chance(0.02))};
    };
    sum_past(1500, meddle, [&](const Comm& comm) {
      return comm.counters().marked >= 10 && comm.counters().trimmed >= 10 && marked_sacks >= 10 &&
             nacks >= 10;
    });
  });
}

/// Each forgery has a good iCRC and a payload that would spoil the sum, and comes before the packet
/// whose number it bears.
Frames with_forgeries(const TappedFrame& frame) {
  const Datagram datagram = frame.datagram();
  const mrc::Decoded real = transport::test::decoded(frame.flow(), datagram);
  const std::vector<std::byte> poison(real.payload.size(), std::byte{0xEE});
  Frames onward;
  const auto forge = [&](const std::function<void(mrc::Frame&, DataHeader&)>& edit) {
    mrc::Frame forged = real.frame;
    edit(forged, std::get<DataHeader>(forged.body));
    onward.push_back(frame.with(transport::test::encoded(frame.flow(), forged, poison)));
  };
  forge([](mrc::Frame& forged, DataHeader&) { forged.remote_key ^= 1; });
  forge([](mrc::Frame& forged, DataHeader&) { forged.partition_key ^= 1; });
  forge([](mrc::Frame& forged, DataHeader&) { forged.destination_qp ^= 0x400; });
  forge([](mrc::Frame&, DataHeader& data) { data.address += 1 << 20; });
  forge([](mrc::Frame&, DataHeader& data) {
    data.address = data.address >> 48 << 48 | (data.write_size - 8);
  });
  forge([](mrc::Frame&, DataHeader& data) { data.address ^= std::uint64_t{1} << 59; });
  forge([](mrc::Frame&, DataHeader& data) { data.address = ~std::uint64_t{0}; });
  onward.push_back(frame.with({1, 2, 3}));
  return onward;
}

TEST(Wire, ForgeriesAndGarbageAreCountedAndNeverWritten) {
  in_lab([] {
    Random random(3);
    const auto meddle = [&](const TappedFrame& frame) {
      Frames onward = is_full_data(frame) && random.chance(0.02) ? with_forgeries(frame) : Frames{};
      onward.push_back(frame);
      return onward;
    };
    sum_past(1500, meddle, [](const Comm& comm) {
      const sennit_counters seen = comm.counters();
      return seen.foreign >= 30 && seen.out_of_bounds >= 40 && seen.garbage >= 10;
    });
  });
}

TEST(Wire, ADuplicateIsAcknowledgedButNeverWritten) {
  in_lab([] {
    // What a SACK has reported has surely arrived, so a copy of it with other bytes must do no
    // harm.
    std::map<std::uint32_t, TappedFrame> sent;
    std::optional<TappedFrame> copy;
    const auto meddle = [&](const TappedFrame& frame) {
      const Datagram datagram = frame.datagram();
      const mrc::Decoded read = transport::test::decoded(frame.flow(), datagram);
      const bool forwards = frame.flow().source[3] == 1;
      const auto* sack = std::get_if<mrc::Sack>(&read.frame.body);
      if (!forwards && sack != nullptr && sent.contains(sack->cumulative))
        copy = sent.extract(sack->cumulative).mapped();
      if (!forwards || !is_full_data(frame)) return Frames{frame};
      const std::vector<std::byte> poison(read.payload.size(), std::byte{0xEE});
      sent.insert_or_assign(std::get<DataHeader>(read.frame.body).psn + 0U,
                            frame.with(transport::test::encoded(frame.flow(), read.frame, poison)));
      return copy ? Frames{frame, *std::exchange(copy, {})} : Frames{frame};
    };
    sum_past(1500, meddle,
             [](const Comm& comm) { return comm.rank() == 0 || comm.counters().duplicates >= 20; });
  });
}

TEST(Wire, ByDefaultNoPayloadShowsAndNoNonceRepeats) {
  in_lab([] {
    const std::string secret = "a gradient, say.";
    std::atomic<int> sightings = 0;
    std::atomic<int> repeats = 0;
    std::set<Datagram> nonces;
    Random random(5);
    lab::make_two_hosts(0, 1500);
    const Wiretap tap(1500, [&](const TappedFrame& frame) {
      const Datagram datagram = frame.datagram();
      sightings += std::ranges::search(datagram, secret).empty() ? 0 : 1;
      Datagram nonce(datagram.begin(), datagram.begin() + 12);
      nonce.push_back(frame.flow().source[3]);
      repeats += nonces.insert(nonce).second ? 0 : 1;
      return datagram.size() > 1000 && random.chance(0.02) ? Frames{} : Frames{frame};
    });
    const auto broadcast_until_resent = [&](const Comm& comm) {
      std::string text;
      while (text.size() < 20'000) text += secret;
      sum_until(comm, [&] {
        comm.broadcast(text.data(), text.data(), text.size(), SENNIT_UINT8, 0);
        return on_plane(comm, 0, &sennit_path::losses) >= 3;
      });
    };
    on_two_hosts({.interfaces = "p9"}, broadcast_until_resent);
    EXPECT_EQ(sightings, 0);
    EXPECT_EQ(repeats, 0);
    on_two_hosts({.interfaces = "p9", .encryption = "off"}, broadcast_until_resent);
    EXPECT_GT(sightings, 0);
  });
}

TEST(Wire, SealedDatagramsThatAreAlteredOrReplayedAreCountedAndDropped) {
  in_lab([] {
    Random random(6);
    const auto meddle = [&](const TappedFrame& frame) {
      if (!random.chance(0.05)) return Frames{frame};
      Datagram altered = frame.datagram();
      altered[4 + random.below(static_cast<std::uint32_t>(altered.size() - 4))] ^= 0x10;
      Datagram cut = frame.datagram();
      cut.resize(40);
      return Frames{frame.with(altered), frame.with(cut), frame, frame};
    };
    sum_past(
        1500, meddle,
        [](const Comm& comm) {
          return comm.counters().unauthentic >= 40 && comm.counters().replayed >= 20;
        },
        "on");
  });
}

TEST(Wire, PacketsShrinkToAnMtuThatOnlyThePathKnows) {
  in_lab([] {
    const auto narrow = [](const TappedFrame& frame) {
      return frame.bytes.size() <= 14 + 1500 ? Frames{frame} : Frames{};
    };
    const std::string log = log_of([&] {
      sum_past(9000, narrow, [](const Comm& comm) {
        EXPECT_EQ(comm.paths()[0].packet_payload, 1500 - 20 - 8 - 40);
        return true;
      });
    });
    EXPECT_THAT(log, testing::HasSubstr("has a smaller MTU on the way to rank 1"));
  });
}

std::string as_pcap(const Frames& frames) {
  std::string file;
  const auto put = [&](std::initializer_list<std::size_t> words) {
    for (const std::size_t word : words) file.append(reinterpret_cast<const char*>(&word), 4);
  };
  put({0xA1B2C3D4, 0x00040002, 0, 0, 65535, 1});
  for (const TappedFrame& frame : frames) {
    put({0, 0, frame.bytes.size(), frame.bytes.size()});
    file.append(frame.bytes.begin(), frame.bytes.end());
  }
  return file;
}

/// The fields that tshark is asked for, as the library's own decoder reads them.
std::string fields_of(const TappedFrame& frame) {
  const Datagram datagram = frame.datagram();
  const mrc::Decoded read = transport::test::decoded(frame.flow(), datagram);
  std::string fields = fmt::format("0x{:02x},0x{:06x},{},", datagram[0], read.frame.destination_qp,
                                   read.verdict == mrc::Verdict::kSound ? "good" : "trimmed");
  const mrc::FrameBody& body = read.frame.body;
  if (const auto* data = std::get_if<DataHeader>(&body))
    return fields + fmt::format("0x{:016x},{},,,", data->address, data->write_size);
  if (const auto* sack = std::get_if<mrc::Sack>(&body))
    return fields + fmt::format(",,{},0x{:016x},", sack->cumulative, sack->bitmap);
  if (std::holds_alternative<mrc::ProbeReply>(body))
    return fields + fmt::format(",,{},0x0000000000000000,", read.frame.cumulative);
  const auto* nack = std::get_if<mrc::Nack>(&body);
  return fields + ",,,," + (nack != nullptr ? std::to_string(nack->psn) : "");
}

TEST(Wire, TsharkReadsOurTrafficAsWeDo) {
  const ScratchFolder folder;
  const std::string capture = folder.write("capture.pcap", "");
  in_lab(
      [&] {
        Random random(4);
        Frames captured;
        std::map<int, int> of_opcode;
        std::atomic<std::size_t> opcodes = 0;
        const auto meddle = [&](const TappedFrame& frame) {
          Datagram datagram = frame.datagram();
          if (is_full_data(frame) && random.chance(0.01)) return Frames{};
          if (is_full_data(frame) && random.chance(0.1)) datagram.resize(64);
          if (++of_opcode[datagram[0]] <= 40) captured.push_back(frame.with(datagram));
          opcodes = of_opcode.size();
          return Frames{frame.with(datagram)};
        };
        // Writes first, middle, last and only; endpoint requests and responses; SACKs, NACKs,
        // probes.
        sum_past(1500, meddle, [&](const Comm&) { return opcodes == 9; });
        std::ofstream(capture) << as_pcap(captured);
        lab::shell(
            fmt::format("tshark -n -d udp.port==1-65535,mrc -X "
                        "lua_script:{0}/tools/wireshark/mrc.lua -T fields -E separator=, "
                        "-e mrc.opcode -e mrc.destination_qp -e mrc.icrc.status -e mrc.address -e "
                        "mrc.write_size "
                        "-e mrc.cumulative_psn -e mrc.bitmap -e mrc.nack_psn -r {1} >{1}.txt",
                        SENNIT_SOURCE_DIR, capture));
        const std::string answer = contents_of(capture + ".txt");
        const std::vector<std::string_view> lines = split(trim(answer), '\n');
        ASSERT_EQ(lines.size(), captured.size());
        for (std::size_t i = 0; i < lines.size(); ++i)
          EXPECT_EQ(trim(lines[i]), fields_of(captured[i]));
      },
      "command -v tshark >/dev/null || exit 127");
}

}  // namespace
}  // namespace sennit::test
