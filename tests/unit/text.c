/* base/text: quantities as people type them, and escaping of hostile text. */
#include <string.h>

#include "base/text.h"
#include "tests/unit/unit.h"

typedef int parser(const char *text, uint64_t *value, struct error *err);

static void assert_parses(parser *parse, const char *text, uint64_t expected)
{
    struct error err;
    uint64_t value;

    if (parse(text, &value, &err) < 0)
        fail_msg("%s", err.text);
    assert_int_equal(value, expected);
}

static void assert_refused(parser *parse, const char *text)
{
    struct error err;
    uint64_t value;

    if (parse(text, &value, &err) == 0)
        fail_msg("\"%s\" was accepted", text);
    assert_non_null(strstr(err.text, text));
}

TEST(sizes_are_taken_as_people_type_them)
{
    assert_parses(text_to_size, "512M", 512 * MIB);
    assert_parses(text_to_size, "2g", 2 * GIB);
    assert_parses(text_to_size, "2GiB", 2 * GIB);
    assert_parses(text_to_size, "4 GB", 4 * GIB);
    assert_parses(text_to_size, " 1.5Gi\r\n", 1536 * MIB);
    assert_parses(text_to_size, ".5k", 512);
    assert_parses(text_to_size, "010", 10);
    assert_parses(text_to_size, "8388607T", 8388607 * (1024 * GIB));
}

TEST(what_is_no_size_is_refused_by_name)
{
    static const char *const texts[] = {
        "",    " ",    "G",   ".",     "-1G",  "+1G",    "1e3",      "0x10",
        "nan", "1,5G", "1GG", "1.2.3", "1 2G", "1 k kb", "8388608T", "18446744073709551617",
    };

    for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
        assert_refused(text_to_size, texts[i]);
}

TEST(a_number_too_long_for_any_type_is_refused)
{
    static char digits[12000];
    struct error err;
    uint64_t value;

    memset(digits, '9', sizeof(digits) - 1);
    assert_int_equal(text_to_size(digits, &value, &err), -1);
    digits[sizeof(digits) / 2] = '.';
    assert_int_equal(text_to_size(digits, &value, &err), -1);
}

TEST(durations_default_to_seconds)
{
    assert_parses(text_to_duration, "90", 90000);
    assert_parses(text_to_duration, "0.1s", 100);
    assert_parses(text_to_duration, "250ms", 250);
    assert_parses(text_to_duration, "30m", 1800000);
    assert_parses(text_to_duration, "2 Hours", 7200000);
    assert_refused(text_to_duration, "5G");
    assert_refused(text_to_duration, "-1");
}

static int parse_one_to_64(const char *text, uint64_t *value, struct error *err)
{
    return text_to_number(text, 1, 64, value, err);
}

TEST(numbers_are_whole_and_in_range)
{
    static const char *const texts[] = {
        "0", "65", "", "1.0", "2x", "-18446744073709551615", "18446744073709551617",
    };

    assert_parses(parse_one_to_64, "1", 1);
    assert_parses(parse_one_to_64, "64", 64);
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
        assert_refused(parse_one_to_64, texts[i]);
}

/* Both buffers are exactly as long as stated, so that ASan sees a step past either. */
static void assert_escapes(const char *text, size_t size, const char *expected)
{
    size_t length = strlen(text);
    AUTO_FREE char *unterminated = memcpy(must_alloc(length), text, length);
    AUTO_FREE char *out = must_alloc(size);

    assert_int_equal(text_escape(out, size, unterminated, length), strlen(expected));
    assert_string_equal(out, expected);
}

TEST(text_in_any_script_stays_as_it_is)
{
    assert_escapes("naïve, 日本語, ελληνικά, 🙂", 99,
                   "naïve, 日本語, ελληνικά, 🙂");
}

TEST(what_could_drive_a_terminal_is_escaped)
{
    const char right_to_left_override[] = {'\xe2', '\x80', '\xae', '\0'};

    assert_escapes("\033[2J\r\n\177", 99, "\\x1b[2J\\x0d\\x0a\\x7f");
    assert_escapes("\xc2\x9b", 99, "\\xc2\\x9b"); /* CSI, as one character */
    assert_escapes(right_to_left_override, 99, "\\xe2\\x80\\xae");
}

TEST(invalid_utf8_is_escaped)
{
    assert_escapes("\x80\xff", 99, "\\x80\\xff");
    assert_escapes("\xc0\xaf", 99, "\\xc0\\xaf");                   /* overlong */
    assert_escapes("\xed\xa0\x80", 99, "\\xed\\xa0\\x80");          /* a surrogate */
    assert_escapes("\xf4\x90\x80\x80", 99, "\\xf4\\x90\\x80\\x80"); /* past U+10FFFF */
    assert_escapes("a\xe6\x97", 99, "a\\xe6\\x97");                 /* cut short */
}

TEST(a_full_buffer_cuts_between_characters)
{
    assert_escapes("a", 1, "");
    assert_escapes("日本", 6, "日");
    assert_escapes("日本", 7, "日本");
    assert_escapes("a\033", 5, "a");
    assert_escapes("a\033", 6, "a\\x1b");
}

int main(void)
{
    return unit_run(NULL, NULL);
}
