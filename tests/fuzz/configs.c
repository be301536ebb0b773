/* Targets for plugstack.conf's settings, stage.yaml, the AWS files and ~/.netrc. */
#include "config/aws_config.h"
#include "config/store_config.h"
#include "fuzz.h"
#include "net/netrc.h"

#include <sys/stat.h>
#include <unistd.h>

static bool same_share(struct share left, struct share right)
{
    return left.bytes == right.bytes && left.percent == right.percent;
}

/* job.json holds the settings as they are exported, and the epilog must act on the same. */
void fuzz_settings(const struct buffer *input)
{
    AUTO_STRINGS struct strings words = {0};
    AUTO_STRINGS struct strings exported = {0};
    struct settings first;
    struct settings second;
    struct error error;
    settings_init(&first);
    settings_init(&second);
    strings_split(&words, input->data, " \n");
    if (settings_apply_site(&first, words.count, words.items, &error) == 0) {
        settings_export(&first, ORIGIN_SITE, &exported);
        for (size_t i = 0; i < exported.count; i++)
            REQUIRE(settings_apply(&second, exported.items[i], ORIGIN_SITE, &error) == 0);
        for (size_t id = 0; id < SETTING_COUNT; id++)
            REQUIRE(text_equal(first.text[id], second.text[id]));
        REQUIRE(first.audit == second.audit && first.keep_seconds == second.keep_seconds &&
                first.allowed.count == second.allowed.count &&
                first.max_bandwidth == second.max_bandwidth &&
                same_share(first.min_free, second.min_free) &&
                same_share(first.cache_size, second.cache_size));
    }
    /* Root goes on with the good ones of a line that has a bad one. */
    REQUIRE(*first.text[SETTING_SCRATCH] == '/' && *first.text[SETTING_HELPER] == '/');
    REQUIRE(first.min_free.percent <= 100 && first.cache_size.percent <= 100 &&
            first.keep_seconds >= 0 && first.rescue_seconds >= 0 &&
            first.connections <= MOST_CONNECTIONS);
    settings_free(&first);
    settings_free(&second);
}

/* No value can break out of a header, and a token goes only to a host that is named. */
void fuzz_store_config(const struct buffer *input)
{
    mkdir(".config", S_IRWXU);
    mkdir(".config/slurm-stage", S_IRWXU);
    fuzz_write_file(".config/slurm-stage/stage.yaml", input);
    struct store_config config;
    struct error error;
    bool loaded = store_config_load_user(&config, &error) == 0;
    REQUIRE(loaded || text_starts(error.text, config.path));
    for (size_t i = 0; loaded && i < config.count; i++)
        for (enum store_key key = 0; key < STORE_KEY_COUNT; key++)
            REQUIRE(!config.sections[i].values[key] ||
                    (!strpbrk(config.sections[i].values[key], "\r\n") &&
                     store_config_get(&config, config.sections[i].prefix, key)));
    const char *stranger = "https://a-host-that-no-input-names.example/a";
    if (loaded && !strstr(input->data, "a-host-that"))
        REQUIRE(!store_config_get(&config, stranger, STORE_TOKEN_FILE) &&
                !store_config_get(&config, stranger, STORE_TOKEN_ENV));
    store_config_free(&config);
}

/* Whatever comes before a profile leaves its keys alone, and no message shows a line's content. */
void fuzz_aws_config(const struct buffer *input)
{
    for (int is_credentials_file = 0; is_credentials_file <= 1; is_credentials_file++) {
        AUTO_FREE char *text = text_format(
            "%s\n[%slast]\naws_secret_access_key = a=b:c\ns3 =\n  addressing_style = path\n",
            input->data, is_credentials_file ? "" : "profile ");
        struct aws_config config = {0};
        struct error error;
        if (aws_config_parse(&config, text, is_credentials_file, &error) < 0) {
            REQUIRE(text_starts(error.text, "line ") && strlen(error.text) < 80);
        } else {
            REQUIRE(text_equal(aws_config_get(&config, "profile", "last", "aws_secret_access_key"),
                               "a=b:c"));
            REQUIRE(text_equal(aws_config_get(&config, "profile", "last", "s3.addressing_style"),
                               "path"));
            const char *endpoint = aws_config_endpoint(&config, "default", "s3");
            REQUIRE(!endpoint || (*endpoint && aws_config_has(&config, "profile", "default")));
        }
        aws_config_free(&config);
    }
}

static bool names_host(const char *before, const char *text)
{
    AUTO_BUFFER struct buffer file = {0};
    buffer_add_format(&file, "%s%s", before, text);
    fuzz_write_file(".netrc", &file);
    bool is_named = netrc_names("b.test");
    unlink(".netrc");
    return is_named;
}

/* A host counts only with a whole entry of its own, ahead of any default. */
void fuzz_netrc(const struct buffer *input)
{
    const char *text = input->data;
    REQUIRE(!names_host("", text) || (strcasestr(text, "b.test") && strcasestr(text, "login") &&
                                      strcasestr(text, "password")));
    REQUIRE(names_host("machine b.test login a password b\n", text));
    REQUIRE(!names_host("default login a password b\n", text));
}
