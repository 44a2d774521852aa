#include <cstdlib>

#include "report/markdown.h"
#include "report/privacy.h"
#include "support/json.h"
#include "support/text.h"
#include "tests/unit/fixture.h"
#include "tools/options/config.h"

namespace torch_reduce::testing {
namespace {

TEST(Markdown, TextIsNeverMarkup) {
  const auto text = markdown_text("<script>\n# @someone | [a](b)");
  for (const auto* markup : {"<script>", "\n", " @someone", " | ", "[a]("}) {
    EXPECT_THAT(text, Not(HasSubstr(markup)));
  }
}

TEST(Markdown, CodeCannotCloseItsFence) {
  EXPECT_THAT(markdown_code("```\nx"), ::testing::StartsWith("````"));
}

TEST(Text, NothingDrivesATerminal) {
  EXPECT_EQ(printable("a\x1b[2J\xC2\x9Bz\x7F\rö\n"), "a [2J z  ö\n");
  EXPECT_EQ(printable("\x9B"), "\uFFFD");
  EXPECT_EQ(markdown_text("a\x1bz"), "a z");
}

TEST(Text, ADigestIsTheSameOnEveryMachine) {
  EXPECT_EQ(digest(""), "99aa06d3014798d86001c324468d497f");
}

TEST(SmallFloats, RoundAsPyTorchDoes) {
  for (const auto& [dtype, rounded] : {std::pair{"float16", 0.300048828125},
                                       {"bfloat16", 0.30078125},
                                       {"float8_e5m2", 0.3125},
                                       {"float8_e4m3fn", 0.3125}}) {
    TensorData data(dtype_named(dtype), {1});
    data.set(0, -0.3);
    EXPECT_EQ(data.get(0), -rounded) << dtype;
  }
}

TEST(Privacy, RemovesHomeFoldersAndSecrets) {
  setenv("SOME_API_TOKEN", "correct-horse-battery", 1);
  const std::string message = "File /home/ada/work/model.py, correct-horse-battery";
  const auto redactions = redactions_for({{"message", message}}, {});
  EXPECT_THAT(to_text(redactions_for({{"message", "Another"}}, {})), Not(HasSubstr("horse")));
  unsetenv("SOME_API_TOKEN");
  const auto text = anonymised(message, redactions);
  EXPECT_THAT(text, HasSubstr("model.py"));
  EXPECT_THAT(text, Not(HasSubstr("ada")));
  EXPECT_THAT(text, Not(HasSubstr("horse")));
}

class Config : public ::testing::Test {
 protected:
  Options read(const std::string& text) {
    write_file(file, text);
    cli::Request request;
    cli::apply_config(file, request);
    return request.options;
  }

  TemporaryFolder folder{fs::temp_directory_path()};
  fs::path file = folder.path() / "my öptions.yaml";
};

TEST_F(Config, PathsAreRelativeToTheFile) {
  const auto options = read("setup: größe 1.py\njobs: 3\ngrad: true\n");
  EXPECT_EQ(options.setup, folder.path() / "größe 1.py");
  EXPECT_EQ(options.jobs, 3);
  EXPECT_TRUE(options.grad);
}

TEST_F(Config, ReadsFilesAsEditorsSaveThem) {
  EXPECT_EQ(read("\xEF\xBB\xBFjobs: 3\r\nbackend: eager\r\n").backend, "eager");
  EXPECT_EQ(read(std::string("\xFF\xFEs\0e\0e\0d\0:\0 \0007\0", 16)).seed, 7);
  EXPECT_EQ(read("# nothing yet\n").backend, "inductor");
}

TEST_F(Config, AnUnknownKeyNamesItsLineAndTheNearestKey) {
  const auto message = error_of([&] { read("jobs: 3\nbakend: eager\n"); });
  EXPECT_THAT(message, HasSubstr(file.string() + ":2:"));
  EXPECT_THAT(message, HasSubstr("'backend'"));
}

TEST_F(Config, RefusesWhatIsAmbiguousOrHuge) {
  EXPECT_THAT(error_of([&] { read("jobs: 3\njobs: 4\n"); }), HasSubstr("twice"));
  EXPECT_THAT(error_of([&] { read("rtol: 0,5\n"); }), HasSubstr("0,5"));
  EXPECT_THAT(error_of([&] { read("input: " + std::string(500, '[') + std::string(500, ']')); }),
              HasSubstr("nest"));
  EXPECT_THAT(error_of([&] { read(std::string(2 << 20, '#')); }), HasSubstr("MiB"));
}

TEST_F(Config, ABatchEntryReplacesTheDefaults) {
  write_file(file, "- a.pt\n- source: b.pt\n  seed: 5\n");
  const auto entries = cli::read_batch_list(file, {.options = {.seed = 2}});
  ASSERT_EQ(entries.size(), 2);
  EXPECT_EQ(entries[0].options.source, folder.path() / "a.pt");
  EXPECT_EQ(entries[0].options.seed, 2);
  EXPECT_EQ(entries[1].options.seed, 5);
}

}  // namespace
}  // namespace torch_reduce::testing
