/* sstage config: the effective settings, weakest first, and then the installation's faults. */
#include "cli/commands.h"
#include "cli/installation.h"
#include "common/message.h"
#include "config/aws_config.h"
#include "config/store_config.h"
#include "job/stage_in/mount_support.h"

#include <stdio.h>
#include <stdlib.h>

#define AWS_ORIGIN "your environment or AWS profile"

static void print_line(const char *setting, const char *origin)
{
    AUTO_FREE char *shown = text_printable(setting);
    printf("%-50s %s\n", shown, origin);
    fflush(stdout);
}

static void print_settings(const struct settings *settings, const struct site *site)
{
    for (size_t id = 0; id < SETTING_COUNT; id++) {
        AUTO_FREE char *pair =
            text_format("%s=%s", SETTINGS[id].key, settings->text[id] ? settings->text[id] : "");
        print_line(pair, settings->origin[id] == ORIGIN_SITE ? site->plugstack_path : "default");
    }
}

static void print_store_line(const char *prefix, enum store_key key, const char *value,
                             const char *origin)
{
    AUTO_FREE char *line = text_format("%s %s=%s", prefix, store_key_name(key), value);
    print_line(line, origin);
}

static int print_stores(int result, struct store_config *config)
{
    for (size_t i = 0; result == 0 && i < config->count; i++)
        for (enum store_key key = 0; key < STORE_KEY_COUNT; key++) {
            const struct store_section *section = &config->sections[i];
            if (section->values[key])
                print_store_line(section->prefix, key, section->values[key], config->path);
        }
    store_config_free(config);
    return result;
}

/* These outrank the site's, which surprises whoever has forgotten them. */
static int print_aws_choices(struct error *error)
{
    struct aws_config config;
    int result = aws_config_load(&config, error);
    const char *profile = aws_config_profile(NULL);
    const char *endpoint = result < 0 ? NULL : aws_config_endpoint(&config, profile, "s3");
    const char *region = result < 0 ? NULL : aws_config_region(&config, profile);
    if (endpoint && settings_check_endpoint(endpoint, error) < 0)
        result = error_prefix(error, "the endpoint in " AWS_ORIGIN);
    else if (endpoint)
        print_store_line("s3://", STORE_ENDPOINT, endpoint, AWS_ORIGIN);
    if (region)
        print_store_line("s3://", STORE_REGION, region, AWS_ORIGIN);
    aws_config_free(&config);
    return result;
}

static int tally(int result, const struct error *error)
{
    if (result < 0)
        message("%s", error->text);
    return result < 0;
}

static void print_mount_support(void)
{
    struct error error;
    if (mount_support_try(&error) < 0)
        printf("note: this machine cannot mount inputs: %s\n", error.text);
    else
        puts("note: this machine can mount inputs");
}

int command_config(int count, char **words)
{
    if (count > 0)
        return command_misused("config", "unexpected '%s'", words[0]);
    struct site site;
    struct settings settings;
    struct error error;
    if (site_find(&site, &error) < 0) {
        site_free(&site);
        return command_fail(EXIT_FAILURE, &error);
    }
    settings_init(&settings);
    int loaded = settings_apply_site(&settings, site.arguments.count, site.arguments.items, &error);
    print_settings(&settings, &site);
    int problems = tally(loaded, &error);
    struct store_config stores;
    problems +=
        tally(print_stores(store_config_load_site(&stores, &settings, &error), &stores), &error);
    problems += tally(print_aws_choices(&error), &error);
    problems += tally(print_stores(store_config_load_user(&stores, &error), &stores), &error);
    problems += installation_check(&site, &settings);
    print_mount_support();
    settings_free(&settings);
    site_free(&site);
    return problems ? EXIT_FAILURE : EXIT_SUCCESS;
}
