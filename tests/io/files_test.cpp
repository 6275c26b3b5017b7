#include "support/files.h"

#include <csignal>

#include <fcntl.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include "io/output_file.h"
#include "io/text_file.h"
#include "support/errors.h"

namespace sennit {
namespace {

using namespace std::string_literals;
using test::contents_of;
using test::refusal_of;
using test::ScratchFolder;
using testing::HasSubstr;

TEST(TextFile, EveryWayOfSavingGivesTheSameText) {
  for (const std::string& bytes :
       {"a \xc2\xb5\nb"s, "\xef\xbb\xbf\x61 \xc2\xb5\r\nb"s, "a\xc2\xa0\xc2\xb5\rb"s, "a \xb5\nb"s,
        "\xff\xfe\x61\0 \0\xb5\0\r\0\n\0b\0"s, "\xfe\xff\0a\0 \0\xb5\0\n\0b"s}) {
    EXPECT_EQ(TextFile("x", bytes).text(), "a \u00b5\nb");
  }
}

TEST(TextFile, KeepsTheLettersThatWindowsAddsToLatin1) {
  EXPECT_EQ(TextFile("t", "\x80 \x93 \x96 \x9f \xe9").text(), "\u20ac \u201c \u2013 \u0178 \u00e9");
}

TEST(TextFile, NamesWhyAFileCannotBeRead) {
  const ScratchFolder folder;
  const auto refusal = [](const std::filesystem::path& path) {
    return refusal_of([&] { TextFile::read(path); });
  };
  EXPECT_THAT(refusal(folder.path() / "absent"), HasSubstr("absent: cannot be read: No such file"));
  EXPECT_THAT(refusal(folder.path()), HasSubstr("Is a directory"));
  EXPECT_THAT(refusal(folder.write("binary", "ELF\0\0\0"s)), HasSubstr("binary, not text"));
  EXPECT_THAT(refusal("/dev/zero"), HasSubstr("binary, not text"));
  EXPECT_THAT(refusal(folder.write("unmarked", "a\0b\0"s)),
              HasSubstr("UTF-16 its byte-order mark"));
  EXPECT_THAT(refusal(folder.write("mixed", "\ufeffa\xb5 "s)),
              HasSubstr("does not fit its byte-order"));
  std::filesystem::resize_file(folder.write("huge", ""), kMaxTextFileSize + 1);
  EXPECT_THAT(refusal(folder.path() / "huge"), HasSubstr("larger than 1GiB"));
}

TEST(OutputFile, KeepsTheOldContentsUntilCommitted) {
  const ScratchFolder folder;
  const std::filesystem::path path = folder.write("out", "old");
  const std::string large(1_MiB, 'x');
  OutputFile(path).write(large);
  EXPECT_EQ(contents_of(path), "old");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);

  OutputFile output(path);
  output.write(large);
  output.commit();
  EXPECT_EQ(contents_of(path), large);
}

TEST(OutputFileDeathTest, CtrlCLeavesNothingBehind) {
  const ScratchFolder folder;
  const int unnamed = open(folder.path().c_str(), O_WRONLY | O_TMPFILE, 0600);
  if (unnamed < 0) GTEST_SKIP() << "the file system has no unnamed files";
  close(unnamed);
  const auto interrupt = [&] {
    OutputFile output(folder.path() / "out");
    output.write(std::string(1_MiB, 'x'));
    std::signal(SIGINT, SIG_DFL);
    std::raise(SIGINT);
  };
  EXPECT_EXIT(interrupt(), testing::KilledBySignal(SIGINT), "");
  EXPECT_TRUE(std::filesystem::is_empty(folder.path()));
}

TEST(OutputFile, RefusesBadPathsBeforeAnythingIsWritten) {
  const ScratchFolder folder;
  const std::vector inputs{folder.write("in", "precious")};
  const auto refusal = [&](const std::filesystem::path& path) {
    return refusal_of([&] { const OutputFile output(path, inputs); });
  };
  EXPECT_THAT(refusal(folder.path() / "." / "in"), HasSubstr("also an input"));
  EXPECT_THAT(refusal(folder.path() / "absent" / "out"), HasSubstr("No such file"));
  EXPECT_THAT(refusal(folder.path()), HasSubstr("is a folder"));
}

TEST(OutputFile, WritesThroughALinkToAFileThatIsYetToBe) {
  const ScratchFolder folder;
  std::filesystem::create_symlink("new", folder.path() / "link");
  OutputFile output(folder.path() / "link");
  output.write("text");
  output.commit();
  EXPECT_TRUE(std::filesystem::is_symlink(folder.path() / "link"));
  EXPECT_EQ(contents_of(folder.path() / "new"), "text");

  std::filesystem::create_symlink("loop", folder.path() / "loop");
  EXPECT_THAT(refusal_of([&] { const OutputFile looped(folder.path() / "loop"); }),
              HasSubstr("leads to itself"));
}

TEST(OutputFile, AFullDiskIsAnError) {
  OutputFile output("/dev/full");
  output.write("text");
  EXPECT_THROW(output.commit(), std::system_error);
}

}  // namespace
}  // namespace sennit
