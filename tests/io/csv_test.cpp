#include "io/csv.h"

#include <gmock/gmock.h>

#include "support/errors.h"

namespace sennit {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;
using RowsByLine = std::vector<std::pair<int, std::vector<std::string>>>;

RowsByLine rows_in(const std::string& text) {
  const TextFile file("t.csv", text);
  CsvReader reader(file, {find_separator(file)});
  RowsByLine rows;
  for (CsvReader::Row row; reader.next(row);) {
    rows.push_back({row.line, {row.cells.begin(), row.cells.end()}});
  }
  return rows;
}

TEST(CsvReader, RowsKeepTheirLinesPastWhatIsSkipped) {
  EXPECT_THAT(
      rows_in("# \"note\n\n a , \"b\nc\"\n---+---\n,,\n#REF!,\"d,\"\"e\"\"\""),
      ElementsAre(Pair(3, ElementsAre("a", "b\nc")), Pair(7, ElementsAre("#REF!", "d,\"e\""))));
}

TEST(CsvReader, ATitlesPunctuationIsNoSeparator) {
  for (const char* text :
       {"A; b\n1,2\n3,4", "A, b\n1;2\n3;4", "A, b\n1  2\n 3 4 ", "A|b\n1\t2\n3\t4"}) {
    EXPECT_THAT(rows_in(text).back().second, ElementsAre("3", "4")) << text;
  }
}

TEST(CsvReader, RefusesAnOpenQuoteAndAnEndlessRow) {
  EXPECT_THAT(test::refusal_of([] { rows_in("1,2\n3,\"4\n5,6"); }),
              HasSubstr("t.csv:2: a quote here never closes"));
  EXPECT_THAT(test::refusal_of([] { rows_in(std::string(kMaxCsvColumns, ',') + "1"); }),
              HasSubstr("limit of 65,536 columns"));
}

TEST(CsvCell, ReadsBackAsTextAndNeverAsAFormula) {
  const std::string line = csv_cell("a,\"b\"\nc") + ',' + csv_cell("=1+1") + ',' + csv_cell("@x,y");
  EXPECT_THAT(rows_in(line + "\n1,2,3")[0].second, ElementsAre("a,\"b\"\nc", "'=1+1", "'@x,y"));
}

}  // namespace
}  // namespace sennit
