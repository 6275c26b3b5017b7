#include "io/matrix_file.h"

#include <gmock/gmock.h>

#include "support/errors.h"

namespace sennit {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Table = std::vector<std::vector<double>>;

MatrixFile matrix_from(const std::string& text) {
  return read_matrix(TextFile("m.csv", text), 16, PlainAmounts::kBytes);
}

Table table_from(const std::string& text) {
  const MatrixFile matrix = matrix_from(text);
  Table table(matrix.ports, std::vector<double>(matrix.ports));
  for (const auto& [from, to, amount] : matrix.entries) table[from][to] += amount;
  return table;
}

std::string matrix_refusal(const std::string& text) {
  return test::refusal_of([&] { matrix_from(text); });
}

TEST(MatrixFile, ReadsOneMatrixHoweverItWasSaved) {
  const Table expected{{0, 0.5, 2}, {1500, 0, 0}, {3, 4, 0}};
  for (const char* text : {
           "0,0.5,2\n1500,0,0\n3,4,0",
           "0\t0.5\t2\r\n1500\t0\t0\r\n3\t4\t0\r\n",
           "# from numpy\n0.0e+00  5.0e-01 2\n 1.5e+03 0 0\n3 4 0\n",
           "\"0\",\"0.5\",\"2\"\n\"1,500\",0,0\n3,4,0,\n",
           ",0.5,2\n1500,,\n3,4,\n",
           "sep=;\n0;0,5;2\n1.500;0;0\n3;4;0\n",
           "\ufeffDemand, week 3\r\n\r\n;a;b;c\r\na;0;0,5;2\r\nb;1500;0;0\r\nc;3;4;0\r\n;;;\r\n",
           "Demand, week 3\nsrc\\dst,dst 0,dst 1,dst 2\nx,0,0.5,2\ny,1500,0,0\nz,3,4,0\nSource: us",
           "a,b,c\n0,0.5,2\n1500,0,0\n3,4,0\n",
           "a,0,0.5,2\nb,1500,0,0\nc,3,4,0\n",
           "a,b,c\na,0,0.5,2\nb,1500,0,0\nc,3,4,0\n",
           ",0,1,2\n0,0,0.5,2\n1,1500,0,0\n2,3,4,0\n",
           "0,1,2\n0,0.5,2\n1500,0,0\n3,4,0\n",
           ",c,a,b,Total\na,2,-,0.5,2.5\nb,,1500,,1500\nc,,3,4,7\nTotal,2,1503,4.5,1509.5\n",
           ",10.0.0.1,10.0.0.2,10.0.0.3\n10.0.0.1,0,0.5,2\n10.0.0.2,1500,0,0\n10.0.0.3,3,4,0\n",
           "source,destination,amount\n0,1,0.5\n0,2,2\n1,0,1000\n2,0,3\n2,1,4\n1,0,500\n",
           "Bytes;To;From\n0,5;b;a\n2;c;a\n1500;a;b\n3;a;c\n4;b;c\n",
           "src,a,b,c,All\na,0,0.5,2,2.5\nb,1500,0,0,1500\nc,3,4,0,7\nAll,1503,4.5,2,1509.5\n",
           ",Title\n,,a,b,c\n,a,0,0.5,2\n,b,1500,0,0\n,c,3,4,0\n,Total,1503,4.5,2\n,A note\n",
           "| |a|b|c|\n|-|-|-|-|\n|a|0|0.5|2|\n|b|1500|0|0|\n|c|3|4|0|\n",
           "0;0,5;2\n1\u202f500;0;0\n3;4;0\n",
           "0,0\t0,5\t2\n1,5E+03\t0\t0\n3\t4\t0\n",
           "0\t5.000e-01\t2\n1.500e+03\t0\t0\n3\t4\t0\n",
           ("src,src_port,dst,\"bytes\nsent\",bytes\na,7,b,x,0.5\na,7,c,x,2\nb,7,a,x,1500\n"
            "c,7,a,x,3\nc,7,b,x,4"),
           "0,1,0.5\n0,2,2\n1,0,1500\n2,0,3\n2,1,4\n",
       }) {
    SCOPED_TRACE(text);
    EXPECT_EQ(table_from(text), expected);
  }
}

TEST(MatrixFile, ReadsTheSmallestTables) {
  EXPECT_EQ(table_from("7\n"), (Table{{7}}));
  EXPECT_EQ(table_from("0,1\n2,0\n"), (Table{{0, 1}, {2, 0}}));
  EXPECT_EQ(table_from("to,a,b\na,0,1\nb,2,0\n"), (Table{{0, 1}, {2, 0}}));
}

TEST(MatrixFile, MatchesAPivotTablesPortsByName) {
  const MatrixFile matrix = matrix_from(",b,c\na,1,2\nb,0,3\n");
  EXPECT_THAT(matrix.labels, ElementsAre("a", "b", "c"));
  EXPECT_EQ(matrix.entries, (std::vector<MatrixFile::Entry>{{0, 1, 1}, {0, 2, 2}, {1, 2, 3}}));
  EXPECT_THAT(matrix.warnings, ElementsAre(HasSubstr("\"c\" has no row")));
}

TEST(MatrixFile, ReadsSizesAsBytes) {
  EXPECT_EQ(table_from("0,4MB\n2 KiB,0\n"), (Table{{0, 4e6}, {2048, 0}}));
  EXPECT_TRUE(matrix_from("0,4MB\n2 KiB,0\n").has_sizes);
}

TEST(MatrixFile, ReadsSizesWithTheFilesMarksOrTheHeadingsUnit) {
  for (const char* text :
       {"0;1.500 MB\n2,5 MB;0\n", "0,\"1,500MB\"\n2.5MB,0\n",
        "src,dst,size (MB)\n0,1,1500\n1,0,2.5\n", "src,dst,gb\n0,1,1.5\n1,0,2500kB\n",
        "from,to,load_MB\na,b,1500\nb,a,2.5\n"}) {
    SCOPED_TRACE(text);
    EXPECT_EQ(table_from(text), (Table{{0, 1.5e9}, {2.5e6, 0}}));
    EXPECT_TRUE(matrix_from(text).has_sizes);
  }
}

TEST(MatrixFile, WarnsOfWhatCouldBeMeantAnotherWay) {
  const std::pair<const char*, const char*> cases[] = {
      {"0,1,50\n1,2,30\n2,0,40\n", "read as a table"},
      {"src,dst,bytes\nA,b,1\nb,a,2\n", "only in case"},
  };
  for (const auto& [text, message] : cases) {
    EXPECT_THAT(matrix_from(text).warnings, ElementsAre(HasSubstr(message)));
  }
  EXPECT_THAT(matrix_from("0,1,2\n1,0,2\n1,2,0\n").warnings, testing::IsEmpty());
}

TEST(MatrixFile, RefusesAUnitThatItWouldNotApply) {
  for (const char* text : {
           "Traffic in GB\n0,5\n1,0\n",
           "Load [MiB/step]\nsrc,dst,amount\nx,y,9\n",
           "Week 3,megabytes\n,x,y\nx,0,5\ny,1,0\n",
           "kB,x,y\nx,0,5\ny,1,0\n",
           "to x (MB),to y (MB)\n0,5\n1,0\n",
           "0,5\n1,0\nAll figures in thousands\n",
           "src,dst,Gbps\n0,1,5\n",
           "src,dst,size,unit\n0,1,5,MB\n",
       }) {
    EXPECT_THAT(matrix_refusal(text), HasSubstr("names a unit, but plain amounts are bytes"))
        << text;
    EXPECT_FALSE(read_matrix({"m.csv", text}, 16, PlainAmounts::kAnyUnit).has_sizes) << text;
  }
  EXPECT_THAT(matrix_refusal("Traffic in GB\n0,5\n1,0\n"), HasSubstr("m.csv:1: \"Traffic in GB\""));
  EXPECT_EQ(table_from("Traffic in GB\n0,5GB\n1GB,0\n"), (Table{{0, 5e9}, {1e9, 0}}));
  EXPECT_EQ(table_from(",GB,FR\nGB,0,5\nFR,1,0\n"), (Table{{0, 5}, {1, 0}}));
}

TEST(MatrixFile, RefusesTotalsUnderAnyName) {
  const std::pair<const char*, const char*> cases[] = {
      {";x;y;Totale\nx;0;7;7\ny;2;0;2\nTotale;2;7;9\n", "m.csv:4: the row \"Totale\""},
      {",合計,x,y\n合計,9,2,7\nx,7,0,7\ny,2,2,0\n", "m.csv:2: the row \"合計\""},
      {",x,y\nx,0,7\ny,2,0\nИтого,2,7\n", "m.csv:4: the row \"Итого\""},
      {",x,y,Yhteensä\nx,0,7,7\ny,2,0,2\n", "m.csv:1: the column \"Yhteensä\""},
      {",x,y,S\nx,10,71,82\ny,24,5,29\nS,35,76,111\n", "the row \"S\""},  // Rounded.
      {",x,y,z,S\nx,0,1,2,3\ny,4,0,5,9\nz,6,7,0,13\nS,10,8,7,\n", "the row \"S\""},
      {"0,7,7\n2,0,2\n2,7,9\n", "m.csv:3: the row \"2\" is the sum of the others"},
  };
  for (const auto& [text, message] : cases) EXPECT_THAT(matrix_refusal(text), HasSubstr(message));
  // Port z sends as much as the others together, but its column is no sum.
  EXPECT_EQ(matrix_from(",x,y,z\nx,0,1,0\ny,1,0,0\nz,1,1,0\n").ports, 3);
  EXPECT_EQ(matrix_from("1,1\n1,1\n").ports, 2);
}

TEST(MatrixFile, RefusesAHeaderWithoutRows) {
  for (const char* text : {"source,destination,amount\n", "Week 3\n,x,y\n", "x;y\n;;\n", ",0,1\n",
                           "src,0,1\n", "src,dst,bytes\nTotal,,0\n"}) {
    EXPECT_THAT(matrix_refusal(text), HasSubstr("has a header and no rows")) << text;
  }
}

TEST(MatrixFile, NamesThatDifferOnlyInUnicodeFormAreOnePort) {
  for (const char* text :
       {"src,dst,bytes\nZ\u00fcrich,Gen\u00e8ve,1\nGene\u0300ve,Zu\u0308rich,2\n",
        ",Gene\u0300ve,Zu\u0308rich\nZ\u00fcrich,1,0\nGen\u00e8ve,0,2\n",
        "src,dst,bytes\nZ\xfcrich,Gen\xe8ve,1\nGen\xe8ve,Z\xfcrich,2\n"}) {
    EXPECT_EQ(table_from(text), (Table{{0, 1}, {2, 0}})) << text;
    EXPECT_THAT(matrix_from(text).labels, ElementsAre("Z\u00fcrich", "Gen\u00e8ve"));
  }
}

TEST(MatrixFile, ReadsNumberedLabelsInAnyOrder) {
  for (const std::string corner : {"", "port"}) {
    const std::string text = corner + ",2,0,1\n2,0,1,2\n0,3,0,4\n1,5,6,0\n";
    EXPECT_EQ(table_from(text), (Table{{0, 1, 2}, {3, 0, 4}, {5, 6, 0}})) << text;
    EXPECT_THAT(matrix_from(text).labels, ElementsAre("2", "0", "1"));
  }
}

TEST(MatrixFile, TakesNothingInQuotesForASeparator) {
  for (const char* text : {"src,dst,bytes\n\"r1|p\",\"r2|p\",4\n\"r2|p\",\"r1|p\",5\n",
                           "src,dst,bytes\n\"r1;p\",\"r2;p\",4\n\"r2;p\",\"r1;p\",5\n"}) {
    EXPECT_EQ(table_from(text), (Table{{0, 4}, {5, 0}})) << text;
  }
}

TEST(MatrixFile, RefusesTooManyPortsFromTheFirstRow) {
  std::string row = "1";
  for (int column = 1; column < 30; ++column) row += ",1";
  // The second row would be refused for its width, if it were split.
  EXPECT_THAT(matrix_refusal(row + "\n" + std::string(65'536, ',') + "1"),
              HasSubstr("at least 28 ports, and the limit is 16"));
}

TEST(MatrixFile, LabelsTotalsAndEmptyCellsAreNoPorts) {
  std::string header = "name";
  std::string amounts;
  for (int port = 0; port < 16; ++port) {
    header += ",p" + std::to_string(port);
    amounts += ",1";
  }
  std::string text = header + ",Total,,,\n";
  for (int port = 0; port < 16; ++port) text += "p" + std::to_string(port) + amounts + ",16,,,\n";
  EXPECT_EQ(matrix_from(text).ports, 16);
}

TEST(MatrixFile, NamesTheRowAndColumnOfAMistake) {
  const std::pair<const char*, const char*> cases[] = {
      {"0,1\n-2,0\n", "m.csv:2: row 2, column 1: \"-2\" is negative"},
      {"0,x\n2,0\n", "row 1, column 2: \"x\" is not a number"},
      {"x,1\n2,0\n", "row 1, column 1: \"x\" is not a number"},
      {"0,1,2\n1,0,nan\n1,2,0\n", "row 2, column 3: \"nan\" is not a number"},
      {"0,1,oops\n1,0,2\n1,2,0\n", "row 1, column 3: \"oops\" is not a number"},
      {"0,1\n#DIV/0!,0\n", "row 2, column 1: \"#DIV/0!\" is not a number"},
      {"0,1,2\n1,0\n1,2,0\n", "row 2, column 3"},
      {"0,1,2,3\n1,0,2\n1,2,0\n", "m.csv:1: the table has 3 rows and 4 columns"},
      {"0,1\n1,0\n5,5\n6,6\n", "has 4 rows and 2 columns"},
      {"0;1,000\n2;0\n", "row 1, column 2: \"1,000\" has a mark that could"},
      {"0;1.500 MB\n2 MB;0\n", "\"1.500 MB\" has a mark that could"},
      {"0\t1.500\n2.000\t0\n", "\"1.500\" has a mark that could"},
      {"src,dst,size (Gb)\n0,1,5\n", "row 1, column 3: \"size (Gb)\" could mean bits or bytes"},
      {"src,dst,size,bytes\n0,1,5,50\n", "exactly one column headed amount"},
      {"tx,rx,load\n0,1,5\n1,0,7\n", "could head a list or a table"},
      {"0,1,2\n0,5,2\n1,0,0\n3,4,0\n", "could head a list or a table"},
      {",1,2\n1,,3\n4,5,\n", "could be labels or amounts"},
      {"1.500;1,5\n2.5;0\n", "row 1, column 1: \"1.500\" has a mark that could"},
      {"0,4MB\n2,0\n", "row 2, column 1: \"2\" mixes amounts"},
      {",a,b\na,0,1\na,1,0\n", "row 3, column 1: \"a\" labels an earlier row"},
      {",a,a\na,0,1\nb,1,0\n", "row 1, column 3: \"a\" labels two columns"},
      {"src,dst,bytes\n0,16,5\n", "row 2, column 2: \"16\" is not a port from 0 to 15"},
      {"src,dst,bytes\n0,1,1,500\n", "row 2, column 4: \"500\" is one cell too many"},
      {"src,dst,bytes\nn/a,1,5\n1,0,5\n", "\"1\" is a number, but \"n/a\" is a name"},
      {"src,dst,bytes\n0,1\n", "row 2, column 3: is missing"},
      {"\n,,\n", "holds no matrix"},
  };
  for (const auto& [text, message] : cases) EXPECT_THAT(matrix_refusal(text), HasSubstr(message));
}

}  // namespace
}  // namespace sennit
