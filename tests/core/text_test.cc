#include "core/base/text.h"

#include <gtest/gtest.h>

namespace exparse {
namespace {

TEST(TextTest, QuoteEscapesWhatWouldSteerATerminal) {
  EXPECT_EQ(Quote("a\x1b\x7f\u009b\u0085\u061c\u200f\u2028\u202e\u202c\u2066\u2069z"),
            R"("a\033\177\u009b\u0085\u061c\u200f\u2028\u202e\u202c\u2066\u2069z")");
  EXPECT_EQ(Quote("é名\u00a0\U0001F600"), "\"é名\u00a0\U0001F600\"");
}

TEST(TextTest, PercentIsWholeOnlyWhenTheShareIs) {
  EXPECT_EQ(Percent(5011, 5012), ">99.9%");
  EXPECT_EQ(Percent(1, 5012), "<0.1%");
  EXPECT_EQ(Percent(5012, 5012), "100.0%");
  EXPECT_EQ(Percent(0, 0), "0.0%");
  EXPECT_EQ(Percent(2, 3), "66.7%");
}

}  // namespace
}  // namespace exparse
