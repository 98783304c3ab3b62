#include "system/secrets.hpp"

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

#include "base/text.hpp"

namespace stepwatch::detail {
namespace {

// Each list has a space on both sides of each word.
constexpr std::string_view kAlwaysSecret =
    " apikey authorization authkey accesskey bearer cookie credential credentials creds passphrase "
    "passwd password privatekey secret secretkey secrets webhook ";
// These have other meanings too, so the word before them decides.
constexpr std::string_view kOftenSecret = " auth key pass pat pw pwd sig signature token ";
constexpr std::string_view kOfAccess =
    " access account admin api app auth client encryption gh github gitlab hf hub huggingface "
    "license master openai private refresh session signing wandb ";
constexpr std::string_view kOfModelsAndData =
    " answer audio backward begin blank bos by cache caption chosen class cls column completion "
    "content context data dataset decoder dict eod eos eot end ema feature field filter first "
    "forward group id image img index init initializer input instance json label last loss mask "
    "max messages meta metric min model monitor multi n new next num obs one output pad padding "
    "partition per placeholder pool primary prng prompt query question random rejected response "
    "reward rng score second sep single sort source special split start state stop target text two "
    "unk video ";
// As the last word, these say that the value is only about the secret.
constexpr std::string_view kAboutASecret =
    " dim dir env file id len length method mode name path py size stdin type ";

bool is_among(std::string_view words, const std::string& word) {
  return words.find(" " + word + " ") != std::string_view::npos;
}

// In lower case, and without digits: "--wandb.apiKey2" has "wandb", "api" and "key".
std::vector<std::string> words_of_name(std::string_view name) {
  std::vector<std::string> words;
  bool after_letter = false;
  bool after_lower = false;
  for (const char each : name) {
    const bool lower = each >= 'a' && each <= 'z';
    const bool upper = each >= 'A' && each <= 'Z';
    if (lower || upper) {
      if (!after_letter || (upper && after_lower)) words.emplace_back();
      words.back() += lower_case(each);
    }
    after_letter = lower || upper;
    after_lower = lower;
  }
  return words;
}

// Also where words run together, as in PGPASSWORD.
bool is_always_secret(const std::string& word) {
  return is_among(kAlwaysSecret, word) || word.ends_with("password") || word.ends_with("secret") ||
         word.ends_with("apikey");
}

// "hftoken" or "wandbkey", but not "monkey".
bool is_joined_secret(const std::string& word) {
  return std::ranges::any_of(
      std::initializer_list<std::string_view>{"token", "key"}, [&](std::string_view end) {
        return word.ends_with(end) && is_among(kOfAccess, word.substr(0, word.size() - end.size()));
      });
}

// True of "--hf_token", "WANDB_API_KEY" and "dbPassword"; not of "--max-tokens" or "--eos_token".
bool names_a_secret(std::string_view name) {
  const std::vector<std::string> words = words_of_name(name);
  if (words.empty() || words.front() == "no" || is_among(kAboutASecret, words.back())) return false;
  std::string before;
  for (const std::string& word : words) {
    if (is_always_secret(word) || is_joined_secret(word)) return true;
    if (is_joined_secret(before + word)) return true;  // HF_TOKEN_WRITE
    const bool is_last = &word == &words.back();
    if (is_last && is_among(kOftenSecret, word)) return !is_among(kOfModelsAndData, before);
    before = word;
  }
  return false;
}

constexpr std::string_view kMask = "***";
constexpr std::string_view kBlanks = " \t\r\n";
constexpr std::string_view kEndsOfAWord = " \t\r\n\"'";
constexpr std::size_t kNowhere = std::string_view::npos;
// Bounds each look ahead, so that no argument takes quadratic time.
constexpr std::size_t kLongestLook = 2048;

// A token has its prefix, and then at least `run` letters or digits in a row.
struct TokenShape {
  std::string_view prefix;
  std::size_t run;
};
constexpr auto kTokenShapes = std::to_array<TokenShape>({
    {"hf_", 20},   {"api_org_", 20},    {"sk-", 16},      {"sk-ant-", 4},   {"sk-proj-", 4},
    {"ghp_", 16},  {"gho_", 16},        {"ghu_", 16},     {"ghs_", 16},     {"ghr_", 16},
    {"glpat-", 4}, {"github_pat_", 16}, {"xoxb-", 8},     {"xoxp-", 8},     {"xoxa-", 8},
    {"xapp-", 8},  {"AKIA", 16},        {"ASIA", 16},     {"AIza", 8},      {"ya29.", 8},
    {"eyJ", 12},   {"nvapi-", 8},       {"wandb_v1_", 8}, {"sk_live_", 16}, {"gsk_", 20},
    {"r8_", 20},   {"npm_", 20},        {"pypi-", 20},    {"dapi", 32},     {"xai-", 20},
});

constexpr bool is_letter_or_digit(char c) {
  return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}
constexpr bool is_of_a_name(char c) {
  return is_letter_or_digit(c) || c == '_' || c == '-' || c == '.';
}

std::string_view leading_name(std::string_view text) {
  return text.substr(0, std::ranges::find_if_not(text, is_of_a_name) - text.begin());
}

std::size_t past(std::string_view text, std::string_view characters, std::size_t from = 0) {
  return std::min(text.find_first_not_of(characters, from), text.size());
}

// After a flag such as --use-auth-token, this is what comes next, and no secret.
bool is_option_or_switch(std::string_view word) {
  constexpr auto kSwitches =
      std::to_array<std::string_view>({"", "true", "True", "false", "False", "None", "null"});
  return word.starts_with("--") || (word.starts_with('-') && word.size() <= 3) ||
         std::ranges::count(kSwitches, word) > 0;
}

bool starts_with_a_token(std::string_view text) {
  return std::ranges::any_of(kTokenShapes, [&](const TokenShape& shape) {
    if (!text.starts_with(shape.prefix)) return false;
    std::size_t run = 0;
    return std::ranges::any_of(
        leading_name(text.substr(shape.prefix.size(), kLongestLook)),
        [&](char c) { return (run = is_letter_or_digit(c) ? run + 1 : 0) >= shape.run; });
  });
}

std::string mask_tokens(std::string_view text) {
  std::string masked;
  while (!text.empty()) {
    const bool at_start = masked.empty() || !is_letter_or_digit(masked.back());
    const bool is_token = at_start && starts_with_a_token(text);
    if (text.starts_with("-----BEGIN ")) return masked.append(kMask);  // a key in PEM form
    masked += is_token ? kMask : text.substr(0, 1);
    text.remove_prefix(is_token ? leading_name(text).size() : 1);
  }
  return masked;
}

// A part of some text. Nothing is masked when it is empty.
struct Secret {
  std::size_t start = 0;
  std::size_t end = 0;
};

// `rest` starts at "://".
Secret url_credentials(std::string_view scheme, std::string_view rest) {
  constexpr std::size_t kStart = 3;
  std::string_view url = rest.substr(kStart, kLongestLook);
  url = url.substr(0, url.find_first_of(kEndsOfAWord));
  const std::string_view authority = url.substr(0, url.find_first_of("/?#"));
  const std::size_t colon = authority.find(':');
  std::size_t at = authority.rfind('@');
  // What follows the colon is no port, so it is a password with a slash in it.
  if (at == kNowhere && colon != kNowhere &&
      past(authority, "0123456789", colon + 1) < authority.size())
    at = url.rfind('@');
  // A name alone is a token on the web, but not in ssh://git@host.
  if (at == kNowhere || (colon > at && !scheme.starts_with("http"))) return {};
  return {.start = kStart, .end = kStart + at};
}

// `rest` follows the name, as in `=x`, `": "x"`, ` = 'x'`, or ` x` after an option.
Secret value_after(std::string_view name, std::string_view rest, bool in_query) {
  std::size_t start = past(rest, kBlanks, past(rest, "\\\"']"));
  if (start < rest.size() && (rest[start] == '=' || rest[start] == ':')) {
    start = past(rest, kBlanks, start + 1);
  } else if (start == 0 || !(name.starts_with('-') || name == "Bearer")) {
    return {};
  }
  start = past(rest, kBlanks, past(rest, "\\", start));  // an escaped quote, or a continued line
  std::string_view ends = in_query ? " \t\r\n\"'&" : kEndsOfAWord;
  if (start < rest.size() && (rest[start] == '"' || rest[start] == '\''))
    ends = rest.substr(start++, 1);
  for (const std::string_view scheme : {"Bearer ", "bearer ", "Basic ", "Token ", "token "}) {
    if (rest.substr(start).starts_with(scheme)) start += scheme.size();
  }
  if (rest.substr(start).starts_with("--")) return {};  // the next option, however long
  std::size_t end = std::min(rest.find_first_of(ends, start), rest.size());
  while (end < rest.size() && rest[end - 1] == '\\' && ends.size() == 1 && rest[start - 2] != '\\')
    end = std::min(rest.find_first_of(ends, end + 1), rest.size());  // a quote inside the value
  if (is_option_or_switch(rest.substr(start, end - start))) return {};
  return {.start = start, .end = end};
}

std::string mask_values(std::string_view text) {
  std::string masked;
  while (!text.empty()) {
    const bool in_query = masked.ends_with('?') || masked.ends_with('&');
    const std::string_view name = is_of_a_name(text[0]) ? leading_name(text) : text.substr(0, 1);
    masked += name;
    text.remove_prefix(name.size());
    Secret secret;
    if (text.starts_with("://")) {
      secret = url_credentials(name, text);
    } else if (names_a_secret(name)) {
      secret = value_after(name, text, in_query);
    }
    if (secret.start == secret.end) continue;
    masked.append(text.substr(0, secret.start)).append(kMask);
    text.remove_prefix(secret.end);
  }
  return masked;
}

// "--api-key", or "WANDB.API_KEY" as configuration overrides have it.
bool announces_a_secret(std::string_view argument) {
  const bool has_lower = std::ranges::any_of(argument, [](char c) { return c >= 'a' && c <= 'z'; });
  return leading_name(argument) == argument && (argument.starts_with('-') || !has_lower) &&
         names_a_secret(argument);
}

// As "-c" and "-lc" do.
bool announces_a_script(std::string_view argument) {
  return argument.starts_with('-') && argument.ends_with('c') && argument.size() <= 4;
}

std::string mask_argument(std::string_view argument, std::string_view before) {
  if (announces_a_secret(before) && !is_option_or_switch(argument)) return std::string(kMask);
  // Outside a script the shell has taken the quotes away, so all of the rest is the value.
  const std::size_t first = past(argument, "+");
  const std::string_view name = leading_name(argument.substr(first));
  const std::string_view rest = argument.substr(first + name.size());
  if (!announces_a_script(before) && rest.starts_with('=') && names_a_secret(name)) {
    const bool is_switch = !rest.starts_with("=-") && is_option_or_switch(rest.substr(1));
    if (!is_switch) return std::string(argument.substr(0, first + name.size() + 1)).append(kMask);
  }
  return mask_tokens(mask_values(argument));
}

}  // namespace

std::vector<std::string> mask_secrets(std::vector<std::string> command) {
  std::string before;
  for (std::string& argument : command) {
    std::string masked = mask_argument(argument, before);
    before = argument = std::move(masked);
  }
  return command;
}

}  // namespace stepwatch::detail
