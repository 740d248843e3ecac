#include "cli/flags.h"

#include <regex>

#include "service/options.h"

namespace exparse {

CLI::App& AddCommand(CLI::App& app, const char* name, const char* description,
                     const std::string& example) {
  return *app.add_subcommand(name, description)->footer("Example:\n  exparse " + example);
}

CLI::Validator Matching(const char* pattern, const char* complaint) {
  return {[=](const std::string& text) {
            return std::regex_match(text, std::regex(pattern)) ? "" : complaint;
          },
          ""};
}

CLI::Option* AsSize(CLI::Option* option, size_t least, size_t most, size_t by_default) {
  return option->transform(CLI::AsSizeValue(/*kb_is_1000=*/true).description(""))
      ->transform(Matching(" *[0-9]{1,18} ?[A-Za-z]{0,3} *",
                           "must be a whole number and maybe a unit, like 1536MiB"))
      ->check(CLI::Range(least, most).description(""))
      ->type_name("SIZE")
      ->default_str(by_default == 0 ? "" : std::to_string(by_default / kMiB) + "MiB");
}

}  // namespace exparse
