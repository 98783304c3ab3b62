#include "system/secret_names.hpp"

#include <algorithm>
#include <string>
#include <vector>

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

}  // namespace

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

}  // namespace stepwatch::detail
